"""The differences between two versions of a schema, and the conversion of values from one to the other.

A field path is a JSON Pointer in which "*" stands for any list index.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turnscope.extraction.corrections import coerce_cell
from turnscope.json_schema.normalization import MAX_TOTAL_VARIANTS, NormalizedSchema, SchemaVariant, normalize_schema
from turnscope.json_schema.pointer import format_pointer_segment, parse_pointer
from turnscope.json_schema.validation import get_validation_errors
from turnscope.json_values import JsonSchema

type FieldRenames = Mapping[str, str | None]  # the new name by old field path; None for a removed field
type Fields = dict[str, NormalizedSchema]


class MissingField(NamedTuple):
    """A field of the old schema that the new one lacks. `candidate_names` are the fields added beside it."""

    new_name: str | None
    candidate_names: list[str]


def find_missing_fields(
    old_root_schema: JsonSchema, new_root_schema: JsonSchema, overrides: FieldRenames
) -> dict[str, MissingField]:
    """Return the renamed and removed fields by old field path. `overrides` replace the inferred names."""
    missing_fields = {}
    stack = [("", normalize_schema(old_root_schema), normalize_schema(new_root_schema), frozenset[NormalizedSchema]())]
    for path, old_schema, new_schema, ancestors in stack:
        if old_schema in ancestors or len(stack) > MAX_TOTAL_VARIANTS:
            continue
        ancestors |= {old_schema}
        if (old_item := _get_item_schema(old_schema)) and (new_item := _get_item_schema(new_schema)):
            stack.append((f"{path}/*", old_item, new_item, ancestors))
        old_fields, new_fields = _get_fields(old_schema), _get_fields(new_schema)
        added_names = [name for name in new_fields if name not in old_fields]
        paths = {name: path + format_pointer_segment(name) for name in old_fields}
        override_names = {
            name: overrides[paths[name]]
            for name in old_fields
            if name not in new_fields and overrides.get(paths[name], "") in [*added_names, None]
        }
        new_names = _infer_new_names(old_fields, new_fields, override_names)
        for name, field_schema in old_fields.items():
            if name not in new_fields:
                missing_fields[paths[name]] = MissingField(new_names.get(name), added_names)
            if (new_name := new_names.get(name, name)) is not None and new_name in new_fields:
                stack.append((paths[name], field_schema, new_fields[new_name], ancestors))
    return missing_fields


def find_renames(old_schema: JsonSchema, new_schema: JsonSchema, overrides: FieldRenames) -> dict[str, str | None]:
    return {
        path: missing_field.new_name
        for path, missing_field in find_missing_fields(old_schema, new_schema, overrides).items()
    }


def _get_fields(schema: NormalizedSchema) -> Fields:
    return {name: child for variant in schema.variants for name, child in variant.fields.items()}


def _get_item_schema(schema: NormalizedSchema) -> NormalizedSchema | None:
    return next((variant.get_child_schema(0) for variant in schema.variants if variant.type == "array"), None)


def _infer_new_names(
    old_fields: Fields, new_fields: Fields, override_names: dict[str, str | None]
) -> dict[str, str | None]:
    """Pair each missing field with the only added field that has the same spelling, description or position."""
    old_indexes, new_indexes = (
        {name: index for index, name in enumerate(fields)} for fields in (old_fields, new_fields)
    )
    old_predecessors, new_predecessors = (
        dict(zip(fields, [None, *fields], strict=False)) for fields in (old_fields, new_fields)
    )
    is_same_record = len(old_fields) == len(new_fields) or not old_fields.keys().isdisjoint(new_fields)

    def has_same_spelling(old_name: str, new_name: str) -> bool:
        return re.sub(r"[\W_]", "", old_name).casefold() == re.sub(r"[\W_]", "", new_name).casefold()

    def has_same_description(old_name: str, new_name: str) -> bool:
        return (
            bool(old_fields[old_name].description)
            and old_fields[old_name].description == new_fields[new_name].description
        )

    def has_same_position(old_name: str, new_name: str, is_relative: bool = False) -> bool:
        old_field, new_field = old_fields[old_name], new_fields[new_name]
        old_types, new_types = (
            {variant.type for variant in field_schema.non_null_variants} for field_schema in (old_field, new_field)
        )
        has_other_meaning = old_field.description and new_field.description not in ("", old_field.description)
        is_aligned = (
            old_predecessors[old_name] == new_predecessors[new_name]
            if is_relative
            else old_indexes[old_name] == new_indexes[new_name]
        )
        return is_same_record and is_aligned and old_types == new_types and not has_other_meaning

    def has_same_predecessor(old_name: str, new_name: str) -> bool:
        return has_same_position(old_name, new_name, is_relative=True)

    new_names: dict[str, str | None] = {}
    for old_name, override_name in override_names.items():
        new_names[old_name] = None if override_name in new_names.values() else override_name
    for is_match in (has_same_spelling, has_same_description, has_same_predecessor, has_same_position):
        for old_name in [name for name in old_fields if name not in new_fields and name not in new_names]:
            unused_names = new_fields.keys() - old_fields.keys() - {*new_names.values()}
            if len(matching_names := [name for name in unused_names if is_match(old_name, name)]) == 1:
                new_names[old_name] = matching_names[0]
    return new_names


def rename_fields(value: Any, renames: FieldRenames, path: str = "") -> Any:
    """Return `value` with its fields renamed, and without the removed ones."""
    if isinstance(value, list):
        return [rename_fields(item, renames, f"{path}/*") for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: rename_fields(child, renames, path + format_pointer_segment(key))
        for key, child in value.items()
        if (name := renames.get(path + format_pointer_segment(key), key)) is not None
    }


class MigrationLocation(NamedTuple):
    """A value's position under the old schema and under the new one."""

    old_pointer: str
    old_path: str
    old_schema: NormalizedSchema
    new_pointer: str
    new_path: str
    new_schema: NormalizedSchema


