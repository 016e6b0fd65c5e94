"""The suite being edited. It is saved in the store, so it survives a reload."""

import secrets
from typing import Any

import streamlit as st

from components import error_display
from components.compare import column_picker, page_state
from components.compare.page_state import CompareState
from components.current_workspace import get_current_workspace
from components.widget_state import bind_widget_value
from turnscope.comparison.suite import SuiteSource
from turnscope.comparison.suite_normalization import normalize_suite, replace_columns
from turnscope.json_values import replace_surrogates

DEFAULT_SUITE: SuiteSource = {
    "name": "My suite",
    "prompt": "What is the capital of {{country}}? Answer in one word.",
    "cases": [
        {"vars": {"country": "Australia"}, "contains": "Canberra"},
        {"vars": {"country": "Canada"}, "contains": "Ottawa"},
    ],
}


def get_draft() -> SuiteSource:
    """Return the draft, which is reloaded if another tab has saved it."""
    state, store = CompareState.load(), get_current_workspace().store
    stored_token = store.load_items("draft_token").get("suite")
    if state.draft is None or state.draft_token != stored_token:
        saved_draft: SuiteSource = store.load_items("draft").get("suite", DEFAULT_SUITE)
        state.draft, state.draft_token = saved_draft, stored_token
        state.draft_revision += 1
    return state.draft


def update_draft(**changes: Any) -> None:
    """Apply `changes` to the draft. A key set to None or "" is removed."""
    updated_draft = get_draft() | changes
    with error_display.capture_user_error():  # editing continues if the disk is full
        _save_draft(
            {key: value for key, value in updated_draft.items() if key not in changes or value not in (None, "")}
        )


def replace_draft(suite_source: SuiteSource) -> None:
    """Replace the draft and reset its widgets. If saving raises StoreError, this session still has `suite_source`."""
    CompareState.load().draft_revision += 1
    _save_draft(suite_source)


def open_in_editor(suite_source: SuiteSource) -> None:
    """Open `suite_source` in the editor and select its columns, if any. Undo restores the previous draft."""
    suite_source, columns = normalize_suite(suite_source)
    page_state.open_start_screen(mode="suite")
    if columns:
        column_picker.set_selected_columns(columns)
    state = CompareState.load()
    if get_draft() not in (suite_source, DEFAULT_SUITE):
        state.previous_draft = get_draft()
    with error_display.capture_user_error():
        replace_draft(suite_source)


def merge_with_draft(suite_source: SuiteSource) -> SuiteSource:
    """Return `suite_source`, adding the draft's shared keys if it has only cases, as an uploaded spreadsheet does."""
    if not suite_source.keys() <= {"name", "cases"}:
        return suite_source
    draft = get_draft()
    has_sample_prompt = draft.get("prompt") == DEFAULT_SUITE["prompt"]
    return {key: value for key, value in draft.items() if key != "prompt" or not has_sample_prompt} | suite_source


def get_draft_with_columns() -> SuiteSource:
    return replace_columns(get_draft(), column_picker.get_selected_columns())


def bind_text_widget(field_name: str, key_suffix: str = "") -> dict[str, Any]:
    return bind_widget(field_name, replace_surrogates(str(get_draft().get(field_name) or "")), key_suffix)


def bind_widget(field_name: str, value: object, key_suffix: str = "") -> dict[str, Any]:
    """Return the arguments that bind a widget to the draft's `field_name`. A second widget needs a `key_suffix`."""
    widget_key = f"compare-suite-{field_name}{key_suffix}"
    return bind_widget_value(widget_key, value) | {
        "on_change": lambda: update_draft(**{field_name: st.session_state[widget_key]})
    }


def show_spending_cap_input(spending_cap: float | None, key: str) -> float | None:
    help_text = "Spending never passes it. Models on this machine are not counted."
    return st.number_input(
        "Spending cap, $", 0.0, 1e9, spending_cap, 1.0, "%g", key, help_text, placeholder="None", width=150
    )


def _save_draft(suite_source: SuiteSource) -> None:
    state, store, token = CompareState.load(), get_current_workspace().store, secrets.token_hex(8)
    state.draft = suite_source
    store.save_item("draft", "suite", suite_source)
    store.save_item("draft_token", "suite", token)
    state.draft_token = token
