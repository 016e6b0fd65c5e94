import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from turnscope.errors import UserError
from turnscope.python_source.code_generator import SCHEMA_FORMATS, generate_schema_source
from turnscope.python_source.field_rows import FIELD_TYPES, FieldRow, convert_rows_to_schema, convert_schema_to_rows
from turnscope.python_source.schema_parser import parse_schema

PYTHON_FORMATS = ["pydantic", "typeddict", "dataclass"]
EDGE_CASE_NAMES = [
    "class",
    "first name",
    "姓名",
    "_id",
    "1st",
    "model_config",
    "str",
    "Field",
    "ﬁ",
    '"""',
    "\\",
    "a\nb",
    "a-b",
]
TEXT_STRATEGY = st.sampled_from(EDGE_CASE_NAMES) | st.text(max_size=6)
LEAF_SCHEMAS = st.sampled_from(
    [
        {"type": "integer", "minimum": 0},
        {"type": "string", "format": "date"},
        {"type": "string", "format": "email", "maxLength": 9},
        {"type": "object", "additionalProperties": {"type": "number"}},
        {"anyOf": [{"type": "integer"}, {"type": "boolean"}]},
        {"anyOf": [{"type": "number", "maximum": 2}, {"type": "null"}], "default": None},
        {"type": "array", "items": {"type": "string"}, "default": ["a"]},
        {"oneOf": [{"type": "integer"}, {"type": "string"}], "x-judgement": True},
    ]
) | st.lists(TEXT_STRATEGY, min_size=2, max_size=3, unique=True).map(lambda values: {"type": "string", "enum": values})


@st.composite
def generate_object_schemas(draw, field_schemas):
    fields = draw(st.dictionaries(TEXT_STRATEGY, st.tuples(field_schemas, TEXT_STRATEGY), max_size=3))
    properties = {name: schema | {"description": text} for name, (schema, text) in fields.items()}
    required = [name for name, schema in properties.items() if "default" not in schema]
    object_schema = {"title": draw(TEXT_STRATEGY), "type": "object", "properties": properties}
    return object_schema | ({"required": required} if required else {})


NESTED_SCHEMAS = st.recursive(
    LEAF_SCHEMAS,
    lambda schemas: generate_object_schemas(schemas) | schemas.map(lambda item: {"type": "array", "items": item}),
    max_leaves=4,
)


@given(generate_object_schemas(NESTED_SCHEMAS), TEXT_STRATEGY)
def test_schema_round_trips_through_every_format(schema, description):
    schema |= {"description": description}
    for schema_format in SCHEMA_FORMATS:
        assert parse_schema(generate_schema_source(schema, schema_format)) == schema


@pytest.mark.parametrize("schema_format", PYTHON_FORMATS)
def test_generated_source_has_the_same_schema_in_pydantic(schema_format, import_source, expand_schema):
    properties = {name: {"type": "integer", "minimum": 1, "description": name} for name in EDGE_CASE_NAMES}
    properties["date"] = {"type": "string", "format": "date", "x-judgement": True}
    properties["next"] = {"type": "array", "items": {"$ref": "#/$defs/Node"}}
    node_schema = {"title": "Node", "type": "object", "properties": properties, "required": list(properties)}
    schema = node_schema | {"$defs": {"Node": node_schema}}
    source = generate_schema_source(schema, schema_format)
    assert parse_schema(source) == schema
    assert "__future__" not in source and "typing_extensions" not in source
    assert expand_schema(TypeAdapter(import_source(source, header="").Node).json_schema()) == expand_schema(schema)


@pytest.mark.parametrize("schema_format", PYTHON_FORMATS)
def test_optional_field_stays_optional(schema_format):
    schema = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": ["integer", "null"]}}}
    assert convert_schema_to_rows(
        parse_schema(generate_schema_source(schema, schema_format))
    ) == convert_schema_to_rows(schema)


@given(
    st.lists(
        st.tuples(st.sampled_from(list(FIELD_TYPES)), TEXT_STRATEGY, st.booleans(), st.booleans(), st.booleans()),
        min_size=1,
    )
)
def test_rows_round_trip_through_a_schema(row_specs):
    rows = []
    for index, (field_type, description, is_optional, is_list, is_judgement) in enumerate(row_specs):
        choices = ("1", "2") if field_type in ("text", "integer") and is_optional else ()
        rows.append(FieldRow(f"字段 {index}", field_type, description, is_optional, choices, is_list, is_judgement))
        rows += [FieldRow(f"字段 {index}.size", "number", minimum=0, maximum=2.5)] * (field_type == "record")
    assert convert_schema_to_rows(convert_rows_to_schema(rows)) == rows


@pytest.mark.parametrize(
    "field_schema",
    [
        {"type": "string", "pattern": "^a"},
        {"type": "integer", "default": 3},
        {"anyOf": [{"type": "string"}, {"type": "integer"}]},
        {"type": "array", "items": {"type": "string"}, "minItems": 1},
        {"type": "object"},
        {"$ref": "#"},
    ],
)
def test_field_editor_rejects_unsupported_keywords(field_schema):
    with pytest.raises(UserError, match=r"as text|JSON form"):
        convert_schema_to_rows({"type": "object", "properties": {"a": field_schema}})


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [FieldRow("a"), FieldRow("a ")],
        [FieldRow("a"), FieldRow("a.b")],
        [FieldRow("a", "record")],
        [FieldRow("a..b")],
        [FieldRow("a", "integer", choices=("x",))],
        [FieldRow("a", "number", minimum=2, maximum=1)],
    ],
)
def test_invalid_rows_are_rejected(rows):
    with pytest.raises(UserError):
        convert_rows_to_schema(rows)
