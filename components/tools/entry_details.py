"""Details of one timeline entry: a model call's input and reply, or a tool call's arguments and result."""

from collections.abc import Callable

import streamlit as st

from components.badges import ROLE_STYLES
from components.case_capture import show_add_to_suite_button
from components.inspector import show_inspect_button
from components.markdown.escaping import escape_markdown
from components.markdown.streaming import StreamingText
from components.messages import (
    format_json,
    show_code_block,
    show_message,
    show_message_content,
    show_messages,
    show_tool_call,
)
from components.step_metrics import format_waiting_status, show_step_metrics, show_terminal_status
from components.tools import timeline as timeline_view
from components.tools.branch_view import BranchView
from components.tools.entry_editor import show_entry_editor
from turnscope import formatting
from turnscope.errors import UserError
from turnscope.models.model_step import ModelStep
from turnscope.models.spec import ModelSpec
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import ToolStep
from turnscope.tool_loop import structured_answer, timeline
from turnscope.tool_loop.timeline import TimelineEntry

MAX_VISIBLE_MESSAGES = 12

type RedrawCallback = Callable[[], None]


def show_selected_entry(view: BranchView, spec: ModelSpec | None) -> RedrawCallback | None:
    """Show the selected entry. Return a redraw callback if its reply is still streaming."""
    entry_index = view.selected_entry_index
    entry, redraw_callback = view.entries[entry_index], None
    heading = (
        f"{timeline_view.format_entry_title(view.entries, entry_index)} {timeline_view.format_entry_badges(entry)}"
    )
    card = st.card(heading, icon=ROLE_STYLES[entry.role].icon, key="entry-card", height="content")
    if entry.step_location:
        with card.header_extras:
            if not entry.is_active:
                show_add_to_suite_button(*entry.step_location)
            show_inspect_button(*entry.step_location)
    with card:
        with st.container(key="entry-content"):
            if view.is_awaiting_input and entry_index == view.latest_entry_index and not entry.repeat_count:
                st.caption("Or change it first, in a new branch.")
            else:
                redraw_callback = show_entry(view, entry_index)
        if not view.is_job_active:
            show_entry_editor(view, entry, spec)
    if isinstance(entry.step, ModelStep):
        _show_model_input(view, entry_index, entry.step)
    return redraw_callback


def show_entry(view: BranchView, index: int) -> RedrawCallback | None:
    entry = view.entries[index]
    if entry.role == "tool":
        _show_tool_call(entry)
    elif isinstance(entry.step, ModelStep) and not entry.message:
        return _show_incomplete_reply(entry.step, view.run.error or "")
    elif entry.message:
        _show_entry_message(view, entry)
    return None


def _show_entry_message(view: BranchView, entry: TimelineEntry) -> None:
    history = view.run.messages
    answer_schema = (
        structured_answer.get_requested_schema(history[entry.message_index - 1])
        if entry.message_index and entry.role == "ai"
        else None
    )
    if answer_schema:
        try:
            show_code_block(
                format_json(structured_answer.parse_answer(history[entry.message_index], answer_schema)), "json"
            )
            st.markdown(":green-badge[:material/check: Fits the schema]")
        except UserError as error:
            show_code_block(history[entry.message_index].text)
            st.warning(escape_markdown(str(error)), icon=":material/warning:")
    else:
        show_message_content(history[entry.message_index])
    if isinstance(entry.step, ModelStep):
        show_step_metrics(entry.step)


