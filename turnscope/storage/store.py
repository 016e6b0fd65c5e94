"""Reads and writes the jobs, runs and saved items of one data directory."""

import functools
import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from turnscope.errors import UserError
from turnscope.json_values import JsonObject, replace_surrogates
from turnscope.status import ACTIVE_STATUSES, Status
from turnscope.storage import content_store, document_table, serialization
from turnscope.storage.database import Database
from turnscope.storage.garbage_collection import HAS_NO_LIVE_RUNS, collect_garbage
from turnscope.storage.records import Job, JobKind, Run, RunSummary
from turnscope.storage.serialization import encode_json

UNFINISHED_JOB_STATUSES: tuple[Status, ...] = ("interrupted", "stopped", "error")
JSON_ARRAY_VALUES = "(SELECT value FROM json_each(?))"


class RunUpdate(NamedTuple):
    run: Run
    step_indices: Iterable[int] | None  # None for all steps

    @classmethod
    def from_run(cls, run: Run, step_indices: Iterable[int] | None = None, **overrides: Any) -> RunUpdate:
        """Update the totals of `run`. The fields in `overrides` are stored, but are not set on `run`."""
        run.update_totals()
        return cls(run.model_copy(update=overrides) if overrides else run, step_indices)


class Store:
    def __init__(self, data_directory: Path) -> None:
        self.database = Database(data_directory)
        # Errors by record ID, for final statuses that are not stored yet. Such a job reads as failed, although
        # its row still has the status `running`.
        self.pending_save_errors: dict[str, str] = {}

    # Runs

    def save_run(self, run: Run, step_indices: Iterable[int] | None = None) -> None:
        """Write the run and the steps at `step_indices`, or all its steps if that is None."""
        self.save_runs([RunUpdate.from_run(run, step_indices)])

    def save_runs(self, updates: Sequence[RunUpdate]) -> None:
        """Write all `updates` in one transaction."""
        with self.database.write_transaction() as connection:
            for job_id in {run.job for run, _ in updates if run.job}:
                if not _update_job_timestamp(connection, job_id):
                    raise UserError(f"The run cannot be saved because its job {job_id} has been deleted.")
            for run, step_indices in updates:
                run_row = serialization.build_run_row(run) | {
                    "process_lock_id": self._get_lock_id(run.status),
                    "messages": content_store.put_list(connection, run.messages, encode_json),
                }
                _upsert_row(connection, "runs", run_row)
                for index in range(len(run.steps)) if step_indices is None else step_indices:
                    step_row = serialization.build_step_row(connection, run.steps[index])
                    _upsert_row(connection, "steps", {"run": run.id, "position": index} | step_row)
                search_text = serialization.build_search_text(run)
                _upsert_row(connection, "run_search_text", {"run": run.id, "text": search_text})

    def get_run(self, run_id: str) -> Run | None:
        self.database.mark_interrupted_runs()
        with self.database.connect() as connection, connection:
            connection.execute("BEGIN")
            if not (row := connection.execute("SELECT * FROM runs WHERE id = ?", [run_id]).fetchone()):
                return None
            run = Run.model_validate(serialization.parse_summary_fields(row))
            run.messages = serialization.load_messages(self.database, row["messages"])
            step_rows = connection.execute("SELECT * FROM steps WHERE run = ? ORDER BY position", [run_id]).fetchall()
            run.steps = [serialization.load_step(self.database, connection, step_row, run) for step_row in step_rows]
        return run

    def load_runs(self, job_id: str) -> list[Run]:
        """Return a job's runs with their messages and steps, oldest first."""
        return [run for summary in self.list_runs(job_id) if (run := self.get_run(summary.id))]

    def list_runs(self, job_id: str) -> list[RunSummary]:
        """Return the summaries of a job's runs, oldest first."""
        return self._select_runs("WHERE job = ? ORDER BY created, rowid", [job_id])

    def list_all_runs(self, kind: JobKind | None = None, status: Status | None = None) -> list[RunSummary]:
        """Return the summaries of all runs, oldest first. A filter that is None matches every run."""
        clauses = "WHERE kind = coalesce(?, kind) AND status = coalesce(?, status) ORDER BY created, rowid"
        return self._select_runs(clauses, [kind, status])

    def list_runs_by_id(self, run_ids: Iterable[str]) -> list[RunSummary]:
        """Return the summaries of the runs in `run_ids`, in insertion order."""
        return self._select_runs(f"WHERE id IN {JSON_ARRAY_VALUES} ORDER BY rowid", [json.dumps(list(run_ids))])

    def list_runs_with_data_key(self, job_id: str, data_key: str) -> list[RunSummary]:
        """Return the summaries of a job's runs whose data has a non-null `data_key`, oldest first."""
        clauses = "WHERE job = ? AND json_extract(data, ?) IS NOT NULL ORDER BY created"
        return self._select_runs(clauses, [job_id, f"$.{data_key}"])

    def find_runs_by_request_hash(
        self, request_hashes: Iterable[str], excluded_statuses: Sequence[Status]
    ) -> dict[str, str]:
        """Return the ID of the latest comparison run with each of `request_hashes`. Recordings are excluded."""
        query = f"""SELECT json_extract(data, '$.request_hash') AS request_hash, id, max(created) FROM runs
            WHERE kind = 'compare' AND request_hash IN {JSON_ARRAY_VALUES}
            AND status NOT IN {JSON_ARRAY_VALUES} AND NOT recorded GROUP BY request_hash"""
        with self.database.connect() as connection:
            rows = connection.execute(query, [json.dumps(list(request_hashes)), json.dumps(excluded_statuses)])
            return {row["request_hash"]: row["id"] for row in rows}

    def get_run_parents(self, job_id: str) -> dict[str, str | None]:
        """Return the parent ID of each of a job's runs, by run ID, oldest first."""
        with self.database.connect() as connection:
            rows = connection.execute("SELECT id, parent FROM runs WHERE job = ? ORDER BY created, rowid", [job_id])
            return {row["id"]: row["parent"] for row in rows}

    def get_run_fingerprints(self, job_id: str) -> dict[str, int]:
        """Return a hash of the status and data of each of a job's runs, by run ID, for change detection."""
        with self.database.connect() as connection:
            rows = connection.execute("SELECT id, status, data FROM runs WHERE job = ?", [job_id])
            return {run_id: hash((status, data)) for run_id, status, data in rows}

    # Jobs

    def save_job(self, job: Job, with_data: bool = True) -> None:
        """Write the job. An active status locks it to this process; saving fails while another process has it."""
        self.database.mark_interrupted_runs()
        job.updated = time.time()
        with self.database.write_transaction() as connection:
            lock_query = "SELECT 1 FROM jobs WHERE id = ? AND process_lock_id != ?"
            if connection.execute(lock_query, [job.id, self.database.process_lock_id]).fetchone():
                raise UserError("Another Turnscope process is running this job. Wait for it, or stop it there.")
            job_row = job.model_dump(exclude={"data"}) | {"process_lock_id": self._get_lock_id(job.status)}
            _upsert_row(connection, "jobs", job_row)
            if with_data:
                _write_job_data(connection, job.id, job.data)

    def update_job_data(self, job_id: str, update: Callable[[JsonObject], JsonObject]) -> None:
        """Replace a job's data with `update(data)` in one transaction, so that no concurrent update is lost.

        Documents are immutable and are not loaded: `update` receives an empty list in their place.
        """
        with self.database.write_transaction() as connection:
            if not _update_job_timestamp(connection, job_id):
                raise UserError(f"The change cannot be saved because job {job_id} has been deleted.")
            _write_job_data(connection, job_id, update(_read_job_data(connection, job_id)))

    def get_job(self, job_id: str, with_data: bool = True) -> Job | None:
        if not (jobs := self._select_jobs("WHERE id = ?", [job_id])):
            return None
        if with_data:
            with self.database.connect() as connection:
                jobs[0].data = document_table.attach_documents(connection, job_id, _read_job_data(connection, job_id))
        return jobs[0]

    def list_jobs(self, kind: JobKind, limit: int = 50) -> list[Job]:
        """Return the most recently updated jobs of `kind`, without their data."""
        return self._select_jobs("WHERE kind = ? ORDER BY updated DESC LIMIT ?", [kind, limit])

    def list_jobs_by_title(self, kind: JobKind, title: str) -> list[Job]:
        """Return the jobs of `kind` with `title`, oldest first, without their data. Recordings are excluded."""
        return self._select_jobs(
            "WHERE kind = ? AND title = ? AND NOT recorded ORDER BY created", [kind, replace_surrogates(title)]
        )

    def list_jobs_without_live_runs(self, key: str) -> list[Job]:
        """Return the jobs with `key` whose runs are all recordings, without their data."""
        return self._select_jobs(f"WHERE key = ? AND {HAS_NO_LIVE_RUNS}", [key])

    def find_latest_job(self, kind: JobKind | None, key: str, statuses: Sequence[Status] = ()) -> Job | None:
        """Return the most recently updated job with `key`, without its data.

        A `kind` of None matches every kind, and empty `statuses` match every status.
        """
        conditions, parameters = ["key = ?"], [key]
        if kind:
            conditions.append("kind = ?")
            parameters.append(kind)
        if statuses:
            conditions.append(f"status IN {JSON_ARRAY_VALUES}")
            parameters.append(json.dumps(list(statuses)))
        jobs = self._select_jobs(f"WHERE {' AND '.join(conditions)} ORDER BY updated DESC LIMIT 1", parameters)
        return jobs[0] if jobs else None

    def find_unfinished_job(self, kind: JobKind, key: str) -> Job | None:
        """Return the latest job with `key` that was interrupted, was stopped or failed, with its data."""
        job = self.find_latest_job(kind, key, UNFINISHED_JOB_STATUSES)
        return self.get_job(job.id) if job else None

    def delete_records(self, record_ids: Sequence[str]) -> None:
        """Erase runs and jobs from the database file, with every message that only they reference."""
        self.database.mark_interrupted_runs()
        condition, parameters = f"id IN {JSON_ARRAY_VALUES}", [json.dumps(list(record_ids))]
        with self.database.write_transaction() as connection:
            # A conversation's job is never active itself, but its turns can be.
            for table, column in (("jobs", "id"), ("runs", "id"), ("runs", "job")):
                query = f"SELECT 1 FROM {table} WHERE process_lock_id IS NOT NULL AND {column} IN {JSON_ARRAY_VALUES}"
                if connection.execute(query, parameters).fetchone():
                    raise UserError("A selected run or job is still running. Stop it before deleting it.")
            for table in ("jobs", "runs"):
                connection.execute(f"DELETE FROM {table} WHERE {condition}", parameters)
            collect_garbage(connection)
        self.database.compact()

    # Saved items: tools, schemas, suites, preferences

    def save_item(self, kind: str, name: str, value: object) -> None:
        with self.database.write_transaction() as connection:
            row = {"kind": kind, "name": name, "updated": time.time(), "data": encode_json(value).decode()}
            _upsert_row(connection, "saved_items", row)

    def load_items(self, kind: str) -> dict[str, Any]:
        """Return every saved item of `kind`, by name."""
        with self.database.connect() as connection:
            rows = connection.execute("SELECT name, data FROM saved_items WHERE kind = ? ORDER BY name", [kind])
            return {name: json.loads(data) for name, data in rows}

    def delete_item(self, kind: str, name: str) -> None:
        with self.database.write_transaction() as connection:
            connection.execute("DELETE FROM saved_items WHERE kind = ? AND name = ?", [kind, name])

    def _get_lock_id(self, status: Status) -> str | None:
        return self.database.process_lock_id if status in ACTIVE_STATUSES else None

    def _select_runs(self, clauses: str, parameters: Sequence[object]) -> list[RunSummary]:
        self.database.mark_interrupted_runs()
        with self.database.connect() as connection:
            rows = connection.execute(f"SELECT runs.* FROM runs {clauses}", parameters)
            return [serialization.parse_summary(row) for row in rows]

    def _select_jobs(self, clauses: str, parameters: Sequence[object]) -> list[Job]:
        self.database.mark_interrupted_runs()
        with self.database.connect() as connection:
            rows = connection.execute(f"SELECT jobs.* FROM jobs {clauses}", parameters)
            jobs = [Job.model_validate(dict(row)) for row in rows]
        for job in jobs:
            if job.status in ACTIVE_STATUSES and (save_error := self.pending_save_errors.get(job.id)):
                job.status, job.error = "error", save_error
        return jobs


