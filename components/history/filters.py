"""The search box and the filters, all bound to query parameters."""

from datetime import date

import streamlit as st

from components.badges import STATUS_STYLES
from components.history.page_state import HistoryQuery
from turnscope.storage import history_queries
from turnscope.storage.store import Store

KIND_LABELS = {"chat": "Chat", "tools": "Tools", "extract": "Extract", "compare": "Compare", "check": "Model check"}
MAX_SEARCH_CHARACTERS = 500
DATE_BOUNDS = date(2000, 1, 1), date(2100, 1, 1)


def reset_pagination() -> None:
    st.session_state["p"] = 1


def show_filters(store: Store) -> history_queries.RunFilter:
    with st.container(horizontal=True, gap="xsmall", key="history-filters"):
        search_text = st.text_input(
            "Search",
            key="q",
            type="search",
            placeholder="Search questions, replies and names",
            max_chars=MAX_SEARCH_CHARACTERS,
            live=True,
            label_visibility="collapsed",
            bind="query-params",
            on_change=reset_pagination,
        )
        job_kinds = _show_multiselect("Page", "on", KIND_LABELS)
        # A model in the URL stays an option after its last run is deleted; otherwise the filter would be dropped.
        model_options = [*history_queries.list_models(store), *HistoryQuery.from_url().models]
        selected_models = _show_multiselect("Model", "by", {name: name for name in model_options if name})
        statuses = _show_multiselect(
            "Status", "status", {status: style.name for status, style in STATUS_STYLES.items()}
        )
        date_range = _show_date_range()
    return history_queries.RunFilter(search_text.strip(), job_kinds, selected_models, statuses, *date_range)


def _show_multiselect(label: str, key: str, option_labels: dict[str, str]) -> tuple[str, ...]:
    selected_values = st.multiselect(
        label,
        list(option_labels),
        format_func=option_labels.__getitem__,
        key=key,
        placeholder=label,
        label_visibility="collapsed",
        width=160,
        select_all=False,
        bind="query-params",
        on_change=reset_pagination,
    )
    return tuple(selected_values)


def _show_date_range() -> tuple[date | None, date | None]:
    dates = st.date_input(
        "Dates",
        [],
        *DATE_BOUNDS,
        key="days",
        format="YYYY-MM-DD",
        label_visibility="collapsed",
        width=240,
        bind="query-params",
        on_change=reset_pagination,
    )
    return dates[0] if dates else None, dates[1] if len(dates) > 1 else None
