"""Read files from a name and bytes. To add a file type, add its reader to one of the tables below."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

from turnscope.errors import UserError
from turnscope.files.read_options import AUTO_DETECT, ReadOptionError, ReadOptions
from turnscope.files.readers.document_text import DocumentText, format_table, join_sections
from turnscope.files.readers.limits import MAX_FILE_BYTES, check_limit
from turnscope.files.readers.progress import prefix_progress_messages
from turnscope.files.readers.table import Table, format_row_preview
from turnscope.files.readers.text_decoding import UNICODE_ENCODINGS, detect_encoding, normalize_text
from turnscope.files.readers.workbook import Sheet, read_sheet_tables
lazy from turnscope.files.readers.csv_reader import read_csv
lazy from turnscope.files.readers.email_reader import read_email
lazy from turnscope.files.readers.html_reader import read_html
lazy from turnscope.files.readers.json_reader import read_json, read_json_lines, read_json_table
lazy from turnscope.files.readers.ods_reader import open_ods
lazy from turnscope.files.readers.office_reader import read_docx, read_pptx
lazy from turnscope.files.readers.pdf_reader import read_pdf
lazy from turnscope.files.readers.plain_text_reader import read_plain_text
lazy from turnscope.files.readers.scan_reader import read_image
lazy from turnscope.files.readers.xls_reader import open_xls
lazy from turnscope.files.readers.xlsx_reader import open_xlsx
lazy from turnscope.files.readers.yaml_reader import TextPredicate, read_yaml

__all__ = [
    "DATA_TYPES",
    "ENCODED_TYPES",
    "TABLE_TYPES",
    "TEXT_TYPES",
    "WORKBOOK_TYPES",
    "Table",
    "get_file_type",
    "get_sheet_names",
    "read_data",
    "read_tables",
    "read_text",
    "resolve_encoding",
    "validate_email_encoding",
]

# Referencing a lazy import resolves it. The lambdas defer that, so a library loads only when a file needs it.
type ReaderLoaders = dict[str, Callable[[], Callable[..., Any]]]

TEXT_TYPES: ReaderLoaders = {
    **dict.fromkeys(("txt", "text", "log", "md", "markdown"), lambda: read_plain_text),
    **dict.fromkeys(("html", "htm"), lambda: read_html),
    "docx": lambda: read_docx,
    "pptx": lambda: read_pptx,
    "pdf": lambda: read_pdf,
    "eml": lambda: partial(read_email, read_attachment=_read_attachment),
    **dict.fromkeys(("png", "jpg", "jpeg", "heic", "heif", "tif", "tiff", "webp", "bmp", "gif"), lambda: read_image),
}
WORKBOOK_TYPES: ReaderLoaders = {
    **dict.fromkeys(("xlsx", "xlsm"), lambda: open_xlsx),
    "xls": lambda: open_xls,
    "ods": lambda: open_ods,
}
TABLE_TYPES: ReaderLoaders = {
    **dict.fromkeys(("csv", "tsv"), lambda: read_csv),
    **{name: lambda name=name: partial(_read_workbook, WORKBOOK_TYPES[name]()) for name in WORKBOOK_TYPES},
    **dict.fromkeys(("json", "jsonl", "ndjson"), lambda: read_json_table),
}
DATA_TYPES: ReaderLoaders = {
    "json": lambda: read_json,
    **dict.fromkeys(("jsonl", "ndjson"), lambda: read_json_lines),
    **dict.fromkeys(("yaml", "yml"), lambda: read_yaml),
}
ENCODED_TYPES = {"txt", "text", "log", "md", "markdown", "html", "htm", "eml", "csv", "tsv", *DATA_TYPES}


def get_file_type(file_name: str) -> str:
    return PurePath(file_name).suffix.lower().removeprefix(".")


def read_text(file_name: str, data: bytes, encoding: str | None = None) -> DocumentText:
    """Return the text of a file, its scanned pages, and a warning if part of it could not be read."""
    reader_arguments = [encoding] if get_file_type(file_name) in ENCODED_TYPES else []
    document: DocumentText = _read_file(file_name, data, TEXT_TYPES, TEXT_TYPES | TABLE_TYPES, *reader_arguments)
    if not document.text:
        raise UserError(f"{file_name}: It has no text. If it contains only images, save it as a PDF.")
    notes = tuple(f"{file_name}: {note}" for note in document.notes)
    return replace(document, warning=document.warning and f"{file_name}: {document.warning}", notes=notes)


def read_tables(
    file_name: str, data: bytes, options: ReadOptions = AUTO_DETECT, expected_columns: Collection[str] = ()
) -> list[Table]:
    """Return every table that has rows. Raise UserError if there is none, and ReadOptionError if it is ambiguous.

    A row that has one of `expected_columns` is the header. The first table carries the notes of all.
    """
    normalized_columns = {normalize_text(column).casefold() for column in expected_columns}
    all_tables: list[Table] = _read_file(file_name, data, TABLE_TYPES, TABLE_TYPES, options, normalized_columns)
    notes = [note for table in all_tables for note in table.notes]
    if not (tables := [replace(table, notes=[]) for table in all_tables if table.rows]):
        advice = "Put data below the column names or, if it has no header, set the header row (--header-row) to 0."
        raise ReadOptionError(" ".join([f"{file_name}: It has no rows of data.", advice, *notes]), "header_row")
    notes += [
        f"Left out the header {format_row_preview([table.columns])}, which has no rows under it"
        + (f", on the sheet {table.sheet_name}." if table.sheet_name else ".")
        for table in all_tables
        if table.columns and not table.rows
    ]
    tables[0].notes.extend(f"{file_name}: {note}" for note in notes)
    return tables


def get_sheet_names(file_name: str, data: bytes) -> list[str]:
    return [sheet.name for sheet in _read_file(file_name, data, WORKBOOK_TYPES, WORKBOOK_TYPES)]


def read_data(
    file_name: str, data: bytes, encoding: str | None = None, is_text_path: TextPredicate | None = None
) -> Any:
    """Return the value in a JSON or YAML file, or the list of values in a JSON Lines file.

    `is_text_path` selects the YAML scalars that keep their spelling.
    """
    reader_arguments = [is_text_path] if is_text_path and get_file_type(file_name) in ("yaml", "yml") else []
    return _read_file(file_name, data, DATA_TYPES, DATA_TYPES, encoding, *reader_arguments)


def resolve_encoding(file_name: str, data: bytes, options: ReadOptions) -> tuple[ReadOptions, list[str]]:
    """Return `options` with the file's encoding, and a note if it is a detected code page, which can be wrong."""
    has_one_encoding = get_file_type(file_name) in ENCODED_TYPES - {"eml"}  # each MIME part has its own
    if options.encoding or not has_one_encoding or not 0 < len(data) <= MAX_FILE_BYTES:
        return options, []
    try:
        encoding = detect_encoding(data, is_html=get_file_type(file_name) in ("html", "htm"))
    except ReadOptionError as error:
        raise ReadOptionError(f"{file_name}: {error}", error.option_name) from None
    note = (
        f"{file_name}: It is not UTF-8, so its encoding was guessed: {encoding}. "
        "If characters look wrong, set the encoding (--encoding) or save it as UTF-8."
    )
    is_encoding_certain = data.isascii() or encoding in UNICODE_ENCODINGS
    return replace(options, encoding=encoding), [] if is_encoding_certain else [note]


