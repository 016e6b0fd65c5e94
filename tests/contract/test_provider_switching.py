"""A tool loop continues across providers and across edits, against mocks that enforce each vendor's rules."""

import itertools
import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from tests.contract import preset_rules
from tests.contract.mock_providers import API_KEY, MODELS, create_vendor_responder
from tests.contract.test_contract import MULTIPLY_TOOL
from tests.support.mock_model_server import MockReply, RawResponse, build_error_response

MODEL_NAMES = [f"{provider_kind}:{model}" for provider_kind, model in MODELS.items()] + ["compatible:m", "ollama:m"]
MODEL_NAMES += ["anthropic:claude-haiku-4-5", "anthropic:claude-opus-5-6", "gemini:gemini-2.5-pro"]
PRESETS_WITH_HISTORY_RULES = ("mistral", "moonshot")
PRESET_MODEL_NAMES = [f"{name}:{preset_rules.MODELS[name]}" for name in PRESETS_WITH_HISTORY_RULES]
MODEL_NAMES += PRESET_MODEL_NAMES
NATIVE_MODEL_NAMES = [name for name in MODEL_NAMES if name.startswith(("anthropic", "gemini"))]
INITIAL_MESSAGES = [SystemMessage("Be brief."), HumanMessage("What is 2 times 3, and 4 times 5?")]
TOOL_CALL_REPLY = MockReply(
    "One moment.", "Two products.", [("math_multiply", {"a": 2, "b": 3}), ("math_multiply", {"a": 4, "b": 5})]
)


@pytest.fixture
def continue_loop(call_model, server, data_directory, monkeypatch):
    """A function that sends `messages` to a model, and returns them with its `reply` and the results of its calls."""
    provider_kinds = [*MODELS, "compatible", "ollama"]
    monkeypatch.setenv("VENDOR_KEY", API_KEY)
    config_tables = [
        server.format_config(provider_kind, provider_kind, api_key_env="VENDOR_KEY") for provider_kind in provider_kinds
    ]
    config_tables += [
        server.format_config(name, preset=name, api_key_env="VENDOR_KEY") for name in PRESETS_WITH_HISTORY_RULES
    ]
    (data_directory / "config.toml").write_text("".join(config_tables))

    def continue_loop(model_name, messages, reply):
        provider_kind, _, model = model_name.partition(":")

        def build_reply(request):
            has_rules = provider_kind in MODELS or provider_kind in PRESETS_WITH_HISTORY_RULES
            response = create_vendor_responder(provider_kind, model)(request) if has_rules else None
            return response if isinstance(response, RawResponse) else reply

        server.respond = build_reply
        step = call_model(model_name, messages, {"reasoning": "high"}, tools=[MULTIPLY_TOOL])
        assert (step.status, step.error) == ("ok", None), model_name
        tool_messages = [ToolMessage(str(call.args["a"] * call.args["b"]), tool_call_id=call.id) for call in step.calls]
        return [*messages, step.reply, *tool_messages]

    return continue_loop


def count_signatures(request):
    """Count the opaque reasoning items in `request`, in any API's format."""
    body_json = json.dumps(request.body).replace('"thoughtSignature": "skip_', "")
    return sum(body_json.count(f'"{field}":') for field in ("signature", "thoughtSignature", "encrypted_content"))


@pytest.mark.parametrize("first_model", MODEL_NAMES)
def test_tool_loop_continues_on_each_other_model_and_then_on_the_first(continue_loop, server, first_model):
    first_turn = continue_loop(first_model, INITIAL_MESSAGES, TOOL_CALL_REPLY)
    has_opaque_state = first_model in NATIVE_MODEL_NAMES or first_model.startswith(("openai", "azure"))
    for second_model in [name for name in MODEL_NAMES if name != first_model]:
        messages = continue_loop(second_model, first_turn, TOOL_CALL_REPLY)
        assert count_signatures(server.requests[-1]) == 0, second_model
        assert "20" in json.dumps(server.requests[-1].messages[-1]), second_model
        messages = continue_loop(first_model, messages, MockReply("6 and 20."))
        assert count_signatures(server.requests[-1]) == has_opaque_state, second_model
        assert messages[-1].text == "6 and 20."


