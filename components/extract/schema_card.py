"""The Schema card: pick a schema, edit it as fields or code, view it in four formats, or generate it with a model."""

import json
from collections.abc import Callable

import streamlit as st

from components import inspector
from components.current_workspace import get_current_workspace
from components.extract import page_state
from components.extract.draft import ExtractionDraft, SchemaDraft, load_example_schema
from components.extract.field_editor import convert_to_rows, show_field_editor, show_fields
from components.markdown.escaping import escape_markdown
from components.messages import show_code_block
from components.step_metrics import show_terminal_status
from components.widget_state import bind_widget_value
from schemas import load_example_schemas
from turnscope.errors import UserError
from turnscope.extraction import schema_generation
from turnscope.models.spec import ModelSpec
from turnscope.python_source.code_generator import SCHEMA_FORMATS, generate_schema_source
from turnscope.python_source.field_rows import FieldRow
from turnscope.python_source.schema_parser import select_schema
from turnscope.status import ACTIVE_STATUSES

SAVED_SCHEMA_KIND = "schema"
MAX_SCHEMA_CHOICES = 30
VIEW_SWITCH_KEY = "extract-view"
SCHEMA_PICKER_KEY = "extract-schema"
CODE_EDITOR_KEY = "extract-schema-code"
NAME_INPUT_KEY = "extract-schema-name"
SAVE_MENU_KEY = "extract-save"
VIEW_LABELS = ("Fields", "Edit", "Code", "Four forms", "Describe")
FIELDS_VIEW, EDIT_VIEW, CODE_VIEW, SCHEMA_FORMATS_VIEW, DESCRIBE_VIEW = VIEW_LABELS
NEW_SCHEMA_ORIGIN = "new:"


def show_schema_card(draft: ExtractionDraft, spec: ModelSpec | None) -> None:
    _apply_generated_schema(draft)
    with st.card("Schema", icon=":material/schema:", height="content"):
        with st.container(horizontal=True, vertical_alignment="center"):
            _show_schema_picker(draft)
        view = st.segmented_control(
            "View",
            VIEW_LABELS,
            default=FIELDS_VIEW,
            required=True,
            key=VIEW_SWITCH_KEY,
            label_visibility="collapsed",
            size="small",
        )
        renderers: dict[str, Callable[[SchemaDraft], None]] = {
            FIELDS_VIEW: show_fields,
            EDIT_VIEW: show_field_editor,
            CODE_VIEW: _show_code_editor,
            SCHEMA_FORMATS_VIEW: show_schema_formats,
            DESCRIBE_VIEW: lambda _: _show_schema_generator(draft, spec),
        }
        with st.container():
            renderers[view](draft.schema_draft)
            if draft.schema_draft.candidate_names:
                _show_candidate_buttons(draft)
            elif draft.schema_draft.error_message:
                st.error(escape_markdown(draft.schema_draft.error_message), icon=":material/error:")


def _show_candidate_buttons(draft: ExtractionDraft) -> None:
    def choose_schema(name: str) -> None:
        draft.schema_draft = SchemaDraft(select_schema(draft.schema_draft.source, name))

    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("**Which schema is meant?**", width="content")
        for name in draft.schema_draft.candidate_names[:MAX_SCHEMA_CHOICES]:
            st.button(escape_markdown(name), key=f"extract-root:{name}", on_click=choose_schema, args=[name])


def _show_schema_picker(draft: ExtractionDraft) -> None:
    saved_schemas = get_current_workspace().store.load_items(SAVED_SCHEMA_KIND)
    labels_by_origin = {f"saved:{name}": f"{name} (saved)" for name in saved_schemas}
    labels_by_origin |= {
        f"example:{name}": example_schema.title for name, example_schema in load_example_schemas().items()
    }
    labels_by_origin[NEW_SCHEMA_ORIGIN] = "A new schema"
    selected_origin = draft.schema_draft.origin if draft.schema_draft.origin in labels_by_origin else None
    st.selectbox(
        "Schema",
        labels_by_origin,
        index=None,
        format_func=labels_by_origin.__getitem__,
        placeholder="Your own, not saved",
        required=True,
        on_change=lambda: _select_schema(st.session_state[SCHEMA_PICKER_KEY]),
        label_visibility="collapsed",
        **bind_widget_value(SCHEMA_PICKER_KEY, selected_origin),
    )
    if draft.unsaved_schemas:
        st.button("Undo", icon=":material/undo:", help="Restore your unsaved schema.", on_click=_restore_unsaved_schema)
    menu = st.popover("Save", icon=":material/bookmark:", key=SAVE_MENU_KEY, on_change="rerun")
    if menu.open:
        with menu:
            name = st.text_input("Name", key=NAME_INPUT_KEY, max_chars=80, live=True).strip()
            st.button(
                "Replace the saved one" if name in saved_schemas else "Save schema",
                key="extract-keep",
                on_click=_save_schema,
            )
            origin_kind, _, saved_name = (draft.schema_draft.origin or "").partition(":")
            if origin_kind == "saved":
                st.button(
                    f"Delete {escape_markdown(saved_name)}",
                    icon=":material/delete:",
                    on_click=_delete_saved_schema,
                    args=[saved_name],
                )


