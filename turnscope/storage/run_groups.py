"""Groups the runs of a History search by job. A run that has no job is a group of its own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from turnscope.status import Status
from turnscope.storage import serialization
from turnscope.storage.history_queries import SearchResult, build_result_conditions
from turnscope.storage.records import JobKind, RunSummary, RunTotals
from turnscope.storage.store import JSON_ARRAY_VALUES, Store


@dataclass(frozen=True)
class GroupIndex:
    """The ID of each group that has a run in `search_result`, ordered by its latest matching run, newest first."""

    search_result: SearchResult
    group_ids: Sequence[str]


@dataclass(frozen=True)
class RunGroup:
    """The matching runs of one job. A total is None if any run that called a model did not report its value."""

    id: str
    kind: JobKind
    title: str
    created: float  # the creation time of the latest run
    is_recorded: bool
    run_ids: list[str]  # newest first
    models: list[str]
    statuses: list[Status]
    totals: RunTotals

    @property
    def run_count(self) -> int:
        return len(self.run_ids)


def build_group_index(store: Store, result: SearchResult) -> GroupIndex:
    conditions, parameters = build_result_conditions(result)
    # Two branches, so that an unfiltered search reads only the index on (job, created).
    query = f"""SELECT group_id FROM (
        SELECT job AS group_id, max(created) AS latest FROM runs WHERE job NOT NULL AND {conditions} GROUP BY job
        UNION ALL SELECT id, created FROM runs WHERE job IS NULL AND {conditions}
    ) ORDER BY latest DESC"""
    with store.database.connect() as connection:
        return GroupIndex(result, [group_id for (group_id,) in connection.execute(query, parameters * 2)])


def list_groups(store: Store, index: GroupIndex, offset: int, limit: int) -> list[RunGroup]:
    """Return one page of the groups, without those that have been deleted since `index` was built."""
    conditions, parameters = build_result_conditions(index.search_result)
    group_ids = index.group_ids[offset : offset + limit]
    sums_sql = ", ".join(
        f"iif(total(calls > 0 AND {name} IS NULL), NULL, sum({name}) FILTER (WHERE calls > 0)) AS {name}"
        for name in ("input_tokens", "output_tokens", "cost")
    )
    placeholders = ", ".join("?" * len(group_ids))
    query = f"""SELECT coalesce(job, id) AS group_id, kind, max(created) AS latest, min(recorded) AS is_recorded,
        coalesce((SELECT title FROM jobs WHERE jobs.id = job), title) AS title,
        json_group_array(json_array(created, id)) AS run_ids,
        json_group_array(DISTINCT model) AS models, json_group_array(DISTINCT status) AS statuses,
        sum(calls) AS calls, {sums_sql}
        FROM runs WHERE (job IN ({placeholders}) OR id IN ({placeholders})) AND {conditions}
        GROUP BY group_id ORDER BY latest DESC"""
    with store.database.connect() as connection:
        rows = connection.execute(query, [*group_ids, *group_ids, *parameters]).fetchall()
    return [
        RunGroup(
            id=row["group_id"],
            kind=row["kind"],
            title=row["title"],
            created=row["latest"],
            is_recorded=bool(row["is_recorded"]),
            run_ids=[run_id for _, run_id in sorted(json.loads(row["run_ids"]), reverse=True)],
            models=[model for model in json.loads(row["models"]) if model],
            statuses=json.loads(row["statuses"]),
            totals=RunTotals.model_validate(dict(row)),
        )
        for row in rows
    ]


def list_group_runs(store: Store, group: RunGroup, offset: int, limit: int) -> list[RunSummary]:
    """Return one page of the group's matching runs, newest first."""
    query = f"SELECT * FROM runs WHERE id IN {JSON_ARRAY_VALUES} ORDER BY created DESC"
    with store.database.connect() as connection:
        rows = connection.execute(query, [json.dumps(group.run_ids[offset : offset + limit])])
        return [serialization.parse_summary(row) for row in rows]
