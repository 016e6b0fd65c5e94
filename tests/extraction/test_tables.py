import csv
import datetime
import io
import json
import zipfile

import pyarrow.parquet
import pytest
from python_calamine import CalamineWorkbook

from turnscope.extraction.corrections import apply_cell_edit
from turnscope.extraction.flattening import flatten_to_tables
from turnscope.files.table_writers import TABLE_WRITERS, Sheet, export_tables, get_export_extension

SAMPLE_DATE = datetime.date(2024, 3, 1)
STRING_SCHEMA = {"type": "string"}
LINE_SCHEMA = {
    "properties": {"name": STRING_SCHEMA, "parts": {"items": {"properties": {"count": {"type": "integer"}}}}}
}
RECEIPT_SCHEMA = {
    "properties": {
        "day": {"type": ["string", "null"], "format": "date"},
        "shop": {"anyOf": [{"properties": {"a/b": STRING_SCHEMA}}, {"type": "null"}]},
        "tags": {"items": STRING_SCHEMA},
        "meta": {"type": "object"},
        "lines": {"items": {"$ref": "#/$defs/line"}},
    },
    "$defs": {"line": LINE_SCHEMA},
}
RECEIPT_VALUES = {
    "day": "2024-03-01",
    "shop": {"a/b": "007"},
    "tags": ["x", "y"],
    "meta": {"k": 1},
    "lines": [{"name": "Tea"}, {"name": "Set", "parts": [{"count": 2}]}],
}
FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "{=1}", "＝1", "<r><f>1</f></r>"]


def read_xlsx_rows(data, sheet_index=0):
    return (
        CalamineWorkbook.from_filelike(io.BytesIO(data))
        .get_sheet_by_index(sheet_index, load_merged_cells=False)
        .to_python()
    )


def test_objects_are_flattened_and_lists_of_records_become_child_tables():
    main_table, lines_table, parts_table = flatten_to_tables(
        RECEIPT_SCHEMA, [("a", RECEIPT_VALUES), ("b", None)], {"a": ["/tags/1", "/lines/1/name"]}
    )
    assert main_table.columns == ["document", "day", "shop.a/b", "tags", "meta"]
    assert main_table.rows == [["a", SAMPLE_DATE, "007", "x; y", '{"k": 1}'], ["b", None, None, None, None]]
    assert (lines_table.name, lines_table.rows) == ("lines", [["a", "1", "Tea"], ["a", "2", "Set"]])
    assert (parts_table.name, parts_table.rows, parts_table.column_types[2]) == (
        "lines.parts",
        [["a", "2.1", 2]],
        "integer",
    )
    assert (main_table.flagged_cells, lines_table.flagged_cells) == ({(0, 3)}, {(1, 2)})
    assert [
        main_table.get_cell_pointer(0, 0),
        main_table.get_cell_pointer(1, 2),
        parts_table.get_cell_pointer(0, 2),
    ] == [
        None,
        "/shop/a~1b",
        "/lines/1/parts/0/count",
    ]


def test_root_array_yields_one_row_per_item_and_keeps_empty_documents():
    main_table, _ = flatten_to_tables({"items": LINE_SCHEMA}, [("a", [{"name": "x"}, {"name": "y"}]), ("b", [])])
    assert main_table.rows == [["a", "1", "x"], ["a", "2", "y"], ["b", None, None]]
    assert [main_table.get_cell_pointer(row_index, 2) for row_index in range(3)] == ["/0/name", "/1/name", None]


def test_value_without_a_column_goes_to_other_and_can_be_flagged():
    [main_table] = flatten_to_tables({"properties": {"a": STRING_SCHEMA}}, [("d", {"a": "x", "b": 1})], {"d": ["/b"]})
    assert (main_table.columns[-1], main_table.rows, main_table.flagged_cells) == (
        "other",
        [["d", "x", '{"/b": 1}']],
        {(0, 2)},
    )


def test_a_union_has_the_columns_of_every_branch_and_recursion_ends_in_json():
    schema = {"anyOf": [{"properties": {"joke": STRING_SCHEMA}}, {"properties": {"next": {"$ref": "#"}}}]}
    [main_table] = flatten_to_tables(schema, [("d", {"next": {"next": {"joke": "x"}}})])
    assert dict(zip(main_table.columns, main_table.rows[0], strict=True)) == {
        "document": "d",
        "joke": None,
        "next.joke": None,
        "next.next": '{"joke": "x"}',
    }


