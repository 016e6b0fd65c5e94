"""What changed against the baseline: the prompts, and the cases that regressed or were fixed."""

import streamlit as st

from components.compare import answer_content, pagination
from components.compare.answer_setup import format_preview
from components.compare.baseline_state import Baseline
from components.compare.diff_markup import escape_html, format_inline_diff, format_split_diff
from components.compare.outcome_styles import CHANGE_STYLES, OUTCOME_STYLES, describe_repeats
from components.compare.page_state import CompareQuery, OpenComparison
from components.markdown.escaping import escape_markdown
from components.messages import format_json
from turnscope.comparison.baseline import Change
from turnscope.comparison.cell_execution import get_answer
from turnscope.comparison.job_data import Cell
from turnscope.comparison.prompt_changes import PromptChange, find_prompt_changes, find_shared_key_changes
from turnscope.comparison.versions import get_column_prompts
from turnscope.formatting import format_count_with_noun

CHANGES_PER_PAGE = 20
MAX_ANSWER_CHARACTERS = 10_000
MAX_LISTED_CASE_IDS = 10


def list_changed_cells(baseline: Baseline) -> list[tuple[Change, Cell]]:
    """Return the regressed cells, and then the fixed cells."""
    return [(change, cell) for change in CHANGE_STYLES for cell in baseline.changes.list_changed_cells(change)]


def find_baseline_cell(baseline: Baseline, cell: Cell) -> Cell | None:
    """Return the baseline's cell for `cell`, preferring a repeat with the opposite verdict."""
    if not (first_cell := baseline.changes.get_baseline_cell(cell.case_index, cell.column_index)):
        return None
    outcome = baseline.changes.grid.outcomes.get(cell[:2], {}).get(cell.repeat_index)
    baseline_outcomes = baseline.changes.baseline_grid.outcomes.get(first_cell[:2], {})
    ignored_outcomes = (outcome, "provider error", "unjudged")
    repeat_indexes = sorted(
        baseline_outcomes, key=lambda repeat_index: (baseline_outcomes[repeat_index] in ignored_outcomes, repeat_index)
    )
    return first_cell._replace(repeat_index=repeat_indexes[0]) if repeat_indexes else None


def show_changes(comparison: OpenComparison, baseline: Baseline | None) -> None:
    if not baseline:
        st.info(
            "There is no earlier version to compare with. Choose **Edit suite**, change a prompt and run it again "
            "to see which cases regressed.",
            icon=":material/difference:",
        )
        return
    changed_cells = list_changed_cells(baseline)
    _show_verdicts(comparison, baseline, changed_cells)
    _show_prompt_changes(comparison, baseline)
    page = pagination.get_page(len(changed_cells), CHANGES_PER_PAGE)
    for change, style in CHANGE_STYLES.items():
        if cells := [cell for cell_change, cell in changed_cells[page.item_slice] if cell_change == change]:
            total_count = sum(cell_change == change for cell_change, _ in changed_cells)
            with st.container(key=f"changes-{change}", gap="xsmall"):
                st.subheader(f":{style.color}[{style.icon}] {style.name} ({total_count:,})", anchor=False)
                for cell in cells:
                    _show_changed_cell(comparison, baseline, cell)
    pagination.show_pagination(page)


def _show_verdicts(comparison: OpenComparison, baseline: Baseline, changed_cells: list[tuple[Change, Cell]]) -> None:
    column_changes = baseline.changes.summarize_columns()
    lines = [column_change.description for column_change in column_changes]
    compared_count = sum(column_change.case_counts.total() for column_change in column_changes)
    if missing_count := len(comparison.suite.cases) * len(column_changes) - compared_count:
        lines.append(f"Not compared, for lack of a verdict: {format_count_with_noun(missing_count, 'result')}.")
    if removed_ids := baseline.changes.removed_case_ids:
        case_ids_text = ", ".join(case_id[:40] for case_id in removed_ids[:MAX_LISTED_CASE_IDS])
        suffix = "…" if len(removed_ids) > MAX_LISTED_CASE_IDS else "."
        lines.append(
            f"{format_count_with_noun(len(removed_ids), 'case')} only in the baseline: {case_ids_text}{suffix}"
        )
    summary_markdown = escape_markdown("\n".join(lines))
    if any(change == "regressed" for change, _ in changed_cells):
        st.warning(summary_markdown, icon=CHANGE_STYLES["regressed"].icon)
    elif changed_cells and not missing_count:
        st.success(summary_markdown, icon=CHANGE_STYLES["fixed"].icon)
    else:
        st.info(summary_markdown, icon=":material/balance:")


