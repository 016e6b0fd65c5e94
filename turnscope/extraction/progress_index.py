"""A stored index of an extraction's progress, so that opening a large job does not reload every run."""

import json
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import compress, count

from pydantic import BaseModel, Field

from turnscope.base_model import map_stored_keys
from turnscope.extraction.corrections import Corrections
from turnscope.extraction.document_rows import DOCUMENT_STATES, DocumentRow, DocumentState
from turnscope.extraction.job_data import ExtractionMetadata
from turnscope.jobs.batch import UNFINISHED_STATUSES
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage import serialization
from turnscope.storage.errors import StoreError
from turnscope.storage.store import Store

MAX_RECENT_RUNS = 64
FLAG_PREDICATES: dict[str, Callable[[DocumentRow], object]] = {
    "unsupported": lambda row: row.result.unsupported,
    "conflicts": lambda row: row.result.conflicts,
    "corrected": lambda row: row.corrected_pointers,
    "retryable": lambda row: row.run and row.run.status != "ok" and row.state != "waiting",
}

# One byte per document: its state in the low three bits, then one bit for each flag.
# To change this encoding, add a migration that empties `progress_checkpoints`.
_FLAG_BITS = {flag: 8 << index for index, flag in enumerate(FLAG_PREDICATES)}
_MATCH_TABLES = {flag: bytes(bool(byte & bit) for byte in range(256)) for flag, bit in _FLAG_BITS.items()}
_MATCH_TABLES |= {state: bytes(byte % 8 == index for byte in range(256)) for index, state in enumerate(DOCUMENT_STATES)}

# Unlike the store's run queries, these read no JSON column, because they can cover every run of a large job.
_SELECT_RUNS = "SELECT id, key, status, created, finished, total_s, cost FROM runs"
_SELECT_RUNS_BY_ID = f"{_SELECT_RUNS} WHERE id IN (SELECT value FROM json_each(?))"
_SELECT_RUNS_AFTER = f"""{_SELECT_RUNS}
WHERE kind = 'extract' AND job = ? AND rowid > coalesce((SELECT rowid FROM runs WHERE id = ?), 0) ORDER BY rowid"""


class DocumentFlags(bytearray):
    """Each document's state and flags, by document index."""

    @classmethod
    def from_states(cls, states: Iterable[DocumentState]) -> DocumentFlags:
        return cls(map(DOCUMENT_STATES.index, states))

    def update_row(self, row: DocumentRow) -> None:
        flag_bits = sum(_FLAG_BITS[flag] for flag, predicate in FLAG_PREDICATES.items() if predicate(row))
        self[row.index] = DOCUMENT_STATES.index(row.state) + flag_bits

    def count_matching(self, state_or_flag: str) -> int:
        return self.translate(_MATCH_TABLES[state_or_flag]).count(1)

    def find_indexes(self, state_or_flag: str) -> list[int]:
        return list(compress(count(), self.translate(_MATCH_TABLES[state_or_flag])))


class ProgressCheckpoint(BaseModel):
    """The runs and corrections that a job's `DocumentFlags` already reflect."""

    model_config = map_stored_keys(
        last_run_id="newest", active_run_ids="under_way", superseded_run_ids="superseded", recent_intervals="recent"
    )

    last_run_id: str = ""
    active_run_ids: set[str] = Field(default_factory=set)
    corrections: dict[str, Corrections] = Field(default_factory=dict)
    superseded_run_ids: set[str] = Field(default_factory=set)
    cost: float | None = None
    has_unknown_cost: bool = False
    recent_intervals: list[tuple[float, float]] = Field(default_factory=list)  # (created, finished) of the latest runs

    def advance(self, store: Store, job_id: str, metadata: ExtractionMetadata) -> set[str]:
        """Apply the changes since this checkpoint, and return the ids of the affected documents."""
        changed_ids = {
            document_id
            for document_id in self.corrections.keys() | metadata.corrections.keys()
            if self.corrections.get(document_id) != metadata.corrections.get(document_id)
        }
        if run_ids := self.superseded_run_ids ^ metadata.superseded_run_ids:
            changed_ids |= {run.key for run in store.list_runs_by_id(run_ids)}
        with store.database.connect() as connection:
            active_runs = connection.execute(_SELECT_RUNS_BY_ID, [json.dumps([*self.active_run_ids])]).fetchall()
            new_runs = connection.execute(_SELECT_RUNS_AFTER, [job_id, self.last_run_id]).fetchall()
        runs = [*active_runs, *new_runs]
        finished_runs = [run for run in runs if run["status"] not in ACTIVE_STATUSES]
        for run in finished_runs:
            self._add_finished_run(run)
        self.active_run_ids = {run["id"] for run in runs if run["status"] in ACTIVE_STATUSES}
        self.last_run_id = new_runs[-1]["id"] if new_runs else self.last_run_id
        self.corrections, self.superseded_run_ids = metadata.corrections, metadata.superseded_run_ids
        return changed_ids | {run["key"] for run in [*finished_runs, *new_runs]}

    def _add_finished_run(self, run: sqlite3.Row) -> None:
        if run["total_s"] is not None:
            self.has_unknown_cost |= run["cost"] is None
            self.cost = None if self.has_unknown_cost else (self.cost or 0) + run["cost"]
        if run["finished"] and run["status"] not in UNFINISHED_STATUSES:
            self.recent_intervals = [*self.recent_intervals[1 - MAX_RECENT_RUNS :], (run["created"], run["finished"])]


def load_checkpoint(connection: sqlite3.Connection, job_id: str) -> tuple[ProgressCheckpoint, DocumentFlags] | None:
    query = "SELECT data, document_flags FROM progress_checkpoints WHERE job = ?"
    if not (record := connection.execute(query, [job_id]).fetchone()):
        return None
    return ProgressCheckpoint.model_validate_json(record["data"]), DocumentFlags(record["document_flags"])


def save_checkpoint(store: Store, job_id: str, checkpoint: ProgressCheckpoint, flags: DocumentFlags) -> None:
    """Store the checkpoint. It is only a cache, so a StoreError such as a full disk is ignored."""
    with suppress(StoreError), store.database.write_transaction() as connection:
        parameters = [bytes(flags), serialization.encode_json(checkpoint).decode(), job_id]
        connection.execute("REPLACE INTO progress_checkpoints SELECT id, ?, ? FROM jobs WHERE id = ?", parameters)
