"""The recording file: one job with its runs. It contains only data, so importing it calls no model or tool."""

import hashlib
import json
import sqlite3
from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt
from pydantic_core import from_json

from turnscope.errors import UserError
from turnscope.inspection.anonymization import anonymize_step
from turnscope.models.http_client import KEY_MASK
from turnscope.models.protocols import get_history_field
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage import content_store, serialization
from turnscope.storage.errors import StoreError
from turnscope.storage.garbage_collection import collect_garbage
from turnscope.storage.records import Job, Run, generate_id
from turnscope.storage.store import Store
from turnscope.workspaces.workspace import Workspace

FORMAT_NAME, FORMAT_VERSION = "turnscope-recording", 1
MAX_FILE_BYTES = 200 * 2**20
DAMAGED_FILE_ERROR = "This recording is damaged: its contents failed validation. Export it again."

# A message list, as the index of its last link. A link is a pair: the previous link's index and an item's index.
type HeadIndex = NonNegativeInt | None
type RecordValidator = Callable[[Job, list[Run]], object]


class MessageListHeads(BaseModel):
    """The head indices of one run's lists: its messages, then each model step's messages and request history."""

    messages: HeadIndex
    steps: list[tuple[HeadIndex, HeadIndex]]


class RecordingFile(BaseModel):
    format: Literal["turnscope-recording"] = "turnscope-recording"
    version: int = FORMAT_VERSION
    job: Job
    runs: list[tuple[Run, MessageListHeads]]
    items: list[Any]  # messages, and the elements of request histories, which an embeddings call has as strings
    links: list[tuple[HeadIndex, NonNegativeInt]]


class _MessagePacker:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._link_indices: dict[bytes | None, int | None] = {None: None}
        self.items: dict[bytes, int] = {}
        self.links: list[tuple[int | None, int]] = []

    def pack_list(self, stored_list: object) -> int | None:
        link_hash = head_hash = stored_list.head_hash if isinstance(stored_list, content_store.StoredList) else None
        new_links = []
        while link_hash and link_hash not in self._link_indices:
            parent_hash, item = content_store.get_link(self._connection, link_hash)
            new_links.append((link_hash, parent_hash, item))
            link_hash = parent_hash
        for link_hash, parent_hash, item in reversed(new_links):
            self._link_indices[link_hash] = len(self.links)
            self.links.append((self._link_indices[parent_hash], self.items.setdefault(item, len(self.items))))
        return self._link_indices[head_hash]

    def extract_lists(self, run: Run) -> MessageListHeads:
        heads = MessageListHeads(messages=self.pack_list(run.messages), steps=[])
        run.messages, run.steps = [], [*map(anonymize_step, run.steps)]
        for step in run.model_steps:
            history_field = get_history_field(step.body)
            messages_index = self.pack_list(step.messages)
            history_index = self.pack_list(step.body.get(history_field))
            heads.steps.append((messages_index, history_index))
            step.messages = []
            if history_index is not None:
                step.body[history_field] = None
        return heads


def export_recording(workspace: Workspace, job_id: str) -> bytes:
    if not (job := workspace.store.get_job(job_id)):
        raise UserError(f"Job {job_id} cannot be exported because it has been deleted.")
    runs = workspace.store.load_runs(job_id)
    with workspace.store.database.connect() as connection:
        packer = _MessagePacker(connection)
        packed_runs = [(run, packer.extract_lists(run)) for run in runs]
    data = serialization.encode_json(
        RecordingFile(job=job, runs=packed_runs, items=[*map(json.loads, packer.items)], links=packer.links)
    )
    for secret in workspace.get_secrets():  # a secret may have been pasted into a prompt or returned by a tool
        data = data.replace(serialization.encode_json(secret)[1:-1], KEY_MASK.encode())
    return data


