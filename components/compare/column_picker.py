"""The column picker. A column is a model with its own settings and prompts."""

from collections import Counter
from typing import Any

import streamlit as st

from components import error_display, model_picker, model_settings
from components.compare import prompt_editor
from components.compare.answer_setup import format_preview, format_settings
from components.compare.page_state import CompareQuery, CompareState
from components.current_workspace import get_current_workspace
from components.markdown.escaping import escape_markdown
from components.shared_state import SharedState
from components.widget_state import bind_widget_value
from turnscope.comparison.suite import MAX_COLUMNS, Column
from turnscope.errors import UserError
from turnscope.models.spec import Settings

COLUMN_DRAFT_KIND = "column_draft"


def show_column_picker(with_template: bool) -> bool:
    """Show the model picker and a card for each column. Return whether every selected model is usable."""
    url_models = CompareQuery.from_url().models
    if len(set(url_models)) < len(url_models):  # the picker lists each model once
        _save_duplicate_models(Counter(url_models))
    model_names = model_picker.show_multi_model_picker(st.container())
    resolved_specs = [model_picker.resolve_usable_model(model_name) for model_name in model_names]
    model_copies = _list_models_with_copy_indexes()
    if model_copies:
        with st.grid(
            max(3, len(model_copies)),
            min_column_width=270,
            wrap=len(model_copies) < 3,
            border=True,
            gap="xsmall",
            key="compare-columns",
        ):
            for model_name, copy_index in model_copies:
                with st.container(gap="xxsmall"):
                    with st.container(horizontal=True, wrap=False, vertical_alignment="center", gap="xsmall"):
                        _show_column_header(model_name, copy_index, len(model_copies))
                    column_key = _format_column_key(model_name, copy_index)
                    show_column_controls(column_key, Column(model=model_name), with_template=with_template)
    return bool(resolved_specs) and all(resolved_specs)


def get_selected_columns(with_template: bool = True) -> list[Column]:
    """Return the selected columns. `with_template=False` removes their templates, which are suite-specific."""
    columns = [
        load_column_draft(_format_column_key(model_name, copy_index), Column(model=model_name))
        for model_name, copy_index in _list_models_with_copy_indexes()
    ]
    return columns if with_template else [*map(_remove_template, columns)]


def _remove_template(column: Column) -> Column:
    return column.model_copy(update={"prompt": "", "replace_system": False})


def set_selected_columns(columns: list[Column]) -> None:
    """Select `columns`. Call it before the picker is rendered."""
    copy_counts: Counter[str] = Counter()
    for column in columns:
        _set_column_draft(_format_column_key(column.model, copy_counts[column.model]), column)
        copy_counts[column.model] += 1
    model_picker.select_models(list(copy_counts))
    _save_duplicate_models(copy_counts)


def _save_duplicate_models(copy_counts: Counter[str]) -> None:
    CompareQuery(duplicate_models=[*(copy_counts - Counter(copy_counts.keys())).elements()]).update_url()


def load_column_draft(column_key: str, default_column: Column) -> Column:
    """Return the draft for `column_key` with its current settings. Save it if it differs from `default_column`."""
    state, store = CompareState.load(), get_current_workspace().store
    if column_key not in state.saved_columns_by_key:
        saved_column = store.load_items(COLUMN_DRAFT_KIND).get(column_key)
        state.saved_columns_by_key[column_key] = saved_column and Column.model_validate(saved_column)
    if column_key not in state.columns_by_key:
        _set_column_draft(column_key, state.saved_columns_by_key[column_key] or default_column)
    settings = model_settings.get_settings(column_key).model_dump(mode="json", exclude_defaults=True)
    column = state.columns_by_key[column_key].model_copy(update={"settings": settings})
    if (edited_column := None if column == default_column else column) != state.saved_columns_by_key[column_key]:
        state.saved_columns_by_key[column_key] = edited_column
        with error_display.capture_user_error():  # editing continues if the disk is full
            if edited_column:
                store.save_item(COLUMN_DRAFT_KIND, column_key, edited_column.model_dump(mode="json"))
            else:
                store.delete_item(COLUMN_DRAFT_KIND, column_key)
    return column


def show_column_controls(
    column_key: str, default_column: Column, with_model: bool = False, with_template: bool = False
) -> None:
    column = load_column_draft(column_key, default_column)
    with st.container(horizontal=True, gap="xsmall"):
        try:
            model_settings.show_settings_popover(get_current_workspace().resolve_model(column.model), column_key)
        except UserError:
            st.button("Settings", icon=":material/tune:", disabled=True, key=f"{column_key}:unusable")
        prompt_editor.show_editor_button(
            "Prompt",
            column_key,
            f"Prompt of {escape_markdown(column.label or column.model)}",
            lambda: _show_column_fields(
                column_key, load_column_draft(column_key, default_column), with_model, with_template
            ),
            icon=":material/edit_note:",
        )
    if lines := describe_column(column if with_template else _remove_template(column)):
        st.caption(escape_markdown("\n".join(lines)))


