import pytest

from tests.files.file_builders import build_pdf
from turnscope.files.readers import read_text


def draw_text(x, y, text, font_size=6, operators=""):
    return f"q BT /F {font_size} Tf {operators} {x} {y} Td ({text}) Tj ET Q "


def draw_rows(*rows, column_width=45):
    return "".join(
        draw_text(10 + column_width * column_index, 180 - 8 * row_index, cell)
        for row_index, row in enumerate(rows)
        for column_index, cell in enumerate(row)
        if cell
    )


def read_pdf_text(*pages, **options):
    return read_text("a.pdf", build_pdf(*pages, **options)).text


CONTENTS_BY_EXPECTED_TEXT = {
    "3 x 10^8 m": "BT /F 10 Tf 20 100 Td (3 x 10) Tj /F 6 Tf 4 Ts (8) Tj /F 10 Tf 0 Ts ( m) Tj ET",
    "CO2 gas": "BT /F 10 Tf 20 100 Td (CO) Tj /F 6 Tf -2 Ts (2) Tj /F 10 Tf 0 Ts ( gas) Tj ET",
    "~~90~~ 75": draw_text(20, 100, "90 75", 10) + "20 103 11 0.5 re f",
    "underlined": draw_text(20, 100, "underlined", 10) + "20 98 50 0.5 re f",
    "shown": draw_text(20, 100, "shown")
    + draw_text(20, 80, "invisible", operators="3 Tr")
    + draw_text(20, 60, "white", operators="1 g")
    + draw_text(300, 60, "outside"),
    "white on black": "10 90 100 30 re f " + draw_text(20, 100, "white on black", operators="1 g"),
    "first\nsecond": draw_text(20, 92, "second") + draw_text(20, 100, "first"),
    "a\tb\tc\n1\t\t3": "0 1 -1 0 200 0 cm " + draw_rows("abc", ["1", "", "3"]),
    "12\t34": draw_text(20, 100, "12 34", 10) + "32.3 95 0.4 20 re f",
    "Take 1/2": draw_text(20, 100, "Take", 10)
    + draw_text(45, 104, "1")
    + draw_text(45, 97, "2")
    + "44 102.5 5 .4 re f",
    "4\t5": draw_text(20, 100, "45", operators="12 Tc"),
}


@pytest.mark.parametrize("expected_text", CONTENTS_BY_EXPECTED_TEXT)
def test_text_is_what_the_page_displays(expected_text):
    assert read_pdf_text(CONTENTS_BY_EXPECTED_TEXT[expected_text], "") == expected_text


def test_table_keeps_its_columns_on_a_page_without_a_header():
    first_page = draw_rows(["Date", "Debit", "Credit"], ["1 May", "20.00", ""], ["2 May", "", "35.00"])
    assert read_pdf_text(first_page, draw_rows(["3 May", "", "12.00"])) == (
        "Date\tDebit\tCredit\n1 May\t20.00\n2 May\t\t35.00\n\n3 May\t\t12.00"
    )


def test_right_aligned_numbers_are_under_their_left_aligned_header():
    page = draw_rows(["Item", "Out", "In"], ["Tea"], ["Jam"]) + draw_text(85, 172, "2") + draw_text(130, 164, "3")
    assert read_pdf_text(page) == "Item\tOut\tIn\nTea\t2\nJam\t\t3"


def test_two_columns_of_prose_are_read_one_after_the_other():
    left_lines, right_lines = ([f"{side} column and its line number {index}" for index in range(5)] for side in "ab")
    page = draw_rows(*zip(left_lines, right_lines, strict=True), column_width=98)
    assert read_pdf_text(page).splitlines() == left_lines + right_lines


def test_form_values_and_text_boxes_are_beside_their_labels():
    annotations = [
        "/Subtype/Widget/FT/Tx/T(a)/V(Noor)/Rect[55 176 120 188]",
        "/Subtype/Widget/FT/Btn/T(b)/V/Yes/AS/Yes/Rect[55 146 65 158]",
        "/Subtype/Widget/FT/Btn/T(c)/AS/Off/Rect[55 116 65 128]",
        "/Subtype/Widget/FT/Ch/Ff 131072/T(d)/V(no)/Opt[[(se)(Sweden)][(no)(Norway)]]/Rect[55 86 120 98]",
        "/Subtype/FreeText/Contents(Approved)/Rect[55 56 120 68]",
        "/Subtype/Widget/FT/Tx/T(e)/V(hidden)/F 2/Rect[55 26 120 38]",
        "/Subtype/Widget/FT/Tx/T(f)/V(password)/Ff 8192/Rect[55 6 120 18]",
    ]
    labels = ["Name", "Adult", "Smoker", "Country", "Note"]
    page = "".join(draw_text(10, 180 - 30 * index, label, 10) for index, label in enumerate(labels))
    page_entries = f"/Annots[{''.join(f'<</Type/Annot{entries}>>' for entries in annotations)}]"
    assert read_pdf_text(page, page_entries=page_entries, catalog_entries="/AcroForm<</Fields[]>>") == (
        "Name\tNoor\nAdult\t☒\nSmoker\t☐\nCountry\tNorway\nNote\tApproved"
    )


def test_ocr_layer_of_a_scan_is_used_with_its_page_image():
    image_operators = "q 200 0 0 200 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q "
    document = read_text(
        "a.pdf", build_pdf(draw_text(20, 9, "Cover"), image_operators + draw_text(20, 150, "Due 42", 10, "3 Tr"))
    )
    [page] = document.pages
    assert (page.label, document.text[page.start : page.end]) == ("Page 2", "Due 42")
    assert page.text_boxes[0].box == pytest.approx((0.1, 0.205, 0.26, 0.26), abs=0.01)


def draw_lines(lines_by_y):
    return "".join(
        draw_text(10 + 60 * index, y, cell)
        for y, cells in lines_by_y.items()
        for index, cell in enumerate(cells)
        if cell
    )


def test_wrapped_cell_is_joined_to_its_row():
    lines_by_y = {180: ["Day", "Item", "Sum"], 170: ["3 May", "Repair of the", "5.00"], 163: ["", "INV 20417", ""]}
    lines_by_y |= {153: ["", "Paint for the", ""], 146: ["4 May", "hall", "7.00"]}
    expected_text = "Day\tItem\tSum\n3 May\tRepair of the INV 20417\t5.00\n4 May\tPaint for the hall\t7.00"
    assert read_pdf_text(draw_lines(lines_by_y)) == expected_text


def test_close_rows_with_their_own_amounts_are_not_joined():
    lines_by_y = {180: ["Item", "Out", "In"], 170: ["Rent", "5.00", ""], 163: ["Refund", "", "7.00"]}
    assert read_pdf_text(draw_lines(lines_by_y)) == "Item\tOut\tIn\nRent\t5.00\nRefund\t\t7.00"
