import io

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from turnscope.files.readers import read_text


def read_saved_text(file_name, document):
    document.save(output := io.BytesIO())
    return read_text(file_name, output.getvalue()).text


def build_run_xml(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def build_form_field_xml(definition):
    return (
        f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{definition}</w:ffData></w:fldChar></w:r>'
        '<w:r><w:instrText>FORMCHECKBOX</w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


SUPERSCRIPT_XML = '<w:vertAlign w:val="superscript"/>'
PARAGRAPHS_BY_EXPECTED_TEXT = {
    "10^-12 m": build_run_xml("10")
    + build_run_xml("-1", SUPERSCRIPT_XML)
    + build_run_xml("2", SUPERSCRIPT_XML)
    + build_run_xml(" m"),
    "ac": build_run_xml("a") + build_run_xml("b", "<w:vanish/>") + build_run_xml("c", '<w:vanish w:val="0"/>'),
    "shown": build_run_xml("shown") + build_run_xml("secret", '<w:rStyle w:val="Secret"/>'),
    "~~40~~35": build_run_xml("40", "<w:strike/>") + build_run_xml("35"),
    "20": f"<w:del><w:r><w:delText>10</w:delText></w:r></w:del><w:ins>{build_run_xml('20')}</w:ins>",
    "555-0100\tμ☒": '<w:r><w:t>555</w:t><w:noBreakHyphen/><w:t>0100</w:t><w:tab/><w:sym w:font="Symbol" w:char="F06D"/>'
    '<w:sym w:font="Wingdings" w:char="F0FE"/></w:r>',
    "☒☐": build_form_field_xml('<w:checkBox><w:default w:val="1"/></w:checkBox>')
    + build_form_field_xml('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'),
    "Blue": build_form_field_xml(
        '<w:ddList><w:result w:val="1"/><w:listEntry w:val="Red"/><w:listEntry w:val="Blue"/></w:ddList>'
    ),
    "$\\frac{3}{4}$": "<m:oMath><m:f><m:num><m:r><m:t>3</m:t></m:r></m:num><m:den><m:r><m:t>4</m:t></m:r></m:den>"
    "</m:f></m:oMath>",
}


@pytest.mark.parametrize("expected_text", PARAGRAPHS_BY_EXPECTED_TEXT)
def test_docx_paragraph_is_what_word_displays(expected_text):
    document = docx.Document()
    document.styles.add_style("Secret", docx.enum.style.WD_STYLE_TYPE.CHARACTER).font.hidden = True
    paragraph = parse_xml(f"<w:p {nsdecls('w', 'm')}>{PARAGRAPHS_BY_EXPECTED_TEXT[expected_text]}</w:p>")
    document.element.body.insert(0, paragraph)
    assert read_saved_text("a.docx", document) == expected_text


def test_docx_has_headers_numbering_and_table_columns_in_order():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Acme"
    document.sections[0].footer.paragraphs[0].text = "VAT 12"
    document.add_paragraph("Before", "List Number")
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(1, 0)).text = "North"
    table.cell(0, 1).text, table.cell(1, 2).text = "a\nb", "c"
    document.add_paragraph("After", "List Number")
    assert read_saved_text("a.docx", document) == "Acme\n1. Before\nNorth\ta b\nNorth\t\tc\n2. After\nVAT 12"


def test_pptx_has_superscripts_tables_and_notes_but_no_hidden_slide():
    presentation = pptx.Presentation()
    visible_slide, hidden_slide = (presentation.slides.add_slide(presentation.slide_layouts[5]) for _ in range(2))
    visible_slide.shapes.title.text, hidden_slide.shapes.title.text = "Area 40 m", "Draft"
    run = visible_slide.shapes.title.text_frame.paragraphs[0].add_run()
    run.text = "2"
    run.font._element.set("baseline", "30000")
    table = visible_slide.shapes.add_table(2, 2, 0, 5_000_000, 100, 100).table
    table.cell(0, 0).text, table.cell(0, 1).text, table.cell(1, 1).text = "In", "Out", "7"
    visible_slide.notes_slide.notes_text_frame.text = "Say hello"
    hidden_slide.notes_slide.notes_text_frame.text = "Draft notes"
    hidden_slide._element.set("show", "0")
    assert read_saved_text("a.pptx", presentation) == "Area 40 m^2\nIn\tOut\n\t7\nSay hello"
