"""Generates JSON, a Pydantic class, a TypedDict or a dataclass from a JSON Schema."""

import inspect
import json
import keyword
import re
import unicodedata
from collections.abc import Container
from typing import Any, Literal

from turnscope.errors import UserError
from turnscope.json_values import JsonSchema
from turnscope.python_source.annotation_converter import MAX_TYPE_COUNT, MAX_TYPE_DEPTH
from turnscope.python_source.references import inline_references, resolve_reference
from turnscope.python_source.type_mappings import (
    ANNOTATION_KEYWORDS,
    CONSTRAINT_KEYWORDS,
    DATE_FORMATS,
    JSON_TYPES,
    JUDGEMENT_KEYWORD,
    NULL_SCHEMA,
    SCALAR_TYPES,
    TYPE_SCHEMAS,
)

SchemaFormat = Literal["json", "pydantic", "typeddict", "dataclass"]
SCHEMA_FORMATS: dict[SchemaFormat, str] = {
    "json": "JSON Schema",
    "pydantic": "Pydantic",
    "typeddict": "TypedDict",
    "dataclass": "dataclass",
}

_IMPORTED_NAMES_BY_MODULE = {
    "dataclasses": ("dataclass", "field"),
    "typing": ("Annotated", "Any", "Literal", "NotRequired", "TypedDict"),
    "pydantic": ("BaseModel", "ConfigDict", "Field"),
}
_RESERVED_NAMES = {
    *(name for names in _IMPORTED_NAMES_BY_MODULE.values() for name in names),
    *SCALAR_TYPES,
    *("datetime", "typing", "list", "dict", "tuple", "set", "Config", "Result"),
    *("copy", "json", "schema", "schema_json", "construct", "validate"),
}
_PYTHON_TYPES = {json_type: name for name, json_type in SCALAR_TYPES.items()}
_DATE_TYPES = {string_format: f"datetime.{name}" for name, string_format in DATE_FORMATS.items()}
_FIELD_LEVEL_KEYWORDS = (*ANNOTATION_KEYWORDS, "default", JUDGEMENT_KEYWORD)
# These apply to a schema as a whole, so they prevent splitting its type list into a union.
_CROSS_TYPE_KEYWORDS = {"enum", "const", "anyOf", "oneOf", "allOf", "not", "$ref"}

type FieldOptions = dict[str, Any]


def generate_schema_source(schema: JsonSchema, schema_format: SchemaFormat) -> str:
    """Return source that `parse_schema` parses back. Keywords without a Python equivalent go to `json_schema_extra`.

    A class attribute cannot be absent, so in a class an optional field defaults to None.
    """
    if schema_format == "json":
        return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
    return _CodeGenerator(schema, schema_format).generate_module()


