"""An extraction job as one row per document, updated incrementally."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from turnscope.errors import UserError
from turnscope.extraction import job_data, progress_index
from turnscope.extraction.corrections import Corrections, apply_cell_edit
from turnscope.extraction.document_rows import DOCUMENT_STATES, DocumentRow, DocumentRows, DocumentState
from turnscope.extraction.example_selection import get_confirmed_values
from turnscope.extraction.progress_index import DocumentFlags, ProgressCheckpoint
from turnscope.extraction.schema_changes import OMITTED
from turnscope.extraction.value_validation import get_value_errors
from turnscope.json_schema.validation import get_validation_errors
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import Job
from turnscope.storage.store import Store


@dataclass(frozen=True)
class ExtractionProgress:
    counts: dict[DocumentState, int]
    cost: float | None  # of all runs, including superseded ones; None if any cost is unknown
    remaining_seconds: float | None

    @property
    def document_count(self) -> int:
        return sum(self.counts.values())

    @property
    def finished_count(self) -> int:
        return self.document_count - self.counts["waiting"]


class ExtractionResults:
    """Keep one instance while the job is displayed, and call `refresh` to update it."""

    def __init__(self, store: Store, job_id: str) -> None:
        self._store, self.job = store, _load_job(store, job_id)
        with store.database.connect() as connection:
            self.rows = DocumentRows(store, job_id, job_data.load_metadata(connection, job_id))
            saved_index = progress_index.load_checkpoint(connection, job_id)
        self.schema = self.metadata.config.document_schema
        self._checkpoint, self.flags = saved_index or (
            ProgressCheckpoint(),
            DocumentFlags.from_states(self.rows.load_initial_states()),
        )
        if self._apply_changes() or not saved_index:
            progress_index.save_checkpoint(store, job_id, self._checkpoint, self.flags)

    def refresh(self) -> list[str]:
        """Load the changes, and return the ids of the documents whose rows changed."""
        previous_job, self.job = self.job, _load_job(self._store, self.job.id)
        if self.job.updated != previous_job.updated:
            self._reload_metadata()
        return self._apply_changes()

    @property
    def metadata(self) -> job_data.ExtractionMetadata:
        return self.rows.metadata

    @property
    def progress(self) -> ExtractionProgress:
        counts = {state: self.flags.count_matching(state) for state in DOCUMENT_STATES}
        return ExtractionProgress(counts, self._checkpoint.cost, self._estimate_remaining_seconds())

    def correct_cell(self, document_id: str, pointer: str, cell: Any) -> None:
        """Store an edited cell. Raise UserError, and change nothing, if the result violates the schema."""
        values = self.rows[document_id].result.values
        new_values = apply_cell_edit(values, self.schema, pointer, cell)
        # A failed document is filled in one cell at a time, so missing required values are allowed.
        existing_errors = get_validation_errors(values, self.schema)
        if new_errors := [error for error in get_value_errors(new_values, self.schema) if error not in existing_errors]:
            raise UserError(f"The edited value does not match the schema: {'; '.join(new_errors)}")
        self._update_corrections(
            document_id, lambda corrections: corrections.with_correction(new_values, self.schema, pointer)
        )

    def revert_corrections(self, document_id: str) -> None:
        """Drop a document's corrections."""
        self._update_corrections(document_id, lambda corrections: Corrections())

    def get_corrected_rows(self) -> list[DocumentRow]:
        """Return the rows that have corrections, the most recently corrected last."""
        rows = [self.rows[document_id] for document_id in self.metadata.corrections if document_id in self.rows]
        return [row for row in rows if row.corrected_pointers]

    def get_reviewed_documents(self) -> list[tuple[str, str, Any]]:
        """Return the id, text and confirmed values of each document that has any."""
        return [
            (row.document.id, row.document.text, values)
            for row in self.get_corrected_rows()
            if row.document.text.strip() and (values := get_confirmed_values(row, self.schema)) is not OMITTED
        ]

    def _update_corrections(self, document_id: str, update: Callable[[Corrections], Corrections]) -> None:
        job_data.update_corrections(self._store, self.job.id, document_id, update)
        self._reload_metadata()
        self._apply_changes()

    def _reload_metadata(self) -> None:
        with self._store.database.connect() as connection:
            self.rows.metadata = job_data.load_metadata(connection, self.job.id)

    def _apply_changes(self) -> list[str]:
        changed_ids = self._checkpoint.advance(self._store, self.job.id, self.metadata)
        changed_rows = self.rows.reload(changed_ids)
        for row in changed_rows:
            self.flags.update_row(row)
        return [row.document.id for row in changed_rows]

    def _estimate_remaining_seconds(self) -> float | None:
        """Extrapolate from the latest runs, counting only the time in which at least one was running."""
        intervals = self._checkpoint.recent_intervals
        if self.job.status not in ACTIVE_STATUSES or self.job.recorded or not intervals:
            return None
        busy_seconds = latest_end = 0.0
        for start_time, end_time in sorted(intervals):
            busy_seconds += max(0, end_time - max(start_time, latest_end))
            latest_end = max(latest_end, end_time)
        return self.flags.count_matching("waiting") * busy_seconds / len(intervals)


def _load_job(store: Store, job_id: str) -> Job:
    if not (job := store.get_job(job_id, with_data=False)) or job.kind != "extract":
        raise UserError(job_data.JOB_DELETED_MESSAGE)
    return job
