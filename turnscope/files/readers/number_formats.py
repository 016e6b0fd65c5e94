"""Apply spreadsheet number formats, such as `#,##0.00 "kg"`, to cell values."""

import re
from collections.abc import Iterable
from io import BytesIO
from zipfile import ZipFile
lazy from xml.sax.saxutils import quoteattr

lazy import anydoc

from turnscope.files.readers.table import format_cell

type FormattedNumber = tuple[float, str]

# ECMA-376 18.8.30. Formats 5 to 8, 42 and 44 show the currency of the reader's locale, so a file does not name it.
BUILT_IN_FORMATS = {
    1: "0",
    2: "0.00",
    **dict.fromkeys((3, 5, 6, 41, 42), "#,##0"),
    **dict.fromkeys((4, 7, 8, 43, 44), "#,##0.00"),
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    **dict.fromkeys((37, 38), "#,##0;(#,##0)"),
    **dict.fromkeys((39, 40), "#,##0.00;(#,##0.00)"),
    48: "##0.0E+0",
}
_BATCH_SIZE = 50_000
_NAMESPACE_ATTRIBUTE = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_RELATIONSHIPS_NAMESPACE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def is_general_format(format_code: str) -> bool:
    return format_code.casefold() in ("", "general", "@")


def format_numbers(numbers: Iterable[FormattedNumber]) -> dict[FormattedNumber, str]:
    """Return the displayed text of each (value, format code) pair."""
    pairs, texts_by_pair = list(set(numbers)), {}
    for start in range(0, len(pairs), _BATCH_SIZE):
        batch = pairs[start : start + _BATCH_SIZE]
        # anydoc formats cells only by converting a workbook, and its output has no cell addresses. So it gets a
        # workbook with one pair in each row, between two rows that keep empty results from being trimmed.
        [table] = (block.table for block in anydoc.to_document(_build_workbook(batch), "xlsx").blocks if block.table)
        for pair, [slot] in zip(batch, table.grid[1:-1], strict=True):
            blocks = slot.cell.blocks if slot.cell else []
            texts_by_pair[pair] = _restore_sign_and_digits(
                "".join(inline.text or "" for block in blocks for inline in block.content or ()), *pair
            )
    return texts_by_pair


def _restore_sign_and_digits(text: str, value: float, format_code: str) -> str:
    """Restore a sign that only a colour shows, and the digits of an identifier beyond Excel's 15."""
    if format_code == "0" and abs(value) >= 1e15:
        return format_cell(value)
    if value < 0 and re.search(r";\[[a-zA-Z]", format_code) and not re.search(r"[-−(]|^[^1-9]*$", text):
        return f"-{text.strip()}"
    return " ".join(text.split())


def _build_workbook(pairs: list[FormattedNumber]) -> bytes:
    style_indexes = {
        format_code: index for index, format_code in enumerate({format_code for _, format_code in pairs}, 1)
    }
    formats_xml = "".join(
        f'<numFmt numFmtId="{200 + index}" formatCode={quoteattr(format_code)}/>'
        for format_code, index in style_indexes.items()
    )
    cell_styles_xml = "".join(f'<xf numFmtId="{200 + index}"/>' for index in style_indexes.values())
    rows_xml = "".join(
        f'<row r="{number}"><c r="A{number}" s="{style_indexes.get(format_code, 0)}"><v>{value!r}</v></c></row>'
        for number, (value, format_code) in enumerate([(1.0, ""), *pairs, (1.0, "")], 1)
    )
    members = {
        "_rels/.rels": _build_relationships(officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": _build_relationships(worksheet="sheet.xml", styles="styles.xml"),
        "xl/workbook.xml": f'<workbook {_NAMESPACE_ATTRIBUTE} xmlns:r="{_RELATIONSHIPS_NAMESPACE}"><sheets>'
        '<sheet name="S" sheetId="1" r:id="worksheet"/></sheets></workbook>',
        "xl/styles.xml": f"<styleSheet {_NAMESPACE_ATTRIBUTE}><numFmts>{formats_xml}</numFmts>"
        f'<cellXfs><xf numFmtId="0"/>{cell_styles_xml}</cellXfs></styleSheet>',
        "xl/sheet.xml": f"<worksheet {_NAMESPACE_ATTRIBUTE}><sheetData>{rows_xml}</sheetData></worksheet>",
    }
    with ZipFile(output := BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return output.getvalue()


def _build_relationships(**targets: str) -> str:
    elements_xml = "".join(
        f'<Relationship Id="{name}" Type="{_RELATIONSHIPS_NAMESPACE}/{name}" Target="{target}"/>'
        for name, target in targets.items()
    )
    return f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{elements_xml}</Relationships>'
