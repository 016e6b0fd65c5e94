"""Serializes a MockReply for Chat Completions, Completions and Responses, as (chunks, final events)."""

import json

from tests.support.mock_native_apis import split_chunks


def format_sse(*events):
    return "".join(
        f"data: {event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)}\n\n" for event in events
    )


def build_delta(finish_reason=None, **fields):
    return {"model": "m", "choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def _iter_tool_calls(reply, turn_index):
    for index, (name, args) in enumerate(reply.calls):
        yield index, f"call_{turn_index}_{index}", name, args if isinstance(args, str) else json.dumps(args)


def serialize_chat_completion(reply, request):
    body = request.body
    finish_reason = "tool_calls" if reply.calls and reply.finish_reason == "stop" else reply.finish_reason
    usage = reply.usage and {"prompt_tokens": reply.usage[0], "completion_tokens": reply.usage[1]}
    calls = list(_iter_tool_calls(reply, len(body["messages"])))
    if not body.get("stream"):
        message = {"role": "assistant", "content": "".join(reply.text), "reasoning_content": reply.reasoning or None}
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": args}}
            for _, call_id, name, args in calls
        ] or None
        choice = {"index": 0, "message": message, "finish_reason": finish_reason}
        return [json.dumps({"model": body["model"], "choices": [choice], "usage": usage})], []
    events = [build_delta(reasoning_content=chunk) for chunk in split_chunks(reply.reasoning)]
    events += [build_delta(role="assistant", content=chunk) for chunk in split_chunks(reply.text)]
    for index, call_id, name, args in calls:
        events.append(
            build_delta(tool_calls=[{"index": index, "id": call_id, "function": {"name": name, "arguments": ""}}])
        )
        events += [
            build_delta(tool_calls=[{"index": index, "function": {"arguments": chunk}}]) for chunk in split_chunks(args)
        ]
    final_events = [build_delta(finish_reason)]
    if usage and body.get("stream_options", {}).get("include_usage"):
        final_events.append({"choices": [], "usage": usage})
    model_field = {"model": body["model"]}
    return [format_sse(event | model_field) for event in events], [
        format_sse(*(event | model_field for event in final_events), "[DONE]")
    ]


def serialize_text_completion(reply, request):
    def build_event(text, finish_reason=None):
        choice = {"index": 0, "text": text, "logprobs": None, "finish_reason": finish_reason}
        return {"model": request.body["model"], "object": "text_completion", "choices": [choice]}

    token_counts = reply.usage and (*reply.usage, sum(reply.usage))
    usage = {
        "usage": token_counts
        and dict(zip(("prompt_tokens", "completion_tokens", "total_tokens"), token_counts, strict=True))
    }
    if not request.body.get("stream"):
        return [json.dumps(build_event("".join(reply.text), reply.finish_reason) | usage)], []
    final_event = build_event("", reply.finish_reason) | usage
    return [format_sse(build_event(chunk)) for chunk in split_chunks(reply.text)], [format_sse(final_event, "[DONE]")]


def serialize_response(reply, request):
    body, events, output = request.body, [], []
    if reply.reasoning:
        events += [
            {"type": "response.reasoning_summary_text.delta", "delta": chunk} for chunk in split_chunks(reply.reasoning)
        ]
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"})
    if reply.text:
        events += [{"type": "response.output_text.delta", "delta": chunk} for chunk in split_chunks(reply.text)]
        content = [{"type": "output_text", "text": "".join(reply.text), "annotations": []}]
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
    for _, call_id, name, args in _iter_tool_calls(reply, len(body["input"])):
        item, index_field = {"type": "function_call", "call_id": call_id, "name": name}, {"output_index": len(output)}
        events.append({"type": "response.output_item.added", "item": item | {"arguments": ""}} | index_field)
        events += [
            {"type": "response.function_call_arguments.delta", "delta": chunk} | index_field
            for chunk in split_chunks(args)
        ]
        output.append(item | {"arguments": args})
    status = "incomplete" if reply.finish_reason == "length" else "completed"
    response = {"id": "resp_1", "object": "response", "model": body["model"], "status": status, "output": output}
    response["incomplete_details"] = {"reason": "max_output_tokens"} if reply.finish_reason == "length" else None
    response["usage"] = reply.usage and {"input_tokens": reply.usage[0], "output_tokens": reply.usage[1]}
    if not body.get("stream"):
        return [json.dumps(response)], []
    return [format_sse(event) for event in events], [format_sse({"type": f"response.{status}", "response": response})]
