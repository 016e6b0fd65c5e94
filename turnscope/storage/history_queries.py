"""History queries: search and aggregate runs, and determine what a deletion would include."""

import glob
import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from turnscope.json_values import replace_surrogates
from turnscope.storage.records import Job, JobKind
from turnscope.storage.store import JSON_ARRAY_VALUES, Store

MAX_SEARCH_TERMS = 12
MAX_JOB_SEARCH_TERMS = 20


@dataclass(frozen=True)
class RunFilter:
    """An empty field matches every run. The date range is inclusive.

    Every term of `text` must occur in the run's text, or else every term in its job's title.
    """

    text: str = ""
    kinds: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    statuses: tuple[str, ...] = ()
    start_date: date | None = None
    end_date: date | None = None


@dataclass(frozen=True)
class PartialSum:
    """A sum over runs, some of which may not have reported a value."""

    known_total: float | None  # None if no run reported a value
    unknown_count: int  # runs that called a model and reported no value


@dataclass(frozen=True)
class SearchResult:
    """The runs that match `filter` at one database revision. The sums exclude recorded runs."""

    filter: RunFilter
    revision: int
    row_ids: Sequence[str] | None  # matching row IDs, if the search needed a table scan
    run_count: int
    recorded_count: int
    input_tokens: PartialSum
    output_tokens: PartialSum
    cost: PartialSum


def search_runs(store: Store, run_filter: RunFilter, cached_result: SearchResult | None = None) -> SearchResult:
    """Search the runs. Return `cached_result` if it is still valid, so that pagination does not repeat the search."""
    store.database.mark_interrupted_runs()
    with store.database.connect() as connection, connection:
        connection.execute("BEGIN")
        (revision,) = connection.execute("SELECT number FROM revision").fetchone()
        if cached_result and (cached_result.filter, cached_result.revision) == (run_filter, revision):
            return cached_result
        aggregate_runs = (
            _scan_runs
            if run_filter.text.strip() or run_filter.start_date or run_filter.end_date
            else _read_precomputed_totals
        )
        row_ids, run_count, recorded_count, live_count, *sum_columns = aggregate_runs(
            connection, *_build_conditions(run_filter)
        )
    sum_count_pairs = zip(sum_columns[::2], sum_columns[1::2], strict=True)
    partial_sums = (
        PartialSum(total if reported_count else None, int(live_count - reported_count))
        for total, reported_count in sum_count_pairs
    )
    return SearchResult(
        run_filter,
        revision,
        row_ids.split(",") if row_ids else None,
        int(run_count),
        int(recorded_count),
        *partial_sums,
    )


def _read_precomputed_totals(
    connection: sqlite3.Connection, conditions: str, parameters: list[object]
) -> Sequence[Any]:
    """Aggregate the totals that triggers maintain for each kind, model and status."""
    query = f"""SELECT NULL, total(runs), total(recordings), total(live), sum(input_tokens), total(with_input),
        sum(output_tokens), total(with_output), total(picodollars) / 1e12, total(with_cost)
        FROM run_totals WHERE {conditions}"""
    return tuple(connection.execute(query, parameters).fetchone())


def _scan_runs(connection: sqlite3.Connection, conditions: str, parameters: list[object]) -> Sequence[Any]:
    _register_casefold(connection)
    columns = ("input_tokens", "output_tokens", "cost")
    sums_sql = ", ".join(f"sum({name}) FILTER (WHERE live), count({name}) FILTER (WHERE live)" for name in columns)
    query = f"""SELECT group_concat(row_id), count(*), total(recorded), total(live), {sums_sql} FROM (
        SELECT rowid AS row_id, recorded, calls > 0 AND NOT recorded AS live, {", ".join(columns)}
        FROM runs WHERE {conditions} ORDER BY created DESC
    )"""
    return tuple(connection.execute(query, parameters).fetchone())


def _register_casefold(connection: sqlite3.Connection) -> None:
    """Add the SQL function `casefold`, because SQLite's lower() handles only ASCII."""
    connection.create_function("casefold", 1, str.casefold)


