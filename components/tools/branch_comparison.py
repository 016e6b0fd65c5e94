"""Two branches side by side, from the entry at which they diverge."""

import streamlit as st

from components.badges import STATUS_STYLES, create_message_container
from components.markdown.escaping import escape_markdown
from components.recordings import RECORDING_BADGE
from components.tools import timeline
from components.tools.branch_view import BranchView
from components.tools.entry_details import RedrawCallback, show_entry
from turnscope import formatting
from turnscope.models.model_step import ModelStep
from turnscope.tool_loop.timeline import count_common_entries

MAX_VISIBLE_ENTRIES = 20


def show_branch_comparison(current_view: BranchView, other_view: BranchView) -> list[RedrawCallback | None]:
    """Show the older branch on the left. Return the redraw callbacks of replies that are still streaming."""
    views = sorted(
        (current_view, other_view), key=lambda view: [branch.id for branch in current_view.branches].index(view.run.id)
    )
    common_count, redraw_callbacks = count_common_entries(current_view.entries, other_view.entries), []
    if common_count:
        label = f"Both begin with the same {'step' if common_count == 1 else f'{common_count} steps'}"
        expander = st.expander(label, icon=":material/call_split:", key="in-common", on_change="rerun", type="compact")
        if expander.open:
            with expander:
                _show_entries(current_view, range(common_count))
    for column, view in zip(st.columns(2), views, strict=True):
        run = view.run
        recording_badge = RECORDING_BADGE if run.recorded else ""
        heading = f"{view.get_branch_name(run.id)} {STATUS_STYLES[run.status].badge} {recording_badge}"
        caption = escape_markdown(
            f"{view.branch_data.change_summary or 'original'} · {run.model} · {_format_token_usage(view, common_count)}"
        )
        with column, st.card(heading, icon=":material/fork_right:", caption=caption, height="content"):
            redraw_callbacks += _show_entries(view, range(common_count, len(view.entries)))
            if common_count == len(view.entries):
                st.caption("This branch ends where the other goes on.")
    return redraw_callbacks


def _show_entries(view: BranchView, indexes: range) -> list[RedrawCallback | None]:
    redraw_callbacks = []
    if len(indexes) > MAX_VISIBLE_ENTRIES:
        st.caption(f"{len(indexes) - MAX_VISIBLE_ENTRIES:,} earlier steps are in the timeline.")
    for index in indexes[-MAX_VISIBLE_ENTRIES:]:
        with create_message_container(view.entries[index].role):
            title = timeline.format_entry_title(view.entries, index)
            st.markdown(f"**{title}** {timeline.format_entry_badges(view.entries[index])}")
            redraw_callbacks.append(show_entry(view, index))
    return redraw_callbacks


def _format_token_usage(view: BranchView, common_count: int) -> str:
    usages = [entry.step.usage for entry in view.entries[common_count:] if isinstance(entry.step, ModelStep)]
    token_counts = [count for usage in usages for count in (usage.input_tokens, usage.output_tokens)]
    total_tokens = None if None in token_counts else sum(filter(None, token_counts))
    return f"{formatting.format_count(total_tokens)} tokens since they parted"
