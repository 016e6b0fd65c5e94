"""The suite file uploader, with read options and a preview for an ambiguous file."""

from collections.abc import Callable
from dataclasses import dataclass, field

import streamlit as st

from components.markdown.escaping import escape_markdown
from components.read_options import show_read_options
from turnscope.comparison.suite import SuiteSource
from turnscope.comparison.suite_io import SUITE_FILE_TYPES, convert_case_to_row, read_suite_file
from turnscope.errors import UserError
from turnscope.files.read_options import AUTO_DETECT, ReadOptions
from turnscope.formatting import format_count_with_noun

PREVIEW_CASE_COUNT = 3


@dataclass
class _PendingFile:
    """An uploaded file and the result of reading it. It outlives the uploader, which drops its file when hidden."""

    name: str
    data: bytes
    options: ReadOptions = AUTO_DETECT
    source: SuiteSource | None = None
    messages: list[str] = field(default_factory=list)

    def read_source(self, options: ReadOptions) -> None:
        self.options, self.source, self.messages = options, None, []
        try:
            self.source = read_suite_file(self.name, self.data, options, self.messages.append)
        except UserError as error:
            self.messages = [str(error)]


def show_suite_uploader(key: str, on_open: Callable[[SuiteSource], object]) -> None:
    """Call `on_open` with an uploaded suite: immediately if parsing produces no messages, or else after a preview."""
    pending_key = f"{key}-pending"

    def read_uploaded_file() -> None:
        st.session_state.pop(pending_key, None)
        if file := st.session_state[key]:
            st.session_state[pending_key] = pending_file = _PendingFile(file.name, file.getvalue())
            pending_file.read_source(AUTO_DETECT)
            if not pending_file.messages:
                open_pending_file()

    def open_pending_file() -> None:
        if pending_file := st.session_state.pop(pending_key, None):
            on_open(pending_file.source)

    st.file_uploader(
        "A table with a case in each row, or a suite", SUITE_FILE_TYPES, key=key, on_change=read_uploaded_file
    )
    if pending_file := st.session_state.get(pending_key):
        for message in pending_file.messages:
            (st.warning if pending_file.source is None else st.caption)(escape_markdown(message))
        show_read_options(
            pending_file.name, pending_file.data, pending_file.options, f"{key}-read", pending_file.read_source
        )
        if pending_file.source is not None:
            cases = cases if isinstance(cases := pending_file.source.get("cases"), list) else []
            st.button(f"Open {format_count_with_noun(len(cases), 'case')}", type="primary", on_click=open_pending_file)
            preview_cases = [case for case in cases[:PREVIEW_CASE_COUNT] if isinstance(case, dict)]
            st.dataframe(
                [convert_case_to_row(case) for case in preview_cases if isinstance(case.get("vars", {}), dict)]
            )
