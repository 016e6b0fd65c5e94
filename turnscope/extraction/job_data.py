"""The typed form of an extraction job's `data`, and the job type that reads and writes it."""

import json
import operator
import sqlite3
from collections.abc import Callable

from pydantic import BaseModel, Field

from turnscope.base_model import map_stored_keys
from turnscope.errors import UserError
from turnscope.extraction.config import ExtractionConfig, MethodChoice
from turnscope.extraction.corrections import Corrections, DroppedCorrection
from turnscope.extraction.documents import Document
from turnscope.extraction.run_data import ExtractionResult
from turnscope.jobs.job_types import JobType
from turnscope.json_values import JsonObject
from turnscope.storage.store import Store

JOB_DELETED_MESSAGE = "This extraction has been deleted."


class ExtractionMetadata(BaseModel):
    """The job data without the documents, so that its size does not depend on the document count."""

    model_config = map_stored_keys(
        config="plan",
        method_overrides="methods",
        superseded_run_ids="superseded",
        page_state="page",
        example_name="example",
    )

    config: ExtractionConfig
    model: str = ""  # the most recently used model
    method_overrides: dict[str, MethodChoice] = Field(default_factory=dict)  # of `config.method`, by document id
    corrections: dict[str, Corrections] = Field(default_factory=dict)  # by document id
    superseded_run_ids: set[str] = Field(default_factory=set)  # runs whose documents are to be extracted again
    page_state: JsonObject = Field(default_factory=dict)  # opaque to the engine; the page restores itself from it
    example_name: str | None = Field(default=None, exclude_if=lambda name: name is None)  # of a built-in example
    previous_job_id: str | None = Field(default=None, exclude_if=operator.not_)  # the job that this one reruns
    # By field path in the previous job's schema: the field's new name, or None if it was removed.
    field_renames: dict[str, str | None] = Field(default_factory=dict, exclude_if=operator.not_)
    dropped_corrections: list[DroppedCorrection] = Field(default_factory=list, exclude_if=operator.not_)


class ExtractionJobData(ExtractionMetadata):
    documents: list[Document]


EXTRACT_JOB = JobType("extract", ExtractionJobData, ExtractionResult, error_prefix="This extraction cannot be read")


def load_metadata(connection: sqlite3.Connection, job_id: str) -> ExtractionMetadata:
    """Load a job's data without its documents. Raise UserError if the job has been deleted."""
    if not (record := connection.execute("SELECT data FROM job_data WHERE job = ?", [job_id]).fetchone()):
        raise UserError(JOB_DELETED_MESSAGE)
    return ExtractionMetadata.model_validate(json.loads(record["data"]))


def update_corrections(
    store: Store, job_id: str, document_id: str, update: Callable[[Corrections], Corrections]
) -> None:
    """Update a document's corrections in one transaction, so that a concurrent job or browser tab loses none."""

    def update_job_data(data: ExtractionJobData) -> ExtractionJobData:
        corrections = update(data.corrections.pop(document_id, Corrections()))
        if corrections.cell_pointers:
            data.corrections[document_id] = corrections
        return data

    EXTRACT_JOB.update_job_data(store, job_id, update_job_data)
