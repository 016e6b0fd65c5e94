"""The suite editor: edit, save, open and start a suite."""

import streamlit as st

from components import error_display, recordings
from components.compare import column_picker, prompt_editor, suite_draft
from components.compare.case_editor import CASE_KEY_DESCRIPTIONS, format_case_key, show_case_editor
from components.compare.page_state import CompareQuery, CompareState, RejectedYaml
from components.compare.run_bar import show_run_bar
from components.compare.suite_draft import bind_text_widget
from components.compare.view_switch import show_view_switch
from components.current_workspace import get_current_workspace
from components.markdown.escaping import escape_markdown
from components.suite_upload import show_suite_uploader
from components.widget_state import bind_widget_value
from turnscope.comparison.suite import SuiteSource, parse_suite
from turnscope.comparison.suite_io import (
    find_unused_variables,
    format_yaml,
    read_suite_file,
    rename_variable_to_key,
)
from turnscope.errors import UserError
from turnscope.json_values import replace_surrogates

SAVED_SUITE_KIND = "suite"
YAML_EDITOR_KEY = "compare-yaml"
EDITOR_LABELS = {"table": "Table", "file": "YAML"}
INLINE_PROMPT_HEIGHT_PIXELS = 110
MAX_MAPPED_VARIABLES = 8


def show_suite_editor(are_models_ready: bool) -> None:
    header_container = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    with header_container:
        st.text_input(
            "Name", label_visibility="collapsed", placeholder="Name", max_chars=80, **bind_text_widget("name")
        )
        editor_name = show_view_switch("Edit as", "editor", EDITOR_LABELS)
    with st.container(horizontal=True, gap="xsmall", key="compare-uses"):
        _show_variable_mappers()
    error_message = _show_yaml_editor() if editor_name == "file" else _show_table_editor()
    with header_container:
        _show_file_buttons()
    try:
        if error_message:
            raise UserError(error_message)
        show_run_bar(parse_suite(suite_draft.get_draft(), column_picker.get_selected_columns()), are_models_ready)
    except UserError as error:
        st.bottom.warning(escape_markdown(str(error)), icon=":material/edit_note:")


def _show_variable_mappers() -> None:
    """Show a selectbox that maps each unused variable, such as a spreadsheet's Question, to a case key."""
    suite_source = suite_draft.get_draft()
    unused_keys = [key for key in CASE_KEY_DESCRIPTIONS if not any(key in case for case in suite_source["cases"])]

    @error_display.capture_callback_errors
    def map_variable(variable: str, widget_key: str) -> None:
        if key := st.session_state[widget_key]:
            latest_source = suite_draft.get_draft()
            suite_draft.open_in_editor(
                latest_source
                | {"cases": [rename_variable_to_key(case, variable, key) for case in latest_source["cases"]]}
            )

    for variable_name in find_unused_variables(suite_draft.get_draft_with_columns() | {"vars": {}})[
        :MAX_MAPPED_VARIABLES
    ]:
        widget_key = f"compare-use:{variable_name}:{CompareState.load().draft_revision}"
        label = escape_markdown(f"Use “{variable_name[:40]}” as")
        st.selectbox(
            label,
            unused_keys,
            None,
            key=widget_key,
            on_change=map_variable,
            args=[variable_name, widget_key],
            placeholder="Unused",
            width=230,
            format_func=format_case_key,
        )


def _show_prompt_fields(height: int, key_suffix: str = "") -> None:
    placeholder = "For the cases that have no prompt of their own. Each {{variable}} becomes a column."
    with st.grid(2, min_column_width=300, gap="xsmall"):
        st.text_area("System message", height=height, placeholder="Optional", **bind_text_widget("system", key_suffix))
        st.text_area(
            "Prompt for every case", height=height, placeholder=placeholder, **bind_text_widget("prompt", key_suffix)
        )


def _show_table_editor() -> str | None:
    with st.container(key="compare-prompt-fields", gap=None):
        prompt_editor.show_editor_button(
            "Full-size editor",
            "suite",
            "Prompts of the suite",
            lambda: _show_prompt_fields(prompt_editor.TEXT_AREA_HEIGHT_PIXELS, ":editor"),
            icon=":material/open_in_full:",
            type="tertiary",
            size="small",
        )
        _show_prompt_fields(INLINE_PROMPT_HEIGHT_PIXELS)
    if other_keys := [
        key for key in suite_draft.get_draft() if key not in ("name", "prompt", "system", "cases", "repeat", "judge")
    ]:
        st.caption(escape_markdown(f"Also given to every case, under YAML: {', '.join(other_keys)}."))
    return show_case_editor()


