"""Few-shot examples from the values that a user has corrected or confirmed. An example contains no other value."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from turnscope.extraction.config import Example
from turnscope.extraction.document_rows import DocumentRow
from turnscope.extraction.schema_changes import OMITTED, FieldRenames, ValueMigration
from turnscope.extraction.value_pairing import pair_values
from turnscope.extraction.value_validation import get_value_errors
from turnscope.json_schema.normalization import NormalizedSchema, normalize_schema
from turnscope.json_schema.pointer import format_pointer_segment
from turnscope.json_values import JsonSchema

# Every example is sent with every document, so their count and length are limited.
MAX_SELECTED_EXAMPLES = 8
MAX_EXAMPLE_CHARACTERS = 4_000


def select_examples(configured_examples: Sequence[Example], reviewed_examples: Sequence[Example]) -> list[Example]:
    """Append the short `reviewed_examples` to `configured_examples`, and return the last `MAX_SELECTED_EXAMPLES`.

    A reviewed example replaces a configured one with the same text. The result is longer than
    `MAX_SELECTED_EXAMPLES` only if `configured_examples` already is.
    """
    short_examples = [example for example in reviewed_examples if len(example.text) <= MAX_EXAMPLE_CHARACTERS]
    examples_by_text = {example.text: example for example in [*configured_examples, *short_examples]}
    return list(examples_by_text.values())[-max(MAX_SELECTED_EXAMPLES, len(configured_examples)) :]


def build_examples(rows: Iterable[DocumentRow], schema: JsonSchema) -> list[Example]:
    """Return an example for each row that has confirmed values. A list counts only if it is confirmed as a whole."""
    examples = []
    for row in rows:
        omitted_pointers: list[str] = []
        is_confirmed = row.corrections.create_confirmation_check()
        values = _filter_confirmed_values(
            row.result.values, normalize_schema(schema), "", is_confirmed, omitted_pointers
        )
        if omitted_pointers:
            examples.append(Example(text=row.document.text, values=values, is_partial=True))
        else:
            examples.append(Example(text=row.document.text, values=row.result.values))
    return [example for example in examples if _is_usable(example, schema)]


def get_confirmed_values(row: DocumentRow, schema: JsonSchema) -> Any:
    """Return the values of `row` that the user entered or confirmed, or OMITTED. A confirmed empty field is None."""
    is_confirmed = row.corrections.create_confirmation_check()
    return _filter_confirmed_values(row.result.values, normalize_schema(schema), "", is_confirmed, [])


def _filter_confirmed_values(
    value: Any, schema: NormalizedSchema, pointer: str, is_confirmed: Callable[[str], bool], omitted_pointers: list[str]
) -> Any:
    """Return the confirmed part of `value`, or OMITTED, and append the pointers of the rest to `omitted_pointers`."""
    variant = schema.select_variant(value)
    if variant and isinstance(value, dict):
        children = {
            name: _filter_confirmed_values(
                value.get(name),
                variant.get_child_schema(name),
                pointer + format_pointer_segment(name),
                is_confirmed,
                omitted_pointers,
            )
            for name in [*variant.fields, *(name for name in value if name not in variant.fields)]
        }
        record = {name: child for name, child in children.items() if child is not OMITTED}
        return record if record or is_confirmed(pointer) else OMITTED
    if not is_confirmed(pointer):
        omitted_pointers.append(pointer)
        return OMITTED
    if variant and isinstance(value, list):
        return [
            _filter_confirmed_values(
                item, variant.get_child_schema(0), f"{pointer}/{index}", is_confirmed, omitted_pointers
            )
            for index, item in enumerate(value)
        ]
    return value


def migrate_examples(
    examples: Sequence[Example], old_schema: JsonSchema, new_schema: JsonSchema, renames: FieldRenames
) -> list[Example]:
    """Convert `examples` to `new_schema`, omitting added fields and invalid values. Unusable examples are dropped."""
    migrated_examples = []
    for example in examples:
        migration = ValueMigration(normalize_schema(old_schema), normalize_schema(new_schema), renames)
        is_single_record = isinstance(example.values, dict) and migration.old_schema.select_variant({}) is None
        values = migration.convert_value([example.values] if is_single_record else example.values)
        has_invalid_values = any(rejection.new_pointer is not None for rejection in migration.rejected_values)
        is_partial = example.is_partial or has_invalid_values or bool(migration.added_paths)
        migrated_examples.append(Example(text=example.text, values=values, is_partial=is_partial))
    return [example for example in migrated_examples if _is_usable(example, new_schema)]


def _is_usable(example: Example, schema: JsonSchema) -> bool:
    if example.values is OMITTED or not example.text.strip():
        return False
    if not example.is_partial:
        return not get_value_errors(example.values, schema)
    # A partial example with nothing but nulls would only teach the model to return nothing.
    has_values = any(pair.new is not None for pair in pair_values(None, example.values))
    return has_values and not get_value_errors(_remove_nulls(example.values), schema)


def _remove_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _remove_nulls(child) for key, child in value.items() if child is not None}
    return [*map(_remove_nulls, value)] if isinstance(value, list) else value
