"""Comparison of actual JSON values and tool calls with expected ones."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from turnscope.comparison.text_matching import normalize_for_matching
from turnscope.json_schema.pointer import format_pointer_segment

# A value in more list items than this is ignored when pairing similar items, which would take quadratic time.
MAX_SHARED_VALUE_ITEMS = 100
JSON_SCALAR_PATTERN = re.compile(r"true|false|-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


class FieldComparison(NamedTuple):
    pointer: str
    expected: Any
    actual: Any
    matches: bool


def is_equal_value(expected: Any, actual: Any) -> bool:
    """Compare two scalar values. Null, an empty string and an empty collection are equal."""
    if isinstance(expected, str) and isinstance(actual, str):
        return normalize_for_matching(expected) == normalize_for_matching(actual)
    if isinstance(expected, str) and (scalar := _parse_scalar(expected)) is not None:
        # The YAML reader returns a number or boolean as a string only if JSON would spell it differently, as 12.50.
        return json.dumps(scalar) != expected and is_equal_value(scalar, actual)
    empty_values: tuple[Any, ...] = (None, "", [], {})
    if expected in empty_values:
        return actual in empty_values
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def _parse_scalar(text: str) -> float | bool | None:
    """Parse a number or a boolean as JSON or YAML spells it, such as 12.50, .5, +5, 5. or 1_000."""
    text = re.sub(r"^(-?)\.", r"\g<1>0.", text.lower().removeprefix("+"))
    text = re.sub(r"(?<=[0-9])(?:_(?=[0-9])|\.$)", "", text)
    return json.loads(text) if JSON_SCALAR_PATTERN.fullmatch(text) else None


def are_arguments_equal(expected: Any, actual: Any) -> bool:
    """Compare tool arguments. Keys absent from `expected` are ignored, and list order is significant."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return all(are_arguments_equal(value, actual.get(key)) for key, value in expected.items())
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(are_arguments_equal, expected, actual, strict=False))
    return is_equal_value(expected, actual)


def compare_fields(expected: Any, actual: Any, pointer: str = "") -> list[FieldComparison]:
    """Compare each leaf of `expected`. List order is ignored, and each extra list item counts as a mismatch."""
    if expected and isinstance(expected, dict):
        actual_object = actual if isinstance(actual, dict) else {}
        return [
            comparison
            for key, value in expected.items()
            for comparison in compare_fields(value, actual_object.get(key), pointer + format_pointer_segment(key))
        ]
    if not expected or not isinstance(expected, list):
        return [FieldComparison(pointer, expected, actual, is_equal_value(expected, actual))]
    actual_items = actual if isinstance(actual, list) else []
    pairing = _pair_items(expected, actual_items)
    comparisons = [
        comparison
        for index, item in enumerate(expected)
        for comparison in compare_fields(
            item, actual_items[pairing[index]] if index in pairing else None, f"{pointer}/{index}"
        )
    ]
    paired_indexes = set(pairing.values())
    extra_items = [item for index, item in enumerate(actual_items) if index not in paired_indexes]
    return comparisons + [
        FieldComparison(f"{pointer}/{index}", None, item, False)
        for index, item in enumerate(extra_items, len(expected))
    ]


def _pair_items(expected_items: list[Any], actual_items: list[Any]) -> dict[int, int]:
    """Map the index of each expected item to that of a matching actual item or, failing that, the most similar."""
    indexes_by_leaf: defaultdict[Hashable, set[int]] = defaultdict(set)
    for index, item in enumerate(actual_items):
        for leaf in _iter_leaves(item):
            indexes_by_leaf[leaf].add(index)
    index_sets = [
        sorted((indexes_by_leaf[leaf] for leaf in set(_iter_leaves(item))), key=len) for item in expected_items
    ]
    pairing = _find_maximum_matching(
        len(expected_items),
        lambda index: set.intersection(*index_sets[index]) if index_sets[index] else set(range(len(actual_items))),
        lambda expected_index, actual_index: all(
            comparison.matches
            for comparison in compare_fields(expected_items[expected_index], actual_items[actual_index])
        ),
    )
    unmatched_indexes = set(range(len(actual_items))) - set(pairing.values())
    shared_leaf_counts = Counter(
        (expected_index, actual_index)
        for expected_index in range(len(expected_items))
        if expected_index not in pairing
        for indexes in index_sets[expected_index]
        if len(indexes) <= MAX_SHARED_VALUE_ITEMS
        for actual_index in sorted(indexes & unmatched_indexes)
    )
    for (expected_index, actual_index), _ in shared_leaf_counts.most_common():
        if expected_index not in pairing and actual_index in unmatched_indexes:
            pairing[expected_index] = actual_index
            unmatched_indexes.remove(actual_index)
    unpaired_indexes = [
        expected_index for expected_index in range(len(expected_items)) if expected_index not in pairing
    ]
    return pairing | dict(zip(unpaired_indexes, sorted(unmatched_indexes), strict=False))


def _iter_leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[Hashable]:
    """Yield the path and normalized value of each non-empty scalar. Paths omit list indexes."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _iter_leaves(child, (*path, key))
    elif isinstance(value, list):
        for child in value:
            yield from _iter_leaves(child, path)
    elif (leaf := normalize_for_matching(value) if isinstance(value, str) else value) not in (None, ""):
        scalar = _parse_scalar(leaf) if isinstance(leaf, str) else None
        yield path, leaf if scalar is None else scalar


def _find_maximum_matching(
    left_count: int, get_candidates: Callable[[int], set[int]], is_match: Callable[[int, int], bool]
) -> dict[int, int]:
    """Map left indexes to right indexes, by a breadth-first search for an augmenting path from each."""
    right_by_left: dict[int, int] = {}
    left_by_right: dict[int, int] = {}
    matched_indexes: set[int] = set()
    visited_indexes: set[int] = set()  # a failed search proves that no augmenting path leads through these

    def filter_matches(left_index: int, candidates: Iterable[int]) -> Iterator[int]:
        return (right_index for right_index in candidates if is_match(left_index, right_index))

    for start_index in range(left_count):
        queue, predecessors, unmatched_index = deque([start_index]), dict[int, int](), None
        while queue and unmatched_index is None:
            left_index = queue.popleft()
            candidates = get_candidates(left_index) - visited_indexes
            if (unmatched_index := next(filter_matches(left_index, candidates - matched_indexes), None)) is not None:
                predecessors[unmatched_index] = left_index
                matched_indexes.add(unmatched_index)
            else:
                for right_index in filter_matches(left_index, (candidates & matched_indexes).difference(predecessors)):
                    predecessors[right_index] = left_index
                    queue.append(left_by_right[right_index])
        if unmatched_index is None:
            visited_indexes.update(predecessors)
        while unmatched_index is not None:
            left_index = left_by_right[unmatched_index] = predecessors[unmatched_index]
            right_by_left[left_index], unmatched_index = unmatched_index, right_by_left.get(left_index)
    return right_by_left


def find_unmatched[A, B](
    left: Sequence[A], right: Sequence[B], is_match: Callable[[A, B], bool]
) -> tuple[list[A], list[B]]:
    """Return the items of `left` and `right` that a maximum bipartite matching leaves unmatched."""
    pairing = _find_maximum_matching(
        len(left),
        lambda _: set(range(len(right))),
        lambda left_index, right_index: is_match(left[left_index], right[right_index]),
    )
    matched_indexes = set(pairing.values())
    return (
        [item for index, item in enumerate(left) if index not in pairing],
        [item for index, item in enumerate(right) if index not in matched_indexes],
    )