def _show_prompt_changes(comparison: OpenComparison, baseline: Baseline) -> None:
    job_data, baseline_data = comparison.job_data, baseline.source_comparison.job_data
    labels_by_change: dict[PromptChange, list[str]] = {}
    for column_index, baseline_column_index in sorted(baseline.changes.column_matches.items()):
        old_prompts = get_column_prompts(baseline_data.suite, baseline_data.columns[baseline_column_index])
        for change in find_prompt_changes(
            old_prompts, get_column_prompts(job_data.suite, job_data.columns[column_index])
        ):
            labels_by_change.setdefault(change, []).append(job_data.labels[column_index])
    labels_by_change |= {change: [] for change in find_shared_key_changes(baseline_data.suite, job_data.suite)}
    if not labels_by_change:
        st.caption("The models, shared prompts and settings are the same as the baseline's.")
        return
    html_rows = []
    for change, labels in labels_by_change.items():
        labels_html = (
            f"<small>{escape_html(', '.join(labels))}</small>" if 0 < len(labels) < len(job_data.labels) else ""
        )
        diff_html = format_inline_diff(change.old_text, change.new_text)
        html_rows.append(f'<dt>{escape_html(change.title)}{labels_html}</dt><dd class="compare-diff">{diff_html}</dd>')
    st.html(f'<dl class="compare-prompts">{"".join(html_rows)}</dl>')


def _show_changed_cell(comparison: OpenComparison, baseline: Baseline, cell: Cell) -> None:
    if not (baseline_cell := find_baseline_cell(baseline, cell)):
        return
    case, labels = comparison.suite.cases[cell.case_index], comparison.job_data.labels
    compared_cells = [(baseline.source_comparison, baseline_cell), (comparison, cell)]
    titles = [baseline.name, labels[cell.column_index] if len(labels) > 1 else "This version"]
    diffs = format_split_diff(*(_load_answer_text(*compared_cell) for compared_cell in compared_cells))
    case_column, *answer_columns = st.container(
        border=True, key=f"change-{cell.case_index}-{cell.column_index}"
    ).columns([2, 3, 3])
    with case_column.container(gap=None):
        st.button(
            f"**{escape_markdown(f'Case {case.id}' if case.id.isdecimal() else case.id[:60])}**",
            key=f"open-change:{cell.key}",
            type="tertiary",
            icon=":material/chevron_right:",
            icon_position="right",
            on_click=CompareQuery(
                view="changes", case_number=cell.case_index + 1, repeat_number=cell.repeat_index + 1
            ).update_url,
        )
        # The template is the same in every case, so the variables identify it better.
        variables_text = " · ".join(str(value) for value in (case.source.get("vars") or {}).values())
        lines = [
            format_preview(variables_text or case.input_text),
            *_describe_case_edits(baseline, cell, baseline_cell),
        ]
        st.caption(escape_markdown("\n".join(lines)))
    for container, (source_comparison, source_cell), title, diff_html in zip(
        answer_columns, compared_cells, titles, diffs, strict=True
    ):
        with container.container(gap=None):
            _show_answer_panel(source_comparison, source_cell, title, diff_html)


def _describe_case_edits(baseline: Baseline, cell: Cell, baseline_cell: Cell) -> list[str]:
    new_case, old_case = (
        baseline.changes.grid.cases[cell.case_index],
        baseline.changes.baseline_grid.cases[baseline_cell.case_index],
    )
    edits = {
        "Its input was edited.": new_case.input_hash != old_case.input_hash,
        "Its checks were edited.": new_case.checks_hash != old_case.checks_hash,
    }
    return [description for description, is_edited in edits.items() if is_edited]


def _show_answer_panel(comparison: OpenComparison, cell: Cell, title: str, diff_html: str) -> None:
    entry, notes = comparison.result_index.cells[cell], [title]
    if comparison.job_data.repeat > 1:
        entries = list(comparison.result_index.iter_repeats(cell.case_index, cell.column_index))
        notes += describe_repeats(entries, comparison.job_data.repeat)
    if entry.run.is_reused:
        notes.append("reused")
    st.markdown(f"{OUTCOME_STYLES[entry.outcome].badge} :small[:gray[{escape_markdown(' · '.join(notes))}]]")
    failure_reasons = [
        ". ".join(answer_content.describe_verdict(name, verdict))
        for name, verdict in entry.result.checks.items()
        if verdict.passed is False
    ]
    reason_html = "".join(
        f"<small>✗ {escape_html(reason)}</small>" for reason in [entry.run.error, *failure_reasons] if reason
    )
    st.html(f'<div class="compare-diff">{diff_html}</div>{reason_html}')


def _load_answer_text(comparison: OpenComparison, cell: Cell) -> str:
    if not (run := comparison.workspace.store.get_run(comparison.result_index.cells[cell].run.id)):
        return ""
    answer = get_answer(run, comparison.suite.cases[cell.case_index])
    call_texts = [f"{call['name']}({format_json(call['args'], compact=True)})" for call in answer.tool_calls]
    text = "\n".join([*call_texts, answer_content.format_answer_text(answer)]).strip()
    return text[:MAX_ANSWER_CHARACTERS] + "…" * (len(text) > MAX_ANSWER_CHARACTERS)