class _CodeGenerator:
    def __init__(self, root_schema: JsonSchema, schema_format: SchemaFormat) -> None:
        self.root_schema, self.schema_format = root_schema, schema_format
        self.definitions: dict[str, str] = {}
        self.class_names_by_schema: dict[str, str] = {}
        self.class_names: set[str] = set()
        self.type_count = 0

    def generate_module(self) -> str:
        root_schema = {key: value for key, value in self.root_schema.items() if key not in ("$defs", "definitions")}
        annotation = self.generate_annotation(root_schema, "Record", 0)
        if annotation not in self.class_names:
            self.definitions["Result"] = f"Result = {annotation}"
        body = "\n\n\n".join(self.definitions.values())
        used_names = set(
            re.findall(r"\w+", re.sub(r'""".*?"""|"(?:\\.|[^"\\])*"|^ +\w+:', "", body, flags=re.S | re.M))
        )
        import_lines = ["import datetime"] if "datetime" in used_names else []
        for module_name, names in _IMPORTED_NAMES_BY_MODULE.items():
            if imported_names := [name for name in names if name in used_names]:
                import_lines.append(f"from {module_name} import {', '.join(imported_names)}")
        return ("\n".join(import_lines) + f"\n\n\n{body}\n").lstrip()

    def generate_annotation(self, schema: Any, name_hint: str, depth: int) -> str:
        return _format_annotated(*self.generate_type(schema, name_hint, depth))

    def generate_type(self, schema: Any, name_hint: str, depth: int) -> tuple[str, FieldOptions]:
        """Return a Python type, and the `Field` arguments for the remaining keywords."""
        self.type_count += 1
        if depth > MAX_TYPE_DEPTH or self.type_count > MAX_TYPE_COUNT:
            raise UserError("This schema is too large or too deeply nested to write as Python. Use its JSON form.")
        remaining_keywords: JsonSchema = (
            _convert_type_list_to_union(schema) if isinstance(schema, dict) else {} if schema else {"not": {}}
        )
        if isinstance(remaining_keywords.get("$ref"), str):
            reference = remaining_keywords.pop("$ref")
            target, name_hint = resolve_reference(self.root_schema, reference), reference.rsplit("/", 1)[-1]
            if not _is_object_schema(target):
                return self.generate_type(
                    target | remaining_keywords if isinstance(target, dict) else target, name_hint, depth + 1
                )
            return self.generate_class(target, name_hint, depth), self.generate_field_options(remaining_keywords, "")
        if _is_object_schema(remaining_keywords):
            return self.generate_class(remaining_keywords, name_hint, depth), {}
        if isinstance(remaining_keywords.get("anyOf"), list) and "type" not in remaining_keywords:
            branches = [self.generate_type(branch, name_hint, depth + 1) for branch in remaining_keywords.pop("anyOf")]
            options = self.generate_field_options(remaining_keywords, "")
            is_optional = branches[1:] == [("None", {})]
            if is_optional and not branches[0][1].keys() & {*ANNOTATION_KEYWORDS, "json_schema_extra"}:
                return f"{branches[0][0]} | None", branches[0][1] | options
            return " | ".join(dict.fromkeys(_format_annotated(*branch) for branch in branches)), options
        json_type = remaining_keywords.pop("type") if isinstance(remaining_keywords.get("type"), str) else ""
        annotation = self.generate_simple_type(json_type, remaining_keywords, name_hint, depth + 1)
        return annotation, self.generate_field_options(
            remaining_keywords, "" if annotation.startswith(("Literal", "datetime")) else json_type
        )

    def generate_simple_type(self, json_type: str, remaining_keywords: JsonSchema, name_hint: str, depth: int) -> str:
        """Return the Python type for `json_type`, removing the keywords that it expresses from `remaining_keywords`."""
        values = remaining_keywords.get("enum") or (
            [remaining_keywords["const"]] if "const" in remaining_keywords else []
        )
        json_types = {JSON_TYPES.get(type(value)) for value in values}
        if values and not json_types & {None, "number"} and (not json_type or json_types == {json_type}):
            remaining_keywords.pop("enum" if remaining_keywords.get("enum") else "const")
            return f"Literal[{', '.join(map(_format_literal, values))}]"
        if json_type == "string" and remaining_keywords.get("format") in _DATE_TYPES:
            return _DATE_TYPES[remaining_keywords.pop("format")]
        if json_type == "array":
            item_schemas = remaining_keywords.get("prefixItems")
            if item_schemas and remaining_keywords.get("minItems") == remaining_keywords.get("maxItems") == len(
                item_schemas
            ):
                del remaining_keywords["prefixItems"], remaining_keywords["minItems"], remaining_keywords["maxItems"]
                annotations = [self.generate_annotation(item_schema, name_hint, depth) for item_schema in item_schemas]
                return f"tuple[{', '.join(annotations)}]"
            item_schema = remaining_keywords.pop("items") if isinstance(remaining_keywords.get("items"), dict) else {}
            return f"list[{self.generate_annotation(item_schema, f'{name_hint} item', depth)}]"
        if json_type == "object":
            value_schema = (
                {}
                if remaining_keywords.get("additionalProperties") is False
                else remaining_keywords.pop("additionalProperties", {})
            )
            return f"dict[str, {self.generate_annotation(value_schema, name_hint, depth)}]"
        return _PYTHON_TYPES.get(json_type, "Any")

    def generate_field_options(self, remaining_keywords: JsonSchema, json_type: str) -> FieldOptions:
        keywords_by_option = {name: name for name in ANNOTATION_KEYWORDS} | CONSTRAINT_KEYWORDS.get(json_type, {})
        options = {
            option: remaining_keywords.pop(key)
            for option, key in keywords_by_option.items()
            if not isinstance(remaining_keywords.get(key, False), bool)
        }
        return options | (
            {"json_schema_extra": inline_references(self.root_schema, remaining_keywords)} if remaining_keywords else {}
        )

    def generate_class(self, schema: JsonSchema, name_hint: str, depth: int) -> str:
        remaining_keywords = {
            key: value for key, value in schema.items() if key not in ("$defs", "definitions", "type")
        }
        schema_json = json.dumps(remaining_keywords)
        if schema_json in self.class_names_by_schema:
            return self.class_names_by_schema[schema_json]
        title = remaining_keywords.pop("title", None)
        preferred_name = title or "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", name_hint))
        class_name = self.class_names_by_schema[schema_json] = _make_unique_identifier(
            preferred_name, "Record", self.class_names, TYPE_SCHEMAS.keys()
        )
        properties = remaining_keywords.pop("properties")
        required_keys = remaining_keywords["required"] if isinstance(remaining_keywords.get("required"), list) else []
        if set(required_keys) <= properties.keys():
            remaining_keywords.pop("required", None)
        body_lines = (
            [f'"""{remaining_keywords.pop("description")}"""', ""]
            if _is_safe_docstring(remaining_keywords.get("description"))
            else []
        )
        config: FieldOptions = {"title": title} if title not in (None, class_name) else {}
        if isinstance(remaining_keywords.get("additionalProperties"), bool):
            config["extra"] = "allow" if remaining_keywords.pop("additionalProperties") else "forbid"
        if remaining_keywords:
            config["json_schema_extra"] = inline_references(self.root_schema, remaining_keywords)
        if config:
            config_attribute = "model_config" if self.schema_format == "pydantic" else "__pydantic_config__"
            body_lines += [f"{config_attribute} = {_format_call('ConfigDict', config)}", ""]
        member_names: set[str] = set()
        body_lines += [
            self.generate_member(key, value, key in required_keys, member_names, depth + 1)
            for key, value in properties.items()
        ]
        class_header = {
            "pydantic": f"class {class_name}(BaseModel):",
            "typeddict": f"class {class_name}(TypedDict):",
            "dataclass": f"@dataclass(kw_only=True)\nclass {class_name}:",
        }[self.schema_format]
        self.definitions[class_name] = "\n".join(
            [class_header, *(f"    {line}".rstrip() for line in body_lines or ["pass"])]
        ).rstrip()
        return class_name

    def generate_member(self, key: str, schema: Any, is_required: bool, member_names: set[str], depth: int) -> str:
        if (
            not is_required
            and self.schema_format != "typeddict"
            and isinstance(schema, dict)
            and "default" not in schema
        ):
            schema = _make_optional(schema)
        default_option: FieldOptions = {}
        if not is_required and isinstance(schema, dict) and "default" in schema:
            schema = dict(schema)
            default_option = {"default": schema.pop("default")}
        elif not is_required and self.schema_format != "typeddict":
            default_option = {"default": None}
        description_option = (
            {"description": schema["description"]} if _is_object_schema(schema) and "description" in schema else {}
        )
        annotation, options = self.generate_type(
            {name: value for name, value in schema.items() if name != "description"} if description_option else schema,
            key,
            depth,
        )
        name = _make_unique_identifier(key, "field", member_names, self.class_names)
        options = ({"alias": key} if name != key else {}) | description_option | options
        if self.schema_format == "typeddict":
            if list(default_option | options) == ["description"]:
                annotation = f"Annotated[{annotation}, ..., {_format_literal(options['description'])}]"
            else:
                annotation = _format_annotated(annotation, default_option | options)
            return f"{name}: {annotation}" if is_required else f"{name}: NotRequired[{annotation}]"
        if self.schema_format == "pydantic" and options:
            return f"{name}: {annotation} = {_format_call('Field', default_option | options)}"
        value = _format_literal(default_option["default"]) if default_option else ""
        if self.schema_format == "dataclass" and isinstance(default_option.get("default"), list | dict):
            options["json_schema_extra"] = options.get("json_schema_extra", {}) | default_option
            value = f"field(default_factory=lambda: {value})"
        return f"{name}: {_format_annotated(annotation, options)}" + (value and f" = {value}")