def _upsert_row(connection: sqlite3.Connection, table: str, row: dict[str, Any]) -> None:
    """Insert or update `row`, whose first column is part of the primary key."""
    values = [replace_surrogates(value) if isinstance(value, str) else value for value in row.values()]
    connection.execute(_build_upsert_statement(table, *row), values)


@functools.cache
def _build_upsert_statement(table: str, *columns: str) -> str:
    # REPLACE would delete the row first, which cascades to its children. Assigning the key would check each of them.
    assignments = ", ".join(f"{column} = excluded.{column}" for column in columns[1:])
    placeholders = ", ".join("?" * len(columns))
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders}) ON CONFLICT DO UPDATE SET {assignments}"


def _update_job_timestamp(connection: sqlite3.Connection, job_id: str) -> bool:
    """Set the job's `updated` time, and return whether the job exists."""
    return bool(connection.execute("UPDATE jobs SET updated = ? WHERE id = ?", [time.time(), job_id]).rowcount)


def _read_job_data(connection: sqlite3.Connection, job_id: str) -> JsonObject:
    row = connection.execute("SELECT data FROM job_data WHERE job = ?", [job_id]).fetchone()
    return json.loads(row["data"]) if row else {}


def _write_job_data(connection: sqlite3.Connection, job_id: str, data: JsonObject) -> None:
    remaining_data = document_table.store_documents(connection, job_id, data)
    _upsert_row(connection, "job_data", {"job": job_id, "data": encode_json(remaining_data).decode()})