def _show_incomplete_reply(step: ModelStep, displayed_error: str) -> RedrawCallback | None:
    """Show a reply that is streaming or has failed. `displayed_error` is already on the page and is not repeated."""
    status_placeholder, live_text, calls_placeholder = st.empty(), StreamingText(st.container()), st.empty()
    displayed_values: dict[str, object] = {}

    def update_displayed_value(element_name: str, value: object) -> bool:
        previous_value, displayed_values[element_name] = displayed_values.get(element_name), value
        return previous_value != value

    def redraw_reply() -> None:
        reasoning_status = (
            "Reasoning…" if step.chunks and step.chunks[-1].channel == "reasoning" and not step.finished else ""
        )
        if update_displayed_value("status", status_text := format_waiting_status(step) or reasoning_status):
            if status_text:
                status_placeholder.caption(status_text)
            else:
                status_placeholder.empty()
        live_text.update(step.text)
        if step.calls and update_displayed_value("calls", [(call.name, len(call.fragments)) for call in step.calls]):
            with calls_placeholder.container():
                for call in list(step.calls):
                    show_tool_call(call.id, call.name, call.raw_arguments, call.error)

    redraw_reply()
    if step.status in ACTIVE_STATUSES:
        return redraw_reply
    live_text.finish(step.text)
    if step.error != displayed_error:
        show_terminal_status(step)
    show_step_metrics(step)
    return None


def _show_tool_call(entry: TimelineEntry) -> None:
    step = entry.step if isinstance(entry.step, ToolStep) else None
    if entry.request:
        show_tool_call(entry.request.id, entry.request.name, entry.request.args)
    if entry.repeat_count:
        repeat_text = "once" if entry.repeat_count == 1 else f"{entry.repeat_count} times"
        st.warning(
            f"The model has made this very call {repeat_text} before. It may be stuck.", icon=":material/repeat:"
        )
    if entry.message:
        show_message_content(entry.message)
    elif not step:
        st.caption("Not run yet.")
    elif entry.is_active:
        st.caption("Running…")
    elif step.status == "error":
        st.caption("This call ended without a result.")
    else:
        st.warning("This call began, and its outcome is unknown. It will not be run again.", icon=":material/help:")
    if step and step.artifact is not None:
        st.caption("Artifact: for the program, and never sent to the model")
        show_code_block(format_json(step.artifact, compact=True), "json")
    if step and step.error and step.error not in step.content:
        st.caption("Detail: for you, and never sent to the model")
        show_code_block(step.error)
    if step and step.finished and step.finished - step.started >= 0.001:
        st.caption(f"Took {formatting.format_duration(step.finished - step.started)}")


def _show_model_input(view: BranchView, index: int, step: ModelStep) -> None:
    previous_call = timeline.find_previous_model_call(view.entries, index)
    message_count, previous_message_count = len(step.messages), len(previous_call.messages) if previous_call else 0
    summary_parts = [
        f"{formatting.format_count_with_noun(message_count, 'message')}, {message_count - previous_message_count} new"
    ]
    if tool_count := len(step.options.get("tools") or ()):
        summary_parts.append(formatting.format_count_with_noun(tool_count, "tool"))
    if (input_tokens := step.usage.input_tokens) is not None:
        previous_input_tokens = previous_call.usage.input_tokens if previous_call else None
        summary_parts.append(
            f"{formatting.format_count(input_tokens)} tokens"
            + ("" if previous_input_tokens is None else f" ({input_tokens - previous_input_tokens:+,})")
        )
    # Tool options are not sent without tools, although an agent with a response format sets `strict`.
    for name in ("tool_choice", "strict", "parallel_tool_calls") if tool_count else ("response_format",):
        if (value := step.options.get(name)) is not None:
            displayed_value = (
                value.get("function", {}).get("name", value.get("type")) if isinstance(value, dict) else value
            )
            summary_parts.append(f"{name}={displayed_value}")
    st.markdown(f"**What this call was sent** :gray[{escape_markdown(' · '.join(summary_parts))}]")
    first_visible_index = max(0, message_count - MAX_VISIBLE_MESSAGES)
    with st.container(key="model-input", gap="xsmall"):
        if first_visible_index:
            expander = st.expander(f"{first_visible_index:,} earlier", key=f"earlier:{index}", on_change="rerun")
            if expander.open:
                with expander:
                    show_messages(step.messages[:first_visible_index], previous_message_count)
        for message_index, message in enumerate(step.messages[first_visible_index:], first_visible_index):
            with st.container(
                key=f"{'new' if message_index >= previous_message_count else 'previous'}-{message_index}"
            ):
                show_message(message, is_new=message_index >= previous_message_count)