def replace_message(messages, index, **fields):
    return [*messages[:index], messages[index].model_copy(update=fields), *messages[index + 1 :]]


HISTORY_EDITS = {
    "system message": lambda messages: replace_message(messages, 0, content="Be thorough."),
    "question": lambda messages: replace_message(messages, 1, content="Multiply."),
    "reply text": lambda messages: replace_message(messages, 2, content=""),
    "tool result": lambda messages: replace_message(messages, 3, content=""),
    "first call removed": lambda messages: (
        replace_message(messages, 2, tool_calls=messages[2].tool_calls[1:])[:3] + messages[4:]
    ),
    "results reversed": lambda messages: [*messages[:3], messages[4], messages[3], *messages[5:]],
    "question removed": lambda messages: messages[2:],
    "only the system message": lambda messages: messages[:1],
    "later system message": lambda messages: [*messages, SystemMessage("In French."), HumanMessage("Go on.")],
    "empty turns": lambda messages: [*messages, AIMessage(""), HumanMessage(" "), HumanMessage("Go on.")],
    "ends with a reply": lambda messages: [*messages, AIMessage("The products are")],
    "question after a result": lambda messages: [*messages, HumanMessage("Stop there.")],
    "consecutive replies": lambda messages: [*messages, AIMessage("So."), AIMessage("6."), HumanMessage("Go on.")],
    "blank reply text": lambda messages: replace_message(messages, 2, content="\n\n"),
    "repeated call ids": lambda messages: [*messages, *messages[2:5]],
}


@pytest.mark.parametrize("model", [*NATIVE_MODEL_NAMES, "gemini:gemini-flash-latest", *PRESET_MODEL_NAMES])
def test_an_edited_tool_loop_continues(continue_loop, model):
    messages = INITIAL_MESSAGES
    for reply in itertools.repeat(TOOL_CALL_REPLY, 2):
        messages = continue_loop(model, messages, reply)
    for name, edit_messages in HISTORY_EDITS.items():
        assert continue_loop(model, edit_messages(messages), MockReply("Done."))[-1].text == "Done.", name


@pytest.mark.parametrize(
    ("model", "error_message"),
    [
        ("anthropic:claude-haiku-4-5", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ("anthropic:claude-opus-5-6", "messages.1.content.0: Invalid `data` in `redacted_thinking` block"),
        ("gemini:gemini-3.8-flash", "Corrupted thought signature."),
        ("openai:gpt-6-luna", "The encrypted content gAAA...DQ== could not be verified."),
    ],
)
def test_loop_continues_without_the_reasoning_that_the_server_rejects(continue_loop, server, model, error_message):
    """This happens after a change of account, or when a gateway moves the model to another upstream provider."""
    messages = continue_loop(model, INITIAL_MESSAGES, TOOL_CALL_REPLY)
    server.enqueue_replies(build_error_response(400, error_message))
    for _ in range(2):
        assert continue_loop(model, messages, MockReply("6 and 20."))[-1].text == "6 and 20."
    assert list(map(count_signatures, server.requests[1:])) == [1, 0, 1]


@pytest.mark.parametrize("model", NATIVE_MODEL_NAMES)
def test_each_request_extends_the_previous_one_with_its_signed_reply(continue_loop, server, model):
    """Storage shares the common prefix of two histories, so this keeps it linear."""
    messages = INITIAL_MESSAGES
    for turn_index in range(4):
        messages = continue_loop(model, messages, TOOL_CALL_REPLY)
        assert count_signatures(server.requests[-1]) == turn_index
    for earlier_request, later_request in itertools.pairwise(server.requests):
        assert later_request.messages[: len(earlier_request.messages)] == earlier_request.messages
