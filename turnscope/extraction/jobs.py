"""Creation, execution and resumption of extraction jobs."""

import asyncio
import functools
import hashlib
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, override

from turnscope.errors import UserError
from turnscope.extraction.config import ExtractionConfig, MethodChoice
from turnscope.extraction.correction_inheritance import inherit_corrections
from turnscope.extraction.documents import Document
from turnscope.extraction.extractor import create_extractor
from turnscope.extraction.job_data import EXTRACT_JOB, JOB_DELETED_MESSAGE, ExtractionJobData
from turnscope.extraction.job_titles import build_job_title
from turnscope.extraction.page_images import load_image_blocks
from turnscope.extraction.pipeline import extract_document
from turnscope.extraction.results import ExtractionResults
from turnscope.extraction.schema_changes import FieldRenames, find_renames
from turnscope.jobs.batch import BatchRunner
from turnscope.jobs.worker import Work
from turnscope.models.spec import ModelSpec
from turnscope.status import Status
from turnscope.storage import serialization
from turnscope.storage.records import Job, Run
from turnscope.workspaces.workspace import Workspace

MAX_DOCUMENTS = 200_000
# Documents between progress checkpoints. This bounds the number of runs that opening a job has to read.
CHECKPOINT_INTERVAL = 100


class ExtractionRunner(BatchRunner[str]):
    """Runs documents, identified by id. The constructor raises UserError if `spec` cannot use the job's config."""

    def __init__(self, workspace: Workspace, job: Job, spec: ModelSpec) -> None:
        super().__init__(workspace.worker, job, [spec])
        self._store, self._spec = workspace.store, spec
        self._job_data = job_data = EXTRACT_JOB.read_job_data(job)
        self._extractors = {
            method: create_extractor(workspace, job_data.config.model_copy(update={"method": method}), spec)
            for method in {job_data.config.method, *job_data.method_overrides.values()}
        }
        self._texts_by_id = {document.id: document.text for document in job_data.documents if document.text.strip()}
        self._pages_by_id = {document.id: document.pages for document in job_data.documents if document.pages}
        is_stored = self._store.get_job(job.id, with_data=False) is not None
        self._previous_results = ExtractionResults(self._store, job.id) if is_stored else None
        self._processed_count = 0
        self._has_unselected_documents = False

    @override
    def get_unfinished_items(self) -> list[str]:
        if not self._previous_results:
            return list(self._texts_by_id)
        return [self._job_data.documents[index].id for index in self._previous_results.flags.find_indexes("waiting")]

    @override
    def get_retryable_items(self) -> list[str]:
        return get_retryable_ids(self._previous_results) if self._previous_results else []

    @override
    def get_spec(self, item: str) -> ModelSpec:
        return self._spec

    @override
    def build_work(self, items: Sequence[str]) -> Work[Job]:
        """Return the work on `items`, in document order, and mark their finished runs as superseded in `job.data`."""
        selected_ids, unfinished_ids = set(items), set(self.get_unfinished_items())
        self._has_unselected_documents = not unfinished_ids <= selected_ids
        if self._previous_results:
            retried_rows = self._previous_results.rows.reload(selected_ids - unfinished_ids)
            self._job_data.superseded_run_ids |= {row.run.id for row in retried_rows if row.run}
            self._previous_results.metadata.superseded_run_ids = self._job_data.superseded_run_ids
        self._job_data.model = self._spec.name
        EXTRACT_JOB.write_job_data(self.job, self._job_data)
        return super().build_work([document_id for document_id in self._texts_by_id if document_id in selected_ids])

    @override
    async def process_item(self, item: str) -> None:
        extractor = self._extractors[self._job_data.method_overrides.get(item, self._job_data.config.method)]
        run = Run(kind="extract", job=self.job.id, key=item, title=item, model=self._spec.name)
        previous_result = self._previous_results.rows.load_superseded_result(item) if self._previous_results else None
        load_images = functools.partial(load_image_blocks, self._spec, self._pages_by_id.get(item, ()))
        work = functools.partial(
            extract_document,
            extractor,
            text=self._texts_by_id[item],
            previous_result=previous_result,
            load_images=load_images,
        )
        await self.execute_run(self._spec, run, work)
        self._processed_count += 1
        if self._processed_count % CHECKPOINT_INTERVAL == 0:
            await asyncio.to_thread(ExtractionResults, self._store, self.job.id)  # loading saves the checkpoint

    @override
    async def get_final_status(self) -> Status | None:
        return "paused" if self._has_unselected_documents else None


