"""Converts between a JSON Schema and the flat rows of the field editor."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from turnscope.errors import UserError
from turnscope.json_values import JsonSchema
from turnscope.python_source.references import inline_references
from turnscope.python_source.type_mappings import JUDGEMENT_KEYWORD, NULL_SCHEMA

MAX_PATH_DEPTH = 15

FIELD_TYPES: dict[str, JsonSchema] = {
    "text": {"type": "string"},
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "yes/no": {"type": "boolean"},
    "date": {"type": "string", "format": "date"},
    "time": {"type": "string", "format": "time"},
    "date and time": {"type": "string", "format": "date-time"},
    "email": {"type": "string", "format": "email"},
    "record": {"type": "object"},
}


@dataclass(frozen=True)
class FieldRow:
    """One field. `path` is dot-separated, as in `address.city`. An optional field may be absent or null."""

    path: str
    type: str = "text"
    description: str = ""
    optional: bool = False
    choices: tuple[str, ...] = ()
    is_list: bool = False
    judgement: bool = False
    minimum: float | None = None
    maximum: float | None = None


def convert_schema_to_rows(schema: JsonSchema) -> list[FieldRow]:
    """Return the rows for `schema`, without nested titles. Raise UserError naming any unsupported feature."""
    root_schema = inline_references(
        schema, {key: value for key, value in schema.items() if key not in ("$defs", "definitions", "$schema")}
    )
    if root_schema.pop("type", "object") != "object" or "properties" not in root_schema:
        _raise_unsupported("The schema", "something other than one record")
    root_schema.pop("description", None)
    return list(_iter_object_rows(root_schema, ""))


def _raise_unsupported(location: str, feature: str) -> NoReturn:
    raise UserError(f"{location} uses {feature}, which the field editor cannot show. Edit the schema as text instead.")


def _iter_object_rows(object_schema: JsonSchema, prefix: str) -> Iterator[FieldRow]:
    properties, required_names = object_schema.pop("properties", {}), object_schema.pop("required", [])
    object_schema.pop("title", None)
    if object_schema or not properties or not set(required_names) <= properties.keys():
        _raise_unsupported(
            prefix.rstrip(".") or "The schema", f"`{next(iter(object_schema))}`" if object_schema else "unlisted fields"
        )
    for name, schema in properties.items():
        if "." in name or not name or name != name.strip() or not isinstance(schema, dict):
            _raise_unsupported(f"“{prefix}{name}”", "an unsupported name or a boolean schema")
        yield from _iter_field_rows(prefix + name, schema, name not in required_names)


def _iter_field_rows(path: str, schema: JsonSchema, is_optional: bool) -> Iterator[FieldRow]:
    branches, json_types = schema.get("anyOf", []), schema.get("type")
    if len(branches) == 2 and NULL_SCHEMA in branches:
        non_null_branch = schema.pop("anyOf")[1 - branches.index(NULL_SCHEMA)]
        schema, is_optional = (non_null_branch if isinstance(non_null_branch, dict) else {}) | schema, True
    elif isinstance(json_types, list) and len(json_types) == 2 and "null" in json_types:
        schema["type"], is_optional = json_types[1 - json_types.index("null")], True
    if is_optional and schema.get("default") is None:
        schema.pop("default", None)
    description, is_judgement = schema.pop("description", ""), bool(schema.pop(JUDGEMENT_KEYWORD, False))
    schema.pop("title", None)
    is_list = schema.keys() == {"type", "items"} and schema["type"] == "array" and isinstance(schema["items"], dict)
    if is_list:
        schema = schema["items"]
        schema.pop("title", None)
        description = " ".join(filter(None, [description, schema.pop("description", "")]))
    elif schema.get("type") == "array":
        _raise_unsupported(path, "array constraints")
    choices = schema.pop("enum", [schema.pop("const")] if "const" in schema else [])
    type_keywords = {key: schema.pop(key) for key in ("type", "format") if key in schema}
    field_type = next(
        (
            name
            for name, type_schema in FIELD_TYPES.items()
            if type_schema == (type_keywords or (choices and FIELD_TYPES["text"]))
        ),
        None,
    )
    if field_type is None:
        _raise_unsupported(path, "a union or an unsupported type")
    if choices and not (
        field_type in ("text", "integer")
        and all(type(choice) is (str if field_type == "text" else int) for choice in choices)
    ):
        _raise_unsupported(path, "choices that are not all text or all integers")
    minimum, maximum = [
        schema.pop(key, None) if field_type in ("integer", "number") else None for key in ("minimum", "maximum")
    ]
    yield FieldRow(
        path, field_type, description, is_optional, tuple(map(str, choices)), is_list, is_judgement, minimum, maximum
    )
    if field_type == "record":
        yield from _iter_object_rows(schema, f"{path}.")
    elif schema:
        _raise_unsupported(path, f"`{next(iter(schema))}`")


def convert_rows_to_schema(rows: Iterable[FieldRow], title: str = "", description: str = "") -> JsonSchema:
    """Return the schema for `rows`. A parent record that has no row is created implicitly."""
    tree: dict[str, Any] = {}
    rows_by_path: dict[str, FieldRow] = {}
    for row in rows:
        names = [name.strip() for name in row.path.split(".")]
        if not all(names) or len(names) > MAX_PATH_DEPTH:
            raise UserError(
                f"“{row.path}” is not a field name. Use one such as address.city, to {MAX_PATH_DEPTH} levels."
            )
        if ".".join(names) in rows_by_path:
            raise UserError(f"Two fields are named {row.path}. Rename or remove one.")
        rows_by_path[".".join(names)] = row
        subtree = tree
        for name in names:
            subtree = subtree.setdefault(name, {})
    if not tree:
        raise UserError("The schema has no fields. Add at least one.")
    metadata = {key: text for key, text in (("title", title), ("description", description)) if text}
    return metadata | _build_object_schema(tree, rows_by_path, "")


def _build_object_schema(tree: dict[str, Any], rows_by_path: dict[str, FieldRow], prefix: str) -> JsonSchema:
    properties, required_names = {}, []
    for name, children in tree.items():
        row = rows_by_path.get(prefix + name, FieldRow(prefix + name, "record"))
        if bool(children) != (row.type == "record"):
            raise UserError(f"{row.path} needs both the type “record” and fields such as {row.path}.name, or neither.")
        schema = _build_value_schema(row) | (
            _build_object_schema(children, rows_by_path, f"{prefix}{name}.") if children else {}
        )
        if row.is_list:
            schema = {"type": "array", "items": schema}
        if row.optional:
            schema = {"anyOf": [schema, dict(NULL_SCHEMA)], "default": None}
        else:
            required_names.append(name)
        annotations = {"description": row.description, JUDGEMENT_KEYWORD: row.judgement}
        properties[name] = schema | {key: value for key, value in annotations.items() if value}
    return {"type": "object", "properties": properties} | ({"required": required_names} if required_names else {})


def _build_value_schema(row: FieldRow) -> JsonSchema:
    if row.type not in FIELD_TYPES:
        raise UserError(f"{row.path} has the unknown type “{row.type}”. Choose one of: {', '.join(FIELD_TYPES)}.")
    bounds = {key: limit for key, limit in (("minimum", row.minimum), ("maximum", row.maximum)) if limit is not None}
    if bounds and (row.type not in ("integer", "number") or sorted(bounds.values()) != list(bounds.values())):
        raise UserError(f"{row.path} can have bounds only if it is a number, with the minimum below the maximum.")
    try:
        choices = [{"text": str, "integer": int}[row.type](choice) for choice in row.choices]
    except KeyError, ValueError:
        raise UserError(f"The choices of {row.path} do not match its type. Make it text, or remove them.") from None
    return FIELD_TYPES[row.type] | bounds | ({"enum": list(dict.fromkeys(choices))} if choices else {})