def _is_object_schema(schema: Any) -> bool:
    return isinstance(schema, dict) and "properties" in schema and schema.get("type", "object") == "object"


def _make_optional(schema: JsonSchema) -> JsonSchema:
    schema = _convert_type_list_to_union(schema)
    field_keywords = {
        key: schema.pop(key)
        for key in _FIELD_LEVEL_KEYWORDS
        if key in schema and not (key == "title" and _is_object_schema(schema))
    }
    branches = schema["anyOf"] if list(schema) == ["anyOf"] else [schema]
    return {
        "anyOf": [*(branch for branch in branches if branch != NULL_SCHEMA), NULL_SCHEMA],
        **field_keywords,
        "default": None,
    }


def _convert_type_list_to_union(schema: JsonSchema) -> JsonSchema:
    """Return a copy in which "type": ["string", "null"] is written with anyOf, as Pydantic writes it."""
    remaining_keywords = dict(schema)
    json_types = remaining_keywords.get("type")
    if not isinstance(json_types, list) or remaining_keywords.keys() & _CROSS_TYPE_KEYWORDS:
        return remaining_keywords
    field_keywords = {key: remaining_keywords.pop(key) for key in _FIELD_LEVEL_KEYWORDS if key in remaining_keywords}
    return {
        "anyOf": [
            NULL_SCHEMA if json_type == "null" else remaining_keywords | {"type": json_type} for json_type in json_types
        ],
        **field_keywords,
    }


