"""The order of a reply's text, tool calls and signed reasoning, for APIs that require them back in that order."""

from typing import Literal, NotRequired, TypedDict

from langchain_core.messages import AIMessage, BaseMessage

from turnscope.json_values import JsonObject
from turnscope.models.model_step import ModelStep

LAYOUT_KEY = "reply_layout"


class LayoutEntry(TypedDict):
    """One block of a reply. Text and arguments are not repeated here, so that an edit to the message takes effect."""

    type: Literal["text", "call", "reasoning"]
    fields: NotRequired[JsonObject]  # opaque fields to send back unchanged
    length: NotRequired[int]  # the character count of a text block
    id: NotRequired[str]  # the ID of a tool call
    text: NotRequired[str]  # set only by `restore_layout`


def append_layout_entry(step: ModelStep, entry: LayoutEntry) -> None:
    """Append `entry` to the step's layout, merging consecutive text entries that have no `fields`."""
    layout = step.provider_metadata.setdefault(LAYOUT_KEY, [])
    if layout and all(item["type"] == "text" and not item.get("fields") for item in (layout[-1], entry)):
        layout[-1]["length"] += entry["length"]
    else:
        layout.append(entry)


def is_generated_by(message: BaseMessage, model_name: str) -> bool:
    return bool(message.response_metadata.get("model") == model_name)


def restore_layout(message: AIMessage, model_name: str) -> list[LayoutEntry]:
    """Return entries for the current text and tool calls of `message`, with opaque fields only for `model_name`."""
    layout: list[LayoutEntry] = []
    if is_generated_by(message, model_name):
        layout = message.response_metadata.get(LAYOUT_KEY, [])
    text = message.text
    if sum(entry.get("length", 0) for entry in layout) != len(text):  # the text was edited, or has no layout
        layout = [entry for entry in layout if entry["type"] != "text"]
        text_index = next((index for index, entry in enumerate(layout) if entry["type"] == "call"), len(layout))
        layout.insert(text_index, {"type": "text", "length": len(text)})

    remaining_ids = dict.fromkeys(str(call["id"]) for call in message.tool_calls)
    entries: list[LayoutEntry] = []
    offset = 0
    for entry in layout:
        if entry["type"] == "text":
            if entry["length"] or entry.get("fields"):
                entries.append({**entry, "text": text[offset : offset + entry["length"]]})
            offset += entry["length"]
        elif entry["type"] == "reasoning":
            entries.append(entry)
        elif entry["id"] in remaining_ids:
            del remaining_ids[entry["id"]]
            entries.append(entry)
    return entries + [{"type": "call", "id": call_id} for call_id in remaining_ids]
