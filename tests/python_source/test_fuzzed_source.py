"""Fuzz tests: mutated Python source and JSON Schemas either parse or raise UserError."""

import ast
import copy
import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.python_source.test_schema_parser import SCHEMA_SOURCES, TOOL_SOURCES
from tests.recordings.test_recordings import iter_json_entries
from turnscope.errors import UserError
from turnscope.python_source.code_generator import SCHEMA_FORMATS, generate_schema_source
from turnscope.python_source.field_rows import convert_schema_to_rows
from turnscope.python_source.schema_parser import parse_schema
from turnscope.tools.execution import validate_tool_call
from turnscope.tools.json_tools import parse_json_tools
from turnscope.tools.python_tools import parse_python_tools

SYNTAX_TREES = [ast.parse(source) for source in [*SCHEMA_SOURCES.values(), *TOOL_SOURCES.values()]]
EDGE_CASE_EXPRESSIONS = [
    "()",
    "...",
    "None",
    "1e999",
    "{[]}",
    "'\\ud800'",
    "{'anyOf': 1}",
    "{'$ref': 1}",
    "Literal[()]",
    "Literal[[1]]",
]
REPLACEMENT_EXPRESSIONS = (
    sorted({ast.unparse(node) for tree in SYNTAX_TREES for node in ast.walk(tree) if isinstance(node, ast.expr)})
    + EDGE_CASE_EXPRESSIONS * 5
)
KEYWORD_MUTATIONS = [
    *({"type": json_type} for json_type in ("array", "object", "string", ["object", "null"], ["array", "integer"])),
    *({"$ref": reference} for reference in ("#", "#/properties", "#/$defs/none")),
    *({keyword: True} for keyword in ("items", "additionalProperties", "not", "const", "default")),
    *({keyword: [True]} for keyword in ("anyOf", "allOf", "oneOf", "prefixItems", "enum")),
    *({"properties": properties} for properties in ({}, {"": False}, {"$ref": {}, "type": True})),
    {"required": ["none"]},
    {"enum": []},
    {"enum": [[1], {"a": None}]},
    {"title": "", "description": '"""\n'},
]


class NodeReplacer(ast.NodeTransformer):
    def __init__(self, replacements):
        self.replacements = replacements

    def visit(self, node):
        return self.replacements.get(node) or self.generic_visit(node)


def run_schema_operations(schema):
    """Run every operation that the pages perform on an accepted schema."""
    for schema_format in SCHEMA_FORMATS:
        with suppress(UserError):
            assert generate_schema_source(copy.deepcopy(schema), schema_format)
    with suppress(UserError):
        assert convert_schema_to_rows(schema)
    with suppress(UserError):
        assert validate_tool_call(parse_json_tools({"name": "f", "parameters": schema}), "f", "[]").is_error
        validate_tool_call(parse_json_tools({"name": "f", "parameters": schema}), "f", {"a": [1]})


@settings(max_examples=150)
@given(st.sampled_from(SYNTAX_TREES), st.data())
def test_source_with_replaced_expressions_never_crashes(tree, data):
    tree = copy.deepcopy(tree)
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.expr)]
    replacements = data.draw(
        st.lists(st.tuples(st.sampled_from(nodes), st.sampled_from(REPLACEMENT_EXPRESSIONS)), min_size=1, max_size=3)
    )
    mutated_source = ast.unparse(
        NodeReplacer({node: ast.Name(expression) for node, expression in replacements}).visit(tree)
    )
    with suppress(UserError):
        run_schema_operations(parse_schema(mutated_source))
    with suppress(UserError):
        assert parse_python_tools(mutated_source)


@given(st.sampled_from(list(SCHEMA_SOURCES.values())), st.data())
def test_schema_with_mutated_keywords_never_crashes(source, data):
    schema = parse_schema(source)
    subschemas = [
        schema,
        *(container[key] for container, key in iter_json_entries(schema) if isinstance(container[key], dict)),
    ]
    for index, mutation in data.draw(
        st.lists(st.tuples(st.integers(0, len(subschemas) - 1), st.sampled_from(KEYWORD_MUTATIONS)), max_size=4)
    ):
        subschemas[index].update(copy.deepcopy(mutation))
    with suppress(UserError):
        run_schema_operations(parse_schema(json.dumps(schema)))
