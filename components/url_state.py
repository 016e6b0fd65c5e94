"""Reads and writes the URL's query parameters, which hold each page's position.

Every request from the browser carries the URL that the browser has at that moment. A click or a poll that is sent
before a change has reached the browser carries the old URL, and Streamlit would undo the change. This module
recognizes such a URL and restores the latest one. Only a link or the browser's history returns to an earlier URL.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

type Query = dict[str, list[str]]

SESSION_KEY = "url-log"
MAX_SUPERSEDED_QUERIES = 16


@dataclass
class _QueryLog:
    """The queries of a page since the browser last navigated."""

    page_hash: str
    latest: Query
    superseded: deque[Query] = field(default_factory=lambda: deque(maxlen=MAX_SUPERSEDED_QUERIES))


def read_query() -> Query:
    return dict(_load_query_log().latest)


def update_query(changes: Query) -> None:
    """Set the parameters in `changes`, as one entry of the browser's history. An empty list removes a parameter."""
    log = _load_query_log()
    if (query := _remove_empty_parameters(log.latest | changes)) != log.latest:
        _send_differences(log.latest, query)
        _record_query(log, query)


def replace_query(query: Query) -> None:
    """Replace all parameters, except those that are bound to widgets."""
    log = _load_query_log()
    st.query_params.from_dict(_remove_empty_parameters(query))
    _record_query(log, _get_streamlit_query())


def show_page_link(page: str, query_params: Mapping[str, str], **link_options: Any) -> None:
    """Show a `st.page_link` with parameters. It can lead to an earlier URL of the current page."""
    superseded, target = _load_query_log().superseded, {name: [value] for name, value in query_params.items()}
    while target in superseded:
        superseded.remove(target)
    st.page_link(page, query_params=query_params, **link_options)


def switch_page(page: str, query: Query) -> None:
    """Call `st.switch_page`, which can lead to an earlier URL of the current page."""
    _load_query_log().superseded.clear()
    st.switch_page(page, query_params=_remove_empty_parameters(query))


def _load_query_log() -> _QueryLog:
    """Return the session's log, after restoring its latest query or adopting the one that the browser navigated to."""
    context, query = get_script_run_ctx(), _get_streamlit_query()
    page_hash = context.page_script_hash if context else ""
    log: _QueryLog | None = st.session_state.get(SESSION_KEY)
    if log and log.page_hash == page_hash:
        if query == log.latest:
            return log
        if query in log.superseded and not (context and context.is_history_navigation):
            _send_differences(query, log.latest)
            return log
    log = st.session_state[SESSION_KEY] = _QueryLog(page_hash, query)
    return log


def _record_query(log: _QueryLog, query: Query) -> None:
    if log.latest:  # an empty query is the target of the navigation bar's link
        log.superseded.append(log.latest)
    log.latest = query


def _get_streamlit_query() -> Query:
    return _remove_empty_parameters({name: st.query_params.get_all(name) for name in st.query_params})


def _send_differences(old_query: Query, new_query: Query) -> None:
    names = [name for name in old_query | new_query if old_query.get(name) != new_query.get(name)]
    st.query_params.update({name: new_query.get(name, []) for name in names})


def _remove_empty_parameters(query: Query) -> Query:
    return {name: values for name, values in query.items() if values}
