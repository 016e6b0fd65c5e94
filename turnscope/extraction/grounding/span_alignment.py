"""Assign each value one of its occurrences, so that records follow the text's order and repeats get their own spans."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from turnscope.extraction.grounding.number_parser import Span
from turnscope.json_schema.pointer import format_pointer_segment

MAX_ANCHOR_CANDIDATES = 8
MAX_ADJACENT_CHARACTERS = 500
_SENTENCE_SEPARATORS = ("\n", ". ", "。", ";", "；")

type _MatchKey = tuple[Span, int]


class Location(NamedTuple):
    span: Span
    is_shared: bool  # several records use one occurrence, such as a date in a heading
    is_certain: bool  # the text has no other occurrence that the value could refer to
    is_detached: bool  # it is in another line or sentence than the value that located its record


@dataclass
class _Leaf:
    index: int  # in the order of the values
    pointer: str
    field_path: str  # the pointer without list indexes
    matches: list[Span]

    @property
    def match_key(self) -> _MatchKey:
        """A key that is equal for leaves that compete for the same occurrences."""
        return self.matches[0], len(self.matches)


def align_values(values: Any, matches_by_pointer: dict[str, list[Span]], text: str) -> dict[str, Location]:
    """Return a location for each pointer in `matches_by_pointer`, whose spans must be sorted and non-empty."""
    leaves_by_record: dict[tuple[str, str], list[_Leaf]] = {}
    for index, (record_key, pointer, field_path) in enumerate(_iter_leaf_paths(values, ("", ""), "", "")):
        if matches := matches_by_pointer.get(pointer):
            leaves_by_record.setdefault(record_key, []).append(_Leaf(index, pointer, field_path, matches))
    all_leaves = [leaf for leaves in leaves_by_record.values() for leaf in leaves]
    _drop_enclosed_matches(all_leaves)
    aligner = _Aligner(text, all_leaves)
    for (list_path, _), leaves in leaves_by_record.items():
        aligner.align_record(list_path, leaves)
    return aligner.locations


def _drop_enclosed_matches(leaves: list[_Leaf]) -> None:
    """Drop each match inside a longer value of the same field, such as "Tea" in "Iced Tea", unless none remains."""
    matches_by_field: dict[str, dict[_MatchKey, list[Span]]] = {}
    for leaf in leaves:
        matches_by_field.setdefault(leaf.field_path, {})[leaf.match_key] = leaf.matches
    for matches_by_key in matches_by_field.values():
        outer_spans, max_end = set(), -1
        for span in sorted(chain(*matches_by_key.values()), key=lambda span: (span[0], -span[1])):
            if span[1] > max_end:
                outer_spans.add(span)
                max_end = span[1]
        for key, matches in matches_by_key.items():
            matches_by_key[key] = [span for span in matches if span in outer_spans] or matches
    for leaf in leaves:
        leaf.matches = matches_by_field[leaf.field_path][leaf.match_key]


def _iter_leaf_paths(
    value: Any, record_key: tuple[str, str], pointer: str, field_path: str
) -> Iterator[tuple[tuple[str, str], str, str]]:
    """Yield each leaf's record, pointer and field path. A record is a list item, keyed by field path and pointer."""
    if isinstance(value, dict):
        for name, child in value.items():
            segment = format_pointer_segment(name)
            yield from _iter_leaf_paths(child, record_key, pointer + segment, field_path + segment)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            item_pointer, item_path = f"{pointer}/{index}", f"{field_path}/*"
            yield from _iter_leaf_paths(item, (item_path, item_pointer), item_pointer, item_path)
    else:
        yield record_key, pointer, field_path


