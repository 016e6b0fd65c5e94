"""The timeline: one row for each entry, with a bar for each model call's input tokens."""

import json
from collections.abc import Sequence

import streamlit as st

from components import presenter_mode
from components.badges import ROLE_STYLES, STATUS_STYLES
from components.markdown.escaping import escape_markdown
from components.messages import format_call_badge
from components.recordings import RECORDING_BADGE
from components.tools.branch_view import BranchView
from components.tools.page_state import ToolsQuery, ToolsState
from turnscope import formatting
from turnscope.formatting import truncate_line
from turnscope.models.model_step import ModelStep
from turnscope.proxy.call_data import MANUAL_MODEL_NAME
from turnscope.storage.records import ToolStep
from turnscope.tool_loop import structured_answer
from turnscope.tool_loop.message_state import get_tool_calls
from turnscope.tool_loop.timeline import TimelineEntry

MAX_VISIBLE_ROWS, MAX_PRESENTER_ROWS = 7, 5  # as many as fit on a screen of 720 pixels
MAX_SUMMARY_CHARACTERS = 80


def show_timeline(view: BranchView) -> None:
    selected_index, entry_count = view.selected_entry_index, len(view.entries)

    def select_entry(index: int) -> None:
        ToolsQuery(entry_index=None if index == view.latest_entry_index else index).update_url()

    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        st.markdown(f"**Timeline** :gray[{selected_index + 1} of {entry_count}]", width="stretch")
        for label, shortcut, target_index in (
            ("Back", "Left", selected_index - 1),
            ("Forward", "Right", selected_index + 1),
        ):
            st.button(
                label,
                size="small",
                shortcut=shortcut,
                disabled=not 0 <= target_index < entry_count,
                on_click=select_entry,
                args=[target_index],
            )

    # The visible range scrolls only when the selection leaves it, so that rows do not move under the pointer.
    row_count = MAX_PRESENTER_ROWS if presenter_mode.is_enabled() else MAX_VISIBLE_ROWS
    first_index = min(
        max(ToolsState.load().timeline_first_index, selected_index - row_count + 1),
        selected_index,
        max(0, entry_count - row_count),
    )
    ToolsState.load().timeline_first_index = first_index
    visible_indexes = range(first_index, min(first_index + row_count, entry_count))
    with st.container(key="timeline", gap=None):
        if first_index:
            st.button(f"{first_index:,} earlier", type="tertiary", on_click=select_entry, args=[first_index - 1])
        for index in visible_indexes:
            entry = view.entries[index]
            row_state = (
                "selected" if index == selected_index else "started" if entry.message or entry.step else "pending"
            )
            heading = f"**{format_entry_title(view.entries, index)}** {_format_row_annotations(entry)}"
            st.button(
                f"{heading}  \n{escape_markdown(_format_entry_summary(entry)) or '…'}",
                key=f"entry-{index}-is-{entry.role}-{row_state}",
                icon=ROLE_STYLES[entry.role].icon,
                width="stretch",
                wrap=True,
                on_click=select_entry,
                args=[index],
            )
        if visible_indexes.stop < entry_count:
            st.button(
                f"{entry_count - visible_indexes.stop:,} later",
                type="tertiary",
                on_click=select_entry,
                args=[visible_indexes.stop],
            )
    max_input_tokens = max(_get_input_tokens(entry) or 1 for entry in view.entries)
    bar_fractions = {
        index: (_get_input_tokens(view.entries[index]) or 0) / max_input_tokens for index in visible_indexes
    }
    css_rules = "".join(
        f'[class*="st-key-entry-{index}-is"] {{ --fill: {fraction:.0%} }}' for index, fraction in bar_fractions.items()
    )
    st.html(f"<style>{css_rules}</style>")


def format_entry_title(entries: Sequence[TimelineEntry], index: int) -> str:
    """Return the title of entry `index` as Markdown."""
    entry = entries[index]
    if entry.role == "tool":
        return escape_markdown(truncate_line(entry.request.name, 40) if entry.request else "") or "Result"
    if isinstance(entry.step, ModelStep):
        return (
            f"Model call {sum(isinstance(previous_entry.step, ModelStep) for previous_entry in entries[: index + 1])}"
        )
    if entry.message and structured_answer.get_requested_schema(entry.message):
        return "Request for JSON"
    return ROLE_STYLES[entry.role].name


def format_entry_badges(entry: TimelineEntry) -> str:
    """Return Markdown badges for an entry's status, label, origin, edits and repeats."""
    step = entry.step
    badges = [STATUS_STYLES[step.status].badge] if step and step.status != "ok" else []
    if isinstance(step, ToolStep) and step.label:
        badges.append(f":gray-badge[{escape_markdown(truncate_line(step.label, 40))}]")
    if not step and entry.message and entry.role in ("ai", "tool"):
        badges.append(":gray-badge[given, not run here]")
    if isinstance(step, ModelStep) and step.status == "ok" and not entry.message:
        badges.append(":gray-badge[not delivered]")  # paused or replaced at a program's breakpoint
    if isinstance(step, ModelStep) and step.model == MANUAL_MODEL_NAME:
        badges.append(f":blue-badge[:material/edit: {MANUAL_MODEL_NAME}]")
    if entry.is_from_recording:
        badges.append(RECORDING_BADGE)
    if entry.is_edited:
        badges.append(":blue-badge[:material/edit: edited]")
    if entry.repeat_count:
        badges.append(":orange-badge[:material/repeat: repeated]")
    return " ".join(badges)


def _format_row_annotations(entry: TimelineEntry) -> str:
    if entry.request:
        return f"{format_call_badge(entry.request.id)} {format_entry_badges(entry)}"
    input_tokens = _get_input_tokens(entry)
    token_text = f":gray[· {formatting.format_count(input_tokens)} tokens in] " if input_tokens else ""
    return token_text + format_entry_badges(entry)


def _get_input_tokens(entry: TimelineEntry) -> int | None:
    return entry.step.usage.input_tokens if isinstance(entry.step, ModelStep) else None


def _format_entry_summary(entry: TimelineEntry) -> str:
    message = entry.message
    if entry.request:
        args = entry.request.args
        if isinstance(args, dict):
            args = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in args.items())
        return f"{truncate_line(args, 36)} → {truncate_line(message.text, 44) if message else '?'}"
    if message and (calls := get_tool_calls(message)):
        return truncate_line("asks for " + ", ".join(call.name for call in calls), MAX_SUMMARY_CHARACTERS)
    if not message and isinstance(step := entry.step, ModelStep) and not entry.is_active:
        call_names = ", ".join(call.name for call in step.calls)
        return truncate_line(
            step.error or step.text or (f"asks for {call_names}" if call_names else "No reply"), MAX_SUMMARY_CHARACTERS
        )
    return truncate_line(message.text if message else "", MAX_SUMMARY_CHARACTERS)
