"""The Documents card: file upload, pasted text and a preview of the parsed documents."""

import math
from dataclasses import replace

import streamlit as st

from components.current_workspace import get_current_workspace
from components.extract import editable_table, page_state
from components.extract.draft import SPLIT_PATTERNS, DocumentSet, ExtractionDraft
from components.extract.editable_table import Cell
from components.extract.page_state import ExtractState
from components.markdown.escaping import escape_markdown
from components.messages import show_code_block
from components.read_options import has_read_options, show_read_options
from turnscope.errors import UserError
from turnscope.extraction.documents import Document
from turnscope.extraction.uploads import Upload, add_uploads, get_upload_quota_mb
from turnscope.files.read_options import ReadOptions
from turnscope.files.readers.limits import MAX_FILE_BYTES
from turnscope.files.readers.progress import listen_for_progress
from turnscope.formatting import format_count_with_noun

PREVIEW_PAGE_SIZE = 20
MAX_LISTED_MESSAGES = 3


def show_documents_card(draft: ExtractionDraft) -> None:
    state = ExtractState.load()
    with st.card("Documents", icon=":material/description:", height="content"):
        # The uploader drops its files when hidden, so they move to the draft and the widget is reset with a new key.
        uploader_key = f"extract-upload-{state.uploader_revision}"
        st.file_uploader(
            "Files: PDF, Word, PowerPoint, e-mail, photos, HTML, text, spreadsheets, CSV or JSON",
            accept_multiple_files=True,
            max_upload_size=min(MAX_FILE_BYTES // 10**6, st.get_option("server.maxUploadSize")),
            key=uploader_key,
            on_change=_add_uploaded_files,
            args=[uploader_key],
        )
        controls_container = st.container(horizontal=True, vertical_alignment="bottom")
        st.text_area(
            "Pasted text",
            placeholder="Or paste text",
            label_visibility="collapsed",
            height=68,
            **page_state.bind_draft_attribute("pasted_text", "extract-pasted"),
        )
        with st.container():
            if "\n" in draft.pasted_text.strip():
                st.segmented_control(
                    "The pasted text is",
                    list(SPLIT_PATTERNS),
                    required=True,
                    **page_state.bind_draft_attribute("split_mode", "extract-split"),
                )
            if state.upload_error:
                st.error(escape_markdown(state.upload_error), icon=":material/error:")
                state.upload_error = None
        progress_bar = st.empty()
        with (
            st.spinner("Reading the files…"),
            listen_for_progress(lambda message, fraction: progress_bar.progress(fraction, escape_markdown(message))),
            controls_container,
        ):
            _show_column_picker(draft)
            _show_file_controls(draft)
            document_set = draft.get_documents()
        progress_bar.empty()
        _show_read_options(draft)
        _show_preview(document_set)


def _add_uploaded_files(uploader_key: str) -> None:
    state = ExtractState.load()
    new_uploads = (Upload(file.name, file.getvalue()) for file in st.session_state[uploader_key] or [])
    try:
        add_uploads(state.draft.uploads, new_uploads, get_upload_quota_mb(get_current_workspace()))
    except UserError as error:
        state.upload_error = str(error)
    state.uploader_revision += 1


def _show_column_picker(draft: ExtractionDraft) -> None:
    column_names = list(dict.fromkeys(column for upload in draft.uploads for column in upload.columns))
    if draft.text_column not in column_names:
        draft.text_column = None
    if column_names:
        st.selectbox(
            "Text column",
            column_names,
            index=None,
            placeholder="All cells of a row",
            help="Each row of a table is one document. A column called id names it.",
            **page_state.bind_draft_attribute("text_column", "extract-column"),
        )


def _show_read_options(draft: ExtractionDraft) -> None:
    uploads_by_index = {index: upload for index, upload in enumerate(draft.uploads) if has_read_options(upload.name)}
    if not uploads_by_index:
        return
    ambiguous_indexes = [index for index, upload in uploads_by_index.items() if upload.option_error]
    is_expanded = bool(ambiguous_indexes) or any(
        upload.options != ReadOptions() for upload in uploads_by_index.values()
    )
    with st.expander("Sheet, header row, delimiter and encoding", expanded=is_expanded, icon=":material/tune:"):
        index = next(iter(ambiguous_indexes or uploads_by_index))
        if len(uploads_by_index) > 1:
            index = st.selectbox(
                "File",
                list(uploads_by_index),
                index=list(uploads_by_index).index(index),
                format_func=lambda index: uploads_by_index[index].name,
            )
        upload = uploads_by_index[index]
        if upload.option_error:
            st.markdown(f":orange[:material/help:] {escape_markdown(upload.option_error)}")

        def set_options(options: ReadOptions) -> None:
            draft.uploads[index] = replace(upload, options=options)

        show_read_options(upload.name, upload.data, upload.options, "extract-read", set_options)


def _show_file_controls(draft: ExtractionDraft) -> None:
    if draft.reused_documents:
        label = f"Remove the {len(draft.reused_documents):,} of the previous extraction"
        st.button(label, icon=":material/close:", on_click=_remove_reused_documents)
    if not draft.uploads:
        return
    label = format_count_with_noun(len(draft.uploads), "file")
    menu = st.popover(label, icon=":material/folder_open:", key="extract-files", on_change="rerun")
    if menu.open:
        with menu:
            file_names = dict(enumerate(upload.name for upload in draft.uploads))
            st.multiselect(
                "Files to remove",
                file_names,
                format_func=file_names.__getitem__,
                key="extract-files-to-remove",
                width=340,
            )
            st.button(
                "Remove", on_click=_remove_selected_files, disabled=not st.session_state["extract-files-to-remove"]
            )


def _remove_reused_documents() -> None:
    page_state.get_draft().reused_documents = []


def _remove_selected_files() -> None:
    draft, selected_indexes = page_state.get_draft(), set(st.session_state["extract-files-to-remove"])
    draft.uploads = [upload for index, upload in enumerate(draft.uploads) if index not in selected_indexes]
    st.session_state.update({"extract-files-to-remove": [], "extract-files": False})


def _show_preview(document_set: DocumentSet) -> None:
    documents = document_set.documents
    with st.container(gap="xsmall"):
        if document_set.are_samples:
            st.caption("Until you add your own, these sample texts are used.")
        else:
            size_text = format_count_with_noun(document_set.character_count, "character")
            st.caption(
                f"Read {format_count_with_noun(len(documents), 'document')}, {size_text}. "
                "Select one to see all of its text."
            )
        for note in document_set.notes[:MAX_LISTED_MESSAGES]:
            st.caption(f":material/info: {escape_markdown(note)}")
        if remaining_notes := document_set.notes[MAX_LISTED_MESSAGES:]:
            with st.expander(f"{format_count_with_noun(len(remaining_notes), 'more note')} on how the files were read"):
                show_code_block("\n".join(remaining_notes))
        if failed_documents := document_set.failed_documents:
            errors_markdown = "\n".join(
                f"- {escape_markdown(document.error or '')}" for document in failed_documents[:MAX_LISTED_MESSAGES]
            )
            heading = f"**{len(failed_documents):,} could not be read in full.** The others can be extracted."
            st.warning(f"{heading}\n{errors_markdown}", icon=":material/unknown_document:")
            if st.toggle("Show only these", key="extract-only-failed"):
                documents = failed_documents
    table_container = st.container()
    page_number = 1
    if (page_count := math.ceil(len(documents) / PREVIEW_PAGE_SIZE)) > 1:
        page_number = st.pagination(page_count, key=f"extract-preview-page-{page_count}", max_visible_pages=5)
    page_documents = documents[(page_number - 1) * PREVIEW_PAGE_SIZE : page_number * PREVIEW_PAGE_SIZE]
    preview_position = ExtractState.load().preview_position
    with table_container:
        editable_table.show_table(
            "Documents read",
            [("document", ""), ("text", "")],
            [_build_preview_row(document) for document in page_documents],
            height="15rem",
            selected=preview_position,
            on_select=_select_preview_cell,
        )
    for document in page_documents:
        if preview_position and preview_position[0] == document.id:
            show_code_block("\n\n".join(filter(None, [document.error, document.text])) or "(no text)")


def _select_preview_cell(position: list[str]) -> None:
    ExtractState.load().preview_position = position


def _build_preview_row(document: Document) -> list[Cell]:
    id_cell = editable_table.create_cell(document.id) | {"position": [document.id]}
    text_cell = editable_table.create_cell(document.text or document.error or "(no text)") | {
        "position": [document.id, "text"]
    }
    return [id_cell, text_cell | {"color": "orange"} if document.error else text_cell]
