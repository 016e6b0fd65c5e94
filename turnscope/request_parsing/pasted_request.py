"""Parses pasted text: a request body of any supported API, a curl command, or messages as JSON or Python."""

import json
import re
from typing import Any

from turnscope.errors import UserError
from turnscope.json_values import JsonObject, NestingDepthError, parse_strict_json
from turnscope.python_source.parser import clean_pasted_text
from turnscope.request_parsing import curl_command, parse_request
from turnscope.request_parsing.parsed_request import ApiName, ParsedRequest, report_errors_at, require_type
from turnscope.request_parsing.python_request import MESSAGE_CLASS_ROLES, ROLE_ALIASES, parse_python_request

# Allows several images in base64. Python source has the lower limit of `clean_pasted_text`.
MAX_REQUEST_CHARACTERS = 20_000_000
MAX_MESSAGES = 10_000
# These match the end of a URL's path, or the name of an SDK's method.
API_PATTERNS: dict[ApiName, str] = {
    "chat_completions": r"chat[/.]completions(\.\w+)?$",
    "responses": r"[/.]responses(\.\w+)?$",
    "messages": r"[/.]messages(\.\w+)?$",
    "ollama": r"(/api/|\.|^)chat$",
}
NON_CHAT_PATH_PATTERN = r"(?<!chat)[/.](embeddings|embed|generate|completions)(\.create)?$"
# The blocks in which LangChain repeats an AIMessage's `tool_calls`, for Anthropic, Responses and its own format.
TOOL_CALL_BLOCK_TYPES = ("tool_use", "function_call", "tool_call")
ANTHROPIC_FIELDS = {"system", "stop_sequences", "anthropic_version", "output_config"}
ANTHROPIC_BLOCK_TYPES = ("tool_use", "tool_result", "thinking", "redacted_thinking")
OLLAMA_FIELDS = {"options", "format", "think", "keep_alive"}
OLLAMA_MESSAGE_FIELDS = {"images", "thinking", "tool_name"}
RESPONSES_TYPES = ("message", "function_call", "function_call_output", "input_text", "input_image", "output_text")


def parse_pasted_request(text: str) -> ParsedRequest:
    """Parse `text` without running it. The result has no URL or header, and only the names of unsupported fields."""
    if len(text) > MAX_REQUEST_CHARACTERS:
        raise UserError(
            f"The text is longer than {MAX_REQUEST_CHARACTERS:,} characters. Remove some messages or images."
        )
    value, url_or_function = _decode_text(text)
    body = {"messages": value} if isinstance(value, list) else value
    if not isinstance(body, dict):
        raise UserError("The text is not a request body or a list of messages. Paste one of those.")
    if isinstance(body.get("body"), dict):  # a line of a Batch API file
        body, url_or_function = body["body"], str(body.get("url", ""))
    if "role" in body:
        body = {"messages": [body]}
    if "contents" in body:
        raise UserError("Gemini's request format cannot be pasted. Paste the messages as a list instead.")
    if isinstance(messages := body.get("messages"), list):
        messages = [_convert_message(index, message) for index, message in enumerate(messages)]
        has_calls = any(message.get("tool_calls") for message in messages)
        body = body | {"messages": [_flatten_reply_content(message, has_calls) for message in messages]}
    path = url_or_function.partition("?")[0].rstrip("/")
    if match := re.search(NON_CHAT_PATH_PATTERN, path):
        raise UserError(f"This is a request for `{match[1]}`, not for a chat. Paste a request that has messages.")
    api = next((api for api, pattern in API_PATTERNS.items() if re.search(pattern, path)), None) or _detect_api(body)
    if api == "responses" and "input" not in body:
        body["input"] = body.pop("messages", None)
    # A message can hold many tool results, so the count is checked again after parsing.
    _validate_message_count(len(_list_objects(body.get("messages") or body.get("input"))))
    request = parse_request(api, body)
    _validate_message_count(len(request.messages))
    if unsupported_paths := [
        path for path in request.unsupported_fields if path.startswith(("messages[", "input[", "system ("))
    ]:
        raise UserError(
            f"The request's `{unsupported_paths[0][:80]}` is not supported. Remove it, and paste the request again."
        )
    request.unsupported_fields = dict.fromkeys([*request.unsupported_fields, *request.sampling])
    if request.previous_response_id:
        request.unsupported_fields["previous_response_id"] = None
    # Most APIs default `stream` to false, but the pages stream unless it is explicitly false.
    request.settings = request.settings.model_copy(update={"stream": body.get("stream") is not False})
    return request


def get_response_schema(request: ParsedRequest) -> str:
    """Return the JSON Schema of the request's `response_format` as text, or "" if it has none."""
    return json.dumps(request.response_schema, indent=2, ensure_ascii=False) if request.response_schema else ""


def _validate_message_count(message_count: int) -> None:
    if message_count > MAX_MESSAGES:
        raise UserError(f"The request has {message_count:,} messages; the limit is {MAX_MESSAGES:,}.")