def _parse_file(data: bytes) -> object:
    if len(data) > MAX_FILE_BYTES:
        raise UserError(
            f"The file exceeds the limit of {MAX_FILE_BYTES >> 20} MB for a recording. Export a smaller job."
        )
    try:
        document = from_json(data.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError:
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise UserError("This is not a Turnscope recording, or it is truncated. Choose a file that Turnscope exported.")
    if document.get("version") != FORMAT_VERSION:
        raise UserError(
            f"This recording has format version {document.get('version')!s:.20}. Upgrade Turnscope to open it."
        )
    return document


def _import_message_lists(store: Store, recording: RecordingFile) -> list[bytes]:
    """Store the recording's messages and attach them to its runs. Return the hash of every link."""
    database, items = store.database, [*map(serialization.encode_json, recording.items)]
    if recording.job.kind == "check":
        raise ValueError("A model check cannot be a recording.")
    validated_indices: set[int | None] = {None}
    for run, heads in recording.runs:
        for link_index in (heads.messages, *(messages_index for messages_index, _ in heads.steps)):
            while link_index is not None and link_index not in validated_indices:
                validated_indices.add(link_index)
                link_index, item_index = recording.links[link_index]
                serialization.decode_message(items[item_index])
        if run.kind != recording.job.kind or len(heads.steps) != len(run.model_steps):
            raise ValueError(f"Run {run.id} does not match its job's kind or its list heads.")
    stored_links: dict[int | None, tuple[bytes | None, int]] = {None: (None, 0)}
    with database.write_transaction() as connection:
        for link_index, (parent_index, item_index) in enumerate(recording.links):
            parent_hash, length = stored_links[parent_index]
            stored_links[link_index] = (
                content_store.put_link(connection, parent_hash, items[item_index], length + 1),
                length + 1,
            )
        # Inside the transaction, so that an invalid head index rolls back the links stored above.
        for run, heads in recording.runs:
            run.messages = serialization.load_messages(database, stored_links[heads.messages][0])
            for step, (messages_index, history_index) in zip(run.model_steps, heads.steps, strict=True):
                step.messages = serialization.load_messages(database, stored_links[messages_index][0])
                if head_hash := stored_links[history_index][0]:
                    step.body[get_history_field(step.body)] = content_store.StoredList(database, head_hash, json.loads)
    return [head_hash for head_hash, _ in stored_links.values() if head_hash]


def copy_as_recording(job: Job, runs: list[Run]) -> tuple[Job, list[Run]]:
    """Copy a job and its runs with new IDs, marked as recorded. A parent that is not an earlier run is dropped."""
    new_ids = {old_id: generate_id() for old_id in (job.id, *(run.id for run in runs))}
    if len(new_ids) != len(runs) + 1:
        raise UserError(DAMAGED_FILE_ERROR)

    def replace_ids(value: Any) -> Any:
        if isinstance(value, dict):
            return {new_ids.get(key, key): replace_ids(item) for key, item in value.items()}
        if isinstance(value, list):
            return [replace_ids(item) for item in value]
        return new_ids.get(value, value) if isinstance(value, str) else value

    def copy_record(record: Any, **overrides: Any) -> Any:
        status = "interrupted" if record.status in ACTIVE_STATUSES else record.status
        common_fields = {"id": new_ids[record.id], "status": status, "recorded": True, "data": replace_ids(record.data)}
        return record.model_copy(update=common_fields | overrides)

    copied_run_ids: dict[str | None, str] = {}
    copied_runs = []
    for run in runs:
        copied_runs.append(
            copy_record(run, job=new_ids[job.id], parent=copied_run_ids.get(run.parent), key=replace_ids(run.key))
        )
        copied_run_ids[run.id] = new_ids[run.id]
    return copy_record(job, key=""), copied_runs


def import_recording(store: Store, data: bytes, validate: RecordValidator = lambda job, runs: None) -> Job:
    """Import a recording as a new job, atomically. `validate` raises if the job's data is invalid."""
    document, link_hashes, job = _parse_file(data), [], None
    try:
        recording = RecordingFile.model_validate(document)
        link_hashes = _import_message_lists(store, recording)
        job, runs = copy_as_recording(recording.job, [run for run, _ in recording.runs])
        validate(job, runs)
        store.save_job(job)
        for run in runs:
            store.save_run(run)
    except Exception as error:
        _delete_unused_links(store, link_hashes)
        store.delete_records([job.id] if job else [])
        raise error if isinstance(error, StoreError) else UserError(DAMAGED_FILE_ERROR) from None
    _delete_unused_links(store, link_hashes)
    return job


def import_recording_once(workspace: Workspace, data: bytes, validate: RecordValidator) -> Job:
    """Import a recording within the workspace's quota, or return the job of an earlier import of the same bytes."""
    digest = hashlib.sha256(data).hexdigest()
    if existing_job := workspace.store.find_latest_job(kind=None, key=digest):
        return existing_job
    workspace.check_quota()
    job = import_recording(workspace.store, data, validate).model_copy(update={"key": digest})
    workspace.store.save_job(job, with_data=False)
    return job


def _delete_unused_links(store: Store, link_hashes: list[bytes]) -> None:
    """Delete the imported links that no run references, which no trigger would mark for collection."""
    with store.database.write_transaction() as connection:
        collect_garbage(connection, link_hashes)