def _build_conditions(run_filter: RunFilter) -> tuple[str, list[object]]:
    """Build the WHERE clause. A unary plus keeps SQLite on the covering index, which is ordered by time."""
    conditions, parameters = ["1"], list[object]()
    if terms := run_filter.text.casefold().split(maxsplit=MAX_SEARCH_TERMS - 1):
        term_conditions = " AND ".join(["text GLOB ?"] * len(terms))  # up to twice as fast as instr
        conditions.append(
            f"""+rowid IN (SELECT rowid FROM run_search_text WHERE {term_conditions} UNION ALL
            SELECT runs.rowid FROM (SELECT id, casefold(title) AS text FROM jobs) AS named_jobs
            CROSS JOIN runs ON job = named_jobs.id WHERE {term_conditions})"""
        )
        parameters += [replace_surrogates(f"*{glob.escape(term)}*") for term in terms] * 2
    for column, allowed_values in (
        ("kind", run_filter.kinds),
        ("model", run_filter.models),
        ("status", run_filter.statuses),
    ):
        if allowed_values:
            conditions.append(f"+{column} IN {JSON_ARRAY_VALUES}")
            parameters.append(json.dumps(allowed_values))
    for day, time_of_day, operator in ((run_filter.start_date, time.min, ">="), (run_filter.end_date, time.max, "<=")):
        if day:
            conditions.append(f"created {operator} ?")
            parameters.append(datetime.combine(day, time_of_day).timestamp())
    return " AND ".join(conditions), parameters


def build_result_conditions(result: SearchResult) -> tuple[str, list[object]]:
    """Build the WHERE clause that selects the runs of `result` without repeating its text search."""
    if result.row_ids or not result.run_count:
        return f"+rowid IN {JSON_ARRAY_VALUES}", [f"[{','.join(result.row_ids or ())}]"]
    return _build_conditions(result.filter)


def list_matching_run_ids(store: Store, result: SearchResult) -> list[str]:
    conditions, parameters = build_result_conditions(result)
    with store.database.connect() as connection:
        return [run_id for (run_id,) in connection.execute(f"SELECT id FROM runs WHERE {conditions}", parameters)]


def list_models(store: Store) -> list[str]:
    """Return the name of every model that a run has used."""
    with store.database.connect() as connection:
        return [
            name for (name,) in connection.execute("SELECT DISTINCT model FROM run_totals WHERE model != '' ORDER BY 1")
        ]


def find_latest_multi_call_run_id(store: Store, kind: JobKind) -> str | None:
    """Return the ID of the latest run of `kind` that made more than one model call."""
    query = "SELECT id FROM runs WHERE kind = ? AND calls > 1 ORDER BY created DESC LIMIT 1"
    with store.database.connect() as connection:
        row = connection.execute(query, [kind]).fetchone()
    return row["id"] if row else None


def search_jobs(store: Store, kind: JobKind, text: str, limit: int) -> list[Job]:
    """Return the latest jobs of `kind`, without data, that have every term of `text` in their title or in a run."""
    terms = text.casefold().split()[:MAX_JOB_SEARCH_TERMS]
    term_condition = """AND (instr(casefold(title), ?) OR EXISTS (
        SELECT 1 FROM runs JOIN run_search_text ON run = runs.id WHERE job = jobs.id AND instr(text, ?)))"""
    query = f"SELECT * FROM jobs WHERE kind = ? {term_condition * len(terms)} ORDER BY updated DESC LIMIT ?"
    with store.database.connect() as connection:
        if terms:
            _register_casefold(connection)
        rows = connection.execute(query, [kind, *(term for term in terms for _ in range(2)), limit]).fetchall()
    return [Job.model_validate(dict(row)) for row in rows]


@dataclass(frozen=True)
class DeletionUnit:
    """The smallest deletable unit: a job with all its runs, or a run that has no job.

    Later turns repeat a run's messages, and its job stores its prompt or document, so a run cannot be deleted alone.
    """

    id: str
    kind: str
    title: str
    run_count: int
    selected_count: int


def get_deletion_units(store: Store, run_ids: Sequence[str]) -> list[DeletionUnit]:
    """Return the units that contain `run_ids`, ordered by their number of unselected runs, descending."""
    with store.database.connect() as connection:
        rows = connection.execute(
            f"""SELECT coalesce(job, runs.id) AS unit, runs.kind, coalesce(jobs.title, runs.title),
                max(1, (SELECT count(*) FROM runs AS sibling WHERE sibling.job = runs.job)), count(*)
            FROM runs LEFT JOIN jobs ON jobs.id = job WHERE runs.id IN {JSON_ARRAY_VALUES} GROUP BY unit""",
            [json.dumps(list(run_ids))],
        )
        return sorted((DeletionUnit(*row) for row in rows), key=lambda unit: unit.selected_count - unit.run_count)


def get_all_deletion_units(store: Store) -> list[DeletionUnit]:
    """Return every unit, including jobs without runs, which also contain user input."""
    with store.database.connect() as connection:
        rows = connection.execute(
            """SELECT id, kind, title, (SELECT count(*) FROM runs WHERE job = jobs.id) FROM jobs
            UNION ALL SELECT id, kind, title, 1 FROM runs WHERE job IS NULL"""
        )
        return [DeletionUnit(unit_id, kind, title, run_count, run_count) for unit_id, kind, title, run_count in rows]
