"""The documented rules of Anthropic's Messages API and the Gemini API, as pairs of (is_violated, message)."""

import re
from itertools import pairwise

from tests.support.mock_native_apis import create_signature, sign_anthropic_thinking

ANTHROPIC_FIELDS = {"model", "messages", "max_tokens", "system", "stream", "temperature", "top_p", "stop_sequences"}
ANTHROPIC_FIELDS |= {"tools", "tool_choice", "thinking", "output_config", "cache_control"}
ANTHROPIC_KEYWORDS = {"type", "title", "description", "properties", "required", "additionalProperties", "items"}
ANTHROPIC_KEYWORDS |= {"enum", "const", "anyOf", "format", "minItems", "$ref", "$defs"}
GEMINI_FIELDS = {"contents", "systemInstruction", "generationConfig", "tools", "toolConfig"}
GEMINI_CONFIG_FIELDS = {"temperature", "topP", "seed", "stopSequences", "maxOutputTokens", "thinkingConfig"}
GEMINI_CONFIG_FIELDS |= {"responseMimeType", "responseJsonSchema"}
GEMINI_KEYWORDS = (ANTHROPIC_KEYWORDS - {"const"}) | {"prefixItems", "maxItems", "minimum", "maximum"}


def iter_subschemas(schema):
    yield schema
    children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for child in [*children, schema.get("items"), schema.get("additionalProperties")]:
        if isinstance(child, dict):
            yield from iter_subschemas(child)


def _is_self_reference(schema, definition_name):
    return any(child.get("$ref") == f"#/$defs/{definition_name}" for child in iter_subschemas(schema))


def get_anthropic_blocks(message, block_type):
    content = message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [block for block in blocks if block["type"] == block_type]


def _check_anthropic_schemas(schemas):
    subschemas = [subschema for schema in schemas for subschema in iter_subschemas(schema)]
    object_schemas = [schema for schema in subschemas if schema.get("type") == "object"]
    definitions = [item for schema in schemas for item in schema.get("$defs", {}).items()]
    yield len(schemas) > 20, "Too many strict tools."
    yield any(schema.keys() - ANTHROPIC_KEYWORDS for schema in subschemas), "Unsupported schema keyword."
    yield any(schema.get("minItems", 0) > 1 for schema in subschemas), "minItems must be 0 or 1."
    yield any(schema.get("additionalProperties") is not False for schema in object_schemas), "Objects must be closed."
    yield any(_is_self_reference(schema, name) for name, schema in definitions), "Recursive schema."
    union_count = sum("anyOf" in schema or isinstance(schema.get("type"), list) for schema in subschemas)
    yield union_count >= 16, "Too many parameters with union types."
    optional_count = sum(
        len(schema.get("properties", {}).keys() - schema.get("required", ())) for schema in object_schemas
    )
    yield optional_count > 24, "Too many optional parameters."


def _check_anthropic_messages(body):
    messages = body["messages"]
    call_ids = [block["id"] for message in messages for block in get_anthropic_blocks(message, "tool_use")]
    yield not messages or messages[0]["role"] != "user", "The first message must be the user's."
    yield len(set(call_ids)) < len(call_ids), "tool_use ids must be unique."
    yield any(not re.fullmatch(r"[a-zA-Z0-9_-]+", call_id) for call_id in call_ids), "Invalid tool_use id."
    for index, (message, next_message) in enumerate(pairwise([*messages, {"content": []}])):
        yield message["role"] not in ("user", "assistant"), "Unexpected role."
        yield not message["content"], "Messages must have non-empty content."
        yield any(not block["text"].strip() for block in get_anthropic_blocks(message, "text")), "Empty text block."
        result_ids = {block["tool_use_id"] for block in get_anthropic_blocks(next_message, "tool_result")}
        yield {block["id"] for block in get_anthropic_blocks(message, "tool_use")} != result_ids, "Unmatched tool_use."
        for block in get_anthropic_blocks(message, "thinking"):
            yield block["signature"] != sign_anthropic_thinking(block["thinking"], body, index), "Invalid signature."


