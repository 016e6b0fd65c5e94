"""Compares the options that the caller requested with the request body that was sent."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from turnscope.inspection.step_protocol import get_step_protocol
from turnscope.json_values import JsonObject
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.base import ApiProtocol

# The inspector displays these values.
type DifferenceKind = Literal["same", "renamed", "reshaped", "changed", "left out", "not followed", "added"]

RENAMED_REASON = "This provider's name for it."
RESHAPED_REASON = "This provider's own form of it."


@dataclass(frozen=True)
class OptionDifference:
    """`name` is empty for a field that was not requested, and `body_path` for an option that was not sent."""

    kind: DifferenceKind
    name: str = ""
    requested_value: Any = None
    body_path: str = ""
    sent_value: Any = None
    reason: str = ""


def get_requested_options(step: ModelStep) -> dict[str, Any]:
    """Return all the arguments of the call except the messages, under LangChain's names."""
    return {"model": step.model.partition(":")[2]} | step.settings.get_request_options() | step.options


def get_differences(step: ModelStep) -> list[OptionDifference]:
    """Return one entry for the messages, one for each requested option, and one for each other field of the body."""
    protocol = get_step_protocol(step)
    sent_fields = _flatten_body(step.body, protocol)
    extra_fields = _flatten_body(json.loads(step.settings.extra_body or "{}"), protocol)
    differences = [_compare_messages(step, protocol, sent_fields.pop(protocol.history_field, ()))]
    for name, value in get_requested_options(step).items():
        if name in protocol.url_options:
            differences.append(OptionDifference("renamed", name, value, "URL", value, "This API takes it in the URL."))
            continue
        path = next((path for path in (name, *protocol.option_paths.get(name, ())) if path in sent_fields), "")
        differences.append(_compare_option(step, name, value, path, sent_fields.pop(path, None), path in extra_fields))
    for path, value in sent_fields.items():
        if path in extra_fields:
            differences.append(OptionDifference("same", f"extra_body.{path}", extra_fields[path], path, value))
        else:
            option = next((name for name, paths in protocol.option_paths.items() if path in paths), path)
            reason = _get_adjustment_reason(step, option) or protocol.added_field_reasons.get(
                path, "LangChain's client adds it."
            )
            differences.append(OptionDifference("added", body_path=path, sent_value=value, reason=reason))
    return differences


def _compare_option(
    step: ModelStep, name: str, value: Any, path: str, sent_value: Any, is_in_extra_body: bool
) -> OptionDifference:
    reason = (
        "The extra body replaced it."
        if is_in_extra_body and sent_value != value
        else _get_adjustment_reason(step, name)
    )
    if name == "strict" and not reason and step.body.get("tools"):
        return OptionDifference("reshaped", name, value, get_step_protocol(step).strict_path, value, RESHAPED_REASON)
    if not path:
        return OptionDifference("left out", name, value, reason=reason or "It has no effect on this call.")
    if sent_value != value:
        kind: DifferenceKind = "changed" if reason else "reshaped"
        return OptionDifference(kind, name, value, path, sent_value, reason or RESHAPED_REASON)
    if name in step.ignored_options:
        return OptionDifference("not followed", name, value, path, sent_value, reason)
    if path != name:
        return OptionDifference("renamed", name, value, path, sent_value, RENAMED_REASON)
    return OptionDifference("same", name, value, path, sent_value)


def _compare_messages(step: ModelStep, protocol: ApiProtocol, history: Any) -> OptionDifference:
    """Compare the number of requested messages with the number of items in `history`."""
    if step.is_completion:
        return OptionDifference("reshaped", "messages", 1, "prompt", 1, "Text completion takes one string.")
    requested_count, sent_count = len(step.messages), len(history or ())
    kind: DifferenceKind = "same"
    if reason := _get_adjustment_reason(step, "messages"):
        kind = "changed"
    elif requested_count != sent_count:
        kind, reason = "reshaped", protocol.reshaped_history_reason
    elif protocol.history_field != "messages":
        kind, reason = "renamed", RENAMED_REASON
    return OptionDifference(kind, "messages", requested_count, protocol.history_field, sent_count, reason)


def _get_adjustment_reason(step: ModelStep, option: str) -> str:
    adjustment_messages = [adjustment.message for adjustment in step.adjustments if adjustment.affects_option(option)]
    return step.ignored_options.get(option) or " ".join(adjustment_messages)


def _flatten_body(body: JsonObject, protocol: ApiProtocol) -> dict[str, Any]:
    """Return the fields by dotted path, expanding each object in which `protocol` nests its options."""
    option_paths = (path for paths in protocol.option_paths.values() for path in paths)
    nested_fields = {path.partition(".")[0] for path in option_paths if "." in path}
    fields: dict[str, Any] = {}
    for name, value in body.items():
        if name in nested_fields and isinstance(value, dict):
            fields |= {f"{name}.{inner_name}": inner_value for inner_name, inner_value in value.items()}
        else:
            fields[name] = value
    return fields
