"""Apply a user's cell edits to a document's values."""

import datetime
import json
import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, Field

from turnscope.base_model import map_stored_keys
from turnscope.extraction.cell_parsing import parse_typed_cell
from turnscope.extraction.value_pairing import match_records
from turnscope.json_schema.normalization import NormalizedSchema, normalize_schema
from turnscope.json_schema.pointer import format_pointer_segment, parse_pointer, resolve_pointer
from turnscope.json_values import JsonSchema

type DropReason = Literal["field_removed", "invalid", "text_changed", "document_removed"]


class DroppedCorrection(BaseModel):
    """A correction of the previous job that its successor could not inherit."""

    document_id: str
    pointer: str
    value: Any
    reason: DropReason


class Corrections(BaseModel):
    """A user's edits to one document. The root pointer "" in `cell_pointers` confirms the entire document.

    An edit inside a list stores the entire list, because another run may return other records, or another order.
    """

    model_config = map_stored_keys(cell_pointers="cells", values_by_pointer="kept")

    cell_pointers: list[str] = Field(default_factory=list)
    values_by_pointer: dict[str, Any] = Field(default_factory=dict)
    # Fields inside the stored values that the model fills, because a schema change added or invalidated them.
    # The segment "*" matches any list index.
    unconfirmed_pointers: list[str] = Field(default_factory=list, exclude_if=operator.not_)

    def select_applicable(self, schema: JsonSchema) -> Corrections:
        """Return a copy without the fields that `schema` lacks or has with another type."""
        root_schema, values_by_pointer = normalize_schema(schema), {}
        for pointer, value in self.values_by_pointer.items():
            with suppress(ValueError):  # an imported recording can contain a malformed pointer
                if _accepts_value(root_schema, parse_pointer(pointer), value):
                    values_by_pointer[pointer] = value
        cell_pointers = [
            pointer
            for pointer in self.cell_pointers
            if is_within_any(pointer, [*values_by_pointer]) or (values_by_pointer and not pointer)
        ]
        return self.model_copy(update={"cell_pointers": cell_pointers, "values_by_pointer": values_by_pointer})

    def apply_to(self, values: Any, schema: JsonSchema) -> tuple[Any, list[str]]:
        """Return the corrected values and cell pointers, skipping a field that `schema` has removed or retyped."""
        root_schema, applicable_corrections, extracted_values = (
            normalize_schema(schema),
            self.select_applicable(schema),
            values,
        )
        is_unconfirmed = self._create_unconfirmed_check()
        # A cell's ancestors count too, so that an edit inside an added list or record is retained.
        edited_pointers = {
            cell_pointer[: match.start()]
            for cell_pointer in self.cell_pointers
            for match in re.finditer("/|$", cell_pointer)
        }
        for pointer, value in applicable_corrections.values_by_pointer.items():
            if self.unconfirmed_pointers:
                with suppress(LookupError):
                    value = _merge_extracted_values(
                        value,
                        resolve_pointer(extracted_values, pointer),
                        pointer,
                        lambda pointer: pointer not in edited_pointers and is_unconfirmed(pointer),
                    )
            values = _replace_at_path(values, root_schema, parse_pointer(pointer), value)
        return values, applicable_corrections.cell_pointers

    def confirms_all(self, schema: JsonSchema) -> bool:
        """Return whether the document was confirmed, and no field has been added to `schema` since."""
        field_names = [name for variant in normalize_schema(schema).variants for name in variant.fields]
        has_all_fields = all(
            is_within_any(format_pointer_segment(name), [*self.values_by_pointer]) for name in field_names
        )
        return "" in self.cell_pointers and has_all_fields and not self.unconfirmed_pointers

    def create_confirmation_check(self) -> Callable[[str], bool]:
        """Return a predicate for whether the user entered or confirmed the value at a pointer."""
        confirmed_pointers, is_unconfirmed = {*self.cell_pointers} - {""}, self._create_unconfirmed_check()
        if "" in self.cell_pointers:
            confirmed_pointers |= self.values_by_pointer.keys() - {*self.unconfirmed_pointers}

        def is_confirmed(pointer: str) -> bool:
            while pointer not in confirmed_pointers:
                if not pointer or is_unconfirmed(pointer):
                    return False
                pointer = pointer.rpartition("/")[0]
            return True

        return is_confirmed

    def _create_unconfirmed_check(self) -> Callable[[str], bool]:
        pointers = {*self.unconfirmed_pointers}
        patterns = [
            re.compile("/".join(r"\d+" if segment == "*" else re.escape(segment) for segment in pointer.split("/")))
            for pointer in pointers
            if "*" in pointer.split("/")
        ]
        return lambda pointer: pointer in pointers or any(pattern.fullmatch(pointer) for pattern in patterns)

    def with_correction(self, values: Any, schema: JsonSchema, pointer: str) -> Corrections:
        """Return a copy that also records the edit at `pointer`, which `values` must already contain."""
        stored_pointer = ""
        for key in parse_pointer(pointer):
            if not isinstance(values, dict):
                break
            values, stored_pointer = values.get(key), stored_pointer + format_pointer_segment(key)
        new_values = {stored_pointer: values}
        field_names = [name for variant in normalize_schema(schema).variants for name in variant.fields]
        if not stored_pointer and isinstance(values, dict) and field_names:
            # A root record is stored field by field, so that the model still fills a field that is added later.
            new_values = {format_pointer_segment(name): values.get(name) for name in [*field_names, *values]}
        retained_values = {
            key: value for key, value in self.values_by_pointer.items() if not is_within_any(key, [stored_pointer])
        }
        cell_pointers = list(dict.fromkeys([*self.cell_pointers, pointer]))
        return Corrections(
            cell_pointers=cell_pointers,
            values_by_pointer=retained_values | new_values,
            unconfirmed_pointers=[
                other_pointer
                for other_pointer in self.unconfirmed_pointers
                if not is_within_any(other_pointer, [pointer])
            ],
        )


