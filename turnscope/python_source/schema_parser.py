"""Parses a pasted schema, in any of the four supported formats, into JSON Schema."""

import ast
import re

from turnscope.errors import UserError
from turnscope.json_schema.validation import validate_schema
from turnscope.json_values import JsonSchema
from turnscope.python_source.annotation_converter import AnnotationConverter
from turnscope.python_source.class_members import get_class_kind
from turnscope.python_source.parser import (
    Definition,
    ParsedSource,
    clean_pasted_text,
    parse_pasted_json,
    parse_source,
)

ROOT_ALIAS = "Result"


class AmbiguousSchemaError(UserError):
    """The source defines several schemas, none of which uses another."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(
            f"Which schema is meant: {', '.join(names[:20])}? End the source with a line such as "
            f"`{ROOT_ALIAS} = {names[0]}` or `{ROOT_ALIAS} = {' | '.join(names[:2])}`, "
            f"or pass --schema FILE.py:{names[0]} to import that class."
        )
        self.names = names


def select_schema(text: str, name: str) -> str:
    """Return `text` with a last line that makes `name` its schema."""
    return f"{clean_pasted_text(text)}\n\n\n{ROOT_ALIAS} = {name}\n"


def parse_schema(text: str) -> JsonSchema:
    """Parse JSON Schema, or the Pydantic class, TypedDict, dataclass or union that no other definition references."""
    if clean_pasted_text(text).lstrip().startswith(("{", "[")):
        schema = parse_pasted_json(text)
    else:
        source = parse_source(text)
        root = _find_root_definition(source)
        if isinstance(root, ast.Name):
            root = source.resolve_name(root)
        converter = AnnotationConverter(source, class_name_keyword="title")
        schema = (
            source.evaluate_literal(root)
            if isinstance(root, ast.Dict)
            else converter.attach_definitions(converter.convert_type(root))
        )
    if not isinstance(schema, dict):
        raise UserError('A JSON Schema is an object, such as {"type": "object", "properties": {...}}.')
    validate_schema(schema)
    return schema


def _find_root_definition(source: ParsedSource) -> Definition:
    definitions = source.definitions
    classes = {name: node for name, node in definitions.items() if isinstance(node, ast.ClassDef)}
    schema_classes = {name: node for name, node in classes.items() if get_class_kind(source, node)}
    aliases = {
        name: node for name, node in definitions.items() if isinstance(node, ast.Subscript | ast.BinOp | ast.Name)
    }
    if ROOT_ALIAS in aliases:
        return aliases[ROOT_ALIAS]
    if not schema_classes:
        schema_names = [name for name, node in definitions.items() if _is_object_schema_literal(node)]
        if len(schema_names) > 1:
            raise AmbiguousSchemaError(schema_names)
        if schema_names:
            return definitions[schema_names[0]]
        dict_literals = [node for node in definitions.values() if isinstance(node, ast.Dict)]
        fallback_definitions: list[Definition] = [*aliases.values(), *classes.values(), *dict_literals]
        if not fallback_definitions:
            raise UserError("No schema was found. Paste JSON Schema, a Pydantic class, a TypedDict or a dataclass.")
        return fallback_definitions[-1]
    candidates: dict[str, Definition] = {**schema_classes}
    candidates |= {name: node for name, node in aliases.items() if _get_referenced_names(node) & schema_classes.keys()}
    referenced_names = {
        referenced_name for name, node in candidates.items() for referenced_name in _get_referenced_names(node) - {name}
    }
    root_names = [name for name in candidates if name not in referenced_names]
    if len(root_names) > 1:
        raise AmbiguousSchemaError(root_names)
    return candidates[root_names[0] if root_names else next(reversed(candidates))]


def _is_object_schema_literal(node: Definition) -> bool:
    return isinstance(node, ast.Dict) and any(getattr(key, "value", None) == "properties" for key in node.keys)


def _get_referenced_names(node: ast.AST) -> set[str]:
    """Return the names in a definition's annotations and base classes, including forward references."""
    match node:
        case ast.Name(id=name):
            return {name}
        case ast.Constant(value=str() as text):
            return set(re.findall(r"\w+", text))
        case ast.Subscript(value=ast.Name(id="Annotated"), slice=ast.Tuple(elts=[annotated_type, *_])):
            return _get_referenced_names(annotated_type)
        case ast.AnnAssign(annotation=annotation):
            return _get_referenced_names(annotation)
        case ast.Call() | ast.Expr() | ast.FunctionDef() | ast.Subscript(value=ast.Name(id="Literal")):
            return set()
    return {name for child in ast.iter_child_nodes(node) for name in _get_referenced_names(child)}
