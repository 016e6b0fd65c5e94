"""The parts of an answer card: its heading, intermediate steps, answer text, footer and metrics."""

from collections.abc import Collection

import streamlit as st

from components import recordings
from components.badges import STATUS_STYLES
from components.compare.answer_metrics import format_metrics_html
from components.compare.outcome_styles import OUTCOME_STYLES
from components.compare.page_state import OpenComparison
from components.inspector import show_inspect_button
from components.markdown.escaping import escape_markdown
from components.markdown.rendering import show_markdown
from components.messages import format_json, show_code_block, show_tool_call
from components.step_metrics import format_step_metrics, show_step_metrics, show_terminal_status
from turnscope.comparison.checks import CHECKS, Answer, Verdict
from turnscope.comparison.job_data import Cell
from turnscope.comparison.result_index import CellEntry
from turnscope.comparison.turn_metrics import Metric, get_answer_metrics
from turnscope.models.model_step import ModelStep
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import Run, ToolStep

VERDICT_ICONS = {
    True: ":green[:material/check:]",
    False: ":red[:material/close:]",
    None: ":violet[:material/question_mark:]",
}
OUTCOMES_WITH_BADGE = ("passed", "failed", "unjudged", "provider error")  # other outcomes appear in the footer


def has_column_templates(comparison: OpenComparison) -> bool:
    """Return whether the columns' user messages can differ from the case's, which is shown above the cards."""
    return any(column.prompt for column in comparison.job_data.columns)


def format_card_metrics(
    comparison: OpenComparison, cell: Cell, label: str, run: Run, best_metrics: Collection[Metric] = ()
) -> str:
    entry = CellEntry.from_run(run)
    return format_metrics_html(
        _get_card_name(comparison, cell, label, run),
        get_answer_metrics(entry) if entry.has_response else None,
        best_metrics,
    )


def _get_card_name(comparison: OpenComparison, cell: Cell, label: str, run: Run) -> str:
    # An earlier turn may have had another model in this column.
    return label if run.model == comparison.job_data.columns[cell.column_index].model else run.model


def format_card_heading(comparison: OpenComparison, cell: Cell, label: str, run: Run) -> str:
    heading_parts = [f"**{escape_markdown(_get_card_name(comparison, cell, label, run))}**"]
    if run.status in ACTIVE_STATUSES:
        heading_parts.append(STATUS_STYLES[run.status].badge)
    elif (outcome := CellEntry.from_run(run).outcome) in OUTCOMES_WITH_BADGE:
        heading_parts.append(OUTCOME_STYLES[outcome].badge)
    return " ".join([*heading_parts, recordings.RECORDING_BADGE] if run.recorded else heading_parts)


def format_answer_markdown(comparison: OpenComparison, cell: Cell, run: Run) -> str:
    """Return the answer as Markdown. An extraction's answer is a JSON code block."""
    step = next(reversed(run.model_steps), None)
    if comparison.suite.cases[cell.case_index].kind != "extraction":
        return step.text if step and not step.calls else ""
    if run.status not in ACTIVE_STATUSES and (values := CellEntry.from_run(run).result.values) is not None:
        text = format_json(values)
    else:
        text = step.text + "".join(call.raw_arguments for call in step.calls) if step else ""
    # The code fence is not closed, so that streamed text can be appended.
    return text and f"~~~~~~json\n{text.replace('~~~', '~ ~~')}"


def show_intermediate_steps(comparison: OpenComparison, cell: Cell, run: Run, with_reasoning: bool) -> None:
    """Show the reasoning, tool calls and tool results that precede the answer."""
    if with_reasoning and (reasoning := "\n\n".join(filter(None, (step.reasoning for step in run.model_steps)))):
        with st.expander("Reasoning", icon=":material/psychology:", type="compact"):
            show_code_block(reasoning)
    if comparison.suite.cases[cell.case_index].kind != "extraction":
        for step in list(run.steps):
            if step.finished and isinstance(step, ModelStep | ToolStep):
                show_tool_activity(step)


def format_answer_text(answer: Answer) -> str:
    """Return the text to diff: the reply or, for an extraction, its values as indented JSON."""
    return answer.text.strip() if answer.values is None else format_json(answer.values)


def show_tool_activity(step: ModelStep | ToolStep) -> None:
    """Show a model step's tool calls, or a tool step's result."""
    if isinstance(step, ToolStep):
        label_badge = f" :gray-badge[{escape_markdown(step.label)}]" if step.label else ""
        error_badge = f" {STATUS_STYLES['error'].badge}" if step.status == "error" else ""
        result_preview = escape_markdown(" ".join(step.content[:300].split())) + "…" * (len(step.content) > 300)
        st.caption(
            f":material/subdirectory_arrow_right: **{escape_markdown(step.name)}** "
            f"gave {result_preview}{label_badge}{error_badge}"
        )
        return
    if step.calls and step.text.strip():
        show_markdown(step.text)
    for call in step.calls:
        show_tool_call(call.id, call.name, call.raw_arguments if call.args is None else call.args, call.error)


def show_answer_footer(run: Run) -> None:
    show_terminal_status(run)
    if run.is_reused:
        st.markdown(":gray-badge[:material/cached: Reused] :small[:gray[An earlier answer. No call was made.]]")
    verdicts_by_check, model_steps = CellEntry.from_run(run).result.checks, run.model_steps
    if verdicts_by_check:
        st.markdown("  \n".join(_format_verdict(name, verdict) for name, verdict in verdicts_by_check.items()))
    if model_steps:
        call_metrics = {"Call": f"last of {len(model_steps)}"} if len(model_steps) > 1 else {}
        show_step_metrics(
            model_steps[-1], format_step_metrics(model_steps[-1], with_speed_and_cost=False) | call_metrics
        )
    with st.container(horizontal=True):
        show_inspect_button(run.id)
        for verdict in verdicts_by_check.values():
            if verdict.run_id:
                show_inspect_button(verdict.run_id, label="Inspect the judge")


def describe_verdict(check_name: str, verdict: Verdict) -> list[str]:
    """Return the check's title and, if there is one, the reason for its verdict."""
    title = (CHECKS[check_name].title if check_name in CHECKS else check_name) + (
        f" by {verdict.judge}" if verdict.judge else ""
    )
    detail = "Waiting for its model." if verdict.pending else " ".join(verdict.detail[:1_000].split())
    return [title, detail] if detail else [title]


def _format_verdict(check_name: str, verdict: Verdict) -> str:
    title, *details = map(escape_markdown, describe_verdict(check_name, verdict))
    description = f"**{title}.** {details[0]}" if details else f"**{title}**"
    return f"{VERDICT_ICONS[verdict.passed]} :small[{description}]"
