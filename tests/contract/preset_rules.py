"""The request rules of the vendors that have a preset. They are written independently of the presets."""

import re
from itertools import pairwise

MODELS = {
    "openrouter": "openai/gpt-4o-mini",
    "groq": "llama-3.3-70b-versatile",
    "mistral": "mistral-small-latest",
    "dashscope": "qwen3-32b",
    "moonshot": "kimi-k2.5",
    "xai": "grok-4",
    "vllm": "Qwen/Qwen3-8B",
    "lmstudio": "qwen/qwen3-8b",
    "llamacpp": "model.gguf",
}
COMMON_FIELDS = {
    *("model", "messages", "stream", "temperature", "top_p", "max_tokens", "stop", "reasoning_effort"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format"),
}
EXTRA_FIELDS = {"mistral": {"random_seed"}, "dashscope": {"seed", "stream_options", "enable_thinking"}}


def check_preset_rules(vendor, request):
    """Yield whether each rule is violated, with the vendor's error message."""
    body, messages = request.body, request.messages
    calls = [call for message in messages for call in message.get("tool_calls", ())]
    result_ids = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    function_names = [item["function"]["name"] for item in [*body.get("tools", ()), *calls]]
    tool_choice, format_type = body.get("tool_choice", "auto"), body.get("response_format", {}).get("type")
    is_tool_call_forced = tool_choice not in ("auto", "none")
    unknown_fields = set(body) - COMMON_FIELDS - EXTRA_FIELDS.get(vendor, {"seed", "stream_options"})

    yield unknown_fields, f"Extra inputs are not permitted: {unknown_fields}"
    yield sorted(call["id"] for call in calls) != sorted(result_ids), "Each tool call needs exactly one result."
    yield any(not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in function_names), "Invalid function name."
    yield "stream_options" in body and not body["stream"], "stream_options needs stream."
    yield format_type == "json_object" and "json" not in str(messages).lower(), "Messages must contain the word json."
    if vendor == "groq":
        yield format_type == "json_schema", "This model does not support response format `json_schema`."
    elif vendor == "mistral":
        yield any(not re.fullmatch("[a-zA-Z0-9]{9}", call["id"]) for call in calls), "Ids must have a length of 9."
        yield messages[-1]["role"] == "assistant", "Expected last role User or Tool."
        roles = [message["role"] for message in messages]
        yield {("tool", "user"), ("tool", "system")} & set(pairwise(roles)), "Unexpected role after role 'tool'."
    elif vendor == "dashscope":
        is_thinking = body.get("enable_thinking", True)
        yield is_thinking and not body["stream"], "enable_thinking must be set to false for non-streaming calls."
        yield is_thinking and is_tool_call_forced, "tool_choice does not support required or object in thinking mode."
    elif vendor == "moonshot":
        yield body.get("temperature", 1) != 1, "invalid temperature: only 1 is allowed for this model"
        yield body.get("top_p", 0.95) != 0.95, "invalid top_p: only 0.95 is allowed for this model"
        yield is_tool_call_forced, "tool_choice is incompatible with thinking enabled"
        yield (
            any(message.get("tool_calls") and not message.get("reasoning_content") for message in messages),
            "thinking is enabled but reasoning_content is missing in assistant tool call message",
        )
    elif vendor in ("lmstudio", "llamacpp"):
        yield isinstance(tool_choice, dict), "Invalid tool_choice type: 'object'."
        yield vendor == "lmstudio" and format_type == "json_object", "'response_format.type' must be 'json_schema'."
