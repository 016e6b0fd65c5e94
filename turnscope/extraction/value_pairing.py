"""Pair the values of two extractions of one document, whose lists may have different records or a different order."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from turnscope.json_schema.pointer import format_pointer_segment

# A value that more records share does not identify a record. This limit also keeps matching linear.
MAX_RECORDS_PER_VALUE = 20


class ValuePair(NamedTuple):
    """`pointer` locates `new`. For a record that only the old list has, it ends in "/-"."""

    pointer: str
    old: Any
    new: Any

    @property
    def differs(self) -> bool:
        return bool(self.old != self.new)


def is_record_list(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def pair_values(old_value: Any, new_value: Any, pointer: str = "") -> Iterator[ValuePair]:
    """Yield a pair for each scalar, or list of scalars, in `old_value` or `new_value`. An empty value is None."""
    old_value, new_value = (None if value in ("", [], {}) else value for value in (old_value, new_value))
    present_values = [value for value in (old_value, new_value) if value is not None]
    if present_values and all(isinstance(value, dict) for value in present_values):
        old_value, new_value = old_value or {}, new_value or {}
        for key in new_value | old_value:
            yield from pair_values(old_value.get(key), new_value.get(key), pointer + format_pointer_segment(key))
    elif present_values and all(map(is_record_list, present_values)):
        old_value, new_value = old_value or [], new_value or []
        old_indexes = match_records(new_value, old_value)
        for index, item in enumerate(new_value):
            old_item = old_value[old_indexes[index]] if index in old_indexes else None
            yield from pair_values(old_item, item, f"{pointer}/{index}")
        for index in sorted({*range(len(old_value))} - {*old_indexes.values()}):
            yield ValuePair(f"{pointer}/-", old_value[index], None)
    else:
        yield ValuePair(pointer, old_value, new_value)


def match_records(records: Sequence[Any], other_records: Sequence[Any]) -> dict[int, int]:
    """Map indexes of `records` to those of the same records in `other_records`, comparing their common fields.

    Equal records match in order. Then a record matches the one that shares most, and at least half, of its values.
    Last, in lists of equal length, a record matches the one at its index if both of its neighbors did.
    """
    field_values, other_field_values = [*map(_get_field_values, records)], [*map(_get_field_values, other_records)]
    shared_fields = {name for values in field_values for name in values} & {
        name for values in other_field_values for name in values
    }
    keys, other_keys = (
        [frozenset(item for item in values.items() if item[0] in shared_fields) for values in record_values]
        for record_values in (field_values, other_field_values)
    )
    indexes_by_key: dict[object, deque[int]] = defaultdict(deque)
    for index, key in enumerate(other_keys):
        indexes_by_key[key].append(index)
    matches = {index: indexes_by_key[key].popleft() for index, key in enumerate(keys) if key and indexes_by_key[key]}
    unmatched_indexes = {*range(len(other_records))} - {*matches.values()}
    indexes_by_value = defaultdict(list)
    for index in unmatched_indexes:
        for field_value in other_keys[index]:
            indexes_by_value[field_value].append(index)
    candidates = [
        (-len(key & other_keys[other_index]), abs(index - other_index), index, other_index)
        for index, key in enumerate(keys)
        if index not in matches
        for other_index in dict.fromkeys(
            other_index
            for field_value in key
            if len(indexes_by_value[field_value]) <= MAX_RECORDS_PER_VALUE
            for other_index in indexes_by_value[field_value]
        )
        if 2 * len(key & other_keys[other_index]) >= len(key)
    ]
    for *_, index, other_index in sorted(candidates):
        if index not in matches and other_index in unmatched_indexes:
            matches[index] = other_index
            unmatched_indexes.remove(other_index)
    return matches | {
        index: index
        for index in (unmatched_indexes - matches.keys() if len(records) == len(other_records) else ())
        if all(matches.get(neighbor) == neighbor for neighbor in (index - 1, index + 1) if 0 <= neighbor < len(records))
    }


def _get_field_values(record: Any, pointer: str = "") -> dict[str, str]:
    """Return the JSON of each non-empty value by pointer, except for nested lists of records."""
    if not isinstance(record, dict):
        return {} if record in (None, "", []) or is_record_list(record) else {pointer: json.dumps(record)}
    return {
        child_pointer: text
        for key, value in record.items()
        for child_pointer, text in _get_field_values(value, pointer + format_pointer_segment(key)).items()
    }
