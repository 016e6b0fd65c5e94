"""An editable table of a suite's cases, with support for pasting."""

import json
import secrets
from typing import Any

import streamlit as st
lazy import pandas as pd  # type: ignore[import-untyped, unused-ignore]

from components.compare import suite_draft
from components.compare.page_state import CaseEditorSnapshot, CompareState
from turnscope.comparison.checks import CHECKS
from turnscope.comparison.suite import CASE_KEYS, SuiteSource
from turnscope.comparison.suite_io import apply_row_to_case, convert_case_to_row, get_case_key
from turnscope.comparison.templates import VARIABLE_PATTERN
from turnscope.errors import UserError
from turnscope.json_values import replace_surrogates

ADDABLE_COLUMNS = [key for key in CASE_KEYS if key != "vars"]
CASE_KEY_DESCRIPTIONS = {
    "prompt": "what is asked",
    "system": "system message",
    "id": "the case's name",
    "contains": "must say this",
    "contains_any": "must say one of these",
    "excludes": "must not say this",
    "equals": "the whole answer",
    "choice": "yes, no or a letter",
    "equals_number": "a numeric answer",
    "pattern": "regular expression",
    "close_to": "alike in meaning",
    "rubric": "a model judges",
    "tool_calls": "calls expected",
    "python": "a loaded function decides",
    "max_latency": "at most these seconds",
    "max_cost": "at most these dollars",
}


def format_case_key(key: str) -> str:
    return f"{key}: {CASE_KEY_DESCRIPTIONS[key]}" if key in CASE_KEY_DESCRIPTIONS else key


def show_case_editor() -> str | None:
    """Show the table. Return the error message of an invalid cell, or None."""
    suite_source, table_container = suite_draft.get_draft_with_columns(), st.container()
    added_columns = st.multiselect(
        "More columns",
        ADDABLE_COLUMNS,
        format_func=format_case_key,
        key="compare-more",
        accept_new_options=True,
        select_all=False,
        placeholder="Add a column: a check, tools, a setting, or a variable's name",
        label_visibility="collapsed",
    )
    state, required_columns = CompareState.load(), _list_table_columns(suite_source, added_columns)
    snapshot = state.case_editor_snapshot
    if (
        not snapshot
        or snapshot.widget_key not in st.session_state
        or snapshot.draft_revision != state.draft_revision
        or (not set(required_columns) <= set(snapshot.columns) and not state.case_editor_error)
    ):
        widget_key = f"cases:{secrets.token_hex(4)}"
        snapshot = CaseEditorSnapshot(widget_key, state.draft_revision, suite_source["cases"], required_columns)
        state.case_editor_snapshot, state.case_editor_error = snapshot, None
    rows = [
        [replace_surrogates(cells.get(name, "")) for name in snapshot.columns]
        for cells in map(convert_case_to_row, snapshot.cases)
    ]
    column_widths: dict[str, Any] = {"id": "small", "prompt": 320, "text": 320} if len(snapshot.columns) > 3 else {}
    table_container.data_editor(
        pd.DataFrame(rows, columns=snapshot.columns, dtype="string"),
        key=snapshot.widget_key,
        num_rows="dynamic",
        hide_index=True,
        placeholder="",
        column_config={name: st.column_config.TextColumn(width=column_widths.get(name)) for name in snapshot.columns},
        on_change=_apply_edits,
        args=[snapshot],
        alt="The suite's cases",
    )
    return state.case_editor_error


def _list_table_columns(suite_source: SuiteSource, added_columns: list[str]) -> list[str]:
    """Return the columns that a case uses, that a template references, or that are in `added_columns`."""
    used_columns = dict.fromkeys(name for case in suite_source["cases"] for name in convert_case_to_row(case))
    shared_json = json.dumps({key: value for key, value in suite_source.items() if key != "cases"}, ensure_ascii=False)
    defined_names = {
        name.casefold() for name in [*used_columns, *convert_case_to_row({"vars": suite_source.get("vars")})]
    }
    template_columns = [
        "{{" + name + "}}"
        for name in VARIABLE_PATTERN.findall(shared_json)
        if name and name not in used_columns and name != "prompt"
    ]
    requested_columns = [get_case_key(name) or "{{" + name.strip("{} ") + "}}" for name in added_columns]
    default_columns = ["id", *([] if suite_source.get("prompt") or "text" in used_columns else ["prompt"])]
    default_columns += [] if any(name in CHECKS for name in [*used_columns, *suite_source]) else ["contains"]
    column_names = dict.fromkeys(
        [
            *default_columns,
            *used_columns,
            *(name for name in template_columns if name.casefold() not in defined_names),
            *requested_columns,
        ]
    )
    leading_columns = ("id", "prompt", "text")
    return sorted(
        column_names, key=lambda name: (name not in leading_columns, not name.startswith("{{"), name not in CHECKS)
    )


def _apply_edits(snapshot: CaseEditorSnapshot) -> None:
    state, edits = CompareState.load(), st.session_state[snapshot.widget_key]
    edited_rows = {int(row_index): edited_cells for row_index, edited_cells in edits["edited_rows"].items()}
    deleted_rows = set(edits["deleted_rows"])
    cases_with_edits = [
        (case, edited_rows.get(row_index, {}))
        for row_index, case in enumerate(snapshot.cases)
        if row_index not in deleted_rows
    ]
    cases_with_edits += [({}, edited_cells) for edited_cells in edits["added_rows"] if any(edited_cells.values())]
    cases = []
    state.case_editor_error = None
    for row_number, (case, edited_cells) in enumerate(cases_with_edits, 1):
        for column_name, cell_text in edited_cells.items():
            try:
                case = apply_row_to_case(case, {column_name: cell_text}) if column_name in snapshot.columns else case
            except UserError as error:
                state.case_editor_error = f"Row {row_number}, {error}"
        cases.append(case)
    suite_draft.update_draft(cases=cases)
