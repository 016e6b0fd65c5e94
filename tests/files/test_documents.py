import csv
import datetime
import io
import json
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from tests.files.file_builders import build_pdf, build_workbook, build_zip
from turnscope.errors import UserError
from turnscope.extraction.documents import read_documents
from turnscope.files.readers import DATA_TYPES, TABLE_TYPES, TEXT_TYPES, limits, read_data, read_tables

REPOSITORY_ROOT = Path(__file__).parents[2]
CLEAN_CSV = 'id,text,amount\n007,"Réservez une table, merci",12.5\n008,Café for two,3\n'
EXPECTED_ROWS = [("007", "Réservez une table, merci", None), ("008", "Café for two", None)]


def read_document_tuples(file_name, data, text_column=None):
    data = data.encode() if isinstance(data, str) else data
    return [
        (document.id, document.text, document.error) for document in read_documents([(file_name, data)], text_column)
    ]


PDF_TEXT_OPERATORS = "BT /F 12 Tf 20 100 Td (Total due 42) Tj ET"


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN_CSV.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("id,text", " ID , Text "),
        CLEAN_CSV.replace("é", "e\u0301"),
        "Bookings\n\n" + CLEAN_CSV + ",,\n\n",
        "Bookings for March\n" + CLEAN_CSV,
        "Exported,2024-03-01\nBy,Ann\n\n" + CLEAN_CSV,
        "Details,,Money\n" + CLEAN_CSV,
        CLEAN_CSV.replace("amount\n", "amount\n,,$\n") + "Total,,15.5\n",
        f"```csv\n{CLEAN_CSV}```",
        "id;text;amount\n007;Réservez une table, merci;12,5\n008;Café for two;3,0\n",
        "sep=|\nid|text\n007|Réservez une table, merci\n008|Café for two\n",
        "id\ttext\n007\tRéservez une table, merci\n008\tCafé for two\n",
    ],
)
def test_csv_rows_are_independent_of_encoding_delimiter_and_layout(content):
    assert read_document_tuples("a.CSV", content, "text") == EXPECTED_ROWS


@pytest.mark.parametrize("encoding", ["gbk", "utf-8", "utf-16"])
@pytest.mark.parametrize("text", ["张三", "你好，我想订一张两个人的桌子。"])
def test_chinese_csv_is_decoded_in_each_excel_encoding(encoding, text):
    assert read_document_tuples("a.csv", f"编号,内容\n001,{text}\n".encode(encoding)) == [
        ("a.csv#1", f"编号: 001\n内容: {text}", None)
    ]


@given(
    st.lists(st.lists(st.from_regex(r'[a-z]([a-z,;"\t\n |中é]{0,8}[a-z])?', fullmatch=True), min_size=2, max_size=2))
)
def test_quoted_cells_round_trip(rows):
    rows = [["x", "y"], *(rows)]
    csv.writer(output := io.StringIO()).writerows([["id", "text"], *rows])
    assert read_tables("a.csv", output.getvalue().encode())[0].rows == rows


@pytest.mark.parametrize(
    ("content", "expected_texts"),
    [
        ("text\nHello, world\nBye, now\n", ["text: Hello, world", "text: Bye, now"]),
        ("review text\nGood, cheap, fast\nBad\n", ["review text: Good, cheap, fast", "review text: Bad"]),
        ("# Source: shop\ntext\nGood\nBad\n", ["text: Good", "text: Bad"]),
        ("1,Good\n2,Bad\n", ["column 1: 1\ncolumn 2: Good", "column 1: 2\ncolumn 2: Bad"]),
        (",text\n0,Good\n1,Bad\n", ["column 1: 0\ntext: Good", "column 1: 1\ntext: Bad"]),
        (",text\nx,Good\ny,Bad\n", ["column 1: x\ntext: Good", "column 1: y\ntext: Bad"]),
        ("a,,c\nx,y,1\nu,v,2\n", ["a: x\ncolumn 2: y\nc: 1", "a: u\ncolumn 2: v\nc: 2"]),
        ("a,A\nx,1\n", ["a: x\nA (2): 1"]),
        ('a\tb\nx\t"Great" food\n', ['a: x\nb: "Great" food']),
    ],
)
def test_header_detection_drops_no_data_row(content, expected_texts):
    assert [text for _, text, _ in read_document_tuples("a.csv", content)] == expected_texts


def test_row_with_unquoted_delimiter_has_an_error():
    invalid_row, valid_row = read_document_tuples("a.csv", "name,text\nAnn,Hello, dear, old, world\nBob,Hi\n", "text")
    assert "data row 1: The row has 5 cells but the header has 2" in invalid_row[2]
    assert valid_row == ("a.csv#2", "Hi", None)


