"""The results grid: one page of cases by columns. Clicking a cell opens its case."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import streamlit as st

from components.badges import STATUS_STYLES
from components.compare import column_picker, pagination
from components.compare.baseline_state import Baseline
from components.compare.outcome_styles import CHANGE_STYLES, OUTCOME_STYLES, describe_repeats, format_outcome_count
from components.compare.page_state import CompareQuery, OpenComparison
from components.styles import read_asset
from turnscope import formatting
from turnscope.comparison import runner
from turnscope.comparison.cell_execution import MAX_PREVIEW_CHARACTERS, get_answer
from turnscope.comparison.job_data import Cell, Outcome
from turnscope.comparison.result_index import CellEntry
from turnscope.json_values import replace_surrogates
from turnscope.storage.records import Run

TABLE_KEY = "compare-table"
CASES_PER_PAGE = 25
MAX_TAIL_CHARACTERS = MAX_PREVIEW_CHARACTERS // 2
CASE_FILTERS: dict[str, tuple[str, Callable[[set[Outcome]], bool]]] = {
    "all": ("All", lambda outcomes: True),
    "done": ("Done", bool),
    "failed": ("Failed", lambda outcomes: bool(outcomes & {"failed", "bad ending"})),
    "mixed": ("Mixed", lambda outcomes: {"passed", "failed"} <= outcomes),
    "errors": ("Errors", lambda outcomes: bool(outcomes & {"provider error", "unjudged"})),
}


def get_filtered_case_indexes(comparison: OpenComparison) -> list[int]:
    """Return the indexes of the cases that pass the filter in the URL."""
    outcomes_by_case: list[set[Outcome]] = [set() for _ in comparison.suite.cases]
    for cell, entry in comparison.result_index.cells.items():
        if entry.is_done:
            outcomes_by_case[cell.case_index].add(entry.outcome)
    _, predicate = CASE_FILTERS.get(CompareQuery.from_url().filter_name or "", CASE_FILTERS["all"])
    return [case_index for case_index, outcomes in enumerate(outcomes_by_case) if predicate(outcomes)]


def show_results_grid(comparison: OpenComparison, baseline: Baseline | None) -> None:
    case_indexes = get_filtered_case_indexes(comparison)
    page = pagination.get_page(len(case_indexes), CASES_PER_PAGE)
    live_runs = {
        cell: run
        for run in comparison.workspace.worker.list_active_runs(comparison.job.id)
        if (cell := Cell.from_key(run.key))
    }
    table_data = {
        "headers": _build_headers(comparison),
        "rows": [
            _build_row(comparison, case_index, live_runs, baseline) for case_index in case_indexes[page.item_slice]
        ],
    }

    def handle_action() -> None:
        match st.session_state[TABLE_KEY].get("action"):
            case {"case": int(case_index), "repeat": int(repeat_index)}:
                CompareQuery(
                    view="grid", case_number=case_index + 1, repeat_number=repeat_index + 1 if repeat_index else None
                ).update_url()
            case {"stop": int(column_index)}:
                runner.stop_target(comparison.workspace, comparison.job.id, column_index)

    table_component = st.components.v2.component(
        "compare_table", js=read_asset("compare/table.js"), css=read_asset("compare/table.css")
    )
    table_component(key=TABLE_KEY, data=table_data, on_action_change=handle_action)
    pagination.show_pagination(page)


def _build_headers(comparison: OpenComparison) -> list[dict[str, Any]]:
    counts_by_column_and_outcome = Counter(
        (cell.column_index, entry.outcome) for cell, entry in comparison.result_index.cells.items() if entry.is_done
    )
    ignored_settings: list[dict[str, str]] = [{} for _ in comparison.job_data.columns]
    for cell, entry in comparison.result_index.cells.items():
        ignored_settings[cell.column_index] |= entry.result.ignored_settings
    stopped_targets = _get_stopped_targets(comparison)
    headers, cells_per_column = [], comparison.job_data.cell_count // len(comparison.job_data.columns)
    for column_index, (label, column) in enumerate(
        zip(comparison.job_data.labels, comparison.job_data.columns, strict=True)
    ):
        outcome_counts = {
            name: counts_by_column_and_outcome[column_index, name]
            for name in OUTCOME_STYLES
            if counts_by_column_and_outcome[column_index, name]
        }
        outcome_summary = " · ".join(format_outcome_count(name, count) for name, count in outcome_counts.items())
        headers.append(
            {
                "label": replace_surrogates(label),
                "notes": [
                    replace_surrogates(note)
                    for note in (*column_picker.describe_column(column), outcome_summary)
                    if note
                ],
                "ignored": [
                    [f"{name} ignored", replace_surrogates(reason)]
                    for name, reason in ignored_settings[column_index].items()
                ],
                "stoppable": stopped_targets is not None
                and column_index not in stopped_targets
                and sum(outcome_counts.values()) < cells_per_column,
            }
        )
    return headers


def _get_stopped_targets(comparison: OpenComparison) -> set[runner.StopTarget] | None:
    return runner.get_stopped_targets(comparison.job.id) if comparison.is_running else None


def _build_row(
    comparison: OpenComparison, case_index: int, live_runs: dict[Cell, Run], baseline: Baseline | None
) -> dict[str, Any]:
    case, cells = comparison.suite.cases[case_index], []
    for column_index in range(len(comparison.job_data.columns)):
        live_run = next((run for cell, run in live_runs.items() if cell[:2] == (case_index, column_index)), None)
        if live_run:
            text = get_answer(live_run, case).text
            text = text if len(text) <= MAX_TAIL_CHARACTERS else "…" + text[-MAX_TAIL_CHARACTERS:]
            cells.append({"badge": "Running", "color": "blue", "text": replace_surrogates(text)})
        else:
            is_stopped = not {column_index, Cell(case_index, column_index)}.isdisjoint(
                _get_stopped_targets(comparison) or ()
            )
            entries = list(comparison.result_index.iter_repeats(case_index, column_index))
            cells.append(_build_cell(entries, comparison.is_running and not is_stopped, comparison.job_data.repeat))
            if baseline and (change := baseline.changes.get_case_change(case_index, column_index)) in CHANGE_STYLES:
                cells[-1]["note"] = " · ".join(filter(None, [change, cells[-1]["note"]]))
    kind_label = "" if case.kind == "prompt" else case.kind
    prompt_text = replace_surrogates(case.input_text[:MAX_PREVIEW_CHARACTERS])
    return {
        "case": case_index,
        "id": replace_surrogates(case.id[:60]),
        "kind": kind_label,
        "text": prompt_text,
        "cells": cells,
    }


def _build_cell(entries: list[CellEntry], is_queued: bool, repeat_count: int) -> dict[str, Any]:
    if not entries:
        return {"badge": "Queued" if is_queued else "Not run", "color": "gray", "text": ""}
    # Of several repeats, show the one with the worst outcome.
    outcome_priority = ("failed", "bad ending", "provider error", "unjudged", "unfinished", "passed", "answered")
    run, result, outcome = min(entries, key=lambda entry: outcome_priority.index(entry.outcome))
    style = STATUS_STYLES[run.status] if outcome in ("bad ending", "unfinished") else OUTCOME_STYLES[outcome]
    badge_text = "Judging" if result.has_pending_checks and is_queued else style.name
    notes = [STATUS_STYLES[run.status].name.lower()] if outcome == "failed" and run.status != "ok" else []
    if failed_checks := [
        name for name, verdict in result.checks.items() if verdict.passed is False and name != "fields"
    ]:
        notes.append("✗ " + ", ".join(failed_checks))
    if repeat_count > 1:
        notes += describe_repeats(entries, repeat_count)
    if (fields_verdict := result.checks.get("fields")) and fields_verdict.fields:
        notes.append(f"{sum(fields_verdict.fields.values())}/{len(fields_verdict.fields)} fields")
    if (similarity_verdict := result.checks.get("close_to")) and similarity_verdict.score is not None:
        notes.append(f"closeness {similarity_verdict.score:.2f}")
    if "rubric" in result.checks:
        notes.append("model-judged")
    if any(entry.run.is_reused for entry in entries):
        notes.append("reused")
    if run.totals.total_seconds is not None:
        notes.append(formatting.format_duration(run.totals.total_seconds))
    preview_text = (run.error or "")[:MAX_PREVIEW_CHARACTERS] if outcome == "provider error" else result.preview
    repeat_index = (Cell.from_key(run.key) or Cell(0, 0)).repeat_index
    return {
        "badge": badge_text,
        "color": style.color,
        "note": " · ".join(notes),
        "text": replace_surrogates(preview_text),
        "repeat": repeat_index,
    }