class RejectedValue(NamedTuple):
    old_pointer: str
    new_pointer: str | None  # None if the field was removed
    value: Any


OMITTED: Any = object()


@dataclass
class ValueMigration:
    """Converts values to a new schema, and collects the fields that they lack and the values that it rejects."""

    old_schema: NormalizedSchema
    new_schema: NormalizedSchema
    renames: FieldRenames
    added_paths: set[str] = field(default_factory=set)
    rejected_values: list[RejectedValue] = field(default_factory=list)

    def find_location(self, old_pointer: str) -> MigrationLocation | None:
        """Return the location of `old_pointer`, which may be a field path, or None if the new schema has none."""
        location: MigrationLocation | None = MigrationLocation("", "", self.old_schema, "", "", self.new_schema)
        for key in parse_pointer(old_pointer):
            if location is None:
                break
            is_index = _get_item_schema(location.old_schema) and re.fullmatch(r"\d+|\*", key)
            location = self._get_item_location(location, key) if is_index else self._get_field_location(location, key)
        return location

    def convert_value(self, value: Any, old_pointer: str = "") -> Any:
        """Return the value that was at `old_pointer` in the new schema's form, or OMITTED."""
        return self._convert_value(value, old_pointer, self.find_location(old_pointer))

    def _get_item_location(self, parent: MigrationLocation, index: str) -> MigrationLocation | None:
        old_item, new_item = _get_item_schema(parent.old_schema), _get_item_schema(parent.new_schema)
        if not (old_item and new_item):
            return None
        old_pointer, new_pointer = f"{parent.old_pointer}/{index}", f"{parent.new_pointer}/{index}"
        return MigrationLocation(
            old_pointer, f"{parent.old_path}/*", old_item, new_pointer, f"{parent.new_path}/*", new_item
        )

    def _get_field_location(self, parent: MigrationLocation, key: str) -> MigrationLocation | None:
        old_segment = format_pointer_segment(key)
        name = self.renames.get(parent.old_path + old_segment, key)
        if name is None or not (new_field := _get_field_schema(parent.new_schema, name)):
            return None
        new_segment = format_pointer_segment(name)
        return MigrationLocation(
            parent.old_pointer + old_segment,
            parent.old_path + old_segment,
            _get_field_schema(parent.old_schema, key) or NormalizedSchema(),
            parent.new_pointer + new_segment,
            parent.new_path + new_segment,
            new_field,
        )

    def _convert_value(self, value: Any, old_pointer: str, location: MigrationLocation | None) -> Any:
        if location is None:
            self.rejected_values.append(RejectedValue(old_pointer, None, value))
            return OMITTED
        if value is None:
            return None
        if isinstance(value, dict) and location.new_schema.select_variant(value):
            return self._convert_record(value, location)
        rejected_count = len(self.rejected_values)
        if isinstance(value, list) and _get_item_schema(location.new_schema):
            items = [
                self._convert_value(item, f"{old_pointer}/{index}", self._get_item_location(location, str(index)))
                for index, item in enumerate(value)
            ]
            candidates = [] if any(item is OMITTED for item in items) else [items]
        elif isinstance(value, list | dict):
            candidates = []
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            candidates = [value] if _is_valid(value, location.new_schema) else [coerce_cell(text, location.new_schema)]
        if candidates and _is_valid(candidates[0], location.new_schema):
            return candidates[0]
        self.rejected_values[rejected_count:] = [RejectedValue(old_pointer, location.new_pointer, value)]
        return OMITTED

    def _convert_record(self, record: dict[str, Any], location: MigrationLocation) -> dict[str, Any]:
        old_names = {
            self.renames.get(location.old_path + format_pointer_segment(name), name)
            for name in [*_get_fields(location.old_schema), *record]
        }
        self.added_paths |= {
            location.new_path + format_pointer_segment(name)
            for name in _get_fields(location.new_schema).keys() - old_names
        }
        converted_record = {}
        for key, child in record.items():
            child_location = self._get_field_location(location, key)
            value = self._convert_value(child, location.old_pointer + format_pointer_segment(key), child_location)
            if child_location and value is not OMITTED and (value is not None or child_location.new_schema.nullable):
                converted_record[parse_pointer(child_location.new_pointer)[-1]] = value
        return converted_record


def _get_field_schema(schema: NormalizedSchema, name: str) -> NormalizedSchema | None:
    """Return the schema of the field `name`. In a union of records, it allows what any of them does."""
    field_schemas = [
        variant.get_child_schema(name)
        for variant in schema.variants
        if variant.type == "object" and (name in variant.fields or variant.element_schema)
    ]
    variants = [variant for field_schema in field_schemas for variant in field_schema.variants]
    return NormalizedSchema(variants) if variants else None


def _is_valid(value: Any, schema: NormalizedSchema) -> bool:
    """Return whether `value` itself satisfies `schema`. Its children are not validated."""
    return any(variant.accepts_value(value) and _meets_constraints(value, variant) for variant in schema.variants)


def _meets_constraints(value: Any, variant: SchemaVariant) -> bool:
    return not variant.constraints or not get_validation_errors(value, {"type": variant.type} | variant.constraints)