def _show_yaml_editor() -> str | None:
    """Show the draft as YAML, or the last input if it was rejected. Return its error message, or None."""
    state = CompareState.load()
    rejected_yaml = state.rejected_yaml
    if rejected_yaml and rejected_yaml.draft_revision != state.draft_revision:
        rejected_yaml = None
    binding = bind_widget_value(
        YAML_EDITOR_KEY, rejected_yaml.text if rejected_yaml else format_yaml(suite_draft.get_draft())
    )
    st.text_area("The suite as YAML", height=340, on_change=_apply_yaml, label_visibility="collapsed", **binding)
    return rejected_yaml.error_message if rejected_yaml else None


def _apply_yaml() -> None:
    state, yaml_text = CompareState.load(), st.session_state[YAML_EDITOR_KEY]
    try:
        suite_draft.open_in_editor(read_suite_file("suite.yaml", replace_surrogates(yaml_text).encode()))
    except UserError as error:
        state.rejected_yaml = RejectedYaml(state.draft_revision, yaml_text, str(error))
    else:
        state.rejected_yaml = None
        CompareQuery(editor="file").update_url()


def _show_file_buttons() -> None:
    store, suite_source = get_current_workspace().store, suite_draft.get_draft_with_columns()
    suite_name = str(suite_source.get("name") or "Suite")
    popover = st.popover("Open", icon=":material/folder_open:", key="compare-open", on_change="rerun")
    if popover.open:
        with popover, st.container(width=440, gap="xsmall", key="compare-file-menu"):
            _show_open_menu()
    saved_source = store.load_items(SAVED_SUITE_KIND).get(suite_name)
    would_overwrite = saved_source not in (None, suite_source) and CompareState.load().saved_suite_name != suite_name
    label = "Saved" if saved_source == suite_source else "Replace the saved one" if would_overwrite else "Save"
    st.button(
        label, icon=":material/save:", disabled=saved_source == suite_source, key="compare-save", on_click=_save_suite
    )
    file_name = f"{recordings.build_file_stem(suite_name)}.yaml"
    help_text = escape_markdown(f"Run it with: turnscope compare {file_name}")
    st.download_button(
        "Download",
        lambda: format_yaml(suite_source),
        file_name,
        help=help_text,
        icon=":material/download:",
        on_click="ignore",
    )
    if previous_source := CompareState.load().previous_draft:
        st.button(
            "Undo",
            icon=":material/undo:",
            help="Bring back the suite before this one.",
            on_click=_open_suite,
            args=[previous_source],
        )


def _show_open_menu() -> None:
    store, uploader_key = get_current_workspace().store, f"compare-upload:{CompareState.load().draft_revision}"

    show_suite_uploader(uploader_key, lambda suite_source: _open_suite(suite_draft.merge_with_draft(suite_source)))
    for suite_name, suite_source in store.load_items(SAVED_SUITE_KIND).items():
        with st.container(horizontal=True, wrap=False, horizontal_alignment="distribute"):
            st.button(
                escape_markdown(suite_name),
                key=f"open:{suite_name}",
                type="tertiary",
                on_click=_open_suite,
                args=[suite_source, suite_name],
            )
            with st.popover("Delete", type="tertiary", key=f"delete:{suite_name}"):
                st.button(
                    "Delete for good",
                    key=f"discard:{suite_name}",
                    on_click=store.delete_item,
                    args=[SAVED_SUITE_KIND, suite_name],
                )
    st.button(
        "Start an empty suite",
        icon=":material/add:",
        type="tertiary",
        on_click=_open_suite,
        args=[{"name": "New suite"}],
    )


@error_display.capture_callback_errors
def _open_suite(suite_source: SuiteSource, saved_name: str | None = None) -> None:
    st.session_state["compare-open"] = False
    suite_draft.open_in_editor(suite_source)
    CompareState.load().saved_suite_name = saved_name


@error_display.capture_callback_errors
def _save_suite() -> None:
    suite_source = suite_draft.get_draft_with_columns()
    CompareState.load().saved_suite_name = suite_name = str(suite_source.get("name") or "Suite")
    get_current_workspace().store.save_item(SAVED_SUITE_KIND, suite_name, suite_source)
