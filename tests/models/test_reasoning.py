"""Reasoning is separated from the answer, and sent back to the providers that require it."""

import contextlib
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.models.test_tool_calls import build_tool_definition
from tests.support.mock_model_server import MockModelServer, MockReply, RawResponse
from tests.support.mock_native_apis import create_signature
from tests.support.mock_openai_apis import build_delta, format_sse
from turnscope.models.model_step import ModelStep
from turnscope.models.streaming.response_builder import ResponseBuilder


def split_reasoning(chunks):
    builder = ResponseBuilder(ModelStep(model="lab:m", provider_kind="compatible"), {}, {})
    for chunk in chunks:
        builder.add_text(chunk)
    builder.flush()
    return builder.step.reasoning, builder.step.text


@pytest.mark.parametrize(
    "fields", [{"reasoning_content": "Hm."}, {"reasoning": "Hm."}, {"reasoning_content": "", "reasoning": "Hm."}]
)
def test_either_reasoning_field_is_parsed(call_model, server, fields):
    server.enqueue_replies(RawResponse(format_sse(build_delta(**fields), build_delta("stop", content="Yes."))))
    reply = call_model().reply
    assert reply.content_blocks == [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "Yes."}]


@pytest.mark.parametrize(
    ("text", "expected_reasoning", "expected_answer"),
    [
        ("<think>Hm.</think>\n\nYes.", "Hm.", "Yes."),
        ("\n<think>Hm, and on", "Hm, and on", ""),
        ("Hm.</think>Yes.", "Hm.", "Yes."),
        ("Hm.\n</think>\n\nYes.", "Hm.\n", "Yes."),
        ("It is so. </think> Yes.", "It is so. ", "Yes."),
        ("<think>a</think>Write <think>b</think> so.", "a", "Write <think>b</think> so."),
        *(
            (text, "", text)
            for text in (
                "Models write <think>this</think> first.",
                "It ends with `</think>`, then the answer.",
                "It ends at </think> and goes on.",
                'It ends at "</think>".',
                '{"tag": "a</think>b"}',
                "```\n</think>\n```",
                "The tag (</think>) ends it.",
                "  a < b <",
                "<thin",
            )
        ),
    ],
)
def test_think_tags_are_parsed_unless_they_are_quoted(text, expected_reasoning, expected_answer):
    assert split_reasoning([text]) == split_reasoning(text) == (expected_reasoning, expected_answer)


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "</th", "a", " ", "\n", "`", "{", '"'])), st.data())
def test_think_tag_parsing_is_independent_of_chunk_boundaries(parts, data):
    text = "".join(parts)
    boundaries = [0, *sorted(data.draw(st.sets(st.integers(0, len(text))))), len(text)]
    assert split_reasoning(text[start:end] for start, end in itertools.pairwise(boundaries)) == split_reasoning([text])


@pytest.mark.parametrize("is_field_first", [True, False])
@pytest.mark.parametrize("content_fragments", [["<think>Hm.</think>"], ["H", "m.</th", "ink>"], ["</think>"]])
def test_reasoning_sent_in_a_field_and_in_tags_is_deduplicated(call_model, server, content_fragments, is_field_first):
    field_events, tagged_events = (
        [build_delta(reasoning_content="Hm.")],
        [build_delta(content=fragment) for fragment in [*content_fragments, "\n"]],
    )
    server.enqueue_replies(
        RawResponse(
            format_sse(
                *(field_events + tagged_events if is_field_first else tagged_events + field_events),
                build_delta("stop", content="Yes."),
            )
        )
    )
    step = call_model()
    assert (step.reasoning, step.text) == ("Hm.", "Yes.")


def test_reasoning_that_continues_in_the_content_field_is_kept(call_model, server):
    server.enqueue_replies(MockReply(["And ", "so.</think>", "Yes."], reasoning="Hm. "))
    step = call_model()
    assert (step.reasoning, step.text) == ("Hm. And so.", "Yes.")


def run_tool_turn(call_model, server, first_model, second_model):
    tools = [build_tool_definition("f")]
    server.enqueue_replies(MockReply(reasoning="I need f.", calls=[("f", {})]), "Done.")
    history = [HumanMessage("Hi"), AIMessage("Hello"), HumanMessage("Use f")]
    reply = call_model(first_model, history, tools=tools).reply
    history += [reply, ToolMessage("7", tool_call_id=reply.tool_calls[0]["id"])]
    assert call_model(second_model, history, tools=tools).status == "ok"
    return server.requests[-1].messages


def test_deepseek_receives_the_reasoning_of_every_turn_in_a_tool_loop(call_model, server):
    sent_messages = run_tool_turn(call_model, server, "deepseek:m", "deepseek:m")
    assert [message["reasoning_content"] for message in sent_messages if message["role"] == "assistant"] == [
        "",
        "I need f.",
    ]


def test_encrypted_reasoning_is_sent_back_only_to_the_same_openai_model(call_model, server):
    sent_messages = run_tool_turn(call_model, server, "openai:gpt-6-luna", "openai:gpt-6-luna")
    assert [item["type"] for item in sent_messages[3:]] == ["reasoning", "function_call", "function_call_output"]
    assert sent_messages[3]["encrypted_content"] == "sealed"
    for other_model in ("openai:gpt-5.6", "ollama:m", "lab:m"):
        assert "sealed" not in str(run_tool_turn(call_model, server, "openai:gpt-6-luna", other_model))


def test_compatible_server_receives_only_its_own_reasoning(call_model, server):
    assert run_tool_turn(call_model, server, "lab:m", "lab:m")[3]["reasoning_content"] == "I need f."
    assert "reasoning_content" not in run_tool_turn(call_model, server, "deepseek:m", "lab:m")[3]


@pytest.mark.parametrize("kind", ["openai", "anthropic", "gemini", "compatible"])
def test_opaque_state_does_not_follow_an_edited_base_url(call_model, server, data_directory, kind):
    tools, history = [build_tool_definition("f")], [HumanMessage("Use f")]
    (data_directory / "config.toml").write_text(server.format_config("target", kind))
    server.enqueue_replies(MockReply(reasoning="I need f.", calls=[("f", {})]))
    reply = call_model("target:m", history, tools=tools).reply
    history += [reply, ToolMessage("7", tool_call_id=reply.tool_calls[0]["id"])]
    markers = ("sealed", create_signature("m"), '"thinking"', "reasoning_content")
    call_model("target:m", history, tools=tools)
    assert any(marker in json.dumps(server.requests[-1].messages) for marker in markers)
    with contextlib.closing(MockModelServer()) as other_server:
        (data_directory / "config.toml").write_text(other_server.format_config("target", kind))
        assert call_model("target:m", history, tools=tools).status == "ok"
    assert not any(marker in json.dumps(other_server.requests[-1].messages) for marker in markers)
