"""Each table layout is read correctly, or its error names the option that resolves it."""

import datetime
import io

import pytest
import xlsxwriter
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from tests.files.file_builders import build_workbook, build_zip
from turnscope.comparison.suite_io import read_suite_file
from turnscope.extraction.documents import read_documents
from turnscope.extraction.few_shot_examples import read_examples
from turnscope.files.read_options import ReadOptionError, ReadOptions
from turnscope.files.readers import read_tables


def read_table_strings(content, file_name="a.csv", **options):
    """Return each table as a string, with | between cells and ; between rows, starting with the column names."""
    tables = read_tables(file_name, content.encode() if isinstance(content, str) else content, ReadOptions(**options))
    return [";".join("|".join(row) for row in [table.columns, *table.rows]) for table in tables]


LAYOUT_CASES = {
    "names like their values": ("Name,City\nAnn,Leeds", ["Name|City;Ann|Leeds"]),
    "names like their values, in Chinese": ("姓名,留言\n张三,你好", ["姓名|留言;张三|你好"]),
    "capitalized words above full names": ("Full Name,City\nAnn Lee,Ely", ["Full Name|City;Ann Lee|Ely"]),
    "single column of full names": ("Guest Name\nAnn Lee\nBo Kim", ["Guest Name;Ann Lee;Bo Kim"]),
    "capitalized name above lower case": ("Status\nopen\nclosed", ["Status;open;closed"]),
    "word above numbers is not a unit": ("Answer;Total\nParis;\n12;4", ["Answer|Total;Paris|;12|4"]),
    "years as names": ("Depot,2023,2024\nHull,5,6\nBath,7,8", ["Depot|2023|2024;Hull|5|6;Bath|7|8"]),
    "dates as names": ("Depot,2024-01,2024-02\nHull,5,6", ["Depot|2024-01|2024-02;Hull|5|6"]),
    "questions as names": ("Who?,How was it?\nAnn,Very good.\nBo,Bad", ["Who?|How was it?;Ann|Very good.;Bo|Bad"]),
    "one word above phrases": (
        "Vorname,Stadt\nAnna,Bad Ems\nJan Uwe,Kiel",
        ["Vorname|Stadt;Anna|Bad Ems;Jan Uwe|Kiel"],
    ),
    "phrases above words": ("First Name,Home Town\nAnn,York", ["First Name|Home Town;Ann|York"]),
    "lower case names": ("имя,город\nАнна,Омск", ["имя|город;Анна|Омск"]),
    "upper case names": ("NOMBRE,CIUDAD\nAna,Lugo", ["NOMBRE|CIUDAD;Ana|Lugo"]),
    "script without spaces": ("姓名,评价\n张三,菜很好吃，服务也好", ["姓名|评价;张三|菜很好吃，服务也好"]),
    "names in another script": ("Name,Town\n张三,北京", ["Name|Town;张三|北京"]),
    "repeated values": ("Stan\n" + "Tak\nNie\n" * 4, ["Stan" + ";Tak;Nie" * 4]),
    "form with colons": ("Kunde:,Ann,,\nOrt:,Kiel,Land:,DE", ["Kunde|Ort|Land;Ann|Kiel|DE"]),
    "form above a table": ("Bill,,,\nNo:,7,Due:,May\n\nitem,sum,,\nTea,2,,", ["item|sum;Tea|2"]),
    "form with mixed values": ("Ref,41\nGuest,Ann\nDue,2024-03-01", ["Ref|Guest|Due;41|Ann|2024-03-01"]),
    "table with a placeholder": ("who,phone\nAnn,555\nBo,unknown", ["who|phone;Ann|555;Bo|unknown"]),
    "no header, numbers": ("Hull,5\nBath,7", ["column 1|column 2;Hull|5;Bath|7"]),
    "no header, addresses": ("Ann,a@x.org\nBo,b@x.org", ["column 1|column 2;Ann|a@x.org;Bo|b@x.org"]),
    "no header, codes": ("K-1,red\nK-22,blue", ["column 1|column 2;K-1|red;K-22|blue"]),
    "no header, questions": ("Why is it blue?\nWho is she?", ["column 1;Why is it blue?;Who is she?"]),
    "one-word question": ("Ready?;Ziel\nWhy so?;a\nHow so?;c", ["Ready?|Ziel;Why so?|a;How so?|c"]),
    "blank below header": ("task\n\nMow lawn\nPay rent\nNap", ["task;Mow lawn;Pay rent;Nap"]),
    "side note": ("Review,\nGood food,call\nBad wine,", ["Review|column 2;Good food|call;Bad wine|"]),
    "commas in one column": ("Guest name\nLee, Ann\nKim, Bo\nFox, Cy", ["Guest name;Lee, Ann;Kim, Bo;Fox, Cy"]),
    "decimal commas": ("Ware;Preis (EUR, brutto)\nTee;1,50", ["Ware|Preis (EUR, brutto);Tee|1,50"]),
    "one-word title": ("Bookings\nid,text,amount\n1,a,2\n2,b,3", ["id|text|amount;1|a|2;2|b|3"]),
    "title and metadata": ("Report\nBank:,Acme\nOwner:,Ann\n\nday,item,sum\n1,a,2", ["day|item|sum;1|a|2"]),
    "group names": ("Shop,Q1,,Q2,\n,In,Out,In,Out\nA,1,2,3,4", ["Shop|Q1 / In|Q1 / Out|Q2 / In|Q2 / Out;A|1|2|3|4"]),
    "long unit beside a short one": ("who,pulse,mass\n,beats,kg\nAnn,70,60", ["who|pulse (beats)|mass (kg);Ann|70|60"]),
    "units": ("part,mass\n,kg\nBolt,2\nNut,3", ["part|mass (kg);Bolt|2;Nut|3"]),
    "row named Total": ("firm,sales\nEni,3\nBP,4\nTotal,9", ["firm|sales;Eni|3;BP|4;Total|9"]),
    "row of sums": ("firm,sales\nEni,3.5\nBP,4\nTotal,7.5", ["firm|sales;Eni|3.5;BP|4"]),
    "two tables": ("a,b\nx,1\ny,2\n\nEmployee,Pay\nAnn Lee,9", ["a|b;x|1;y|2", "Employee|Pay;Ann Lee|9"]),
    "wider second table": ("a,b\nx,1\ny,2\nz,3\n\nc,d,e\nu,v,4", ["a|b;x|1;y|2;z|3", "c|d|e;u|v|4"]),
    "side by side": ("a,b,,c,d\nx,1,,u,2\ny,3,,,", ["a|b;x|1;y|3", "c|d;u|2"]),
    "placeholder after blank": ("a,b\nx,1\n\ny,n/a\nz,2", ["a|b;x|1;y|n/a;z|2"]),
    "unpaired quote": ('id\tsize\n1\t"big\n2\t12"\n3\tok', ['id|size;1|"big;2|12";3|ok']),
    "multiline cell": ('id,address\n1,"4 Elm St\nHull, UK"', ["id|address;1|4 Elm St\nHull, UK"]),
}


