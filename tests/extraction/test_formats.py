import pytest

from turnscope.extraction.corrections import apply_cell_edit
from turnscope.json_schema.formats import FORMATS
from turnscope.json_schema.validation import get_validation_errors

NUMBER_SCHEMA, DATE_SCHEMA = {"type": "number"}, {"type": "string", "format": "date"}


@pytest.mark.parametrize("format_name", FORMATS)
def test_format_accepts_its_example_and_rejects_prose(format_name):
    schema = {"format": format_name}
    assert not get_validation_errors(FORMATS[format_name].example, schema)
    assert FORMATS[format_name].example in get_validation_errors("Corner Book Shop", schema)[0]


@pytest.mark.parametrize(
    ("format_name", "value", "is_valid"),
    [
        ("date", "2026-02-30", False),
        ("date", "20260304", False),
        ("date", None, True),
        ("date-time", "2026-03-04T10:00:00.5+01:00", True),
        ("date-time", "2026-03-04", False),
        ("time", "25:00:00", False),
        ("email", "ines+x@bücher.example", True),
        ("email", "write to ines@example.com", False),
        ("email", "ines@", False),
        ("postcode", "anything", True),
    ],
)
def test_format_validation(format_name, value, is_valid):
    assert (not get_validation_errors(value, {"format": format_name})) == is_valid


@pytest.mark.parametrize(
    ("schema", "cell", "expected_value"),
    [
        *(
            (NUMBER_SCHEMA, cell, 1070.7)
            for cell in ("1,070.70", "1.070,70", "1 070,70 €", "$1,070.70", "CHF 1'070.70")
        ),
        *((NUMBER_SCHEMA, cell, -45) for cell in ("−45", "(45.00)", "-$45", " -45,00 EUR")),
        *((NUMBER_SCHEMA, cell, cell) for cell in ("1,07,0.7", "12 abc", "15%", "3 to 4", "<5")),
        (NUMBER_SCHEMA, "1½", 1.5),
        (NUMBER_SCHEMA, "R$ 10,50", 10.5),
        ({"type": ["integer", "null"]}, "12,000", 12_000),
        ({"type": "boolean"}, "Yes", True),
        ({"type": "string"}, "1,070.70", "1,070.70"),
        *((DATE_SCHEMA, cell, "2026-03-14") for cell in ("14 March 2026", "3/14/2026", "14.3.2026", "2026年3月14日")),
        *((DATE_SCHEMA, cell, cell) for cell in ("03/04/2026", "31 February 2026", "March 2026")),
        ({"format": "time"}, "7:30 pm", "19:30:00"),
        ({"format": "date-time"}, "2026-03-14 19:30", "2026-03-14T19:30:00"),
        ({"format": "date-time"}, "14 March 2026 at 7:30:15 pm", "2026-03-14T19:30:15"),
        ({"format": "date-time"}, "2026-03-14 19:30 CET", "2026-03-14 19:30 CET"),
    ],
)
def test_cell_is_parsed_only_if_it_has_one_interpretation(schema, cell, expected_value):
    assert apply_cell_edit({}, {"properties": {"x": schema}}, "/x", cell) == {"x": expected_value}