def test_ids_are_unique_and_a_later_file_changes_no_earlier_one():
    files = [("x/a.csv", CLEAN_CSV.encode()), ("y/a.csv", CLEAN_CSV.encode()), ("x/b.txt", b"Hi"), ("y/b.txt", b"Ho")]
    assert [document.id for document in read_documents(files)] == [
        "007",
        "008",
        "007 (2)",
        "008 (2)",
        "b.txt",
        "b.txt (2)",
    ]


def test_non_empty_sheets_are_read_with_number_formats_applied():
    date_cell = (datetime.date(2024, 3, 1), "dd/mm/yyyy")
    cells = [(42, "00000"), (12345678, "00000\\-0000"), (0.075, "0.0%"), date_cell, 3.0, 0.1 + 0.2, True]
    tables = read_tables("a.xlsx", build_workbook(empty=[], one={3: list("abcdefg"), 4: cells}, two=[["a"], ["007"]]))
    assert [(table.sheet_name, table.rows) for table in tables] == [
        ("one", [["00042", "01234-5678", "7.5%", "2024-03-01", "3", "0.3", "true"]]),
        ("two", [["007"]]),
    ]


def test_a_formula_that_was_never_calculated_is_not_an_empty_cell():
    source_archive = zipfile.ZipFile(io.BytesIO(build_workbook(one=[["a", "b"], ["x", "=1+1"]])))
    data = build_zip(
        {name: source_archive.read(name).replace(b"</f><v>0</v>", b"</f><v/>") for name in source_archive.namelist()}
    )
    assert read_tables("a.xlsx", data)[0].rows == [["x", "#NOT CALCULATED"]]


def test_sheet_without_text_column_is_an_error_unless_it_is_a_short_note():
    data = build_workbook(notes=[["About"], ["From Ann"]], one=[["Text"], ["Hi"]], two=[["a", "b"], ["x", 1]])
    assert read_document_tuples("a.xlsx", data, "text") == [
        ("a.xlsx#one#1", "Hi", None),
        ("a.xlsx#two", "", 'a.xlsx#two: It has no column "text". Choose one of: a, b.'),
    ]


def test_omitted_content_is_listed_in_notes():
    orders = [["Orders"], [], ["text", "price"], ["Tea", 2], ["Jam", 3], ["Total", 5]]
    data = build_workbook(notes=[["About"], ["From Ann"]], one=orders, memo=[["Call Bo"]])
    first_document, second_document = read_documents([("a.xlsx", data)], "text")
    assert (first_document.text, second_document.text) == ("Tea", "Jam")
    assert all(phrase in " ".join(first_document.notes) for phrase in ("From Ann", "Orders", "Total, 5", "Call Bo"))


def test_vertically_merged_cell_is_copied_to_each_row():
    with xlsxwriter.Workbook(output := io.BytesIO()) as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.merge_range("A1:B1", "Orders for March")
        worksheet.write_column("B2", ["item", "Tea", "Jam", "Oil"])
        worksheet.write("A2", "shop")
        worksheet.merge_range("A3:A4", "North")
        worksheet.merge_range("A5:A7", "South")
    assert read_tables("a.xlsx", output.getvalue())[0].rows == [["North", "Tea"], ["North", "Jam"], ["South", "Oil"]]


@pytest.mark.parametrize(
    "content",
    [
        '[{"id": 7, "text": "Hi"}, {"text": "Ho", "id": "08"}]',
        '{"id": 7, "text": "Hi"}\r\n\r\n{"id": "08", "text": "Ho"}',
        '{"count": 2, "data": [{"id": 7, "text": "Hi"}, {"id": "08", "text": "Ho"}]}',
        '[{"id": 7, "text": "Hi"}, {"ID": "08", "Text": "Ho"}]',
    ],
)
def test_json_records_are_rows(content):
    assert read_document_tuples("a.json", content, "text") == [("7", "Hi", None), ("08", "Ho", None)]


def test_pdfs_can_be_read_from_many_threads():
    with ThreadPoolExecutor(8) as pool:
        assert set(
            pool.map(lambda _: read_document_tuples("a.pdf", build_pdf(PDF_TEXT_OPERATORS))[0][1], range(50))
        ) == {"Total due 42"}