@pytest.mark.parametrize(("content", "expected_tables"), LAYOUT_CASES.values(), ids=LAYOUT_CASES)
def test_layout_is_read_without_options(content, expected_tables):
    assert read_table_strings(content) == expected_tables


@pytest.mark.parametrize(
    ("content", "options", "expected_table"),
    [
        ("Ann Lee,Ely\nBo Kim,Bath", {"header_row": 0}, "column 1|column 2;Ann Lee|Ely;Bo Kim|Bath"),
        ("Sales Rep,Town\nBo Kim,Bath", {"header_row": 1}, "Sales Rep|Town;Bo Kim|Bath"),
        ("Guest,Ann\nRef,41\nDue,2024-03-01", {"header_row": 0}, "Guest|Ref|Due;Ann|41|2024-03-01"),
        ("Guest,Ann\nRef,41\nTown,Ely\nSum,9", {"header_row": 0}, "Guest|Ref|Town|Sum;Ann|41|Ely|9"),
        ("Rent,2000\nFood,300", {"header_row": 0}, "column 1|column 2;Rent|2000;Food|300"),
        ("Review\nGood,call\nBad,write\nOkay,wait", {"delimiter": "\x1f"}, "Review;Good,call;Bad,write;Okay,wait"),
        ("a,b\nx,1\n\ny,pending\nz,2", {"header_row": 1}, "a|b;x|1;y|pending;z|2"),
        ("Bank,Acme\nOwner,Ann\n\nday,item,sum\n1,a,2", {"header_row": 4}, "day|item|sum;1|a|2"),
        ('id,size\n1,"big\n2,12"', {"delimiter": ","}, "id|size;1|big\n2,12"),
    ],
)
def test_ambiguous_layout_names_the_option_that_resolves_it(content, options, expected_table):
    [option_name] = options
    with pytest.raises(ReadOptionError, match=f"--{option_name.replace('_', '-')}"):
        read_table_strings(content)
    assert read_table_strings(content, **options) == [expected_table]


