"""The delete menu, and the confirmation dialog that lists what will be deleted."""

from collections.abc import Sequence

import streamlit as st

from components.history.filters import KIND_LABELS
from components.history.page_state import HistoryState
from components.markdown.escaping import escape_markdown
from turnscope.formatting import format_count_with_noun
from turnscope.storage import history_queries
from turnscope.storage.store import Store

MAX_LISTED_UNITS = 5


def show_delete_menu(store: Store, search_result: history_queries.SearchResult) -> None:
    selected_run_ids = sorted(HistoryState.load().selected_run_ids)
    scope_labels = (
        {"selected": f"The {format_count_with_noun(len(selected_run_ids), 'selected run')}"} if selected_run_ids else {}
    )
    if search_result.run_count and search_result.filter != history_queries.RunFilter():
        scope_labels["matching"] = f"The {format_count_with_noun(search_result.run_count, 'matching run')}"
    scope_labels["everything"] = "Everything"
    deletion_scope = st.menu_button(
        "Delete", list(scope_labels), format_func=scope_labels.__getitem__, icon=":material/delete:"
    )
    if deletion_scope == "everything":
        _show_confirmation_dialog(store, history_queries.get_all_deletion_units(store))
    elif deletion_scope:
        _show_confirmation_dialog(
            store,
            history_queries.get_deletion_units(
                store,
                selected_run_ids
                if deletion_scope == "selected"
                else history_queries.list_matching_run_ids(store, search_result),
            ),
        )


@st.dialog("Delete for good?", width="medium", icon=":material/delete:")
def _show_confirmation_dialog(store: Store, units: Sequence[history_queries.DeletionUnit]) -> None:
    """Confirm the deletion of `units`. Jobs created while the dialog is open are not deleted."""
    if not units:
        st.markdown("There is nothing to delete.")
        return
    fully_selected_units = [unit for unit in units if unit.selected_count == unit.run_count]
    if unselected_count := _count_runs(units) - sum(unit.selected_count for unit in units):
        st.warning(
            f"**{format_count_with_noun(unselected_count, 'other run')} will go too.** "
            "A conversation or job holds its runs' text, and later turns repeat it, so it can only be deleted whole.",
            icon=":material/warning:",
        )
    lines = [_format_unit(unit) for unit in units[:MAX_LISTED_UNITS]]
    st.markdown(
        "\n".join(lines + ([f"- and {len(units) - MAX_LISTED_UNITS:,} more"] if len(units) > MAX_LISTED_UNITS else []))
    )
    st.caption(
        "Messages, documents, results and raw replies are erased from the database file, and cannot be brought back. "
        "Saved tools, schemas and suites stay, and so do copies that you opened on another page, exported or traced."
    )
    with st.container(horizontal=True, horizontal_alignment="right"):
        if st.button("Cancel"):
            st.rerun()
        if (
            unselected_count
            and fully_selected_units
            and st.button(f"Delete only the {_count_runs(fully_selected_units):,} that take no others along")
        ):
            _delete_units(store, fully_selected_units)
        if st.button(
            f"Delete {format_count_with_noun(_count_runs(units), 'run')}" if _count_runs(units) else "Delete",
            type="primary",
        ):
            _delete_units(store, units)


def _format_unit(unit: history_queries.DeletionUnit) -> str:
    title = escape_markdown(" ".join(unit.title.split())[:80] or "Untitled")
    return f"- {KIND_LABELS[unit.kind]}: **{title}**, {format_count_with_noun(unit.run_count, 'run')}"


def _delete_units(store: Store, units: Sequence[history_queries.DeletionUnit]) -> None:
    with st.spinner("Erasing…"):
        store.delete_records([unit.id for unit in units])
    HistoryState.load().deleted_run_count = _count_runs(units)
    st.rerun()


def finish_deletion() -> None:
    """After a deletion, show a toast and clear the selection. Call this before the run list is drawn."""
    state = HistoryState.load()
    if state.deleted_run_count is None:
        return
    message = f"Deleted {format_count_with_noun(state.deleted_run_count, 'run')}."
    state.deleted_run_count, state.selected_run_ids = None, set()
    st.toast(message, icon=":material/delete:")


def _count_runs(units: Sequence[history_queries.DeletionUnit]) -> int:
    return sum(unit.run_count for unit in units)
