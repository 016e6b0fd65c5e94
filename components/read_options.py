"""The controls for a file's sheet, header row, delimiter and encoding."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import streamlit as st

from components.widget_state import bind_widget_value
from turnscope.errors import UserError
from turnscope.files import readers
from turnscope.files.read_options import DELIMITERS_BY_NAME, OptionName, ReadOptions

_ENCODINGS_BY_SCRIPT = {
    "Unicode": ("utf-8", "utf-16"),
    "Western": ("cp1252", "iso8859-15", "mac-roman", "cp850"),
    "Central European": ("cp1250", "iso8859-2"),
    "Cyrillic": ("cp1251", "koi8-r"),
    "Greek": ("cp1253",),
    "Turkish": ("cp1254",),
    "Hebrew": ("cp1255",),
    "Arabic": ("cp1256",),
    "Baltic": ("cp1257",),
    "Vietnamese": ("cp1258",),
    "Thai": ("cp874",),
    "Simplified Chinese": ("gb18030",),
    "Traditional Chinese": ("big5hkscs",),
    "Japanese": ("cp932", "euc_jis_2004"),
    "Korean": ("cp949",),
}
ENCODING_LABELS = {name: f"{name} ({script})" for script, names in _ENCODINGS_BY_SCRIPT.items() for name in names}
DELIMITER_LABELS = {character: name.capitalize() for name, character in DELIMITERS_BY_NAME.items()}


def has_read_options(file_name: str) -> bool:
    return readers.get_file_type(file_name) in {*readers.ENCODED_TYPES, *readers.WORKBOOK_TYPES}


def show_read_options(
    file_name: str,
    file_content: bytes,
    options: ReadOptions,
    key_prefix: str,
    on_change: Callable[[ReadOptions], object],
) -> None:
    """Show the controls that apply to the file's type. `on_change` receives the updated options."""

    def bind_option(name: OptionName, placeholder: str = "Detect") -> dict[str, Any]:
        widget_key = f"{key_prefix}-{name}"
        return bind_widget_value(widget_key, getattr(options, name)) | {
            "placeholder": placeholder,
            "width": 150,
            "on_change": lambda: on_change(replace(options, **{name: st.session_state[widget_key]})),
        }

    file_type = readers.get_file_type(file_name)
    is_workbook, is_delimited = file_type in readers.WORKBOOK_TYPES, file_type in ("csv", "tsv")
    with st.container(horizontal=True):
        if is_workbook:
            sheet_names = _get_sheet_names(file_name, file_content, key_prefix)
            st.selectbox("Sheet", sheet_names, index=None, **bind_option("sheet", "All visible"))
        if is_workbook or is_delimited:
            help_text = "The number of the row with the column names, or 0 if there is none."
            st.number_input("Header row", 0, value=None, step=1, help=help_text, **bind_option("header_row"))
        if is_delimited:
            st.selectbox("Delimiter", DELIMITER_LABELS, None, DELIMITER_LABELS.__getitem__, **bind_option("delimiter"))
        if not is_workbook:
            st.selectbox("Encoding", ENCODING_LABELS, None, ENCODING_LABELS.__getitem__, **bind_option("encoding"))


def _get_sheet_names(file_name: str, file_content: bytes, key_prefix: str) -> list[str]:
    """Return the workbook's sheet names, cached in the session so that a rerun does not open it again."""
    cache_key, file_id = f"{key_prefix}-sheet-names", (file_name, hash(file_content))
    if st.session_state.get(cache_key, [None])[0] != file_id:
        st.session_state[cache_key] = file_id, []
        with suppress(UserError):  # the error is reported when the file is read
            st.session_state[cache_key] = file_id, readers.get_sheet_names(file_name, file_content)
    return list(st.session_state[cache_key][1])