PDF_ENCRYPTION_TRAILER = f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -1/O<{'11' * 32}>/U<{'22' * 32}>>>"
INVALID_FILES = [
    ("a.pdf", build_pdf(""), "no text"),
    ("a.pdf", build_pdf(PDF_TEXT_OPERATORS, trailer=PDF_ENCRYPTION_TRAILER), "password-protected"),
    ("a.pdf", b"%PDF-1.4 and no more", "damaged"),
    ("a.xlsx", limits.OLE_SIGNATURE + "EncryptedPackage".encode("utf-16-le"), "password-protected"),
    ("a.xlsx", build_workbook(one=[["a"], [1]])[:900], "damaged"),
    ("a.xlsx", build_workbook(one=[["a"] * 16_000, *[["b"]] * 400]), "over 5,000,000 cells"),
    ("a.docx", build_workbook(one=[["a"]]), "not a Word document"),
    ("a.csv", b'a,b\n1,2\n3,"open\n4,5\n', "line 3"),
    ("a.csv", b"a,b\n", "no rows"),
    ("a.txt", b"", "empty"),
    ("a.txt", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not text"),
    ("a.jsonl", b'{"a": 1}\n{"a": 2,}', "line 2"),
    ("a.json", b'{"a": 1, "a": 2}', "twice"),
    ("a.json", b"[" * 100_000, "nested"),
    ("a.xlsx", build_zip({"content.xml": "<a/>"}), "not an Excel workbook"),
    ("a.docx", limits.OLE_SIGNATURE, "legacy binary"),
    ("a.key", b"x", "not supported"),
    ("a.pptx", build_zip({"word/document.xml": "<a/>"}), "not a PowerPoint"),
    ("a.png", b"x", "not an image"),
    ("a.eml", b"x", "not an e-mail"),
]


@pytest.mark.parametrize(
    ("file_name", "data", "expected_error"),
    INVALID_FILES,
    ids=[expected_error for _, _, expected_error in INVALID_FILES],
)
def test_invalid_file_reports_its_error_and_other_files_are_read(file_name, data, expected_error):
    invalid_document, valid_document = read_documents([(file_name, data), ("b.md", b"# Fine")])
    assert (invalid_document.text, valid_document.text) == ("", "# Fine")
    assert invalid_document.error.startswith(file_name)
    assert expected_error in invalid_document.error


@pytest.mark.parametrize("file_name", ["a.docx", "a.xlsx"])
def test_archive_over_the_decompressed_size_limit_is_rejected(file_name, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 1000)
    assert "when decompressed" in read_document_tuples(file_name, build_zip({"word/document.xml": " " * 2000}))[0][2]


@given(st.sampled_from(sorted(TEXT_TYPES | TABLE_TYPES)), st.binary(max_size=80) | st.text(max_size=80).map(str.encode))
def test_arbitrary_bytes_yield_at_least_one_document(file_type, data):
    assert read_documents([(f"a.{file_type}", data)])


@given(st.sampled_from(sorted(DATA_TYPES)), st.text("[]{}:,-*&!?<\"'a1 \n", max_size=20))
def test_arbitrary_data_file_parses_or_raises_with_its_file_name(file_type, text):
    try:
        json.dumps(read_data(f"a.{file_type}", text.encode()))
    except UserError as error:
        assert str(error).startswith(f"a.{file_type}: ")


def test_ambiguous_yaml_scalars_remain_strings():
    yaml_bytes = b"base: &b {a: no, b: 007, c: 12:30, d: 2024-03-01}\nmore: {<<: *b, a: [1, -2.5, true, ~]}"
    expected_base = {"a": "no", "b": "007", "c": "12:30", "d": "2024-03-01"}
    assert read_data("a.yml", yaml_bytes) == {
        "base": expected_base,
        "more": expected_base | {"a": [1, -2.5, True, None]},
    }


EXPONENTIAL_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{index}: &a{index} [*a{index - 1}, *a{index - 1}]\n" for index in range(1, 40)
)
INVALID_YAML_BY_ERROR = {
    "aliases": EXPONENTIAL_ALIASES,
    "alias \\*a": "&a [*a]",
    "nested": "[" * 200,
    "twice": "a: 1\na: 2",
    "line 2": "a: 1\n- b",
}


@pytest.mark.parametrize("expected_error", INVALID_YAML_BY_ERROR)
def test_invalid_yaml_is_rejected_with_its_cause(expected_error):
    with pytest.raises(UserError, match=expected_error):
        read_data("a.yaml", INVALID_YAML_BY_ERROR[expected_error].encode())


@pytest.mark.parametrize(
    ("file_name", "expected_libraries"),
    [("a.csv", []), ("a.json", []), ("a.pdf", ["pypdfium2"]), ("a.xlsx", ["lxml", "python_calamine"])],
)
def test_reader_library_is_imported_only_for_its_file_type(file_name, expected_libraries):
    script = f"""
import json, sys
import turnscope.files.table_writers
from turnscope.extraction.documents import read_documents
read_documents([({file_name!r}, b"a")])
libraries = {{"lxml", "pyarrow", "pypdfium2", "python_calamine", "xlsxwriter", "yaml"}}
print(json.dumps(sorted(libraries & sys.modules.keys())))
"""
    completed_process = subprocess.run(
        [sys.executable, "-c", script], cwd=REPOSITORY_ROOT, capture_output=True, check=True
    )
    assert json.loads(completed_process.stdout) == expected_libraries