class _Aligner:
    def __init__(self, text: str, leaves: list[_Leaf]) -> None:
        self.locations: dict[str, Location] = {}
        self._text = text
        self._use_counts = Counter(leaf.match_key for leaf in leaves)
        self._field_use_counts = Counter((leaf.field_path, leaf.match_key) for leaf in leaves)
        self._used_spans: dict[str, set[Span]] = {}  # by list path
        self._cursors: dict[str, int] = {}  # the end of each list's previous record, by list path
        self._field_orders: dict[tuple[str, str], bool] = {}  # whether the first field preceded the second in the text
        self._first_unused_indexes: Counter[tuple[str, _MatchKey]] = Counter()

    def align_record(self, list_path: str, leaves: list[_Leaf]) -> None:
        """Locate the least ambiguous of `leaves` after the list's previous record, and the others next to it."""
        used_spans = self._used_spans.setdefault(list_path, set())
        anchor_leaf, *other_leaves = sorted(
            leaves, key=lambda leaf: (self._is_shared(leaf), not self._is_certain(leaf), len(leaf.matches))
        )
        anchor_span = self._select_anchor_span(list_path, anchor_leaf, other_leaves)
        self._assign_span(anchor_leaf, anchor_span, anchor_span, used_spans)
        cursor = anchor_span[1]
        for leaf in other_leaves:
            span = self._find_nearest_span(list_path, leaf, anchor_span, anchor_leaf)
            if self._is_certain(leaf) and self._is_certain(anchor_leaf):
                self._field_orders[leaf.field_path, anchor_leaf.field_path] = span < anchor_span
                self._field_orders[anchor_leaf.field_path, leaf.field_path] = anchor_span < span
            self._assign_span(leaf, span, anchor_span, used_spans)
            cursor = cursor if self._is_separated(span, anchor_span) else max(cursor, span[1])
        self._cursors[list_path] = cursor

    def _is_shared(self, leaf: _Leaf) -> bool:
        return self._field_use_counts[leaf.field_path, leaf.match_key] > len(leaf.matches)

    def _is_certain(self, leaf: _Leaf) -> bool:
        return (
            not self._is_shared(leaf) and len(leaf.matches) <= self._field_use_counts[leaf.field_path, leaf.match_key]
        )

    def _assign_span(self, leaf: _Leaf, span: Span, anchor_span: Span, used_spans: set[Span]) -> None:
        used_spans.add(span)
        self.locations[leaf.pointer] = Location(
            span, self._is_shared(leaf), self._is_certain(leaf), self._is_separated(span, anchor_span)
        )

    def _select_anchor_span(self, list_path: str, leaf: _Leaf, other_leaves: list[_Leaf]) -> Span:
        used_spans, matches = self._used_spans[list_path], leaf.matches
        first_unused_span = self._find_first_unused_span(list_path, leaf)
        index = bisect_left(matches, (self._cursors.get(list_path, 0),))
        candidates = [span for span in matches[index : index + MAX_ANCHOR_CANDIDATES] if span not in used_spans]
        if self._is_certain(leaf) and not other_leaves:
            return first_unused_span
        best_span, best_count = first_unused_span, len(other_leaves) + 1  # used if the list is not in the text's order
        for span in candidates:
            separated_count = sum(
                self._is_separated(self._find_nearest_span(list_path, other_leaf, span, leaf), span)
                for other_leaf in other_leaves
            )
            if separated_count < best_count:
                best_span, best_count = span, separated_count
            if not separated_count or self._is_certain(leaf):
                break
        return best_span

    def _find_first_unused_span(self, list_path: str, leaf: _Leaf) -> Span:
        """Return the first match of `leaf` that the list has not used, or else the last one."""
        key = list_path, leaf.match_key
        index = self._first_unused_indexes[key]
        while index < len(leaf.matches) - 1 and leaf.matches[index] in self._used_spans[list_path]:
            index += 1
        self._first_unused_indexes[key] = index
        return leaf.matches[index]

    def _find_nearest_span(self, list_path: str, leaf: _Leaf, anchor_span: Span, anchor_leaf: _Leaf) -> Span:
        """Prefer an unused occurrence if there is one for each use, then one in the anchor's line or sentence."""
        used_spans = self._used_spans[list_path]
        span_in_order = self._find_first_unused_span(list_path, leaf) if self._is_certain(leaf) else None
        is_before = self._field_orders.get((leaf.field_path, anchor_leaf.field_path), leaf.index < anchor_leaf.index)
        has_own_occurrence = self._use_counts[leaf.match_key] <= len(leaf.matches)
        index = bisect_left(leaf.matches, anchor_span)
        return min(
            leaf.matches[max(index - 3, 0) : index + 3],
            key=lambda span: (
                has_own_occurrence and span in used_spans,
                self._is_separated(span, anchor_span),
                span in used_spans and not self._is_shared(leaf),
                span != span_in_order,
                bool(list_path) and self._is_separated(span, anchor_span) and (span < anchor_span) != is_before,
                anchor_span[0] <= span[0] < anchor_span[1],  # such as a name inside an e-mail address
                abs(span[0] - anchor_span[0]),
            ),
        )

    def _is_separated(self, span: Span, anchor_span: Span) -> bool:
        start, end = min(span[1], anchor_span[1]), max(span[0], anchor_span[0])
        return end - start > MAX_ADJACENT_CHARACTERS or any(
            separator in self._text[start:end] for separator in _SENTENCE_SEPARATORS
        )
