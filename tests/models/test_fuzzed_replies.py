"""Parsing any response ends in a storable step or an error message, never in an unhandled exception."""

import itertools
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.recordings.test_recordings import iter_json_entries
from tests.support.mock_model_server import (
    MockReply,
    RawResponse,
    RecordedRequest,
)
from tests.support.mock_native_apis import serialize_anthropic_message, serialize_gemini_content
from tests.support.mock_ollama_api import serialize_chat
from tests.support.mock_openai_apis import format_sse, serialize_chat_completion, serialize_response
from turnscope.models.errors import ModelCallError
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols import CHAT_COMPLETIONS
from turnscope.models.streaming.event_parser import EventParser
from turnscope.models.streaming.response_builder import ResponseBuilder

MOCK_REPLY = MockReply(["<think>Hm", "</think>", "好 so"], reasoning="Well", calls=[("f", {"a": [1, "}"]}), ("g", {})])
REQUEST_BODY = {"model": "m", "messages": [], "input": [], "stream_options": {"include_usage": True}}
RESPONSE_ENCODERS = {
    "compatible": serialize_chat_completion,
    "openai": serialize_response,
    "ollama": serialize_chat,
    "anthropic": serialize_anthropic_message,
    "gemini": serialize_gemini_content,
}
INVALID_VALUES = [None, True, -1, 1.5, 2**70, 10**400, "", "x", "\ud83d", [], ["x"], [{}], {}, {"type": "x"}]


def split_randomly(body, data):
    boundaries = [0, *sorted(data.draw(st.sets(st.integers(0, len(body)), max_size=8))), len(body)]
    return [body[start:end] for start, end in itertools.pairwise(boundaries)]


def parse_events(chunks):
    parser, events = EventParser(CHAT_COMPLETIONS.response_fields), []
    try:
        for chunk in chunks:
            events.extend(parser.feed(chunk))
        events.extend(parser.finish(b"".join(chunks).decode("utf-8-sig", errors="replace")))
    except ModelCallError as error:
        events.append(str(error))
    return events


FRAMING_TOKENS = [
    b"data: ",
    b"event: ",
    b"error",
    b"ping",
    b":",
    b"\n",
    b"\r\n",
    b"\n\n",
    b"[DONE]",
    b"{",
    b"}",
    b"\xff",
]


@given(
    st.lists(st.sampled_from([*FRAMING_TOKENS, b"\xef\xbb\xbf", '{"choices": ["好"]}'.encode()]), max_size=12),
    st.data(),
)
def test_event_parsing_is_independent_of_chunk_boundaries(tokens, data):
    body = b"".join(tokens)
    assert parse_events(split_randomly(body, data)) == parse_events([body])


@given(
    st.lists(
        st.tuples(
            st.sampled_from([None, 0, 1]),
            st.sampled_from([None, "", "a", "b"]),
            st.sampled_from([None, "", "f", "g", "fg"]),
            st.sampled_from([None, "", " ", "{", "}", "{}", '{"a":', "1", '{"a":1}', {"a": 1}, "[", "sk-1", "\ud83d"]),
        ),
        max_size=8,
    ),
    st.sampled_from(["tool_calls", "length", None]),
)
def test_any_fragments_give_tool_calls_that_are_parsed_or_have_an_error(fragments, finish_reason):
    step = ModelStep(model="lab:m", provider_kind="compatible", finish_reason=finish_reason)
    builder = ResponseBuilder(step, {"f": "f", "fg": "fg"}, {}, secret_values=("sk-12345678",))
    for fragment in fragments:
        builder.add_tool_call_delta(*fragment)
    builder.flush()
    assert len({call.id for call in step.calls}) == len(step.calls)
    for call in step.calls:
        assert (
            call.error
            if call.args is None
            else call.name and call.args == json.loads(call.raw_arguments.strip() or "{}")
        )


@pytest.mark.parametrize("provider", RESPONSE_ENCODERS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(stream=st.booleans(), location_index=st.integers(0, 10**6), invalid_value=st.sampled_from(INVALID_VALUES))
def test_a_response_with_any_invalid_field_is_stored_without_an_internal_error(
    call_model, server, data_directory, provider, stream, location_index, invalid_value
):
    (data_directory / "config.toml").write_text(server.format_config(provider, provider))
    request = RecordedRequest(":streamGenerateContent" if stream else "", {}, b"", REQUEST_BODY | {"stream": stream})
    events = parse_events(["".join(itertools.chain(*RESPONSE_ENCODERS[provider](MOCK_REPLY, request))).encode()])
    locations = list(iter_json_entries(events))
    container, key = locations[location_index % len(locations)]
    container[key] = invalid_value
    server.enqueue_replies(RawResponse(format_sse(*map(json.dumps, events))))
    step = call_model(f"{provider}:gpt-4o")
    assert "Internal error" not in (step.error or "")
    assert step.reply.text == step.text
