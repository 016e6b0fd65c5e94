import json

import httpx
import pytest

from tests.contract.native_rules import iter_subschemas
from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.json_schema.request_adapter import adapt_schema
from turnscope.json_schema.validation import get_validation_errors
from turnscope.models.builtin import server_pool

STRING_SCHEMA, NUMBER_SCHEMA = {"type": "string"}, {"type": "number"}
STRING_ARRAY_SCHEMA = {"type": "array", "items": STRING_SCHEMA}


def build_object_schema(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def build_key_value_pairs(**entries):
    return [{"key": key, "value": value} for key, value in entries.items()]


PERSON_SCHEMA = build_object_schema(
    ["name", "city", "tags"],
    name=STRING_SCHEMA,
    city={"type": ["string", "null"]},
    tags=STRING_ARRAY_SCHEMA,
    age=NUMBER_SCHEMA,
    unit=STRING_SCHEMA | {"default": "m"},
    broken=STRING_SCHEMA | {"default": None},
)
EXPECTED_PERSON = {"name": "Ada", "city": None, "tags": [], "unit": "m"}
TREE_SCHEMA = build_object_schema(["name"], name=STRING_SCHEMA, children={"type": "array", "items": {"$ref": "#"}})
UNION_SCHEMA = {
    "oneOf": [
        build_object_schema(["kind"], kind={"const": kind}, **{field_name: NUMBER_SCHEMA})
        for kind, field_name in ("ax", "by")
    ]
}
DRAFT_4_SCHEMA = build_object_schema(
    ["size"],
    size={"type": "integer", "minimum": 0, "exclusiveMinimum": True},
    code=STRING_SCHEMA | {"pattern": r"(?=a)\w"},
)

# A schema, a strict response, a grammar response, and the value that both decode to.
DECODING_CASES = {
    "absent": (
        PERSON_SCHEMA,
        dict.fromkeys(PERSON_SCHEMA["properties"]) | {"name": "Ada", "tags": []},
        {"name": "Ada"},
        EXPECTED_PERSON,
    ),
    "root list": (STRING_ARRAY_SCHEMA, {"items": ["a"]}, {"items": ["a"]}, ["a"]),
    "root scalar": (NUMBER_SCHEMA, {"value": 2}, {"value": 2}, 2),
    "root union": (UNION_SCHEMA, {"value": {"kind": "b", "y": None}}, {"value": {"kind": "b"}}, {"kind": "b"}),
    "map": (
        {"additionalProperties": NUMBER_SCHEMA},
        {"value": build_key_value_pairs(a=1)},
        {"value": {"a": 1}},
        {"a": 1},
    ),
    "fields and map": (
        build_object_schema(entries=STRING_SCHEMA) | {"patternProperties": {"^x": NUMBER_SCHEMA}},
        {"entries": "e", "other_entries": build_key_value_pairs(x1=1)},
        {"entries": "e", "x1": 1},
        {"entries": "e", "x1": 1},
    ),
    "free form": (
        build_object_schema(meta={"type": "object"}),
        {"meta": build_key_value_pairs(a=[1], b={"entries": build_key_value_pairs(c=None)})},
        {"meta": {"a": [1], "b": {"c": None}}},
        {"meta": {"a": [1], "b": {"c": None}}},
    ),
    "recursion": (
        TREE_SCHEMA,
        *[{"name": "a", "children": [{"name": "b", "children": []}]}] * 3,
    ),
    "all of": (
        {
            "allOf": [build_object_schema(["a"], a=STRING_SCHEMA), build_object_schema(b=NUMBER_SCHEMA)],
            "not": {"required": ["c"]},
        },
        {"a": "x", "b": None},
        {"a": "x"},
        {"a": "x"},
    ),
    "draft 4": (DRAFT_4_SCHEMA, {"size": 1, "code": None}, {"size": 1.0}, {"size": 1}),
    "tuple": ({"prefixItems": [STRING_SCHEMA, NUMBER_SCHEMA]}, {"items": ["a", 1]}, {"items": ["a", 1]}, ["a", 1]),
}


@pytest.mark.parametrize("case_name", DECODING_CASES)
def test_response_and_example_decode_to_the_users_schema(case_name):
    schema, strict_response, grammar_response, expected_value = DECODING_CASES[case_name]
    for dialect, response in (("strict", strict_response), ("grammar", grammar_response)):
        adapted_schema = adapt_schema(schema, dialect)
        assert (
            adapted_schema.decode_response(response)
            == adapted_schema.decode_response(adapted_schema.encode_example(expected_value))
            == expected_value
        )
        assert (
            get_validation_errors(
                response if dialect == "strict" else adapted_schema.encode_example(expected_value),
                adapted_schema.schema,
            )
            == []
        )
    assert get_validation_errors(expected_value, schema) == []


@pytest.mark.parametrize("case_name", DECODING_CASES)
def test_strict_schema_follows_openai_rules(case_name):
    request_schema = adapt_schema(DECODING_CASES[case_name][0], "strict").schema
    assert request_schema["type"] == "object"
    for subschema in iter_subschemas(request_schema):
        assert not subschema.keys() & {"allOf", "oneOf", "not", "if", "default", "patternProperties", "prefixItems"}
        assert "$ref" not in subschema or len(subschema) == 1
        if subschema.get("type") == "object":
            assert (subschema["required"], subschema["additionalProperties"]) == (list(subschema["properties"]), False)


def test_llama_cpp_compiles_the_grammar_schema(builtin_model):
    endpoint = event_loop.run_blocking(
        server_pool.ensure_server(builtin_model("smollm2-135m").removeprefix("builtin:"))
    )
    headers = {"Authorization": f"Bearer {endpoint.api_key}"}

    def get_status_code(schema):
        body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
        return httpx.post(
            f"{endpoint.base_url}/chat/completions", json=body, headers=headers, trust_env=False, timeout=60
        ).status_code

    assert get_status_code(build_object_schema(a={"$ref": "#/missing"})) == 400
    assert {
        name: get_status_code(adapt_schema(case[0], "grammar").schema) for name, case in DECODING_CASES.items()
    } == dict.fromkeys(DECODING_CASES, 200)


@pytest.mark.parametrize("dialect", ["strict", "grammar"])
def test_a_required_value_can_be_reported_absent_and_then_fails_validation(dialect):
    schema = build_object_schema(["name"], name=STRING_SCHEMA)
    adapted_schema = adapt_schema(schema, dialect)
    assert get_validation_errors({"name": None}, adapted_schema.schema) == []
    assert get_validation_errors(adapted_schema.decode_response({"name": None}), schema) == [
        "'name' is a required property"
    ]


def test_unenforceable_constraint_is_added_to_the_description():
    schema = build_object_schema(
        code={"type": "string", "pattern": ".+@", "description": "A code."}, zip={"pattern": r"^\d{5}$"}
    )
    request_schema_json = json.dumps(adapt_schema(schema, "grammar").schema)
    assert "A code." in request_schema_json
    assert "(pattern: .+@)" in request_schema_json
    assert '"pattern": "^[0-9]{5}$"' in request_schema_json


def test_map_with_conflicting_duplicate_keys_fails_validation():
    schema = {"type": "object", "additionalProperties": NUMBER_SCHEMA}
    assert get_validation_errors(
        adapt_schema(schema, "strict").decode_response(
            {"value": build_key_value_pairs(a=1) + build_key_value_pairs(a=2)}
        ),
        schema,
    )


@pytest.mark.parametrize("response", [{}, {"error": "No"}, "No", None])
def test_nonconforming_response_fails_validation(response):
    assert get_validation_errors(adapt_schema(PERSON_SCHEMA, "grammar").decode_response(response), PERSON_SCHEMA)


def test_schema_over_provider_limits_is_rejected_with_the_reason():
    nested_schema = STRING_SCHEMA
    for _ in range(11):
        nested_schema = build_object_schema(inner=nested_schema)
    for schema, expected_reason in (
        (nested_schema, "11 levels"),
        (build_object_schema(a={"enum": list(range(1001))}), "1,001 choices"),
    ):
        assert adapt_schema(schema, "grammar").schema["type"] == "object"
        with pytest.raises(UserError, match=expected_reason):
            adapt_schema(schema, "strict")


def test_exponentially_expanding_schema_is_rejected():
    exponential_definitions = {
        f"d{index}": build_object_schema(a={"$ref": f"#/$defs/d{index + 1}"}, b={"$ref": f"#/$defs/d{index + 1}"})
        for index in range(40)
    }
    with pytest.raises(UserError, match="too large"):
        adapt_schema({"$ref": "#/$defs/d0", "$defs": exponential_definitions | {"d40": STRING_SCHEMA}}, "grammar")


def test_grammar_requires_every_field_up_to_the_field_limit():
    assert adapt_schema(PERSON_SCHEMA, "grammar").schema["required"] == list(PERSON_SCHEMA["properties"])
    assert adapt_schema(
        build_object_schema(["f0"], **{f"f{index}": STRING_SCHEMA for index in range(100)}), "grammar"
    ).schema["required"] == ["f0"]


def test_optional_object_of_nulls_decodes_as_absent():
    schema = build_object_schema(home=build_object_schema(["city"], city=STRING_SCHEMA, street=STRING_SCHEMA))
    assert adapt_schema(schema, "grammar").decode_response({"home": {"city": None, "street": None}}) == {}
