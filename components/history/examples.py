"""The History page's example, which opens a run with several steps."""

import streamlit as st

from components.inspector import open_inspector
from components.url_state import show_page_link
from turnscope.storage import history_queries
from turnscope.storage.store import Store

EXAMPLE_TITLE = "A trace as a waterfall"
EXAMPLE_DESCRIPTION = (
    "A run with tools is several steps: the model asks for a call, the tool runs, and the model answers. "
    "The inspector draws them on one axis of time. Choose a step to see what went in and what came out, "
    "and notice how the input tokens grow, since each call is sent everything before it."
)
TOOLS_EXAMPLE_NAME = "two-sums"


def show_example(store: Store) -> None:
    st.markdown(EXAMPLE_DESCRIPTION)
    with st.container(horizontal=True, vertical_alignment="center"):
        if run_id := history_queries.find_latest_multi_call_run_id(store, "tools"):
            st.button("Open your latest tool run", type="primary", on_click=open_inspector, args=[run_id])
        show_page_link(
            "pages/tools.py",
            label="Make one with the Tools example",
            icon=":material/build:",
            query_params={"example": TOOLS_EXAMPLE_NAME},
        )
