"""The values extracted from one chunk, as a tree that knows each value's position in the document."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from turnscope.extraction.grounding.number_parser import Span
from turnscope.extraction.grounding.span_alignment import Location
from turnscope.extraction.grounding.verification import locate_values
from turnscope.extraction.run_data import ChunkResult
from turnscope.json_schema.normalization import NormalizedSchema
from turnscope.json_schema.pointer import format_pointer_segment


@dataclass(eq=False)
class ValueNode:
    """A JSON value. `content` is a scalar, or a list or dict of nodes. Treat it as immutable."""

    content: Any
    chunk_span: Span  # of the last chunk that contributed to this node
    location: Location | None = None  # in document offsets; only for a scalar that occurs in the text
    alternatives: list[Any] = field(default_factory=list)  # the conflicting values of other chunks

    def get_value(self) -> Any:
        if isinstance(self.content, dict):
            return {name: child.get_value() for name, child in self.content.items()}
        return [item.get_value() for item in self.content] if isinstance(self.content, list) else self.content

    def iter_leaves(self, field_path: str = "") -> Iterator[tuple[str, ValueNode]]:
        """Yield each non-empty scalar with its field path, in which `*` stands for a list index."""
        if isinstance(self.content, dict):
            for name, child in self.content.items():
                yield from child.iter_leaves(field_path + format_pointer_segment(name))
        elif isinstance(self.content, list):
            for item in self.content:
                yield from item.iter_leaves(f"{field_path}/*")
        elif self.content not in (None, ""):
            yield field_path, self

    @cached_property
    def unshared_locations(self) -> list[tuple[str, Location]]:
        """The field path and location of each scalar whose occurrence no other record shares."""
        return [
            (field_path, leaf.location)
            for field_path, leaf in self.iter_leaves()
            if leaf.location and not leaf.location.is_shared
        ]

    @cached_property
    def extent(self) -> Span | None:
        """The span that covers `unshared_locations`."""
        spans = [location.span for _, location in self.unshared_locations]
        return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None


def build_value_tree(chunk_result: ChunkResult, schema: NormalizedSchema, text: str) -> ValueNode:
    offset = chunk_result.span[0]
    locations = locate_values(chunk_result.value, schema, text[slice(*chunk_result.span)])

    def build_node(value: Any, pointer: str) -> ValueNode:
        if isinstance(value, dict):
            value = {name: build_node(child, pointer + format_pointer_segment(name)) for name, child in value.items()}
        elif isinstance(value, list):
            value = [build_node(item, f"{pointer}/{index}") for index, item in enumerate(value)]
        if location := locations.get(pointer):
            location = location._replace(span=(location.span[0] + offset, location.span[1] + offset))
        return ValueNode(value, chunk_result.span, location)

    return build_node(chunk_result.value, "")


def find_last_record_offset(node: ValueNode, min_offset: int) -> int | None:
    """Return the earliest offset, from `min_offset` on, at which the last record of one of the lists starts."""
    if isinstance(node.content, dict):
        offsets = [find_last_record_offset(child, min_offset) for child in node.content.values()]
        return min((offset for offset in offsets if offset is not None), default=None)
    if not (isinstance(node.content, list) and node.content):
        return None
    last_item: ValueNode = node.content[-1]
    if not (isinstance(last_item.content, dict | list) and last_item.extent):
        return None
    start, end = last_item.extent
    if start >= min_offset:
        return start
    # This record is too long to repeat, but the model may have omitted an incomplete one after it.
    return find_last_record_offset(last_item, min_offset) or (end if end >= min_offset else None)


def build_comparison_key(value: Any) -> str:
    """Return a key that ignores case, spacing and the difference between 1 and 1.0."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return " ".join(json.dumps(value, ensure_ascii=False, sort_keys=True).casefold().split())