def compute_job_key(config: ExtractionConfig, documents: Sequence[Document], spec: ModelSpec) -> str:
    """Hash the inputs. A command finds its unfinished job by this key, so it must not change between releases."""
    texts = [(document.id, document.text) for document in documents]
    return hashlib.sha256(serialization.encode_json([config, texts, spec.name, spec.provider.base_url])).hexdigest()


def create_job(
    config: ExtractionConfig,
    documents: Sequence[Document],
    spec: ModelSpec,
    title: str = "",
    method_overrides: Mapping[str, MethodChoice] | None = None,
    page_state: Mapping[str, Any] | None = None,
    *,
    previous_job: Job | None = None,
    rename_overrides: FieldRenames | None = None,
) -> Job:
    """Return a new job, without storing it. It inherits the corrections of `previous_job`."""
    if not documents:
        raise UserError("There are no documents to extract from. Add a text or a file.")
    if len(documents) > MAX_DOCUMENTS:
        raise UserError(
            f"There are {len(documents):,} documents, and the limit is {MAX_DOCUMENTS:,}. Split them into several jobs."
        )
    job_data = ExtractionJobData(
        config=config,
        documents=list(documents),
        method_overrides=dict(method_overrides or {}),
        page_state=dict(page_state or {}),
    )
    if previous_job:
        previous_data, schema = EXTRACT_JOB.read_job_data(previous_job), config.document_schema
        job_data.previous_job_id = previous_job.id
        job_data.field_renames = find_renames(previous_data.config.document_schema, schema, rename_overrides or {})
        job_data.corrections, job_data.dropped_corrections = inherit_corrections(
            previous_data, documents, schema, job_data.field_renames
        )
    title = title or build_job_title(config, documents)
    return EXTRACT_JOB.create_job(job_data, title=title, key=compute_job_key(config, documents, spec))


def start_extraction(
    workspace: Workspace,
    job: Job,
    spec: ModelSpec,
    selected_ids: Collection[str] = (),
    *,
    idempotency_key: Hashable | None = None,
) -> Job:
    """Start a job from `create_job` on the documents in `selected_ids`, or on all of them if it is empty.

    Raises UserError, storing nothing, if `spec` cannot use the job's config.
    """
    runner = ExtractionRunner(workspace, job, spec)
    return runner.start(list(selected_ids) or runner.get_unfinished_items(), idempotency_key)


def resume_extraction(workspace: Workspace, job_id: str, spec: ModelSpec, retry_ids: Collection[str] = ()) -> Job:
    """Retry the documents in `retry_ids` or, if it is empty, run the unfinished documents."""
    return start_extraction(workspace, _load_job(workspace, job_id), spec, retry_ids)


def rerun_extraction(
    workspace: Workspace,
    job_id: str,
    spec: ModelSpec,
    config: ExtractionConfig | None = None,
    *,
    idempotency_key: Hashable | None = None,
) -> Job:
    """Start a new job on the documents and corrections of job `job_id`, which is not modified."""
    previous_job = _load_job(workspace, job_id)
    previous_data = EXTRACT_JOB.read_job_data(previous_job)
    job = create_job(
        config or previous_data.config,
        previous_data.documents,
        spec,
        previous_job.title,
        previous_data.method_overrides,
        previous_data.page_state,
        previous_job=previous_job,
    )
    return start_extraction(workspace, job, spec, idempotency_key=idempotency_key)


def get_retryable_ids(results: ExtractionResults) -> list[str]:
    """Return the ids of the documents whose latest run failed."""
    return [row.document.id for row in results.rows.get_by_indexes(results.flags.find_indexes("retryable"))]


def load_documents(workspace: Workspace, job_id: str) -> list[Document]:
    return EXTRACT_JOB.read_job_data(_load_job(workspace, job_id)).documents


def _load_job(workspace: Workspace, job_id: str) -> Job:
    if not (job := workspace.store.get_job(job_id)):
        raise UserError(JOB_DELETED_MESSAGE)
    return job
