"""The mock server's responses in Anthropic's Messages API and in the Gemini API."""

import hashlib
import json
import re

MODELS_PER_PAGE = 20


def split_chunks(text):
    return text if isinstance(text, list) else re.findall(r"\s*\S+|\s+", text)


def create_signature(*signed_values):
    return hashlib.sha256(json.dumps(signed_values, sort_keys=True).encode()).hexdigest()  # also valid base64


def sign_anthropic_thinking(thinking, body, message_count):
    """Bind `thinking` to the model, system prompt, tools and first `message_count` messages, as Anthropic does."""
    prefix = body["model"], body.get("system"), body.get("tools"), body["messages"][:message_count]
    return create_signature(thinking, *prefix)


def format_anthropic_events(*events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events)


def format_gemini_events(*events):
    return "".join(f"data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n" for event in events)


def build_gemini_event(*parts, **candidate_fields):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, "index": 0, **candidate_fields}]}


def _iter_anthropic_blocks(reply, body):
    """Yield each content block as (complete block, block at the start of its stream, deltas)."""
    message_count = len(body["messages"])
    if reply.reasoning:
        signature = sign_anthropic_thinking(reply.reasoning, body, message_count)
        deltas = [{"type": "thinking_delta", "thinking": chunk} for chunk in split_chunks(reply.reasoning)]
        yield (
            {"type": "thinking", "thinking": reply.reasoning, "signature": signature},
            {"type": "thinking", "thinking": "", "signature": ""},
            [*deltas, {"type": "signature_delta", "signature": signature}],
        )
    if reply.text:
        deltas = [{"type": "text_delta", "text": chunk} for chunk in split_chunks(reply.text)]
        yield {"type": "text", "text": "".join(reply.text)}, {"type": "text", "text": ""}, deltas
    for index, (name, args) in enumerate(reply.calls):
        block = {"type": "tool_use", "id": f"toolu_{message_count}_{index}", "name": name, "input": args}
        chunks = split_chunks(args if isinstance(args, str) else json.dumps(args)) if args else [""]
        yield block, block | {"input": {}}, [{"type": "input_json_delta", "partial_json": chunk} for chunk in chunks]


def serialize_anthropic_message(reply, request):
    body = request.body
    stop_reasons = {"stop": "tool_use" if reply.calls else "end_turn", "length": "max_tokens"}
    stop_reason = stop_reasons.get(reply.finish_reason, reply.finish_reason)
    usage = dict(zip(("input_tokens", "output_tokens"), reply.usage or (), strict=False))
    message = {"type": "message", "id": "msg_1", "role": "assistant", "model": body["model"], "usage": usage}
    blocks = list(_iter_anthropic_blocks(reply, body))
    if not body.get("stream"):
        return [json.dumps(message | {"content": [block for block, _, _ in blocks], "stop_reason": stop_reason})], []
    initial_fields = {"content": [], "stop_reason": None, "usage": usage and usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": message | initial_fields}]
    for index, (_, initial_block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": initial_block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    final_usage = usage and {"output_tokens": usage["output_tokens"]}
    final_events = format_anthropic_events(
        {"type": "ping"},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": final_usage},
        {"type": "message_stop"},
    )
    return [format_anthropic_events(event) for event in events], [final_events]


def serialize_gemini_content(reply, request):
    """Return (chunks, final events). The first function call, or else a final empty text part, has the signature."""
    parts = [{"text": chunk, "thought": True} for chunk in split_chunks(reply.reasoning)]
    parts += [{"text": chunk} for chunk in split_chunks(reply.text)]
    signature = {"thoughtSignature": create_signature(request.model)}
    parts += [
        {"functionCall": {"name": name, "args": args}} | (signature if index == 0 else {})
        for index, (name, args) in enumerate(reply.calls)
    ]
    final_part = {"text": ""} | (signature if reply.reasoning and not reply.calls else {})
    finish_reason = {"stop": "STOP", "length": "MAX_TOKENS"}.get(reply.finish_reason, reply.finish_reason)
    metadata = {"modelVersion": request.model}
    if reply.usage:
        metadata["usageMetadata"] = {"promptTokenCount": reply.usage[0], "candidatesTokenCount": reply.usage[1]}
    if "streamGenerateContent" not in request.path:
        return [json.dumps(build_gemini_event(*parts, final_part, finishReason=finish_reason) | metadata)], []
    final_event = build_gemini_event(final_part, finishReason=finish_reason) | metadata
    return [format_gemini_events(build_gemini_event(part)) for part in parts], [format_gemini_events(final_event)]


def build_anthropic_model_page(model_names, query):
    start_index = model_names.index(query["after_id"]) + 1 if "after_id" in query else 0
    page_names = model_names[start_index : start_index + MODELS_PER_PAGE]
    return {
        "data": [{"id": name, "max_input_tokens": 200_000} for name in page_names],
        "has_more": start_index + len(page_names) < len(model_names),
        "last_id": page_names[-1] if page_names else None,
    }


def build_gemini_model_page(model_names, query):
    start_index = int(query.get("pageToken", 0))
    end_index = start_index + MODELS_PER_PAGE
    models = [
        {
            "name": f"models/{name}",
            "inputTokenLimit": 200_000,
            "supportedGenerationMethods": ["predict" if name.startswith("veo") else "generateContent"],
        }
        for name in model_names[start_index:end_index]
    ]
    return {"models": models} | ({"nextPageToken": str(end_index)} if end_index < len(model_names) else {})
