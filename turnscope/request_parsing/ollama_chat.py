"""Parses a request to Ollama's /api/chat."""

from collections import defaultdict, deque

from turnscope.json_values import JsonObject
from turnscope.request_parsing.chat_completions import parse_tools
from turnscope.request_parsing.parsed_request import (
    ParsedRequest,
    build_image_block,
    build_text_block,
    discard_fields,
    pop_object,
    pop_objects,
    report_errors_at,
    require_type,
)

# Options that configure how the server loads a model.
RUNNER_OPTIONS = ("num_ctx", "num_batch", "num_gpu", "num_thread", "num_keep", "main_gpu", "numa", "use_mmap")
# Ollama sends images without a media type. These are the formats' signatures, in base64.
MEDIA_TYPES_BY_SIGNATURE = {"/9j/": "image/jpeg", "R0lG": "image/gif", "UklG": "image/webp"}


class _PendingCalls:
    """The last reply's tool calls that have no result yet. A result need not have a call ID in this API."""

    def __init__(self) -> None:
        self._ids_by_index: dict[int, str] = {}
        self._indexes_by_key: dict[tuple[str, object], deque[int]] = defaultdict(deque)

    def set_calls(self, calls: list[tuple[str, str, object]]) -> None:
        self._ids_by_index.clear()
        self._indexes_by_key.clear()
        for index, (call_id, name, _) in enumerate(calls):
            self._ids_by_index[index] = call_id
            for key in _list_lookup_keys(call_id, name):
                self._indexes_by_key[key].append(index)

    def pop_call_id(self, call_id: object, name: object) -> str | None:
        """Remove the first call with `call_id`, or else with `name`, or else any. Return its ID."""
        for key in _list_lookup_keys(call_id, name):
            indexes = self._indexes_by_key[key]
            while indexes:
                if pending_id := self._ids_by_index.pop(indexes.popleft(), None):
                    return pending_id
        return None


def _list_lookup_keys(call_id: object, name: object) -> list[tuple[str, object]]:
    return [("id", call_id), ("name", name), ("any", None)]


def parse_fields(fields: JsonObject, request: ParsedRequest) -> None:
    """Move each supported field from `fields` to `request`."""
    discard_fields(fields, ("keep_alive", "truncate", "shift"), {"format": "", "logprobs": False, "top_logprobs": 0})
    pending_calls = _PendingCalls()
    for path, message in pop_objects(fields, "messages"):
        with report_errors_at(path):
            _parse_message(message, pending_calls, request)
    parse_tools(fields, request)
    with report_errors_at("format"):
        if (response_format := fields.pop("format", None)) == "json":
            request.options["response_format"] = {"type": "json_object"}
        elif response_format is not None:
            request.set_response_schema(response_format)
    options, think_option = pop_object(fields, "options"), fields.pop("think", None)
    discard_fields(options, RUNNER_OPTIONS, {"num_predict": -1, "mirostat": 0})
    discard_fields(options, (), {"num_predict": -2})  # like -1, no limit
    request.pop_sampling_fields(options)
    request.set_settings(
        stream=fields.pop("stream", True),
        max_tokens=options.pop("num_predict", None),
        reasoning=("medium" if think_option else "none") if isinstance(think_option, bool) else think_option,
        **{name: options.pop(name, None) for name in ("temperature", "top_p", "seed", "stop")},
    )
    request.unsupported_fields |= {f"options.{name}": value for name, value in options.items()}


def _parse_message(message: JsonObject, pending_calls: _PendingCalls, request: ParsedRequest) -> None:
    role, text = message["role"], require_type(message.get("content") or "", str)
    default_id = f"call_{len(request.messages)}"
    if role == "assistant":
        calls = [
            (call.get("id") or f"{default_id}_{index}", call["function"]["name"], call["function"].get("arguments"))
            for index, call in enumerate(require_type(message.get("tool_calls") or [], list))
        ]
        request.add_reply(text, calls, require_type(message.get("thinking") or "", str))
        pending_calls.set_calls(calls)
        return
    images = [require_type(image_base64, str) for image_base64 in require_type(message.get("images") or [], list)]
    blocks = [build_text_block(text)] if text else []
    blocks += [
        build_image_block(f"data:{MEDIA_TYPES_BY_SIGNATURE.get(image_base64[:4], 'image/png')};base64,{image_base64}")
        for image_base64 in images
    ]
    if role != "tool":
        request.add_message(role, blocks)
        return
    call_id, name = message.get("tool_call_id"), message.get("tool_name") or message.get("name")
    request.add_tool_result(pending_calls.pop_call_id(call_id, name) or call_id or default_id, blocks)
