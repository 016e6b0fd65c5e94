"""A segmented control whose selection is stored in the URL."""

from typing import Literal

import streamlit as st

from components.compare.page_state import CompareQuery
from components.widget_state import bind_widget_value


def show_view_switch(
    label: str,
    query_field: Literal["mode", "editor", "view", "filter_name"],
    option_labels: dict[str, str],
    default_option: str | None = None,
) -> str:
    """Show a control bound to `query_field` of the URL. Return the selection, or else the default option."""
    # A new default makes a new widget. Otherwise a poll that reports the old default would count as a selection.
    widget_key = f"compare-{CompareQuery.model_fields[query_field].alias}" + (
        f":{default_option}" if default_option else ""
    )
    url_value: str | None = getattr(CompareQuery.from_url(), query_field)
    selected_option = url_value if url_value in option_labels else default_option or next(iter(option_labels))

    def update_url() -> None:
        CompareQuery(**{query_field: st.session_state[widget_key]}, page_number=None).update_url()

    st.segmented_control(
        label,
        list(option_labels),
        format_func=option_labels.__getitem__,
        required=True,
        on_change=update_url,
        label_visibility="collapsed",
        **bind_widget_value(widget_key, selected_option),
    )
    return selected_option
