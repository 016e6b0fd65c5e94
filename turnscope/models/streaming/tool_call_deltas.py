"""Finds the boundaries between streamed tool calls, removes repeated fragments and calls, and parses the arguments."""

import json
from itertools import dropwhile, pairwise

from turnscope.json_values import parse_strict_json
from turnscope.models.model_step import ToolCallRecord


def starts_new_call(call: ToolCallRecord, call_id: str | None, name: str | None, fragment: str) -> bool:
    """Return whether a delta starts a new call, as opposed to continuing `call`."""
    if not name or not call.name:
        return False
    if name != call.name:
        return True
    has_new_id = bool(call_id and call.id and call_id != call.id)
    if not fragment.lstrip().startswith("{") and not (has_new_id and not fragment):
        return False
    # The name is repeated and an object starts: a new call if `call` is complete, else an object nested in it.
    last_fragment = next((text.rstrip() for text in reversed(call.fragments) if text.strip()), "")
    if not last_fragment:
        return has_new_id and not (fragment and not fragment.rstrip().endswith("}"))
    if call_id and call_id == call.id and last_fragment == "{}" == call.raw_arguments:
        return False  # {} was a placeholder for the arguments
    if has_new_id and not last_fragment.endswith((":", "[", ",")):
        return True
    return last_fragment.endswith("}") and bool(_canonicalize_json(call.raw_arguments))


def parse_tool_calls(calls: list[ToolCallRecord], is_complete: bool) -> list[ToolCallRecord]:
    """Parse each call's arguments. Drop a call that repeats an earlier one with the same id, or with no id."""
    unique_calls: list[ToolCallRecord] = []
    ids_by_content: dict[tuple[str, str], set[str]] = {}
    for call in calls:
        if is_complete and not _canonicalize_json(call.raw_arguments):
            call.fragments = _remove_repeated_fragments(call.fragments)
        _parse_arguments(call, is_complete)
        earlier_ids = ids_by_content.setdefault((call.name, json.dumps(call.args, sort_keys=True)), set())
        is_duplicate = call.id in earlier_ids if call.id else bool(earlier_ids)
        if call.args is None or not is_duplicate:
            unique_calls.append(call)
        if call.id:
            earlier_ids.add(call.id)
    return unique_calls


def _remove_repeated_fragments(fragments: list[str]) -> list[str]:
    """Handle servers that start with {}, send cumulative snapshots, or end by repeating the complete arguments."""
    content_fragments = list(dropwhile("{}".__eq__, filter(None, fragments))) or fragments[-1:]
    if not content_fragments:
        return fragments
    are_snapshots = all(
        next_fragment.startswith(previous_fragment) for previous_fragment, next_fragment in pairwise(content_fragments)
    )
    last_json = _canonicalize_json(content_fragments[-1])
    if last_json and (are_snapshots or last_json == _canonicalize_json("".join(content_fragments[:-1]))):
        return content_fragments[-1:]
    return content_fragments if _canonicalize_json("".join(content_fragments)) else fragments


def _canonicalize_json(text: str) -> str | None:
    """Return `text` with sorted keys and standard whitespace, or None if it is not valid JSON."""
    try:
        return json.dumps(parse_strict_json(text), sort_keys=True)
    except ValueError:
        return None


def _parse_arguments(call: ToolCallRecord, is_complete: bool) -> None:
    """Set `call.args`, or `call.error`, which may be sent to the model."""
    try:
        arguments = parse_strict_json(call.raw_arguments.strip() or ("{}" if is_complete else ""))
    except ValueError as error:
        call.error = f"The arguments are not valid JSON: {error}." if is_complete else "The call was cut off."
        return
    if not call.name:
        call.error = "The call names no tool."
    elif isinstance(arguments, dict):
        call.args = arguments
    else:
        call.error = "The arguments are not a JSON object."