def _is_safe_docstring(text: Any) -> bool:
    return bool(text) and text.isprintable() and not {'"', "\\"} & set(text) and text == inspect.cleandoc(text).strip()


def _make_unique_identifier(text: str, fallback: str, used_names: set[str], excluded_names: Container[str]) -> str:
    """Return a name that Python and Pydantic both accept and that is not in `used_names`, and add it there."""
    stem = "".join(char if f"a{char}".isidentifier() else "_" for char in unicodedata.normalize("NFKC", text)).strip(
        "_"
    )
    if not stem.isidentifier() or stem.startswith("model_"):
        stem = f"{fallback}_{stem}".rstrip("_")
    name, suffix_number = stem, 1
    while name in used_names or name in excluded_names or name in _RESERVED_NAMES or keyword.iskeyword(name):
        suffix_number += 1
        name = f"{stem}_{suffix_number}"
    used_names.add(name)
    return name


def _format_annotated(annotation: str, options: FieldOptions) -> str:
    return f"Annotated[{annotation}, {_format_call('Field', options)}]" if options else annotation


def _format_call(name: str, options: FieldOptions) -> str:
    return f"{name}({', '.join(f'{option}={_format_literal(value)}' for option, value in options.items())})"


def _format_literal(value: Any) -> str:
    if isinstance(value, str):
        return (
            '"' + "".join('\\"' if char == '"' else char if char == "'" else repr(char)[1:-1] for char in value) + '"'
        )
    if isinstance(value, list):
        return f"[{', '.join(map(_format_literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_format_literal(key)}: {_format_literal(item)}" for key, item in value.items()) + "}"
    return repr(value)
