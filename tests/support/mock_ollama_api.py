"""Serializes a MockReply for Ollama's chat and generate endpoints, as (chunks, final events)."""

import json

from tests.support.mock_native_apis import split_chunks


def serialize_chat(reply, request):
    body = request.body

    def format_line(final_fields=None, **message):
        event = {
            "model": body["model"],
            "message": {"role": "assistant", "content": ""} | message,
            "done": bool(final_fields),
        }
        return json.dumps(event | (final_fields or {}), ensure_ascii=False) + "\n"

    calls = [{"function": {"name": name, "arguments": args}} for name, args in reply.calls]
    final_fields = {"done_reason": reply.finish_reason}
    if reply.usage:
        final_fields |= {"prompt_eval_count": reply.usage[0], "eval_count": reply.usage[1]}
    if body.get("stream") is False:
        return [format_line(final_fields, content="".join(reply.text), thinking=reply.reasoning, tool_calls=calls)], []
    lines = [format_line(thinking=chunk) for chunk in split_chunks(reply.reasoning)]
    lines += [format_line(content=chunk) for chunk in split_chunks(reply.text)] + [
        format_line(tool_calls=[call]) for call in calls
    ]
    return lines, [format_line(final_fields)]


def serialize_generate(reply, request):
    def format_line(text, **fields):
        return json.dumps({"model": request.body["model"], "response": text, "done": False} | fields) + "\n"

    final_fields = {"done": True, "done_reason": reply.finish_reason}
    final_fields |= dict(zip(("prompt_eval_count", "eval_count"), reply.usage or (), strict=False))
    if request.body.get("stream") is False:
        return [format_line("".join(reply.text), **final_fields)], []
    return [format_line(chunk) for chunk in split_chunks(reply.text)], [format_line("", **final_fields)]
