"""Find the list items that two overlapping chunks both extracted, by their position in the document."""

from collections.abc import Iterable
from itertools import product

from turnscope.extraction.chunk_values import ValueNode, build_comparison_key
from turnscope.extraction.grounding.number_parser import Span

type IndexPairs = dict[int, int]  # an item's index in the earlier list, by its index in the later list


def is_overlapping(first_span: Span, second_span: Span) -> bool:
    return first_span[0] < second_span[1] and second_span[0] < first_span[1]


def is_border_ambiguous(earlier_items: list[ValueNode], later_items: list[ValueNode], overlap: Span) -> bool:
    """Return whether the items' positions are insufficient to determine which of them are in `overlap`.

    That is so if an item near the border does not occur in the text, or occurs more often than it was extracted.
    """
    earlier_border_items = _get_border_items(reversed(earlier_items), overlap)
    later_border_items = _get_border_items(later_items, overlap)
    inner_items = [
        item for item in [*earlier_items, *later_items] if item.extent and is_overlapping(item.extent, overlap)
    ]
    return (
        overlap[0] < overlap[1]
        and bool(earlier_border_items and later_border_items)
        and not all(map(_has_certain_position, [*earlier_border_items, *later_border_items, *inner_items]))
    )


def match_by_position(earlier_items: list[ValueNode], later_items: list[ValueNode], overlap: Span) -> IndexPairs:
    """Pair the items that have a field at the same position in `overlap`, and the halves of a record cut by it."""
    earlier_candidates, later_candidates = (
        [
            (index, locations)
            for index, item in enumerate(items)
            if item.extent and is_overlapping(item.extent, overlap)
            if (locations := [entry for entry in item.unshared_locations if is_overlapping(entry[1].span, overlap)])
        ]
        for items in (earlier_items, later_items)
    )
    scored_pairs = []
    for (earlier_index, earlier_locations), (later_index, later_locations) in product(
        earlier_candidates, later_candidates
    ):
        certainty_flags = [
            earlier_location.is_certain and later_location.is_certain
            for (earlier_path, earlier_location), (later_path, later_location) in product(
                earlier_locations, later_locations
            )
            if earlier_path == later_path and is_overlapping(earlier_location.span, later_location.span)
        ]
        earlier_item, later_item = earlier_items[earlier_index], later_items[later_index]
        if not certainty_flags or _are_distinct(earlier_item, later_item, overlap):
            continue
        # If both positions of a field are certain and differ, a match of an uncertain one is a coincidence.
        certain_fields = _get_certain_fields(earlier_item) & _get_certain_fields(later_item)
        if any(certainty_flags) or certain_fields.isdisjoint(_get_scalar_fields(earlier_item)):
            scored_pairs.append((-sum(certainty_flags), -len(certainty_flags), earlier_index, later_index))
    pairs: IndexPairs = {}
    for *_, earlier_index, later_index in sorted(scored_pairs):
        if later_index not in pairs and earlier_index not in pairs.values():
            pairs[later_index] = earlier_index
    if not pairs and _are_complementary(earlier_items[-1], later_items[0], overlap):
        pairs[0] = len(earlier_items) - 1
    return pairs


def match_by_count(
    earlier_items: list[ValueNode], later_items: list[ValueNode], overlap_count: int
) -> IndexPairs | None:
    """Pair the last `overlap_count` earlier items with the first `overlap_count` later ones.

    Return None if their values differ, or if the pairs contradict the items' unambiguous positions.
    """
    if overlap_count > min(len(earlier_items), len(later_items)):
        return None
    pairs = {index: len(earlier_items) - overlap_count + index for index in range(overlap_count)}
    earlier_indexes = {
        (field_path, location.span): index
        for index, item in enumerate(earlier_items)
        for field_path, location in item.unshared_locations
        if location.is_certain
    }
    contradicts_positions = any(
        earlier_indexes.get((field_path, location.span)) not in (None, pairs.get(index))
        for index, item in enumerate(later_items)
        for field_path, location in item.unshared_locations
        if location.is_certain
    )
    has_difference = any(
        _get_differing_spans(earlier_items[earlier_index], later_items[later_index])
        for later_index, earlier_index in pairs.items()
    )
    return None if has_difference or contradicts_positions else pairs


def _get_certain_fields(item: ValueNode) -> set[str]:
    return {field_path for field_path, location in item.unshared_locations if location.is_certain}


def _has_certain_position(item: ValueNode) -> bool:
    """Return whether each position of `item` is certain, or in the same line as one that is."""
    has_uncertain_position = any(
        location.is_detached and not location.is_certain for _, location in item.unshared_locations
    )
    return bool(_get_certain_fields(item)) and not has_uncertain_position


def _get_border_items(items: Iterable[ValueNode], overlap: Span) -> list[ValueNode]:
    """Return the `items`, which start at the border, up to the first that is certainly outside `overlap`."""
    border_items = []
    for item in items:
        if _get_certain_fields(item) and item.extent and not is_overlapping(item.extent, overlap):
            break
        border_items.append(item)
    return border_items


def _get_scalar_fields(item: ValueNode) -> dict[str, ValueNode]:
    return {field_path: leaf for field_path, leaf in item.iter_leaves() if "/*" not in field_path}


def _get_differing_spans(earlier_item: ValueNode, later_item: ValueNode) -> list[tuple[Span, Span]]:
    """Return the two spans of each field for which the items copy different parts of the text."""
    later_fields = _get_scalar_fields(later_item)
    return [
        (leaf.location.span, other_leaf.location.span)
        for field_path, leaf in _get_scalar_fields(earlier_item).items()
        if leaf.location and (other_leaf := later_fields.get(field_path)) and other_leaf.location
        if not is_overlapping(leaf.location.span, other_leaf.location.span)
        and build_comparison_key(leaf.content) != build_comparison_key(other_leaf.content)
    ]


def _are_distinct(earlier_item: ValueNode, later_item: ValueNode, overlap: Span) -> bool:
    """Return whether one field has a value before `overlap` and another after it."""
    return any(
        earlier_span[1] <= overlap[0] and later_span[0] >= overlap[1]
        for earlier_span, later_span in _get_differing_spans(earlier_item, later_item)
    )


def _are_complementary(earlier_item: ValueNode, later_item: ValueNode, overlap: Span) -> bool:
    """Return whether `earlier_item` starts before `overlap`, and `later_item` has none of its located fields."""
    if not (
        isinstance(earlier_item.content, dict)
        and isinstance(later_item.content, dict)
        and earlier_item.extent
        and later_item.extent
    ):
        return False
    earlier_fields, later_fields = (
        {field_path for field_path, leaf in _get_scalar_fields(item).items() if leaf.location}
        for item in (earlier_item, later_item)
    )
    return bool(earlier_fields) and earlier_item.extent[0] < overlap[0] and earlier_fields.isdisjoint(later_fields)
