"""Export of a comparison's results as JSON records, tables and reports."""

import json
from collections.abc import Iterator

from turnscope.comparison.baseline import BaselineComparison
from turnscope.comparison.cell_execution import get_answer
from turnscope.comparison.job_data import Cell
from turnscope.comparison.pass_criteria import PassCriteria
from turnscope.comparison.result_index import CellEntry, ResultIndex
from turnscope.comparison.score_grid import ScoreGrid
from turnscope.comparison.suite import Suite
from turnscope.comparison.summary import ColumnStatistics, summarize_comparison
from turnscope.json_values import JsonObject
from turnscope.storage.records import Run, round_if_known
lazy from turnscope.comparison import ci_reports
lazy from turnscope.comparison.html_report import render_report
lazy from turnscope.files import table_writers

INTERNAL_VERDICT_FIELDS = {"run_id", "pending", "grading_hash"}
EXPORT_FORMATS = {
    "html": "HTML report",
    "xlsx": "Excel",
    "csv": "CSV",
    "jsonl": "JSON Lines",
    "md": "Markdown summary",
    "xml": "JUnit XML",
}


def build_cell_record(suite: Suite, grid: ScoreGrid, cell: Cell, run: Run) -> JsonObject:
    """Return the public JSON record of one cell."""
    case, (_, result, outcome) = suite.cases[cell.case_index], CellEntry.from_run(run)
    answer, steps, totals = get_answer(run, case), run.model_steps, run.totals
    malformed_calls = [call for step in steps for call in step.calls if call.args is None]
    return {
        "case": case.id,
        "model": run.model,
        "status": run.status,
        "error": run.error,
        "text": answer.text,
        "reasoning": "\n\n".join(filter(None, (step.reasoning for step in steps))),
        "tool_calls": answer.tool_calls,
        "usage": {"input_tokens": totals.input_tokens, "output_tokens": totals.output_tokens},
        "cost": totals.cost,
        "first_token_s": totals.first_token_seconds,
        "total_s": totals.total_seconds,
        "passed": {"passed": True, "failed": False}.get(outcome),
        "column": grid.columns[cell.column_index].label,
        "repeat": cell.repeat_index + 1,
        "outcome": outcome,
        "checks": {
            name: verdict.model_dump(exclude_defaults=True, exclude=INTERNAL_VERDICT_FIELDS)
            | {"passed": verdict.passed}
            for name, verdict in result.checks.items()
        },
        "values": result.values,
        "broken_calls": [{"name": call.name, "problem": call.error} for call in malformed_calls],
        "ignored": result.ignored_settings,
        "run": run.id,
        "reused": run.is_reused,
        "input_hash": grid.cases[cell.case_index].input_hash,
        "checks_hash": grid.cases[cell.case_index].checks_hash,
        "column_hash": grid.columns[cell.column_index].config_hash,
    } | ({"recorded": True} if run.recorded else {})


def add_change(record: JsonObject, cell: Cell, baseline: BaselineComparison | None) -> JsonObject:
    return record | {"change": baseline.get_cell_change(cell)} if baseline else record


def iter_cell_records(result_index: ResultIndex, suite: Suite) -> Iterator[tuple[Cell, JsonObject]]:
    grid = ScoreGrid.from_suite(suite, result_index.job_data)
    for cell, entry in sorted(result_index.cells.items(), key=lambda item: item[0]):
        if run := result_index.store.get_run(entry.run.id):
            yield cell, build_cell_record(suite, grid, cell, run)


def build_column_record(statistics: ColumnStatistics) -> JsonObject:
    lower_bound, upper_bound = statistics.confidence_interval or (None, None)
    record = {
        "column": statistics.label,
        "cases_with_verdict": len(statistics.passes_by_case),
        "pass_rate": statistics.pass_rate,
        "pass_rate_low": lower_bound,
        "pass_rate_high": upper_bound,
        "passed_every_repeat": sum(statistics.passed_all_repeats),
        "cases_with_every_repeat": len(statistics.passed_all_repeats),
        "fields_right": statistics.field_accuracy,
        "provider_errors": statistics.outcomes["provider error"],
        "unjudged": statistics.outcomes["unjudged"],
        "first_token_median_s": statistics.first_token_seconds.median,
        "first_token_p95_s": statistics.first_token_seconds.p95,
        "total_median_s": statistics.total_seconds.median,
        "total_p95_s": statistics.total_seconds.p95,
        "tokens_per_s": statistics.tokens_per_second,
    }
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in record.items()} | {
        "cost": statistics.cost,
        "cost_per_pass": round_if_known(statistics.cost_per_pass),
        "ignored": ", ".join(statistics.ignored_settings),
    }


def export_results(
    result_index: ResultIndex,
    suite: Suite,
    file_format: str,
    private_strings: list[str],
    criteria: PassCriteria | None = None,
) -> bytes:
    """Return a file in one of EXPORT_FORMATS. HTML, Markdown and XML omit every string in `private_strings`."""
    criteria = criteria or PassCriteria()
    records = {
        cell: add_change(record, cell, criteria.baseline) for cell, record in iter_cell_records(result_index, suite)
    }
    if file_format == "xml":
        return ci_reports.render_junit(result_index, suite, records, private_strings)
    if file_format == "md":
        return ci_reports.render_markdown(result_index, suite, records, private_strings, criteria).encode(
            errors="replace"
        )
    if file_format == "html":
        return render_report(result_index, suite, records, private_strings, criteria.baseline).encode(errors="replace")
    if file_format == "jsonl":
        return "".join(json.dumps(record) + "\n" for record in records.values()).encode()
    tables = {
        "Cells": [
            _flatten_record(
                record,
                suite.get_column_case(cell.case_index, result_index.job_data.columns[cell.column_index]).input_text,
            )
            for cell, record in records.items()
        ]
    }
    if file_format == "xlsx":
        tables["Summary"] = [
            build_column_record(statistics) for statistics in summarize_comparison(result_index).columns
        ]
    sheets = [
        table_writers.Sheet(name, columns, [[row.get(column) for column in columns] for row in rows])
        for name, rows in tables.items()
        for columns in [list(dict.fromkeys(column for row in rows for column in row)) or ["case"]]
    ]
    return table_writers.export_tables(sheets, file_format)


def _flatten_record(record: JsonObject, input_text: str) -> JsonObject:
    flat_record = {"case": record["case"], "asked": input_text} | record | record["usage"]
    return {
        name: None if value in ([], {}) else value
        for name, value in flat_record.items()
        if name != "usage" and not name.endswith("_hash")
    }
