"""Custom components: a table whose cells are both selectable and editable, and a text with highlighted spans."""

from collections.abc import Callable, Sequence
from typing import Any, Required, TypedDict

import streamlit as st

from components.extract.page_state import ExtractState
from components.styles import read_asset
from turnscope.json_values import replace_surrogates

MAX_CELL_CHARACTERS = 200


class Cell(TypedDict, total=False):
    text: Required[str]
    position: list[str]  # passed to the callbacks; a cell without one cannot be selected
    editable_text: str  # the untruncated text; a cell without it is read-only
    flags: list[str]  # unsupported, conflict, corrected, changed
    tooltip: str
    color: str  # a theme color, which renders the text as a badge


def create_cell(text: str) -> Cell:
    return {"text": replace_surrogates(text[:MAX_CELL_CHARACTERS]) + "…" * (len(text) > MAX_CELL_CHARACTERS)}


def show_table(
    label: str,
    columns: Sequence[tuple[str, str]],
    rows: Sequence[Sequence[Cell]],
    *,
    height: str = "20rem",
    scope: str = "",
    selected: list[str] | None = None,
    on_select: Callable[[list[str]], None] | None = None,
    on_edit: Callable[[list[str], str], None] | None = None,
) -> None:
    """Show a table. Each of `columns` is a (name, value type) pair.

    The browser resends an edit until it is acknowledged, so neither rapid edits nor an app restart lose one. A table
    with a different `scope` has a different widget key, so it does not receive those edits.
    """
    key = f"extract-grid-{label.replace(' ', '-').lower()}{scope}"

    def handle_action() -> None:
        state, action = ExtractState.load(), st.session_state[key].get("action") or {}
        if on_select and action.get("position"):
            on_select(action["position"])
        for edit in action.get("edits", []):
            if on_edit and edit["id"] > state.acknowledged_edit_id:
                state.acknowledged_edit_id = edit["id"]
                on_edit(edit["position"], edit["text"])

    table_data = {
        "label": label,
        "columns": [[replace_surrogates(name), value_type] for name, value_type in columns],
        "rows": rows,
        "height": height,
        "selected": selected,
        "acknowledged_edit_id": ExtractState.load().acknowledged_edit_id,
    }
    register_component("grid")(key=key, data=table_data, on_action_change=handle_action)


def show_highlighted_text(segments: Sequence[tuple[str, str]], height: str) -> None:
    """Show (text, style) `segments`, scrolled to the first "selected" one. "unselected" segments are underlined."""
    component_data = {"segments": [[replace_surrogates(text), style] for text, style in segments], "height": height}
    register_component("passage")(key="extract-passage", data=component_data)


def register_component(name: str) -> Callable[..., Any]:
    # Not cached: a component is registered with a Streamlit runtime, and one process can create several runtimes.
    asset_stem = f"extract/assets/{name}"
    return st.components.v2.component(
        f"turnscope_{name}", js=read_asset(f"{asset_stem}.js"), css=read_asset(f"{asset_stem}.css")
    )