def _select_schema(origin: str | None) -> None:
    draft, (origin_kind, _, name) = page_state.get_draft(), (origin or "").partition(":")
    if origin_kind == "example":
        draft.replace_schema(load_example_schema(name))
        draft.samples = load_example_schemas()[name].samples
    elif origin_kind == "saved" and (
        saved_schema := get_current_workspace().store.load_items(SAVED_SCHEMA_KIND).get(name)
    ):
        draft.replace_schema(SchemaDraft(saved_schema["source"], origin=origin))
        draft.multiple_records, st.session_state[NAME_INPUT_KEY] = saved_schema["many"], name
    elif origin == NEW_SCHEMA_ORIGIN:
        draft.replace_schema(SchemaDraft(rows=(FieldRow("name", optional=True),), origin=NEW_SCHEMA_ORIGIN))
        st.session_state[VIEW_SWITCH_KEY] = EDIT_VIEW


def _restore_unsaved_schema() -> None:
    draft = page_state.get_draft()
    if draft.unsaved_schemas:
        previous_schema = draft.unsaved_schemas.pop()
        if draft.schema_draft.origin is None:
            draft.unsaved_schemas.insert(0, draft.schema_draft)
        draft.schema_draft = previous_schema


def _save_schema() -> None:
    draft, name = page_state.get_draft(), st.session_state[NAME_INPUT_KEY].strip()
    if error_message := draft.schema_draft.error_message or (None if name else "Give the schema a name."):
        st.toast(escape_markdown(f"Not saved. {error_message}"), icon=":material/error:")
        return
    source = _get_schema_source(draft.schema_draft)
    get_current_workspace().store.save_item(SAVED_SCHEMA_KIND, name, {"source": source, "many": draft.multiple_records})
    draft.schema_draft, st.session_state[SAVE_MENU_KEY] = SchemaDraft(source, origin=f"saved:{name}"), False


def _delete_saved_schema(name: str) -> None:
    """Delete the saved schema `name`. It stays in the draft, unsaved, so an accidental click loses nothing."""
    draft = page_state.get_draft()
    get_current_workspace().store.delete_item(SAVED_SCHEMA_KIND, name)
    draft.schema_draft, st.session_state[SAVE_MENU_KEY] = SchemaDraft(draft.schema_draft.source), False


def _get_schema_source(schema_draft: SchemaDraft) -> str:
    return schema_draft.source or (
        "" if schema_draft.error_message else json.dumps(schema_draft.schema, ensure_ascii=False, indent=2)
    )


def _show_code_editor(schema_draft: SchemaDraft) -> None:
    st.text_area(
        "Paste a JSON Schema, Pydantic class, TypedDict or dataclass. It is read, never run.",
        height=280,
        on_change=_save_code,
        **bind_widget_value(CODE_EDITOR_KEY, _get_schema_source(schema_draft)),
    )


def _save_code() -> None:
    draft, schema_draft = page_state.get_draft(), SchemaDraft(st.session_state[CODE_EDITOR_KEY])
    if draft.schema_draft.rows is None:
        draft.schema_draft = schema_draft
    else:
        draft.replace_schema(schema_draft)


def show_schema_formats(schema_draft: SchemaDraft) -> None:
    if schema_draft.error_message:
        return
    for tab, schema_format in zip(st.tabs(list(SCHEMA_FORMATS.values())), SCHEMA_FORMATS, strict=True):
        with tab:
            try:
                show_code_block(
                    generate_schema_source(schema_draft.schema, schema_format),
                    "json" if schema_format == "json" else "python",
                )
            except UserError as error:
                st.info(escape_markdown(str(error)), icon=":material/info:")


def _show_schema_generator(draft: ExtractionDraft, spec: ModelSpec | None) -> None:
    workspace = get_current_workspace()
    st.text_area(
        "What do you want from each document?",
        placeholder="The tenant, the monthly rent, the start date and whether pets are allowed",
        max_chars=2_000,
        **page_state.bind_draft_attribute("schema_description", "extract-sentence"),
    )
    run = workspace.worker.get_run(draft.generation_run_id) if draft.generation_run_id else None
    if run and run.status == "ok":  # it finished after `_apply_generated_schema` read it
        st.rerun()
    if run and run.status in ACTIVE_STATUSES:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.button("Stop", icon=":material/stop:", on_click=workspace.worker.stop, args=[run.id])
            st.caption(f"{escape_markdown(run.model)} is drafting the schema…")
        _poll_generation_run(run.id)
        return
    if st.button("Draft the schema", icon=":material/auto_awesome:", disabled=not spec) and spec:
        try:
            draft.generation_run_id = schema_generation.start_schema_generation(
                workspace, spec, draft.schema_description
            ).id
        except UserError as error:
            st.error(escape_markdown(str(error)), icon=":material/error:")
        else:
            st.rerun()
    if run:
        show_terminal_status(run)
        inspector.show_inspect_button(run.id)


@st.fragment(run_every=0.3)
def _poll_generation_run(run_id: str) -> None:
    run = get_current_workspace().worker.get_run(run_id)
    if not run or run.status not in ACTIVE_STATUSES:
        st.rerun()


def _apply_generated_schema(draft: ExtractionDraft) -> None:
    run = get_current_workspace().worker.get_run(draft.generation_run_id) if draft.generation_run_id else None
    # Only while the Describe view is open; otherwise the click that starts an extraction could also change its schema.
    if run and run.status == "ok" and st.session_state.get(VIEW_SWITCH_KEY) == DESCRIBE_VIEW:
        draft.replace_schema(convert_to_rows(schema_generation.get_generated_schema(run)))
        draft.generation_run_id, st.session_state[VIEW_SWITCH_KEY] = None, EDIT_VIEW
        st.toast("The model drafted these fields. Check them before you extract.", icon=":material/auto_awesome:")