def validate_email_encoding(file_name: str, data: bytes, encoding: str | None) -> None:
    """Raise ReadOptionError if the encoding of an e-mail's body is ambiguous or wrong. No attachment is read."""
    body_reader = partial(read_email, read_attachment=lambda *_: DocumentText(""))
    _read_file(file_name, data, {"eml": lambda: body_reader}, (), encoding)


def _read_attachment(file_name: str, data: bytes, encoding: str | None) -> DocumentText:
    """Return the text of an e-mail attachment. A table becomes tab-separated lines, with no header detection."""
    if (file_type := get_file_type(file_name)) in WORKBOOK_TYPES:
        tables = read_tables(file_name, data, ReadOptions(header_row=0))
        return join_sections(map(_format_attached_table, tables))
    if file_type not in TEXT_TYPES and file_type in (*ENCODED_TYPES, "ics", "vcf", "xml"):
        document: DocumentText = _read_file(file_name, data, {file_type: TEXT_TYPES["txt"]}, (), encoding)
        return document
    return read_text(file_name, data, encoding)


def _format_attached_table(table: Table) -> DocumentText:
    rows = [*zip(table.columns, *table.rows, strict=True)] if table.is_key_value else table.rows
    return DocumentText(f"{table.sheet_name}\n{format_table(rows)}".strip("\n"))


def _read_workbook(
    open_workbook: Callable[[bytes], list[Sheet]], data: bytes, options: ReadOptions, expected_columns: Collection[str]
) -> list[Table]:
    return read_sheet_tables(open_workbook(data), options, expected_columns)


def _read_file(
    file_name: str, data: bytes, reader_loaders: ReaderLoaders, supported_types: Iterable[str], *reader_arguments: Any
) -> Any:
    file_type = get_file_type(file_name)
    if file_type not in reader_loaders:
        raise UserError(
            f"{file_name}: This type of file is not supported. Save it as one of: {', '.join(supported_types)}."
        )
    reader = reader_loaders[file_type]()
    try:
        check_limit(len(data), MAX_FILE_BYTES, "bytes")
        if not data or data.isspace():
            raise UserError("It is empty. Save or export it again.")
        with prefix_progress_messages(PurePath(file_name).name):
            return reader(data, *reader_arguments)
    except ReadOptionError as error:
        raise ReadOptionError(f"{file_name}: {error}", error.option_name) from None
    except UserError as error:
        raise UserError(f"{file_name}: {error}") from None
    except Exception as error:  # Each parsing library raises its own exception types for a corrupt file.
        reason = str(error)[:120].rstrip(".")
        raise UserError(
            f"{file_name}: It is damaged, or not valid {file_type.upper()} ({reason}). Save it again."
        ) from error
