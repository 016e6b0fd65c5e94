"""Mock models: `accurate` answers correctly, `inaccurate` answers incorrectly, and `unauthorized` returns HTTP 401."""

import json

from tests.support.mock_model_server import MockReply, build_error_response

# Each value is (accurate answer, inaccurate answer).
ANSWERS_BY_KEYWORD = {
    "Australia": ("The capital of Australia is Canberra.", "The capital of Australia is Sydney, I think.")
}


def respond_as_mock_model(request, chunk_interval=0):
    model, last_message, body = request.body["model"], request.messages[-1], request.body
    is_inaccurate_model, prompt = model == "inaccurate", last_message["content"]
    if model == "unauthorized":
        return build_error_response(401, "No such key")
    if "meets_rubric" in json.dumps(body):
        return MockReply(json.dumps({"reason": "It names the city.", "meets_rubric": "Sydney" not in prompt}))
    if body.get("response_format") or body.get("format"):
        return MockReply(
            json.dumps({"name": "Mira Okafor", "guests": 5 if is_inaccurate_model else 4, "day": "Friday"}),
            chunk_interval=chunk_interval,
        )
    if last_message["role"] == "tool":
        return MockReply(f"The answer is {prompt}.", chunk_interval=chunk_interval)
    if tools := body.get("tools"):
        tool_name = tools[0]["function"]["name"]
        return MockReply(
            calls=[
                (
                    tool_name,
                    {"a": 123, "b": 74 if is_inaccurate_model else 47}
                    if tool_name == "multiply"
                    else {"item": "lanterns"},
                )
            ]
        )
    scripted_answer = next(
        (answers[is_inaccurate_model] for keyword, answers in ANSWERS_BY_KEYWORD.items() if keyword in prompt), None
    )
    return MockReply(
        scripted_answer or f"{model} has read {len(request.messages)} messages.", chunk_interval=chunk_interval
    )
