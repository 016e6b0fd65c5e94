"""Read files into documents: one for each text file, and one for each row of a table."""

import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import PurePath
from typing import Annotated

from pydantic import Field

from turnscope.base_model import map_stored_keys
from turnscope.errors import UserError
from turnscope.extraction.uploads import Upload
from turnscope.files.read_options import ReadOptions
from turnscope.files.readers import TABLE_TYPES, Table, get_file_type, read_tables, read_text
from turnscope.files.readers.document_text import ScannedPage
from turnscope.files.readers.table import format_row_preview
from turnscope.files.readers.workbook import is_short_text
from turnscope.formatting import format_count_with_noun

type InputFile = Upload | tuple[str, bytes] | tuple[str, bytes, ReadOptions]


@dataclass(frozen=True, slots=True)
class Document:
    """A document with an `error` is unreadable if `text` is empty, and incomplete otherwise.

    The first document of a file carries the `notes` on how the file was decoded and what was omitted.
    """

    __pydantic_config__ = map_stored_keys(error="problem")

    id: str
    text: str
    source: str
    error: str | None = None
    notes: tuple[str, ...] = ()
    pages: Annotated[tuple[ScannedPage, ...], Field(exclude_if=operator.not_)] = ()  # those whose text is from OCR


def read_documents(files: Iterable[InputFile], text_column: str | None = None) -> list[Document]:
    """Read each upload or (name, content[, options]). An unreadable file becomes a document with an `error`.

    The first document with an id keeps it, so adding a file changes no earlier id.
    """
    documents_by_id: dict[str, Document] = {}
    duplicate_counts: Counter[str] = Counter()
    for file in files:
        for document in _read_file_documents(file if isinstance(file, Upload) else Upload(*file), text_column):
            unique_id = document.id
            while unique_id in documents_by_id:
                duplicate_counts[document.id] += 1
                unique_id = f"{document.id} ({duplicate_counts[document.id] + 1})"
            documents_by_id[unique_id] = document if unique_id == document.id else replace(document, id=unique_id)
    return list(documents_by_id.values())


def _read_file_documents(upload: Upload, text_column: str | None) -> list[Document]:
    file_name, data = upload.name, upload.data
    try:
        options, encoding_notes = upload.get_resolved_options()
        if get_file_type(file_name) in TABLE_TYPES:
            tables = read_tables(file_name, data, options, [text_column] if text_column else [])
            documents = _build_table_documents(file_name, tables, text_column)
        else:
            document_text = read_text(file_name, data, options.encoding)
            page_count_text = format_count_with_noun(len(document_text.pages), "page")
            ocr_note = f"{file_name}: The text of {page_count_text} was recognized by OCR, and may have errors."
            notes = (ocr_note, *document_text.notes) if document_text.pages else document_text.notes
            documents = [
                Document(
                    PurePath(file_name).name,
                    document_text.text,
                    file_name,
                    document_text.warning,
                    notes,
                    document_text.pages,
                )
            ]
        documents[0] = replace(documents[0], notes=(*encoding_notes, *documents[0].notes))
        return documents
    except UserError as error:
        return [Document(PurePath(file_name).name, "", file_name, str(error))]


def _build_table_documents(file_name: str, tables: list[Table], text_column: str | None) -> list[Document]:
    documents, notes = list[Document](), list(tables[0].notes)
    row_counts: Counter[str] = Counter()
    for table in tables:
        if _is_workbook_note(table, tables, text_column):
            preview = format_row_preview(table.rows if table.columns == ["column 1"] else [table.columns, *table.rows])
            reason = f'has no column "{text_column}"' if text_column else "has only a few lines of text"
            notes.append(
                f"{file_name}: Left out the sheet {table.sheet_name}, which {reason} ({preview}). "
                "To read it, set the sheet (--sheet)."
            )
        else:
            documents += _build_row_documents(file_name, table, text_column, row_counts[table.sheet_name])
            row_counts[table.sheet_name] += len(table.rows)
    documents[0] = replace(documents[0], notes=tuple(notes))
    return documents


def _is_workbook_note(table: Table, tables: list[Table], text_column: str | None) -> bool:
    """Return whether `table` only describes the workbook, whose documents are on another sheet."""
    is_note = len(table.columns) == 1 and is_short_text(table.rows)
    other_tables = (other_table for other_table in tables if other_table.sheet_name != table.sheet_name)
    if not text_column:
        return is_note and any(len(other_table.columns) > 1 for other_table in other_tables)
    return (
        (is_note or table.is_key_value)
        and table.find_column_index(text_column) is None
        and any(other_table.find_column_index(text_column) is not None for other_table in other_tables)
    )


def _build_row_documents(file_name: str, table: Table, text_column: str | None, row_offset: int) -> list[Document]:
    """Return a document for each row. `row_offset` is the number of rows in earlier tables of the same sheet."""
    sheet_suffix = f"#{table.sheet_name}" if table.sheet_name else ""
    source, id_prefix = file_name + sheet_suffix, PurePath(file_name).name + sheet_suffix
    id_index = table.find_column_index("id")
    text_index = table.find_column_index(text_column) if text_column else None
    if text_column and text_index is None:
        column_list = ", ".join(table.columns[:30])
        error = f'{source}: It has no column "{text_column}". Choose one of: {column_list}.'
        return [Document(id_prefix, "", source, error)]
    texts = _format_rows(table) if text_index is None else [row[text_index] for row in table.rows]
    row_ids = [
        (id_index is not None and row[id_index]) or f"{id_prefix}#{row_number}"
        for row_number, row in enumerate(table.rows, row_offset + 1)
    ]
    errors: list[str | None] = [None] * len(table.rows)
    for row_index, row_error in table.row_errors.items():
        errors[row_index] = f"{source}, data row {row_index + 1}: {row_error}"
    return [*map(Document, row_ids, texts, [source] * len(texts), errors, strict=True)]


def _format_rows(table: Table) -> list[str]:
    """Return each row as a "column: cell" line for each non-empty cell."""
    labels = [f"{column}: " for column in table.columns]
    # A keyword argument, such as `strict`, would make each call slower. Every row is as long as `labels`.
    return ["\n".join(compress(map(operator.add, labels, row), row)) for row in table.rows]  # noqa: B912