def check_anthropic_rules(request):
    body, tools = request.body, request.body.get("tools", ())
    thinking_config, sampling_fields = body.get("thinking", {}), {"temperature", "top_p"} & set(body)
    is_thinking = thinking_config.get("type") in ("enabled", "adaptive")
    is_tool_call_forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    output_format = body.get("output_config", {}).get("format")

    yield request.path != "/v1/messages", "Not found."
    yield request.headers.get("anthropic-version") != "2023-06-01", "anthropic-version is required."
    yield set(body) - ANTHROPIC_FIELDS, "Extra inputs are not permitted."
    yield "max_tokens" not in body, "max_tokens is required."
    yield is_tool_call_forced and is_thinking, "Thinking may not be enabled when tool_choice forces tool use."
    yield any(not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]) for tool in tools), "Invalid tool name."
    yield any(tool["input_schema"].keys() & {"anyOf", "oneOf", "allOf"} for tool in tools), "Top-level combinator."
    yield any(tool["input_schema"].get("type") != "object" for tool in tools), "input_schema must be an object."
    yield from _check_anthropic_messages(body)
    strict_schemas = [tool["input_schema"] for tool in tools if tool.get("strict")]
    yield from _check_anthropic_schemas(strict_schemas + ([output_format["schema"]] if output_format else []))
    if body["model"].startswith("claude-haiku-4"):
        yield (
            thinking_config.get("type") == "adaptive" or "effort" in body.get("output_config", {}),
            "No adaptive thinking.",
        )
        yield (
            len(sampling_fields) > 1 or body.get("temperature", 0) > 1 or (sampling_fields and is_thinking),
            "Invalid sampling.",
        )
        if is_thinking:
            yield not 1024 <= thinking_config["budget_tokens"] < body["max_tokens"], "Invalid budget_tokens."
            messages = body["messages"]
            turn_start = max(
                index
                for index, message in enumerate(messages)
                if message["role"] == "user" and not get_anthropic_blocks(message, "tool_result")
            )
            first_replies = messages[turn_start + 1 : turn_start + 2]
            yield any(reply["content"][0]["type"] != "thinking" for reply in first_replies), "Expected thinking first."
    else:
        yield sampling_fields, "This model takes no sampling settings."
        yield thinking_config.get("type") == "enabled", "Use adaptive thinking."
        yield body["messages"][-1]["role"] == "assistant", "This model does not support prefill."
        if body["model"].endswith("5-6"):
            yield is_tool_call_forced or thinking_config.get("type") == "disabled", "This model always thinks."


def get_gemini_parts(content, field):
    return [part for part in content["parts"] if field in part]


def get_gemini_functions(body):
    return [function for tool in body.get("tools", ()) for function in tool["functionDeclarations"]]


def _check_gemini_schema(schema):
    subschemas = list(iter_subschemas(schema))
    yield any(subschema.keys() - GEMINI_KEYWORDS for subschema in subschemas), "Unsupported schema keyword."
    yield any("$ref" in item and item.keys() - {"$ref", "$defs"} for item in subschemas), "$ref can have no siblings."
    for name, definition in schema.get("$defs", {}).items():
        required_schemas = [definition["properties"][field] for field in definition.get("required", ())]
        yield any(_is_self_reference(field, name) for field in required_schemas), "A required field is cyclic."


def check_gemini_rules(request):
    body, contents, functions = request.body, request.body["contents"], get_gemini_functions(request.body)
    generation_config, valid_signatures = body.get("generationConfig", {}), {create_signature(request.model), None}
    valid_signatures.add("skip_thought_signature_validator")

    yield not request.path.endswith((":generateContent", ":streamGenerateContent?alt=sse")), "Not found."
    yield (set(body) - GEMINI_FIELDS) | (set(generation_config) - GEMINI_CONFIG_FIELDS), "Unknown name."
    yield (
        "responseJsonSchema" in generation_config and generation_config.get("responseMimeType") != "application/json",
        "Invalid MIME type.",
    )
    yield any(not re.fullmatch(r"[a-zA-Z_][\w.:-]{0,63}", item["name"], re.ASCII) for item in functions), "Bad name."
    yield not contents or contents[0]["role"] != "user", "The first turn must be the user's."
    for schema in [
        generation_config.get("responseJsonSchema", {}),
        *(item.get("parametersJsonSchema", {}) for item in functions),
    ]:
        yield from _check_gemini_schema(schema)
    for content, next_content in pairwise([*contents, {"parts": []}]):
        call_parts = get_gemini_parts(content, "functionCall")
        response_parts = get_gemini_parts(next_content, "functionResponse")
        yield content["role"] not in ("user", "model") or not content["parts"], "Invalid content."
        yield {"text": ""} in content["parts"], "Empty text part."
        yield any(part.get("thoughtSignature") not in valid_signatures for part in content["parts"]), "Bad signature."
        yield call_parts and "thoughtSignature" not in call_parts[0], "Function call is missing a thought_signature."
        called_names = [part["functionCall"]["name"] for part in call_parts]
        yield called_names != [part["functionResponse"]["name"] for part in response_parts], "Unmatched function call."
        yield (
            any(not isinstance(part["functionResponse"]["response"], dict) for part in response_parts),
            "Invalid response.",
        )
    if request.model == "gemini-2.5-pro":
        thinking_config = generation_config.get("thinkingConfig", {})
        yield (
            "thinkingLevel" in thinking_config or thinking_config.get("thinkingBudget") == 0,
            "Invalid thinking configuration.",
        )
    else:
        yield {"temperature", "topP"} & set(generation_config), "This model has fixed sampling."
        yield contents[-1]["role"] == "model", "The final turn must be the user's."
