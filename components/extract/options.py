"""The options of the next extraction: instructions, method, examples and renamed fields."""

import streamlit as st

from components.extract import page_state
from components.extract.draft import ExtractionDraft
from components.markdown.escaping import escape_markdown
from components.widget_state import bind_widget_value
from turnscope.errors import UserError
from turnscope.extraction.config import METHOD_LABELS
from turnscope.extraction.schema_changes import MissingField, find_missing_fields
from turnscope.formatting import format_count_with_noun
from turnscope.json_schema.pointer import parse_pointer

MAX_RENAME_CONTROLS = 20
REMOVED_OPTION = ""


def show_options(draft: ExtractionDraft) -> None:
    try:
        config = draft.build_config()
    except UserError:  # the Schema card shows the error
        config = None
    with st.container(horizontal=True):
        if config and draft.previous_schema is not None and (draft.previous_job_id or draft.examples):
            missing_fields = find_missing_fields(draft.previous_schema, config.document_schema, draft.rename_overrides)
            ambiguous_fields = [(path, field) for path, field in missing_fields.items() if field.candidate_names]
            for path, missing_field in ambiguous_fields[:MAX_RENAME_CONTROLS]:
                _show_rename_control(draft, path, missing_field)
    st.text_area(
        "Instructions",
        placeholder="Instructions for the model (optional), such as: Ignore cancelled lines.",
        label_visibility="collapsed",
        height=68,
        **page_state.bind_draft_attribute("instructions", "extract-instructions"),
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.segmented_control(
            "From each document",
            [False, True],
            format_func=lambda multiple_records: "Many records" if multiple_records else "One record",
            required=True,
            label_visibility="collapsed",
            **page_state.bind_draft_attribute("multiple_records", "extract-many"),
        )
        st.selectbox(
            "Method",
            METHOD_LABELS,
            format_func=lambda method: f"Method: {METHOD_LABELS[method]}",
            label_visibility="collapsed",
            width=220,
            **page_state.bind_draft_attribute("method", "extract-method"),
        )
        if config and config.examples:
            st.checkbox(
                f"Use {format_count_with_noun(len(config.examples), 'corrected example')}",
                help="An example has only the values that you entered or confirmed.",
                **page_state.bind_draft_attribute("uses_examples", "extract-uses_examples"),
            )
    if config and (dropped_count := len(draft.examples) - len(config.examples)):
        st.caption(f"Not sent, for lack of values in this schema: {format_count_with_noun(dropped_count, 'example')}.")


def _show_rename_control(draft: ExtractionDraft, field_path: str, missing_field: MissingField) -> None:
    widget_key, field_name = (
        f"extract-rename:{field_path}",
        ".".join(segment for segment in parse_pointer(field_path) if segment != "*"),
    )
    st.selectbox(
        f"Corrections of **{escape_markdown(field_name)}** move to",
        [*missing_field.candidate_names, REMOVED_OPTION],
        format_func=lambda option: option or "No field: it was removed",
        width=260,
        on_change=lambda: draft.rename_overrides.update({field_path: st.session_state[widget_key] or None}),
        **bind_widget_value(widget_key, missing_field.new_name or REMOVED_OPTION),
    )
