"""Reports for continuous integration: JUnit XML, and a Markdown summary for a pull request."""

import re
from collections.abc import Iterable
from xml.etree import ElementTree

from turnscope.comparison.job_data import Cell
from turnscope.comparison.pass_criteria import PassCriteria
from turnscope.comparison.redaction import redact_addresses, redact_private_strings
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.suite import Suite
from turnscope.comparison.summary import summarize_comparison
from turnscope.comparison.summary_formatting import format_pass_rate
from turnscope.formatting import format_cost, format_count_with_noun, format_duration, truncate_text
from turnscope.json_values import JsonObject

INVALID_XML_PATTERN = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
JUNIT_TAGS = {"failed": "failure", "bad ending": "failure", "provider error": "error", "unjudged": "error"}
JUNIT_COUNT_ATTRIBUTES = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
# These keep the summary under the 65,536 characters of a GitHub comment.
MAX_SECTION_ROWS, MAX_CELL_CHARACTERS, MAX_NAME_CHARACTERS = 25, 120, 60


def describe_failure(record: JsonObject) -> str:
    """Return why the cell of `record` did not pass, without server addresses."""
    reasons = [redact_addresses(record["error"])] if record["error"] else []
    for name, verdict in record["checks"].items():
        detail = verdict.get("detail", "")
        if not verdict["passed"]:
            reasons.append(f"{name}: {redact_addresses(detail) if verdict['passed'] is None else detail}")
    return " ".join(reasons)


def render_junit(
    result_index: ResultIndex, suite: Suite, records: dict[Cell, JsonObject], private_strings: list[str]
) -> bytes:
    """Return a test suite for each column, and a test case for each cell. A cell that has not run is skipped."""

    def sanitize_text(text: str) -> str:
        return INVALID_XML_PATTERN.sub("\ufffd", redact_private_strings(text, private_strings))

    job_data, root = result_index.job_data, ElementTree.Element("testsuites", name=sanitize_text(suite.name))
    test_suite_names = [sanitize_text(f"{suite.name}: {label}") for label in job_data.labels]
    test_suites = [ElementTree.SubElement(root, "testsuite", name=name) for name in test_suite_names]
    for cell in job_data.list_cells():
        name = suite.cases[cell.case_index].id + (f" [{cell.repeat_index + 1}]" if job_data.repeat > 1 else "")
        test_case = ElementTree.SubElement(
            test_suites[cell.column_index],
            "testcase",
            name=sanitize_text(name),
            classname=test_suite_names[cell.column_index],
        )
        if not (record := records.get(cell)) or not result_index.is_done(cell):
            ElementTree.SubElement(test_case, "skipped", message="The cell did not finish.")
            continue
        test_case.set("time", f"{record['total_s'] or 0:.3f}")
        if tag := JUNIT_TAGS.get(record["outcome"]):
            failure_type = "regressed" if record.get("change") == "regressed" else record["outcome"]
            message = sanitize_text(describe_failure(record))
            input_text = suite.get_column_case(cell.case_index, job_data.columns[cell.column_index]).input_text
            failure = ElementTree.SubElement(test_case, tag, type=failure_type, message=message)
            failure.text = sanitize_text(f"{message}\n\nInput: {input_text}\n\nAnswer: {record['text']}")
    for element in (root, *test_suites):
        for attribute, tag in JUNIT_COUNT_ATTRIBUTES.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
        element.set("time", f"{sum(float(test_case.get('time', 0)) for test_case in element.iter('testcase')):.3f}")
    ElementTree.indent(root)
    content: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return content


def render_markdown(
    result_index: ResultIndex,
    suite: Suite,
    records: dict[Cell, JsonObject],
    private_strings: list[str],
    criteria: PassCriteria,
) -> str:
    """Return the verdict, each column's score, and the cases that need attention."""

    def quote_text(text: str, max_characters: int = MAX_CELL_CHARACTERS) -> str:
        return _format_code_span(redact_private_strings(text, private_strings), max_characters)

    def escape_sentence(text: str) -> str:
        text = " ".join(redact_private_strings(text, private_strings).split())[:1_000]
        return re.sub(r"[\\`*_\[\]<>|~&$!#]", r"\\\g<0>", text).replace("@", "@\u2060")

    summary, job_data = summarize_comparison(result_index), result_index.job_data
    violations = criteria.list_violations(summary)
    if unfinished_count := job_data.cell_count - result_index.done_count:
        violations.append(f"{format_count_with_noun(unfinished_count, 'cell')} did not finish.")
    column_changes = criteria.baseline.summarize_columns() if criteria.baseline else []
    notes = [*violations, *(change.description for change in column_changes)]
    if summary.pairs:
        notes.append(summary.conclusion)
    if criteria.baseline and (removed_ids := criteria.baseline.removed_case_ids):
        notes.append(f"No longer in the suite: {format_count_with_noun(len(removed_ids), 'case')} of the baseline.")
    if reused_count := len(result_index.reused_cells):
        notes.append(f"Reused from earlier runs: {reused_count:,} of {job_data.cell_count:,} cells.")
    column_rows = (
        [
            quote_text(column.label),
            format_pass_rate(column),
            f"{column.outcomes['provider error']:,}",
            format_duration(column.total_seconds.median),
            format_cost(column.cost),
        ]
        for column in summary.columns
    )
    blocks = [
        f"## {'❌' if violations else '✅'} {escape_sentence(suite.name)}: {'failed' if violations else 'passed'}",
        "\n".join(f"- {escape_sentence(note)}" for note in notes),
        _format_table(["Column", "Pass rate (95% interval)", "Provider errors", "Median time", "Cost"], column_rows),
    ]
    for title, cells in _group_cells(records, criteria).items():
        rows = (
            [
                quote_text(records[cell]["case"], MAX_NAME_CHARACTERS),
                quote_text(records[cell]["column"], MAX_NAME_CHARACTERS),
                quote_text(suite.cases[cell.case_index].input_text),
                quote_text(records[cell]["text"]),
                quote_text(describe_failure(records[cell])),
            ]
            for cell in cells[:MAX_SECTION_ROWS]
        )
        if cells:
            blocks += [
                f"### {title} ({len(cells):,})",
                _format_table(["Case", "Column", "Input", "Answer", "Reason"], rows),
            ]
        if len(cells) > MAX_SECTION_ROWS:
            blocks.append(f"And {len(cells) - MAX_SECTION_ROWS:,} more.")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _group_cells(records: dict[Cell, JsonObject], criteria: PassCriteria) -> dict[str, list[Cell]]:
    """Return the cells of each section, with one repeat for each case and column."""
    failed_cells = {cell[:2]: cell for cell, record in records.items() if record["outcome"] in JUNIT_TAGS}
    if not criteria.baseline:
        return {"Not passed": list(failed_cells.values())}
    regressed_cells = criteria.baseline.list_changed_cells("regressed")
    for cell in regressed_cells:
        failed_cells.pop(cell[:2], None)
    return {
        "Regressed": regressed_cells,
        "Fixed": criteria.baseline.list_changed_cells("fixed"),
        "Also not passed": list(failed_cells.values()),
    }


def _format_table(headers: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headers, ["---"] * len(headers), *rows])


def _format_code_span(text: str, max_characters: int) -> str:
    """Return `text` for a table cell, as code, in which no link, mention or HTML takes effect."""
    text = truncate_text(" ".join(INVALID_XML_PATTERN.sub("\ufffd", text).split()), max_characters)
    # Renderers disagree on escaping these two inside a table's code spans.
    return text and f"`{text.translate({ord('`'): "'", ord('|'): '¦'})}`"