@given(st.lists(st.lists(st.sampled_from(["", "a", "Total", "1", "2024", "Big cat", "name"]), max_size=5), max_size=7))
def test_every_cell_is_in_a_table_or_a_note(rows):
    try:
        tables = read_tables("a.csv", ("x,y\n" + "\n".join(map(",".join, rows))).encode())
    except ReadOptionError:
        return
    assert all(cell in repr(tables) for row in rows for cell in row)


FORMATTED_CELLS = [
    (12.5, "[$€-407]#,##0.00", "€12.50"),
    (-1200, "$#,##0;($#,##0)", "($1,200)"),
    (-5, "0;[Red]0", "-5"),
    (2.5, '0.0" kg"', "2.5 kg"),
    (42, '"INV-"0000', "INV-0042"),
    (1.5, "# ?/?", "1 1/2"),
    (1.5, "[h]:mm", "36:00:00"),
    (datetime.date(2024, 3, 1), "dd/mm/yyyy", "2024-03-01"),
]


def test_xlsx_and_xls_cells_keep_their_displayed_format():
    xls_workbook = xlwt.Workbook()
    sheet = xls_workbook.add_sheet("one")
    for index, (value, format_code, _) in enumerate(FORMATTED_CELLS):
        sheet.write(0, index, value, xlwt.easyxf(num_format_str=format_code))
    xls_workbook.save(output := io.BytesIO())
    xlsx_data = build_workbook(one=[[(value, format_code) for value, format_code, _ in FORMATTED_CELLS]])
    for file_name, data in {"a.xls": output.getvalue(), "a.xlsx": xlsx_data}.items():
        assert read_tables(file_name, data, ReadOptions(header_row=0))[0].rows == [
            [text for *_, text in FORMATTED_CELLS]
        ]


def build_ods(styles_xml, tables_xml):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "style", "table", "text")
    )
    body = f"<office:body><office:spreadsheet>{tables_xml}</office:spreadsheet></office:body>"
    return build_zip(
        {"content.xml": f"<office:document-content {namespaces}>{styles_xml}{body}</office:document-content>"}
    )


def test_ods_cells_are_read_as_displayed_and_hidden_sheets_are_named():
    format_cell = "<table:table-cell {}><text:p>{}</text:p></table:table-cell>".format
    empty_cells = '<table:table-cell table:number-columns-repeated="16000"/>'
    styles_xml = '<style:style style:name="h"><style:table-properties table:display="false"/></style:style>'
    tables_xml = f"""<table:table table:name="one">
        <table:table-row>{format_cell("", "day")}{format_cell("", "unit<text:s/>price")}{empty_cells}</table:table-row>
        <table:table-row table:number-rows-repeated="2">{format_cell('office:date-value="2024-03-01"', "1/3/24")}
        {format_cell('office:value="12.5"', "£12.50")}</table:table-row>
        <table:table-row table:number-rows-repeated="1000000">{empty_cells}</table:table-row></table:table>
        <table:table table:name="rates" table:style-name="h"/>"""
    [table] = read_tables("a.ods", build_ods(styles_xml, tables_xml))
    assert (table.columns, table.rows) == (["day", "unit price"], [["2024-03-01", "£12.50"]] * 2)
    assert "hidden sheet rates" in table.notes[0]


