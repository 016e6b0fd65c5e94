"""Read Word and PowerPoint files with anydoc, and format its document model as plain text."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal

import anydoc

from turnscope.errors import UserError
from turnscope.files.readers import document_text, embedded_images, office_markup
from turnscope.files.readers.document_text import CHECKED_BOX, UNCHECKED_BOX, DocumentText
from turnscope.files.readers.limits import open_archive

_NUMBER_STYLES = {"decimal": "1", "lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}


def read_docx(data: bytes) -> DocumentText:
    archive = open_archive(data)
    if not any(name.startswith("word/") for name in archive.namelist()):
        raise UserError("It is not a Word document, despite its extension. Correct the extension.")
    document = _convert_to_text(office_markup.preprocess_docx(archive), "docx")
    return embedded_images.add_image_text(
        document, embedded_images.find_large_images(archive, r"word/document\d*\.xml")
    )


def read_pptx(data: bytes) -> DocumentText:
    archive = open_archive(data)
    if not any(name.startswith("ppt/") for name in archive.namelist()):
        raise UserError("It is not a PowerPoint presentation, despite its extension. Correct the extension.")
    document = _convert_to_text(office_markup.preprocess_pptx(archive), "pptx")
    images = embedded_images.find_large_images(archive, r"ppt/slides/slide\d+\.xml")
    return embedded_images.add_image_note(document, len(images))


def _convert_to_text(data: bytes, file_type: Literal["docx", "pptx"]) -> DocumentText:
    try:
        document = anydoc.to_document(data, file_type)
    except anydoc.ResourceLimitError as error:
        raise UserError(f"It exceeds the reader's limit {error.limit}. Split it into smaller files.") from None
    notes = document.notes
    formatter = _BlockFormatter({note.id: number for number, note in enumerate(notes, 1)})
    texts = [formatter.format_blocks(document.blocks)]
    texts += [f"[{number}] {formatter.format_blocks(note.blocks).strip()}" for number, note in enumerate(notes, 1)]
    return DocumentText(document_text.normalize_lines("\n".join(texts).replace(office_markup.TAB_PLACEHOLDER, "\t")))


class _BlockFormatter:
    def __init__(self, note_numbers: dict[str, int]) -> None:
        self._note_numbers = note_numbers

    def format_blocks(self, blocks: Iterable[anydoc.Block]) -> str:
        return "\n".join(filter(None, map(self._format_block, blocks)))

    def _format_block(self, block: anydoc.Block) -> str:
        if (content := block.content) is not None:
            text = self._format_inlines(content)
            return f"\n{text}" if block.kind == "heading" else text
        if table := block.table:
            return document_text.format_table(self._format_cells(table))
        if item_list := block.list:
            return "\n".join(self._iter_list_items(item_list))
        if block.kind == "math":
            return f"${block.text}$"
        return block.text or self.format_blocks(block.blocks or [])

    def _format_inlines(self, inlines: list[anydoc.Inline]) -> str:
        texts = []
        for is_struck, group in groupby(inlines, lambda inline: bool((style := inline.style) and style.strike)):
            text = "".join(map(self._format_inline, group))
            texts.append(document_text.format_struck_text(text) if is_struck else text)
        return "".join(texts)

    def _format_inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "text":
                return inline.text or ""
            case "math":
                return f"${inline.text}$"
            case "line_break":
                return "\n"
            case "checkbox":
                return CHECKED_BOX if inline.checked else UNCHECKED_BOX
            case "note_ref":
                return f"[{self._note_numbers.get(inline.note_id or '', '*')}]"
        return self._format_inlines(inline.content or [])

    def _iter_list_items(self, item_list: anydoc.List) -> Iterator[str]:
        number_style = _NUMBER_STYLES.get(item_list.marker)
        for number, item in enumerate(item_list.items, item_list.start):
            marker = f"{document_text.format_list_number(number, number_style)}." if number_style else "•"
            yield f"{item.marker_label or marker} {self.format_blocks(item.blocks)}"

    def _format_cells(self, table: anydoc.Table) -> list[list[str]]:
        rows: list[list[str]] = []
        for slots in table.grid:
            row: list[str] = []
            for column_index, slot in enumerate(slots):
                if cell := slot.cell:
                    row.append(self.format_blocks(cell.blocks).replace(office_markup.TAB_PLACEHOLDER, " "))
                elif slot.origin_col == column_index and slot.origin_row is not None:
                    row.append(document_text.get_repeated_cell_text(rows[slot.origin_row][column_index]))
                else:
                    row.append("")
            rows.append(row)
        return rows