@pytest.mark.parametrize("values", [RECEIPT_VALUES, RECEIPT_VALUES | {"tags": ["a; b", "[c"]}])
def test_cells_round_trip_through_apply_cell_edit(values):
    for table in flatten_to_tables(RECEIPT_SCHEMA, [("a", values)]):
        for row_index, row_cells in enumerate(table.rows):
            for column_index, cell in enumerate(row_cells):
                if pointer := table.get_cell_pointer(row_index, column_index):
                    assert apply_cell_edit(values, RECEIPT_SCHEMA, pointer, cell) == values


def test_cell_edit_is_coerced_to_the_schema_type_and_creates_missing_parents():
    assert apply_cell_edit(None, RECEIPT_SCHEMA, "/shop/a~1b", "12") == {"shop": {"a/b": "12"}}
    assert apply_cell_edit(RECEIPT_VALUES, RECEIPT_SCHEMA, "/lines/1/parts/0/count", "3")["lines"][1]["parts"] == [
        {"count": 3}
    ]
    assert apply_cell_edit(RECEIPT_VALUES, RECEIPT_SCHEMA, "/lines/0/name", "")["lines"][0] == {}
    assert apply_cell_edit(RECEIPT_VALUES, RECEIPT_SCHEMA, "/day", "")["day"] is None


def test_csv_has_no_formula_and_keeps_negative_numbers_and_chinese():
    data = export_tables([Sheet("t", ["=h"], [[cell] for cell in [*FORMULAS[:6], -5, "-2.5", "中文"]])], "csv")
    assert data.startswith(b"\xef\xbb\xbf")
    first_column = [row[0] for row in csv.reader(io.StringIO(data.decode("utf-8-sig")))]
    assert first_column == [*(f"'{cell}" for cell in ["=h", *FORMULAS[:6]]), "-5", "-2.5", "中文"]


def test_xlsx_has_no_formula_and_alters_no_value():
    data = export_tables(
        [Sheet("t", ["=h"], [[cell] for cell in [*FORMULAS, -5, "007", SAMPLE_DATE, True, 10**17 + 1]])], "xlsx"
    )
    assert [row[0] for row in read_xlsx_rows(data)] == [
        "=h",
        *FORMULAS,
        -5,
        "007",
        SAMPLE_DATE,
        True,
        "100000000000000001",
    ]
    archive = zipfile.ZipFile(io.BytesIO(data))
    assert not any(b"<f>" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize("character", ["x", "😀"])
def test_a_cell_too_long_for_excel_continues_in_the_next(character):
    header, row = read_xlsx_rows(export_tables([Sheet("t", ["a", "b"], [[character * 40_000, "end"]])], "xlsx"))
    assert (header[1], header[-1], "".join(row)) == ("a (continued)", "b", character * 40_000 + "end")
    assert all(len(cell.encode("utf-16-le")) <= 2 * 32_767 for cell in row)


def test_parquet_columns_are_typed_even_when_empty_and_mixed_ones_become_text():
    sheet = Sheet(
        "t",
        list("abcde"),
        [[1, None, SAMPLE_DATE, 1, 2**70], [2, None, None, "x", 1]],
        column_types=["number", "integer"],
    )
    table = pyarrow.parquet.read_table(io.BytesIO(export_tables([sheet], "parquet")))
    assert list(map(str, table.schema.types)) == ["double", "int64", "date32[day]", "string", "string"]
    assert table["e"].to_pylist() == [str(2**70), "1"]


def test_flagged_cells_are_listed_in_an_extra_column():
    lines = export_tables(
        [Sheet("t", ["a", "b"], [["=x", SAMPLE_DATE], ["y", None]], {(0, 0), (0, 1)})], "jsonl"
    ).splitlines()
    assert list(map(json.loads, lines)) == [
        {"a": "=x", "b": "2024-03-01", "unsupported": "a; b"},
        {"a": "y", "b": None, "unsupported": None},
    ]


@pytest.mark.parametrize("file_format", TABLE_WRITERS)
def test_every_table_is_exported_under_a_sanitized_name(file_format):
    tables = [Sheet(name, ["a"], []) for name in ("../x", "../X", "long" * 20)]
    data = export_tables(tables, file_format)
    if get_export_extension(tables, file_format) == "zip":
        exported_names = [name.removesuffix(f".{file_format}") for name in zipfile.ZipFile(io.BytesIO(data)).namelist()]
    else:
        exported_names = CalamineWorkbook.from_filelike(io.BytesIO(data)).sheet_names
    assert exported_names == [".._x", ".._X (2)", "g" + "long" * 6]
