"""The History page: search, aggregate, inspect and delete runs."""

import streamlit as st

from components import current_workspace
from components.history import deletion, examples, filters, langsmith, run_list, totals
from components.history.page_state import HistoryState
from components.styles import add_stylesheet
from turnscope.storage import history_queries

workspace = current_workspace.get_current_workspace()
add_stylesheet("history/history.css")
deletion.finish_deletion()

toolbar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="toolbar")
toolbar.title("History", anchor=False, width="content")
run_filter = filters.show_filters(workspace.store)
state = HistoryState.load()
search_result = state.search_result = history_queries.search_runs(workspace.store, run_filter, state.search_result)

with toolbar:
    totals.show_totals(search_result, workspace.store.database.get_size_bytes())
    example_popover = st.popover("Example", icon=":material/school:", key="history-example", on_change="rerun")
    if example_popover.open:
        with example_popover:
            examples.show_example(workspace.store)
    langsmith.show_tracing_toggle(workspace)
    deletion.show_delete_menu(workspace.store, search_result)

if search_result.run_count:
    run_list.show_runs(workspace.store, search_result)
elif run_filter != history_queries.RunFilter():
    st.info("No run matches. Try fewer words, or clear a filter.", icon=":material/search_off:")
else:
    st.info("No runs yet. Every reply, tool loop, document and cell will be listed here.", icon=":material/history:")
    with st.card(examples.EXAMPLE_TITLE, icon=":material/school:", height="content"):
        examples.show_example(workspace.store)
