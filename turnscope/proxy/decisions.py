"""Validates what the user typed for a paused call, and converts it to a Decision."""

import json
from typing import Any

from turnscope.errors import UserError
from turnscope.json_values import JsonObject, parse_strict_json
from turnscope.proxy.control_directory import Decision, PausedCall
from turnscope.proxy.encoders import ENCODERS
from turnscope.proxy.encoders.base import Reply, ReplyToolCall
from turnscope.request_parsing import parse_request
from turnscope.workspaces.workspace import Workspace

TOOL_CALLS_EXAMPLE = '[{"name": "get_weather", "arguments": {"city": "Oslo"}}]'


def get_history_field(paused_call: PausedCall) -> str:
    return "input" if paused_call.api == "responses" else "messages"


def build_request_decision(
    workspace: Workspace, paused_call: PausedCall, model: str, messages_text: str, tools_text: str
) -> Decision:
    """Edit the request. `model` is a configured `provider:model`, or a name for the upstream provider."""
    body = paused_call.body | {get_history_field(paused_call): _parse_json("The messages", messages_text)}
    if tools := _parse_json("The tools", tools_text.strip() or "[]"):
        body["tools"] = tools
    elif body.get("tools"):
        body = {
            name: value for name, value in body.items() if name not in ("tools", "tool_choice", "parallel_tool_calls")
        }
    parse_request(paused_call.api, body)
    configured_model = None
    if (model := model.strip()) != paused_call.model:
        if paused_call.is_forwarded and model and model.partition(":")[0] not in workspace.config.providers:
            body["model"] = model
        elif (spec := workspace.resolve_model(model)).needs_download:
            raise UserError(f"{spec.name} is not downloaded. Download it on the Models page, or choose another.")
        else:
            configured_model = spec.name
    return Decision(body=None if body == paused_call.body else body, model=configured_model)


def format_tool_calls(reply: Reply | None) -> str:
    """Return the reply's calls in the form that `build_reply_decision` reads."""
    calls = [{"name": call.name, "arguments": _parse_arguments(call)} for call in (reply.calls if reply else ())]
    return json.dumps(calls, ensure_ascii=False, indent=2) if calls else ""


def build_reply_decision(paused_call: PausedCall, text: str, calls_text: str) -> Decision:
    """Write the reply. Arguments given as a string are sent as they are, to test how the program handles bad JSON."""
    call_entries = _parse_json("The tool calls", calls_text.strip() or "[]")
    calls = []
    for entry in call_entries if isinstance(call_entries, list) else [call_entries]:
        if (
            not isinstance(entry, dict)
            or not isinstance(entry.get("name"), str)
            or entry.keys() - {"name", "arguments"}
        ):
            raise UserError(f"Each tool call must have only a name and arguments, as in {TOOL_CALLS_EXAMPLE}.")
        arguments = entry.get("arguments", {})
        arguments_text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        calls.append(ReplyToolCall(name=entry["name"], arguments=arguments_text))
    reply = Reply(text=text, calls=calls, finish_reason="tool_calls" if calls else "stop")
    if paused_call.reply and (paused_call.reply.text, format_tool_calls(paused_call.reply)) == (
        text,
        format_tool_calls(reply),
    ):
        return Decision()
    ENCODERS[paused_call.api](paused_call.model, paused_call.body).build_body(reply)
    return Decision(reply=reply)


def _parse_arguments(call: ReplyToolCall) -> JsonObject | str:
    try:
        return call.parse_arguments()
    except UserError:
        return call.arguments


def _parse_json(subject: str, text: str) -> Any:
    try:
        return parse_strict_json(text)
    except ValueError as error:
        raise UserError(f"{subject} are not valid JSON: {error}. Correct them and try again.") from None