def test_superscript_and_struck_runs_in_a_cell_are_marked():
    with xlsxwriter.Workbook(xlsx_buffer := io.BytesIO()) as workbook:
        sheet, struck_format = workbook.add_worksheet(), workbook.add_format({"font_strikeout": True})
        sheet.write_rich_string("A1", "10", workbook.add_format({"font_script": 1}), "5")
        sheet.write_rich_string("B1", "80", workbook.add_format(), "65", struck_format)
        sheet.write("C1", 7, struck_format)
    xls_workbook, struck_style = xlwt.Workbook(), xlwt.easyxf("font: struck_out on")
    sheet = xls_workbook.add_sheet("one")
    sheet.write_rich_text(0, 0, ["10", ("5", xlwt.easyfont("escapement superscript"))])
    sheet.write_rich_text(0, 1, ["80", ("65", xlwt.Font())], struck_style)
    sheet.write(0, 2, 7, struck_style)
    xls_workbook.save(xls_buffer := io.BytesIO())
    ods_data = build_ods(
        """<style:style style:name="up"><style:text-properties style:text-position="super 58%"/></style:style>
        <style:style style:name="old"><style:text-properties style:text-line-through-style="solid"/></style:style>
        <style:style style:name="plain"><style:text-properties style:font-name="Serif"/></style:style>""",
        """<table:table><table:table-row>
        <table:table-cell><text:p>10<text:span text:style-name="up">5</text:span></text:p></table:table-cell>
        <table:table-cell><text:p><text:span text:style-name="old">80</text:span>65</text:p></table:table-cell>
        <table:table-cell table:style-name="old"><text:p><text:span text:style-name="plain">7</text:span></text:p>
        </table:table-cell>
        </table:table-row></table:table>""",
    )
    for file_name, data in {
        "a.xlsx": xlsx_buffer.getvalue(),
        "a.xls": xls_buffer.getvalue(),
        "a.ods": ods_data,
    }.items():
        assert read_tables(file_name, data, ReadOptions(header_row=0))[0].rows == [["10^5", "~~80~~65", "~~7~~"]]


def test_merged_header_names_columns_and_hidden_sheet_is_read_only_on_request():
    with xlsxwriter.Workbook(output := io.BytesIO()) as workbook:
        sheet, hidden_sheet = workbook.add_worksheet("People"), workbook.add_worksheet("Pay")
        sheet.merge_range("A1:A2", "Who")
        sheet.merge_range("B1:C1", "Home")
        sheet.write_row("B2", ["Street", "Town"])
        sheet.write_row("A3", ["Ann", "Elm", "Hull"])
        hidden_sheet.write_column("A1", ["rate", 9])
        hidden_sheet.hide()
    data = output.getvalue()
    assert read_table_strings(data, "a.xlsx") == ["Who|Home / Street|Home / Town;Ann|Elm|Hull"]
    assert read_documents([("a.xlsx", data)], "town")[0].text == "Hull"
    assert read_table_strings(data, "a.xlsx", sheet="pay") == ["rate;9"]
    with pytest.raises(ReadOptionError, match="one of: People, Pay"):
        read_table_strings(data, "a.xlsx", sheet="Other")


def test_distant_cell_does_not_exceed_the_cell_limit():
    data = build_workbook(one={0: ["note"], 1: ["A"], 1_000_000: [""] * 9 + [(2, "0.0")]})
    assert read_table_strings(data, "a.xlsx") == ["note|column 2;A|;|2.0"]


def test_json_record_keeps_the_fields_beside_its_list():
    content = '{"total": 99.5, "rows": [{"text": "Tea"}]}'
    assert read_table_strings(content, "a.json") == ['total|rows;99.5|[{"text": "Tea"}]']
    assert read_documents([("a.json", content.encode())], "text")[0].text == "Tea"


def test_suite_workbook_skips_its_notes_sheet():
    data = build_workbook(about=[["Text"], ["By Ann"]], cases=[["Quiz"], ["Prompt", "Contains"], ["Why?", "so"]])
    notes = []
    assert read_suite_file("a.xlsx", data, on_note=notes.append)["cases"] == [{"prompt": "Why?", "contains": "so"}]
    assert "By Ann" in " ".join(notes)


def test_yaml_suite_keeps_spelling_in_checks_and_variables_only():
    text = "temperature: 0.50\ncases:\n- {id: 1.10, contains: [12.50, 7], vars: {v: 3.10, w: True}, fields: {x: 1.50}}"
    suite_source = read_suite_file("a.yaml", text.encode())
    assert suite_source["temperature"] == 0.5
    assert suite_source["cases"] == [
        {"id": "1.10", "contains": ["12.50", 7], "vars": {"v": "3.10", "w": "True"}, "fields": {"x": "1.50"}}
    ]


def test_example_file_ignores_options_that_only_the_documents_need():
    data = build_workbook(about=[["From Ann"], ["In May"]], one=[["Samples"], ["Text", "Name"], ["I am Bo", "Bo"]])
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    [example] = read_examples("a.xlsx", data, schema, ReadOptions(sheet="Orders", header_row=0))
    assert (example.text, example.values) == ("I am Bo", {"name": "Bo"})


