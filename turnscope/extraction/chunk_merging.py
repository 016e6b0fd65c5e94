"""Merge the values extracted from each chunk into the values of the document."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from turnscope.extraction import record_matching
from turnscope.extraction.chunk_values import ValueNode, build_comparison_key, build_value_tree
from turnscope.extraction.grounding.number_parser import Span
from turnscope.extraction.run_data import ChunkResult
from turnscope.json_schema.normalization import NormalizedSchema, SchemaVariant
from turnscope.json_schema.pointer import format_pointer_segment


class MergeResult(NamedTuple):
    values: Any
    conflicts: dict[str, list[Any]]  # the differing values by JSON Pointer, the selected one first
    ambiguous_overlaps: list[Span]  # spans whose records are ambiguous; extract each, then merge again


def merge_chunk_results(
    chunk_results: Sequence[ChunkResult],
    schema: NormalizedSchema,
    text: str,
    overlap_results: Sequence[ChunkResult] = (),
) -> MergeResult:
    """Merge `chunk_results`. Each of `overlap_results` was extracted from the overlap of two chunks alone."""
    trees = [build_value_tree(result, schema, text) for result in sorted(chunk_results, key=lambda result: result.span)]
    gap_offsets = [
        earlier_tree.chunk_span[1]
        for earlier_tree, later_tree in pairwise(trees)
        if earlier_tree.chunk_span[1] < later_tree.chunk_span[0]
    ]
    merger = _ChunkMerger(text, gap_offsets)
    root = merger.merge_nodes(trees, schema, {result.span: result.value for result in overlap_results})
    return MergeResult(root.get_value(), dict(_iter_conflicts(root, "")), sorted(merger.ambiguous_overlaps))


class _ChunkMerger:
    """In each method, `overlap_values` holds the value that each overlap alone has at the same schema location."""

    def __init__(self, text: str, gap_offsets: list[int]) -> None:
        self.text = text
        self.gap_offsets = gap_offsets  # where the text of a failed chunk starts; no record is joined across it
        self.ambiguous_overlaps: set[Span] = set()

    def merge_nodes(
        self, nodes: list[ValueNode], schema: NormalizedSchema, overlap_values: dict[Span, Any], is_item: bool = False
    ) -> ValueNode:
        """Merge `nodes`, which are in text order. With `is_item`, they are two versions of a list item or its field."""
        values_by_node = {node: node.get_value() for node in nodes}
        filled_nodes = [node for node in nodes if values_by_node[node] not in (None, "", [], *schema.defaults)]
        if len(filled_nodes) < 2:
            return (filled_nodes or [node for node in nodes if node.content is not None] or nodes)[0]
        variants = {schema.select_variant(values_by_node[node]) for node in filled_nodes}
        if len(variants) == 1 and (variant := variants.pop()):
            if variant.type == "array":
                return self.merge_lists(filled_nodes, variant, overlap_values)
            if variant.type == "object":
                return self.merge_records(filled_nodes, variant, overlap_values, is_item)
        return self.join_scalars(*filled_nodes) if is_item else _select_most_frequent(filled_nodes)

    def merge_records(
        self, nodes: list[ValueNode], variant: SchemaVariant, overlap_values: dict[Span, Any], is_item: bool
    ) -> ValueNode:
        nodes_by_field: dict[str, list[ValueNode]] = {}
        for node in nodes:
            for name, child in node.content.items():
                nodes_by_field.setdefault(name, []).append(child)
        overlap_records = {span: value for span, value in overlap_values.items() if isinstance(value, dict)}
        field_order = {name: index for index, name in enumerate(variant.fields)}
        fields = {
            name: self.merge_nodes(
                nodes_by_field[name],
                variant.get_child_schema(name),
                {span: record.get(name) or [] for span, record in overlap_records.items()},
                is_item,
            )
            for name in sorted(nodes_by_field, key=lambda name: field_order.get(name, len(field_order)))
        }
        return ValueNode(fields, nodes[-1].chunk_span)

    def merge_lists(self, nodes: list[ValueNode], variant: SchemaVariant, overlap_values: dict[Span, Any]) -> ValueNode:
        """Concatenate lists. An item that two chunks took from the same position counts once."""
        finished_items: list[ValueNode] = []
        open_items: list[ValueNode] = []  # from the previous chunk's first item on
        previous_end = -1
        for node in nodes:
            overlap = node.chunk_span[0], previous_end
            if open_items and not any(previous_end <= offset < overlap[0] for offset in self.gap_offsets):
                items = self.join_lists(open_items, node, variant.get_child_schema(0), overlap, overlap_values)
            else:
                items = [*open_items, *node.content]
            first_index = next(index for index, item in enumerate(items) if item.chunk_span == node.chunk_span)
            finished_items += items[:first_index]
            open_items, previous_end = items[first_index:], max(previous_end, node.chunk_span[1])
        items = finished_items + open_items
        if variant.constraints.get("uniqueItems"):
            items = list({repr(item.get_value()): item for item in items}.values())
        return ValueNode(items, nodes[-1].chunk_span)

    def join_lists(
        self,
        earlier_items: list[ValueNode],
        later_list: ValueNode,
        item_schema: NormalizedSchema,
        overlap: Span,
        overlap_values: dict[Span, Any],
    ) -> list[ValueNode]:
        later_items, overlap_items, index_pairs = later_list.content, overlap_values.get(overlap), None
        if record_matching.is_border_ambiguous(earlier_items, later_items, overlap):
            self.ambiguous_overlaps.add(overlap)
            if isinstance(overlap_items, list):
                index_pairs = record_matching.match_by_count(earlier_items, later_items, len(overlap_items))
        if index_pairs is None:
            index_pairs = record_matching.match_by_position(earlier_items, later_items, overlap)
        replacements: dict[int, list[ValueNode]] = {}
        unpaired_items: list[ValueNode] = []
        for later_index, item in enumerate(later_items):
            if (earlier_index := index_pairs.get(later_index)) is None:
                unpaired_items.append(item)
                continue
            has_overlap_item = isinstance(overlap_items, list) and len(overlap_items) == len(index_pairs)
            item_overlap_values = {overlap: overlap_values[overlap][len(replacements)]} if has_overlap_item else {}
            joined_item = self.merge_nodes([earlier_items[earlier_index], item], item_schema, item_overlap_values, True)
            replacements[earlier_index] = [*unpaired_items, replace(joined_item, chunk_span=later_list.chunk_span)]
            unpaired_items = []
        items = [
            item for index, earlier_item in enumerate(earlier_items) for item in replacements.get(index, [earlier_item])
        ]
        return items + unpaired_items

    def join_scalars(self, earlier: ValueNode, later: ValueNode) -> ValueNode:
        """Select one of two values of a list item's field, or join them if each chunk has a part of the text."""
        if not (earlier.location and later.location):
            return later if later.location else earlier
        (earlier_start, earlier_end), (later_start, later_end) = earlier.location.span, later.location.span
        if build_comparison_key(earlier.content) == build_comparison_key(later.content):
            return replace(later, alternatives=earlier.alternatives)
        if not record_matching.is_overlapping(earlier.location.span, later.location.span):
            if earlier_start >= later.chunk_span[0] and later_end > earlier.chunk_span[1]:
                return later  # only the later chunk has both candidates
            if later_end <= earlier.chunk_span[1] and earlier_start < later.chunk_span[0]:
                return earlier
            return replace(earlier, alternatives=[*earlier.alternatives, later.content])
        is_split_across_chunks = earlier_start < later_start and earlier_end < later_end
        if is_split_across_chunks and isinstance(earlier.content, str) and isinstance(later.content, str):
            location = later.location._replace(span=(earlier_start, later_end))
            return ValueNode(earlier.content + self.text[earlier_end:later_end], later.chunk_span, location)
        return later if later_end - later_start > earlier_end - earlier_start else earlier


def _select_most_frequent(nodes: list[ValueNode]) -> ValueNode:
    """Select one of the chunks' values for a field of the document, and record the others as its alternatives."""
    # A model often hallucinates a value that its chunk lacks. That does not conflict with a grounded value.
    grounded_nodes = [node for node in nodes if all(leaf.location for _, leaf in node.iter_leaves())]
    keyed_nodes = [(build_comparison_key(node.get_value()), node) for node in grounded_nodes or nodes]
    nodes_by_key = dict(reversed(keyed_nodes))
    selected_node, *other_nodes = (nodes_by_key[key] for key, _ in Counter(key for key, _ in keyed_nodes).most_common())
    return replace(selected_node, alternatives=[node.get_value() for node in other_nodes])


def _iter_conflicts(node: ValueNode, pointer: str) -> Iterator[tuple[str, list[Any]]]:
    if node.alternatives:
        yield pointer, [node.get_value(), *node.alternatives]
    elif isinstance(node.content, dict | list):
        for key, child in node.content.items() if isinstance(node.content, dict) else enumerate(node.content):
            yield from _iter_conflicts(child, pointer + format_pointer_segment(key))
