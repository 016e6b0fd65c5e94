import base64
import io

import docx
import pptx
import pytest

from tests.files.file_builders import build_pdf, build_scan, encode_image
from turnscope.errors import UserError
from turnscope.extraction.documents import read_documents
from turnscope.files import ocr
from turnscope.files.readers.document_text import Box
from turnscope.files.readers.page_layout import Segment

PDF_IMAGE_OPERATORS = "q 150 0 0 100 10 10 cm BI /W 2 /H 1 /CS /G /BPC 8 /F /AHx ID 00FF> EI Q "


def read_saved_document(file_name, document):
    document.save(output := io.BytesIO())
    return read_documents([(file_name, output.getvalue())])[0]


def build_image_file(text, size=(900, 300)):
    return io.BytesIO(encode_image(build_scan([text], size=size), "png"))


def read_docx(text, image_file):
    document = docx.Document()
    document.add_paragraph(text)
    document.add_picture(image_file)
    return read_saved_document("a.docx", document)


@pytest.fixture
def unavailable_ocr(monkeypatch):
    def raise_error(image):
        raise UserError("OCR is unavailable.")

    monkeypatch.setattr(ocr, "recognize_text", raise_error)


def test_scan_pasted_into_docx_is_recognized(monkeypatch):
    segment = Segment("Total 12.50", 0, 90, 20, 10, Box(0, 0, 0.5, 0.5))
    monkeypatch.setattr(ocr, "recognize_text", lambda image: (image, [segment]))
    document = read_docx("Receipt", build_image_file("pasted"))
    [page] = document.pages
    assert document.text == "Receipt\n\nTotal 12.50"
    assert (page.label, document.text[page.start : page.end]) == ("Picture 1", "Total 12.50")


def test_logo_is_ignored(unavailable_ocr):
    document = read_docx("Memo", build_image_file("logo", (200, 100)))
    assert (document.text, document.error, document.notes) == ("Memo", None, ())


def test_image_in_a_long_text_is_reported_in_a_note(unavailable_ocr):
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[5])
    slide.shapes.title.text = "Sales"
    slide.shapes.add_picture(build_image_file("chart"), 0, 0)
    pdf_text = "".join(f"BT /F 4 Tf 10 {190 - 5 * index} Td ({'word ' * 10}) Tj ET " for index in range(10))
    documents = [
        read_docx("word " * 100, build_image_file("chart")),
        read_saved_document("a.pptx", presentation),
        *read_documents([("a.pdf", build_pdf(PDF_IMAGE_OPERATORS + pdf_text))]),
    ]
    for document in documents:
        assert document.error is None
        assert document.notes[0].startswith(f"{document.id}: Left out 1 large picture")


def test_typed_text_is_retained_if_ocr_fails(unavailable_ocr):
    pdf = build_pdf(PDF_IMAGE_OPERATORS + "BT /F 9 Tf 10 180 Td (Memo) Tj ET")
    for document in [read_docx("Memo", build_image_file("offline")), *read_documents([("a.pdf", pdf)])]:
        assert document.text == "Memo"
        assert "OCR is unavailable." in document.error


def build_image_element(text, size=(900, 300)):
    return f'<img src="data:image/png;base64,{base64.b64encode(build_image_file(text, size).read()).decode()}">'


@pytest.mark.parametrize(("file_name", "prefix"), [("a.html", ""), ("a.eml", "Content-Type: text/html\n\n")])
def test_scan_embedded_in_html_is_recognized(monkeypatch, file_name, prefix):
    segment = Segment("Total 12.50", 0, 90, 20, 10, Box(0, 0, 0.5, 0.5))
    monkeypatch.setattr(ocr, "recognize_text", lambda image: (image, [segment]))
    [document] = read_documents([(file_name, f"{prefix}<p>Receipt{build_image_element('inline')}".encode())])
    assert (document.text, len(document.pages)) == ("Receipt\n\nTotal 12.50", 1)


@pytest.mark.parametrize(
    ("html", "expected_notes"),
    [
        ('<img src=a.png><img src=a.png><img src=b.png width="100%">', ["Left out 2 linked pictures"]),
        ("word " * 100 + build_image_element("chart"), ["Left out 1 large picture"]),
        ('<img src=a.gif width=1><img src=b.png style="height:40px"><img hidden src=c.png><img src="cid:d">', []),
        (build_image_element("logo", (200, 100)) + '<img src="data:image/png;base64,é">', []),
    ],
    ids=["linked", "beside much text", "icons", "logo and invalid data"],
)
def test_unread_html_pictures_are_counted_in_a_note(unavailable_ocr, html, expected_notes):
    [document] = read_documents([("a.html", f"<p>Memo {html}".encode())])
    assert document.error is None
    assert len(document.notes) == len(expected_notes)
    assert all(expected in note for expected, note in zip(expected_notes, document.notes, strict=True))