def _merge_extracted_values(
    stored_value: Any, extracted_value: Any, pointer: str, is_unconfirmed: Callable[[str], bool]
) -> Any:
    """Return `stored_value`, with its unconfirmed fields taken from the matching records of `extracted_value`."""
    if isinstance(stored_value, list) and isinstance(extracted_value, list):
        extracted_indexes = match_records(stored_value, extracted_value)
        return [
            _merge_extracted_values(
                item, extracted_value[extracted_indexes[index]], f"{pointer}/{index}", is_unconfirmed
            )
            if index in extracted_indexes
            else item
            for index, item in enumerate(stored_value)
        ]
    if not (isinstance(stored_value, dict) and isinstance(extracted_value, dict)):
        return stored_value
    merged_record: dict[str, Any] = {}
    for key in stored_value | extracted_value:
        child_pointer = pointer + format_pointer_segment(key)
        if is_unconfirmed(child_pointer):
            merged_record |= {key: extracted_value[key]} if key in extracted_value else {}
        elif key in stored_value:
            merged_record[key] = _merge_extracted_values(
                stored_value[key], extracted_value.get(key), child_pointer, is_unconfirmed
            )
    return merged_record


def apply_cell_edit(values: Any, schema: JsonSchema, pointer: str, cell: Any) -> Any:
    """Return a copy of `values` with `cell` at `pointer`, coerced to the schema's type. The result is not validated.

    An empty cell becomes null, an empty list or an omitted field, whichever `schema` allows.
    """
    return _replace_at_path(values, normalize_schema(schema), parse_pointer(pointer), cell, coerce_cell)


def is_within_any(pointer: str, ancestor_pointers: list[str]) -> bool:
    """Return whether `pointer` equals, or is a descendant of, one of `ancestor_pointers`."""
    return any(f"{pointer}/".startswith(f"{ancestor}/") for ancestor in ancestor_pointers)


def _accepts_value(schema: NormalizedSchema, path: list[str], value: Any) -> bool:
    """Return whether `schema` has a location at `path`, and allows the type of `value` there."""
    if not path:
        return value is None or schema.select_variant(value) is not None
    key, *child_path = path
    return any(
        _accepts_value(variant.get_child_schema(key), child_path, value)
        for variant in schema.variants
        if key in variant.fields or variant.element_schema
    )


def _replace_at_path(
    value: Any,
    schema: NormalizedSchema,
    path: list[str],
    replacement: Any,
    coerce: Callable[[Any, NormalizedSchema], Any] | None = None,
) -> Any:
    """Return a copy of `value` with `replacement` at `path`, creating any missing parent records."""
    if not path:
        return coerce(replacement, schema) if coerce else replacement
    key, *child_path = path
    if isinstance(value, list) and (array_variant := schema.select_variant(value)):
        item_schema = array_variant.get_child_schema(0)
        return [
            _replace_at_path(item, item_schema, child_path, replacement, coerce) if str(index) == key else item
            for index, item in enumerate(value)
        ]
    record = dict(value) if isinstance(value, dict) else {}
    variants = [schema.select_variant(record), *schema.variants]
    field_schemas = [variant.fields[key] for variant in variants if variant and key in variant.fields]
    field_schema = field_schemas[0] if field_schemas else NormalizedSchema()
    record[key] = _replace_at_path(record.get(key), field_schema, child_path, replacement, coerce)
    if record[key] is None and not field_schema.nullable:
        del record[key]
    return record


def coerce_cell(cell: Any, schema: NormalizedSchema) -> Any:
    """Convert `cell` to a type that `schema` allows, or return it unchanged if that is not possible."""
    variants_by_type = {variant.type: variant for variant in schema.non_null_variants}
    types = variants_by_type.keys()
    if cell is None or cell == "":
        return [] if types == {"array"} else None
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    if isinstance(cell, str) and types != {"string"}:
        with suppress(ValueError, RecursionError):
            value = json.loads(cell, parse_float=_parse_finite_float, parse_constant=_parse_finite_float)
            if value is not None and schema.select_variant(value):
                return coerce_cell(value, schema) if isinstance(value, float) else value
        if "array" in types and "string" not in types:
            item_schema = variants_by_type["array"].get_child_schema(0)
            return [coerce_cell(item.strip(), item_schema) for item in cell.split(";") if item.strip()]
    if isinstance(cell, str) and not any(
        variant.type == "string" and "format" not in variant.constraints for variant in schema.variants
    ):
        parsed_values = (parse_typed_cell(cell, variant) for variant in schema.non_null_variants)
        return next((value for value in parsed_values if value is not None), cell)
    return int(cell) if isinstance(cell, float) and cell.is_integer() and "integer" in types else cell


def _parse_finite_float(literal: str) -> float:
    """Raise ValueError for NaN and 1e999, which Python parses but JSON cannot store."""
    if not math.isfinite(number := float(literal)):
        raise ValueError(literal)
    return number
