"""Mocks of the hosted providers. Each rejects the requests that its vendor documents as invalid."""

import json
import re

from tests.contract import native_rules, preset_rules
from tests.support.mock_model_server import MockReply, build_error_response

API_KEY = "sk-contract-key"
COMMON_FIELDS = {"model", "stream", "temperature", "top_p", "tools", "tool_choice"}
CHAT_COMPLETIONS_FIELDS = COMMON_FIELDS | {"messages", "stream_options", "stop", "response_format", "reasoning_effort"}
RESPONSES_FIELDS = COMMON_FIELDS | {
    "input",
    "store",
    "include",
    "reasoning",
    "text",
    "max_output_tokens",
    "parallel_tool_calls",
}
ALLOWED_FIELDS = {
    "openai": RESPONSES_FIELDS,
    "azure": RESPONSES_FIELDS,
    "deepseek": CHAT_COMPLETIONS_FIELDS | {"max_tokens", "thinking"},
}
MODELS = {
    "openai": "gpt-6-luna",
    "azure": "gpt-6-luna",
    "deepseek": "deepseek-flash",
    "anthropic": "claude-sonnet-5",
    "gemini": "gemini-3.8-flash",
}
API_KEY_HEADERS = {"azure": "api-key", "anthropic": "x-api-key", "gemini": "x-goog-api-key"}
NATIVE_RULE_CHECKERS = {"anthropic": native_rules.check_anthropic_rules, "gemini": native_rules.check_gemini_rules}


def _get_functions(body):
    return [tool.get("function", tool) for tool in body.get("tools", ())]


def _get_response_format(body):
    response_format = body.get("response_format") or body.get("text", {}).get("format") or {}
    return response_format | response_format.get("json_schema", {})


def _violates_strict_mode(schema):
    properties = schema.get("properties", {})
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False or set(schema.get("required", ())) != set(properties)
    ):
        return True
    subschemas = [*properties.values(), *schema.get("anyOf", ()), *filter(None, [schema.get("items")])]
    return "default" in schema or "allOf" in schema or any(map(_violates_strict_mode, subschemas))


def _get_tool_results(messages):
    return {
        message.get("tool_call_id") or message["call_id"]: message.get("content", message.get("output"))
        for message in messages
        if _is_tool_result(message)
    }


def _is_tool_result(message):
    return message.get("role") == "tool" or message.get("type") == "function_call_output"


def _check_vendor_rules(vendor, request):
    body, messages, response_format = request.body, request.messages, _get_response_format(request.body)
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    calls += [message | {"id": message["call_id"]} for message in messages if message.get("type") == "function_call"]
    named_items = [
        *_get_functions(body),
        *(call.get("function", call) for call in calls),
        *([response_format] if "schema" in response_format else []),
    ]
    strict_schemas = [item.get("parameters") or item["schema"] for item in named_items if item.get("strict")]
    reasoning_effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")

    yield set(body) - ALLOWED_FIELDS[vendor], "Unknown parameter."
    yield any(not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", item["name"]) for item in named_items), "Invalid name."
    yield {call["id"] for call in calls} != set(_get_tool_results(messages)), "Each tool call needs exactly one result."
    yield any(map(_violates_strict_mode, strict_schemas)), "Invalid schema for strict mode."
    yield response_format.get("type") == "json_object" and "json" not in json.dumps(messages).lower(), "Mention JSON."
    yield "stream_options" in body and not body["stream"], "stream_options needs stream."
    if vendor == "deepseek":
        is_thinking = body.get("thinking", {}).get("type") != "disabled"
        omits_reasoning = any(
            message["role"] == "assistant" and "reasoning_content" not in message for message in messages
        )
        yield (
            is_thinking and body.get("tool_choice", "auto") not in ("auto", "none"),
            "No forced choice while thinking.",
        )
        yield is_thinking and "tools" in body and omits_reasoning, "reasoning_content must be passed back."
        yield response_format.get("type") == "json_schema", "This response_format type is unavailable."
        yield reasoning_effort not in (None, "low", "high", "max"), "Unknown effort."
    else:
        yield reasoning_effort != "none" and {"temperature", "top_p"} & set(body), "Unsupported parameter: temperature."
        yield body.get("max_output_tokens", 16) < 16, "max_output_tokens is below the minimum."
        yield (
            any(message.get("type") == "reasoning" and not message.get("encrypted_content") for message in messages),
            "Item not found.",
        )


def _get_last_tool_result(message):
    if "parts" in message:
        results = [
            part["functionResponse"]["response"] for part in native_rules.get_gemini_parts(message, "functionResponse")
        ]
    elif _is_tool_result(message):
        results = list(_get_tool_results([message]).values())
    else:
        results = [block["content"] for block in native_rules.get_anthropic_blocks(message, "tool_result")]
    return results[-1] if results else None


def _forces_tool_call(body):
    tool_choice = body.get("tool_choice") or body.get("toolConfig", {}).get("functionCallingConfig") or "auto"
    mode = tool_choice if isinstance(tool_choice, str) else tool_choice.get("type") or tool_choice["mode"]
    return mode.lower() not in ("auto", "none", "validated")


def _is_json_requested(body):
    return (
        _get_response_format(body)
        or "format" in body.get("output_config", {})
        or "responseMimeType" in body.get("generationConfig", {})
        or "one JSON object" in str(body.get("system"))
    )


def _build_reply(request):
    body, last_message_json = request.body, json.dumps(request.messages[-1])
    max_tokens = body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens")
    max_tokens = max_tokens or body.get("generationConfig", {}).get("maxOutputTokens")
    functions = native_rules.get_gemini_functions(body) if "contents" in body else _get_functions(body)
    function_names = [function["name"] for function in functions]
    if tool_result := _get_last_tool_result(request.messages[-1]):
        return MockReply(f"The result is {tool_result}.")
    if _is_json_requested(body):
        return MockReply('{"city": "Paris"}')
    if function_names == ["answer"]:
        return MockReply(calls=[("answer", {"city": "Paris"})])
    if function_names and ("times" in last_message_json or _forces_tool_call(body)):
        return MockReply(reasoning="A tool will do.", calls=[(function_names[0], {"a": 123, "b": 47})])
    if "story" in last_message_json and max_tokens and max_tokens < 200:
        return MockReply("word " * max_tokens, finish_reason="length", usage=(10, max_tokens))
    return MockReply("One two three.", hang="long story" in last_message_json)


def create_vendor_responder(vendor, model=None):
    """Return a `respond` function for the mock server that enforces the rules of `vendor` for `model`."""

    def respond_to_request(request):
        if request.headers.get(API_KEY_HEADERS.get(vendor, "authorization"), "").removeprefix("Bearer ") != API_KEY:
            return build_error_response(401, "Incorrect API key provided.")
        if request.model != (model or (MODELS | preset_rules.MODELS)[vendor]):
            return build_error_response(404, f"The model `{request.model}` does not exist.", code="model_not_found")
        if vendor in preset_rules.MODELS:
            rule_results = preset_rules.check_preset_rules(vendor, request)
        else:
            rule_results = (
                NATIVE_RULE_CHECKERS[vendor](request)
                if vendor in NATIVE_RULE_CHECKERS
                else _check_vendor_rules(vendor, request)
            )
        violations = [message for is_violated, message in rule_results if is_violated]
        if vendor == "mistral":  # it always reports usage, and the mock server reads this field to decide
            request.body["stream_options"] = {"include_usage": True}
        return build_error_response(400, " ".join(violations)) if violations else _build_reply(request)

    return respond_to_request