def _decode_text(text: str) -> tuple[Any, str]:
    """Return the JSON value in `text`, and the URL or function that it is sent to, if that is stated."""
    text, url_or_function = text.removeprefix("\ufeff").replace("\r\n", "\n"), ""
    if fence_match := re.fullmatch(r"\s*+```\w*+(\n.*)```", text.rstrip(), re.DOTALL):
        text = fence_match[1]
    if not text.strip():
        raise UserError("The text is empty. Paste a request body, a curl command or a list of messages.")
    command_match = curl_command.COMMAND_PATTERN.search(text.lstrip())
    # After triple quotes, the command is part of a message in Python source.
    if command_match and not re.search("'''|\"\"\"", command_match.string[: command_match.start()]):
        url_or_function, text = curl_command.parse_curl_command(text.lstrip())
    try:
        return parse_strict_json(text), url_or_function
    except NestingDepthError as error:
        raise UserError(f"The request is refused because {error}. Flatten it.") from None
    except (ValueError, TypeError) as error:
        if url_or_function:
            raise UserError(f"The curl command's request body is not valid JSON: {error}. Correct it.") from None
    value, function_name = parse_python_request(clean_pasted_text(text))
    # A Python string can hold a lone surrogate, which cannot be stored or sent.
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace")), function_name


def _convert_message(index: int, message: Any) -> Any:
    """Convert LangChain's notations of a message to the Chat Completions one. An API's own message is unchanged."""
    with report_errors_at(f"messages[{index}]"):
        match message:
            case str():
                return {"role": "user", "content": message}
            case [str(role), content]:
                message = {"role": role, "content": content}
            case {"lc": _, "id": [*_, str(class_name)], "kwargs": dict(fields)} if class_name in MESSAGE_CLASS_ROLES:
                message = fields | {"role": MESSAGE_CLASS_ROLES[class_name]}
            case {"type": str(role), "data": dict(fields)}:
                message = {"role": role} | fields
            case {"type": str(role)} if role in ROLE_ALIASES:
                message = {"role": role} | message
        if "role" not in require_type(message, dict):
            return message
        message = message | {"role": ROLE_ALIASES.get(message["role"], message["role"])}
        if isinstance(content := message.get("content_blocks") or message.get("content"), list):
            message["content"] = list(map(_convert_block, content))
        if isinstance(calls := message.get("tool_calls"), list):
            message["tool_calls"] = list(map(_convert_tool_call, calls))
        return message


def _flatten_reply_content(message: JsonObject, has_calls: bool) -> JsonObject:
    """Move the reasoning blocks of an AIMessage to `reasoning_content`, and remove the blocks that repeat its calls.

    `has_calls` is whether any message has `tool_calls`. If not, thinking blocks are kept for the Anthropic parser.
    """
    if message.get("role") != "assistant" or not isinstance(message.get("content"), list):
        return message
    content, reasoning_texts = [], list[object]()
    reasoning_types = ("reasoning", "thinking", "redacted_thinking") if has_calls else ("reasoning",)
    for block in message["content"]:
        block_type = block.get("type") if isinstance(block, dict) else None
        if block_type in reasoning_types:
            summary_texts = [part.get("text") for part in _list_objects(block.get("summary"))]
            reasoning_texts += filter(None, [block.get(block_type), *summary_texts])
        elif not (block_type in TOOL_CALL_BLOCK_TYPES and message.get("tool_calls")):
            content.append(block)
    reasoning_field = {"reasoning_content": "\n\n".join(map(str, reasoning_texts))} if reasoning_texts else {}
    return message | {"content": content} | reasoning_field


def _convert_block(block: Any) -> Any:
    match block:
        case {"type": "image", "url": url}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "image", "base64": data, "mime_type": media_type}:
            return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}
    return block


def _convert_tool_call(call: Any) -> Any:
    match call:
        case {"name": name, "args": arguments}:
            return {"id": call.get("id"), "function": {"name": name, "arguments": arguments}}
    return call


def _detect_api(body: JsonObject) -> ApiName:
    """Identify the API by a field that is unique to it. Without such a field, return Chat Completions."""
    messages = _list_objects(body.get("messages"))
    blocks = [block for message in messages for block in _list_objects(message.get("content"))]
    calls = [call for message in messages for call in _list_objects(message.get("tool_calls"))]
    if "input" in body or any(item.get("type") in RESPONSES_TYPES for item in [*messages, *blocks]):
        return "responses"
    if not calls and (
        body.keys() & ANTHROPIC_FIELDS
        or any(block.get("type") in ANTHROPIC_BLOCK_TYPES or "source" in block for block in blocks)
        or any("input_schema" in tool for tool in _list_objects(body.get("tools")))
        or any("budget_tokens" in thinking for thinking in _list_objects([body.get("thinking")]))
    ):
        return "messages"
    if (
        body.keys() & OLLAMA_FIELDS
        or any(message.keys() & OLLAMA_MESSAGE_FIELDS for message in messages)
        or any(not call.get("id") for call in calls)
    ):
        return "ollama"
    return "chat_completions"


def _list_objects(value: object) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