def test_example_number_is_read_without_its_displayed_unit():
    data = build_workbook(one=[["text", "mass"], ["A bag", (2.5, '0.0" kg"')]])
    schema = {"type": "object", "properties": {"mass": {"type": "number"}}}
    assert read_examples("a.xlsx", data, schema)[0].values == {"mass": 2.5}


@pytest.mark.parametrize(
    "content",
    [
        "Ann Lee,New York\nBo Kim,Bath\nCy de Vos,Ely",
        "张三,北京\n李四,北京",
        "Ann,Hull\nBo,Hull",
        "Good product,yes\nSlow,no\nFine,yes",
    ],
)
def test_first_row_that_resembles_data_requires_the_header_row_option(content):
    with pytest.raises(ReadOptionError, match="column names or data"):
        read_table_strings(content)


@pytest.mark.parametrize(
    ("content", "expected_rows", "expected_note"),
    [
        ("Great food\nSlow bar", [["Great food"], ["Slow bar"]], 'Row 1 ("Great food") was read as data'),
        ("Name,City\nAnn,Ely", [["Ann", "Ely"]], 'Row 1 ("Name, City") was read as the header'),
        ("Guest\nAnn Lee", [["Ann Lee"]], 'Row 1 ("Guest") was read as the header'),
    ],
)
def test_uncertain_first_row_is_quoted_in_a_note(content, expected_rows, expected_note):
    [table] = read_tables("a.csv", content.encode())
    assert table.rows == expected_rows
    assert expected_note in table.notes[0]


def test_bold_labels_beside_their_values_are_one_record():
    with xlsxwriter.Workbook(output := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["Claim", "Guest", "Town"], workbook.add_format({"bold": True}))
        sheet.write_column("B2", ["Ann", "Hull"])
    [document] = read_documents([("a.xlsx", output.getvalue())])
    assert document.text == "column 1: Claim\nGuest: Ann\nTown: Hull"


def test_xlsx_fonts_mark_the_header_and_struck_cells():
    with xlsxwriter.Workbook(output := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["Name", "Town"], workbook.add_format({"bold": True}))
        sheet.write("A2", "Ann")
        sheet.write("B2", "Hull", workbook.add_format({"font_strikeout": True}))
    assert read_table_strings(output.getvalue(), "a.xlsx") == ["Name|Town;Ann|~~Hull~~"]


@pytest.mark.parametrize("text_column", [None, "item"])
@pytest.mark.parametrize("lines", [["Hinweise", "Von Ann exportiert."], ["From Ann", "In May"]])
def test_notes_sheet_is_named_in_a_note_and_read_only_on_request(text_column, lines):
    data = build_workbook(about=[[line] for line in lines], one=[["item", "cost"], ["Tea", 2]])
    [document] = read_documents([("a.xlsx", data)], text_column)
    assert document.source == "a.xlsx#one"
    [note] = document.notes
    assert lines[1] in note and "--sheet" in note
    assert lines[1] in read_documents([("a.xlsx", data, ReadOptions(sheet="about"))])[-1].text


def test_short_phrase_above_sentences_is_the_header():
    assert read_table_strings("Open vacancy\nWe need nurses.\nCooks are welcome.") == [
        "Open vacancy;We need nurses.;Cooks are welcome."
    ]


def test_hidden_rows_and_columns_are_read_and_counted_in_a_note():
    rows, xls_workbook = [["name", "cost"], ["Tea", 1], ["Jam", 2]], xlwt.Workbook()
    xls_sheet = xls_workbook.add_sheet("one")
    with xlsxwriter.Workbook(xlsx_buffer := io.BytesIO()) as workbook:
        xlsx_sheet = workbook.add_worksheet("one")
        for row_index, row in enumerate(rows):
            for column_index, value in enumerate(row):
                xlsx_sheet.write(row_index, column_index, value)
                xls_sheet.write(row_index, column_index, value)
        xlsx_sheet.set_row(1, options={"hidden": True})
        xlsx_sheet.set_column("B:XFD", options={"hidden": True})
    xls_sheet.row(1).hidden = xls_sheet.col(1).hidden = True
    xls_workbook.save(xls_buffer := io.BytesIO())
    for file_name, output in {"a.xlsx": xlsx_buffer, "a.xls": xls_buffer}.items():
        [table] = read_tables(file_name, output.getvalue())
        assert len(table.rows) == 2
        assert "1 hidden row and 1 hidden column of the sheet one" in table.notes[0]
