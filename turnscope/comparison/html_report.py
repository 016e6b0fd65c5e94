"""A comparison as one HTML file that is safe to share: no scripts, external resources, API keys or server addresses."""

import functools
import json
from pathlib import Path

lazy import jinja2

from turnscope.comparison.baseline import BaselineComparison
from turnscope.comparison.checks import CHECKS
from turnscope.comparison.job_data import Cell
from turnscope.comparison.redaction import REDACTED, redact_addresses, redact_private_strings
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.suite import Column, Suite
from turnscope.comparison.summary import summarize_comparison
from turnscope.comparison.summary_formatting import METHOD_DESCRIPTION, build_pair_rows, build_summary_rows
from turnscope.comparison.voting import tally_votes
from turnscope.formatting import format_count_with_noun
from turnscope.json_values import JsonObject
from turnscope.models.spec import Settings


def render_report(
    result_index: ResultIndex,
    suite: Suite,
    records: dict[Cell, JsonObject],
    private_strings: list[str],
    baseline: BaselineComparison | None,
) -> str:
    """Render `records` with the summary, redacting every string in `private_strings`."""
    job_data, summary = result_index.job_data, summarize_comparison(result_index)
    labels = job_data.labels
    records_by_case: list[list[list[JsonObject]]] = [[[] for _ in labels] for _ in suite.cases]
    for cell, record in records.items():
        records_by_case[cell.case_index][cell.column_index].append(record)
    has_shared_system = len({case.system for case in suite.cases}) == 1
    is_customized = any(column != Column(model=column.model) for column in job_data.columns)
    template = _create_environment(private_strings).get_template("report.html.jinja")
    return template.render(
        suite=suite,
        labels=labels,
        repeat_count=job_data.repeat,
        is_recorded=any(record.get("recorded") for record in records.values()),
        summary=summary,
        column_changes=baseline.summarize_columns() if baseline else [],
        summary_rows=[[name, *values] for name, values in build_summary_rows(summary, job_data.repeat).items()],
        check_pair_rows=build_pair_rows(summary.pairs, labels),
        vote_pair_rows=build_pair_rows(tally_votes(result_index), labels),
        method_description=METHOD_DESCRIPTION,
        shared_system=suite.cases[0].system if has_shared_system else "",
        shared_settings={key: value for key, value in job_data.suite.items() if key in Settings.model_fields},
        customized_columns=job_data.columns if is_customized else [],
        records_by_case=records_by_case,
        checks=CHECKS,
    )


def _create_environment(private_strings: list[str]) -> jinja2.Environment:
    def redact_value(value: object) -> object:
        # A macro returns Markup, whose values are already redacted.
        is_plain_text = isinstance(value, str) and not hasattr(value, "__html__")
        return redact_private_strings(str(value), private_strings) if is_plain_text else value

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=redact_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "dict_values": dict.values,
        "json": functools.partial(json.dumps, ensure_ascii=False),
        "percent": "{:.1%}".format,
        "redact_addresses": redact_addresses,
        "redact_extra_body": _redact_extra_body,
        "with_noun": format_count_with_noun,
    }
    return environment


def _redact_extra_body(settings: JsonObject) -> JsonObject:
    """Redact `extra_body`, which can contain an API key."""
    return settings | ({"extra_body": REDACTED} if settings.get("extra_body") else {})
