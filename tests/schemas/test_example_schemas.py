import pytest

from schemas import load_example_schemas
from turnscope.python_source.code_generator import SCHEMA_FORMATS, generate_schema_source
from turnscope.python_source.field_rows import convert_rows_to_schema, convert_schema_to_rows
from turnscope.python_source.schema_parser import parse_schema

EXAMPLES = load_example_schemas()


@pytest.mark.parametrize("name", EXAMPLES)
def test_displayed_source_matches_the_class_schema(name):
    example = EXAMPLES[name]
    parsed_schema, expected_schema = parse_schema(example.source), example.model.model_json_schema()
    assert (parsed_schema["title"], list(parsed_schema["properties"])) == (
        expected_schema["title"],
        list(expected_schema["properties"]),
    )
    assert len(example.samples) >= 2
    assert "SAMPLES" not in example.source


@pytest.mark.parametrize("schema_format", SCHEMA_FORMATS)
@pytest.mark.parametrize("name", EXAMPLES)
def test_example_schema_round_trips_through_every_format(name, schema_format):
    schema = parse_schema(EXAMPLES[name].source)
    assert parse_schema(generate_schema_source(schema, schema_format)) == schema


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - {"joke_or_reply"}))
def test_field_editor_preserves_judgement_keywords(name):
    source = EXAMPLES[name].source
    schema = convert_rows_to_schema(convert_schema_to_rows(parse_schema(source)))
    assert str(schema).count("x-judgement") == source.count("x-judgement")