def _show_column_fields(column_key: str, column: Column, with_model: bool, with_template: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        name_binding = _bind_widget(column_key, "label", column.label)
        st.text_input(
            "Column name",
            placeholder="Column name",
            max_chars=60,
            label_visibility="collapsed",
            width=260,
            **name_binding,
        )
        if with_model:
            model_names = list(
                dict.fromkeys([column.model, *model_picker.list_available_models(get_current_workspace())])
            )
            model_binding = _bind_widget(column_key, "model", column.model)
            st.selectbox(
                "Model", model_names, accept_new_options=True, label_visibility="collapsed", width=300, **model_binding
            )
        st.toggle("Stream the reply", **_bind_widget(column_key, "stream", column.settings.get("stream", True)))
        if with_template:
            st.toggle(
                "Replace the suite's system message",
                **_bind_widget(column_key, "replace_system", column.replace_system),
            )
    with st.grid(1 + with_template, min_column_width=300, gap="xsmall"):
        st.text_area(
            "System message of this column",
            height=prompt_editor.TEXT_AREA_HEIGHT_PIXELS,
            placeholder="Optional",
            **_bind_widget(column_key, "system", column.system),
        )
        if with_template:
            st.text_area(
                "User template of this column",
                height=prompt_editor.TEXT_AREA_HEIGHT_PIXELS,
                placeholder="Optional. It replaces each case's prompt, which it can include as {{prompt}}.",
                **_bind_widget(column_key, "prompt", column.prompt),
            )


def describe_column(column: Column) -> list[str]:
    """Return a line for the column's model and settings, and one for each of its own prompts."""
    lines = [" · ".join(filter(None, [column.label and column.model, *format_settings(column.settings)]))]
    if column.replace_system:
        lines.append(f"System, instead of the suite's: {format_preview(column.system) or 'none'}")
    elif column.system.strip():
        lines.append(f"System: {format_preview(column.system)}")
    if column.prompt:
        lines.append(f"Template: {format_preview(column.prompt)}")
    return [line for line in lines if line]


def _list_models_with_copy_indexes() -> list[tuple[str, int]]:
    """Return the model name and copy index of each selected column."""
    query = CompareQuery.from_url()
    duplicate_counts = Counter(query.duplicate_models)
    model_names = dict.fromkeys(query.models or SharedState.load().selected_models or ())
    return [
        (model_name, copy_index) for model_name in model_names for copy_index in range(1 + duplicate_counts[model_name])
    ][:MAX_COLUMNS]


def _format_column_key(model_name: str, copy_index: int) -> str:
    return f"column:{model_name}:{copy_index}"


def _set_column_draft(column_key: str, column: Column) -> None:
    CompareState.load().columns_by_key[column_key] = column
    model_settings.set_settings(
        column_key,
        Settings.validate_user_input(
            {name: value for name, value in column.settings.items() if value is not None}, "Settings"
        ),
    )


def _bind_widget(column_key: str, field_name: str, value: object) -> dict[str, Any]:
    def save_value() -> None:
        new_value = st.session_state[f"{column_key}:own-{field_name}"]
        if field_name == "stream":
            model_settings.set_settings(
                column_key, model_settings.get_settings(column_key).model_copy(update={field_name: new_value})
            )
        elif new_value is not None:
            columns_by_key = CompareState.load().columns_by_key
            columns_by_key[column_key] = columns_by_key[column_key].model_copy(update={field_name: new_value})

    return bind_widget_value(f"{column_key}:own-{field_name}", value) | {"on_change": save_value}


def _show_column_header(model_name: str, copy_index: int, column_count: int) -> None:
    column_index = _list_models_with_copy_indexes().index((model_name, copy_index))

    def copy_column() -> None:
        columns = get_selected_columns()
        set_selected_columns([*columns, columns[column_index].model_copy(update={"label": ""})])

    def remove_column() -> None:
        set_selected_columns([column for index, column in enumerate(get_selected_columns()) if index != column_index])

    label = load_column_draft(_format_column_key(model_name, copy_index), Column(model=model_name)).label or (
        f"{model_name} ({copy_index + 1})" if copy_index else model_name
    )
    st.markdown(f"**{escape_markdown(label)}**", width="stretch")
    button_style: dict[str, Any] = {"type": "tertiary", "size": "small"}
    help_text = "Compare this model with itself, under other settings."
    st.button(
        "Copy",
        key=f"copy:{column_index}",
        on_click=copy_column,
        help=help_text,
        disabled=column_count >= MAX_COLUMNS,
        **button_style,
    )
    st.button("Remove", key=f"remove:{column_index}", on_click=remove_column, **button_style)
