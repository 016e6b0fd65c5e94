"""Converts type annotations and class definitions to JSON Schema."""

import ast
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from functools import cache, partial
from typing import Any

from turnscope.errors import UserError
from turnscope.json_values import JsonSchema
from turnscope.python_source.class_members import (
    Member,
    get_type_arguments,
    parse_annotated_options,
    parse_class,
    parse_field_options,
    resolve_forward_reference,
)
from turnscope.python_source.field_options import apply_field_options
from turnscope.python_source.parser import (
    Definition,
    ParsedSource,
    create_source_error,
    format_node,
    is_ellipsis,
)
from turnscope.python_source.type_mappings import (
    CONSTRAINED_TYPES,
    JSON_TYPES,
    LIST_TYPES,
    MAPPING_TYPES,
    NULL_SCHEMA,
    SCALAR_TYPES,
    SET_TYPES,
    TUPLE_TYPES,
    TYPE_SCHEMAS,
)

MAX_TYPE_COUNT = 20_000
MAX_TYPE_DEPTH = 60
MAX_SCHEMA_CHARACTERS = 5_000_000
SANDBOX_CLASS_KEYWORD = "x-class"  # as `class_name_keyword`, also records tuples and the type of dict keys


class AnnotationConverter:
    """Inlines each class where it is used. Only recursive classes go to `$defs`.

    If `class_name_keyword` is set, each class's name is stored under that keyword.
    """

    def __init__(self, source: ParsedSource, class_name_keyword: str | None) -> None:
        self.source = source
        self.class_name_keyword = class_name_keyword
        self.class_names: set[str] = set()
        self.type_nodes: dict[str, ast.expr] = {}  # the first use of each name in TYPE_SCHEMAS
        self._type_bindings: dict[str, JsonSchema] = {}  # the schema of each type variable in scope
        self._class_stack: list[ast.ClassDef] = []
        self._recursive_definitions: dict[str, JsonSchema] = {}
        self._get_class_spec = cache(partial(parse_class, source))
        self._get_nested_classes = cache(_find_nested_classes)
        self._type_count = self._depth = self._character_count = 0

    def attach_definitions(self, schema: JsonSchema) -> JsonSchema:
        """Return `schema` as a root schema, with the `$defs` that it references."""
        if "$ref" in schema:
            schema = deepcopy(self._recursive_definitions.get(str(schema["$ref"]).removeprefix("#/$defs/"), schema))
        return schema | {"$defs": self._recursive_definitions} if self._recursive_definitions else schema

    def convert_members(self, members: Iterable[Member]) -> JsonSchema:
        properties, required_keys = {}, []
        for member in members:
            schema = self.convert_type(member.annotation) if member.annotation else {}
            if "default" in member.options:
                # A computed default, such as date.today(), still makes the member optional.
                with suppress(UserError):
                    schema["default"] = self._evaluate_literal(member.options["default"])
            properties[member.key] = self._apply_field_options(schema, member.options)
            if member.required:
                required_keys.append(member.key)
        return {"type": "object", "properties": properties} | ({"required": required_keys} if required_keys else {})

    def convert_type(self, node: Definition) -> JsonSchema:
        self._type_count += 1
        self._depth += 1
        if self._depth > MAX_TYPE_DEPTH:
            raise create_source_error(
                node, f"This type is nested more than {MAX_TYPE_DEPTH} deep, or is an alias of itself. Flatten it."
            )
        if self._type_count > MAX_TYPE_COUNT or self._character_count > MAX_SCHEMA_CHARACTERS:
            raise create_source_error(
                node,
                f"The inlined schema exceeds {MAX_TYPE_COUNT:,} types or {MAX_SCHEMA_CHARACTERS:,} characters. "
                "Shrink it.",
            )
        schema = self._convert_node(node)
        self._depth -= 1
        return schema

    def _convert_node(self, node: Definition) -> JsonSchema:
        match node:
            case ast.ClassDef():
                return self._convert_class(node)
            case ast.Constant(value=None):
                return dict(NULL_SCHEMA)
            case ast.Constant(value=str()):
                return self.convert_type(resolve_forward_reference(node))
            case ast.BinOp(op=ast.BitOr(), left=left, right=right):
                return _build_union([self._convert_node(left), self.convert_type(right)])
            case ast.Name(id=name) if name in self._type_bindings:
                self._character_count += len(str(self._type_bindings[name]))
                return deepcopy(self._type_bindings[name])
            case ast.Name() | ast.Attribute() if definition := self._find_definition(node):
                return self.convert_type(definition)
            case ast.Name() | ast.Attribute() if self.source.get_name(node) in TYPE_SCHEMAS:
                self.type_nodes.setdefault(self.source.get_name(node), node)
                return dict(TYPE_SCHEMAS[self.source.get_name(node)])
            case ast.Name() | ast.Attribute():
                return self._convert_generic(node, self.source.get_name(node), [])
            case ast.Subscript(value=ast.Name() as origin) if parameter_names := self._get_type_parameters(origin):
                return self._convert_specialization(node, origin, parameter_names)
            case ast.Subscript(value=origin):
                return self._convert_generic(node, self.source.get_name(origin), get_type_arguments(node))
            case ast.Call() if scalar_type_name := CONSTRAINED_TYPES.get(self.source.get_name(node)):
                self.type_nodes.setdefault(scalar_type_name, node)
                return self._apply_field_options(
                    dict(TYPE_SCHEMAS[scalar_type_name]), parse_field_options(self.source, node)
                )
        raise create_source_error(node, f"{format_node(node)} is not a supported type.")

    def _get_type_parameters(self, origin: ast.Name) -> list[str]:
        """Return the type variables of a generic class or alias that the source defines."""
        definition = self.source.resolve_name(origin)
        declared_names, nodes = self.source.alias_parameters.get(origin.id, []), [definition]
        if isinstance(definition, ast.ClassDef):
            declared_names = [parameter.name for parameter in definition.type_params]  # type: ignore[attr-defined]
            nodes = [*definition.bases]
        name_nodes = [child for node in nodes for child in ast.walk(node) if isinstance(child, ast.Name)]
        name_nodes.sort(key=lambda name_node: (name_node.lineno, name_node.col_offset))
        return declared_names or list(
            dict.fromkeys(
                name_node.id
                for name_node in name_nodes
                if self.source.get_name(self.source.resolve_name(name_node)) == "TypeVar"
            )
        )

    def _convert_specialization(self, node: ast.Subscript, origin: ast.Name, parameter_names: list[str]) -> JsonSchema:
        argument_schemas = [self.convert_type(argument) for argument in get_type_arguments(node)]
        if len(argument_schemas) != len(parameter_names):
            raise create_source_error(node, f"{origin.id} takes {len(parameter_names)} type arguments.")
        if self.source.resolve_name(origin) in self._class_stack:
            raise create_source_error(node, f"The recursive generic type {format_node(node)} needs real Python.")
        outer_bindings, self._type_bindings = (
            self._type_bindings,
            dict(zip(parameter_names, argument_schemas, strict=True)),
        )
        schema = self.convert_type(origin)
        self._type_bindings = outer_bindings
        return schema

    def _find_definition(self, node: ast.Name | ast.Attribute) -> Definition | None:
        name = self.source.get_name(node)
        if self.source.get_name(getattr(node, "value", node)) in ("datetime", "typing") or name in SCALAR_TYPES:
            return None
        enclosing_classes = (
            [self.source.resolve_name(node.value)] if isinstance(node, ast.Attribute) else reversed(self._class_stack)
        )
        for enclosing_class in enclosing_classes:
            if isinstance(enclosing_class, ast.ClassDef) and (
                nested_class := self._get_nested_classes(enclosing_class).get(name)
            ):
                return nested_class
        definition = self.source.resolve_name(node)
        # A script often reuses a type's name for a variable, as in date = "2024-05-01".
        shadows_known_type = name in TYPE_SCHEMAS and not isinstance(definition, ast.ClassDef)
        return None if definition is node or shadows_known_type else definition

    def _convert_generic(self, node: ast.expr, name: str, type_arguments: list[ast.expr]) -> JsonSchema:
        match type_arguments:
            case [argument] if name == "RootModel":
                return self.convert_type(argument)
            case [argument] if name == "Optional":
                return _build_union([self.convert_type(argument), dict(NULL_SCHEMA)])
            case [_, *_] if name == "Union":
                return _build_union([self.convert_type(argument) for argument in type_arguments])
            case [_, *_] if name == "Literal":
                values = [self._evaluate_literal(argument) for argument in type_arguments]
                return ({"const": values[0]} if len(values) == 1 else {"enum": values}) | _infer_type_keyword(values)
            case [argument, *metadata] if name == "Annotated":
                return self._apply_field_options(
                    self.convert_type(argument), parse_annotated_options(self.source, metadata)
                )
            case [] | [_] if name in LIST_TYPES + SET_TYPES:
                unique_keyword = {"uniqueItems": True} if name in SET_TYPES else {}
                item_schema = self.convert_type(type_arguments[0]) if type_arguments else {}
                return {"type": "array", "items": item_schema} | unique_keyword
            case _ if name in TUPLE_TYPES:
                if not type_arguments or is_ellipsis(type_arguments[-1]):
                    tuple_marker = {"x-tuple": True} if self.class_name_keyword == SANDBOX_CLASS_KEYWORD else {}
                    return self._convert_generic(node, "list", type_arguments[:1]) | tuple_marker
                item_schemas = [self.convert_type(argument) for argument in type_arguments]
                return {
                    "type": "array",
                    "prefixItems": item_schemas,
                    "minItems": len(item_schemas),
                    "maxItems": len(item_schemas),
                }
            case [] | [_, _] if name in MAPPING_TYPES:
                key_schema, value_schema = [self.convert_type(argument) for argument in type_arguments] or [{}, {}]
                key_constraints = {"propertyNames": {"enum": key_schema["enum"]}} if "enum" in key_schema else {}
                key_constraints |= {"x-keys": key_schema} if self.class_name_keyword == SANDBOX_CLASS_KEYWORD else {}
                return {"type": "object", "additionalProperties": value_schema or True} | key_constraints
        raise create_source_error(
            node,
            f"The type {format_node(node)} is unknown. Define it here, or use str, int, float, bool, list or dict.",
        )

    def _convert_class(self, node: ast.ClassDef) -> JsonSchema:
        reference = {"$ref": f"#/$defs/{node.name}"}
        if node in self._class_stack or node.name in self._recursive_definitions:
            self._recursive_definitions.setdefault(node.name, {})
            return reference
        self.class_names.add(node.name)
        schema: JsonSchema = {self.class_name_keyword: node.name} if self.class_name_keyword else {}
        if docstring := ast.get_docstring(node):
            schema["description"] = self._evaluate_literal(ast.copy_location(ast.Constant(docstring), node))
        if self.source.is_enum(node):
            values = list(self.source.get_enum_values(node).values())
            if not values:
                raise create_source_error(node, f"{node.name} has no members. Add at least one.")
            self._character_count += len(str(values))
            return schema | {"enum": values} | _infer_type_keyword(values)
        class_spec = self._get_class_spec(node)
        self._class_stack.append(node)
        members_schema = self.convert_members(class_spec.members.values())
        schema |= members_schema["properties"].get("root", {}) if class_spec.is_root_model else members_schema
        self._class_stack.pop()
        if extra_option := class_spec.config.get("extra"):
            extra_policy = (
                extra_option.attr if isinstance(extra_option, ast.Attribute) else self._evaluate_literal(extra_option)
            )
            if extra_policy != "ignore":
                schema["additionalProperties"] = extra_policy == "allow"
        schema = self._apply_field_options(
            schema, {key: value for key, value in class_spec.config.items() if key in ("title", "json_schema_extra")}
        )
        if node.name not in self._recursive_definitions:
            return schema
        self._recursive_definitions[node.name] = schema
        return reference

    def _apply_field_options(self, schema: JsonSchema, options: dict[str, ast.expr]) -> JsonSchema:
        return apply_field_options(schema, options, self._evaluate_literal)

    def _evaluate_literal(self, node: ast.expr) -> Any:
        if self._character_count > MAX_SCHEMA_CHARACTERS:
            raise create_source_error(
                node, f"The inlined schema exceeds {MAX_SCHEMA_CHARACTERS:,} characters. Shrink it."
            )
        value = self.source.evaluate_literal(node)
        self._character_count += len(str(value))
        return value


def _find_nested_classes(node: ast.ClassDef) -> dict[str, ast.ClassDef]:
    return {statement.name: statement for statement in node.body if isinstance(statement, ast.ClassDef)}


def _infer_type_keyword(values: list[Any]) -> JsonSchema:
    json_types = {JSON_TYPES.get(type(value)) for value in values}
    return {"type": json_types.pop()} if len(json_types) == 1 and None not in json_types else {}


def _build_union(schemas: list[JsonSchema]) -> JsonSchema:
    all_branches = [
        branch
        for schema in schemas
        for branch in (schema["anyOf"] if list(schema) == ["anyOf"] and isinstance(schema["anyOf"], list) else [schema])
    ]
    branches = sorted(
        {str(branch): branch for branch in all_branches}.values(), key=lambda branch: branch == NULL_SCHEMA
    )
    return {"anyOf": branches} if len(branches) != 1 or not isinstance(branches[0], dict) else branches[0]
