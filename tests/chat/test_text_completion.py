import runpy

import pytest
from langchain_core.messages import AIMessage

from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from turnscope.inspection import request_diff
from turnscope.inspection.snippets import langchain_script
from turnscope.models import factory
from turnscope.models.spec import Settings

EXPECTED_CLASS_AND_PATH_BY_MODEL = {
    "lab:m": ("OpenAI", "/v1/completions"),
    "openai:m": ("OpenAI", "/v1/completions"),
    "azure:m": ("AzureOpenAI", "/openai/v1/completions"),
    "versioned:m": ("AzureOpenAI", "/openai/deployments/m/completions?api-version=2024-10-21"),
    "deepseek:m": ("OpenAI", "/beta/completions"),
    "ollama:m": ("OllamaLLM", "/api/generate"),
}


@pytest.fixture(autouse=True)
def completion_chain_config(chat, server, data_directory):
    with (data_directory / "config.toml").open("a") as config_file:
        config_file.write(server.format_config("versioned", "azure", api_version="2024-10-21"))
        config_file.write(server.format_config("claude", "anthropic"))
    chat.configure_chain(is_completion=True)


# The generated script calls the OpenAI SDK's `completions.create`, whose warning has this one word as its message.
@pytest.mark.filterwarnings(r"ignore:deprecated$:DeprecationWarning:langchain_openai\.llms\.base")
@pytest.mark.parametrize("is_streamed", [True, False])
@pytest.mark.parametrize("model", EXPECTED_CLASS_AND_PATH_BY_MODEL)
def test_call_is_recorded_and_its_script_repeats_it(chat, workspace, server, tmp_path, capsys, model, is_streamed):
    chat.configure_chain(is_completion=True, streamed=is_streamed)
    server.respond = lambda request: MockReply(" deep and cold.")
    step = chat.send_message('The {sea} "is"', model).model_step
    llm = factory.get_completion_model(workspace.resolve_model(model))
    assert (type(llm).__name__, server.requests[0].path) == EXPECTED_CLASS_AND_PATH_BY_MODEL[model]
    assert (step.status, step.text, step.usage.output_tokens) == ("ok", " deep and cold.", 5)
    assert step.body == server.requests[0].body
    assert (step.body["prompt"], step.body["stream"]) == ('The {sea} "is"', is_streamed)
    assert request_diff.get_differences(step)[0].body_path == "prompt"

    (script_path := tmp_path / "call.py").write_text(langchain_script.build_script(step))
    runpy.run_path(str(script_path))
    assert capsys.readouterr().out == " deep and cold.\n"
    original_request, script_request = server.requests
    assert script_request.path == original_request.path
    ignored_fields = {"stream", "truncate", "shift"} if model == "ollama:m" else {"stream"}
    if script_request.body["prompt"] == [original_request.body["prompt"]]:  # `invoke` sends a batch of one prompt
        ignored_fields.add("prompt")
    for name in original_request.body.keys() - ignored_fields:
        assert script_request.body[name] == original_request.body[name]


def test_conversation_becomes_one_string_without_role_names(chat, server):
    chat.configure_chain(is_completion=True, system="A {story}", template="Then {input}", parser="sentences")
    server.enqueue_replies(" rose.", " fell.")
    chat.send_message("the tide")
    assert chat.send_message("the rain").sentences == [" fell."]
    assert server.requests[-1].body["prompt"] == "A {story}\nThen the tide rose.\nThen the rain"


@pytest.mark.parametrize("finish_reason", ["length", None])
def test_incomplete_response_is_cut_off(chat, server, finish_reason):
    server.enqueue_replies(MockReply(" and so on", finish_reason=finish_reason))
    turn = chat.send_message("On")
    assert (turn.run.status, turn.model_step.text) == ("cut_off", " and so on")


def test_stop_closes_the_connection_and_keeps_the_text(chat, workspace, server):
    server.enqueue_replies(MockReply([" partial"], hang=True))
    run = chat.start_turn("A")
    wait_until(lambda: run.model_steps and run.model_steps[0].text)
    workspace.worker.stop(chat.job.id)
    turn = chat.wait_for_turn(run)
    assert (turn.run.status, turn.model_step.text) == ("stopped", " partial")
    assert server.requests[0].client_disconnected.wait(10)


def test_missing_endpoint_is_reported(chat, server):
    assert "Anthropic has no text completion endpoint" in chat.send_message("A", "claude:m").run.error
    assert not server.requests
    server.enqueue_replies(build_error_response(404, "This is a chat model"))
    error = chat.send_message("A").run.error
    assert "no text completion endpoint" in error and "This is a chat model" in error


def test_image_in_question_or_history_is_rejected(chat, server):
    assert "takes only text" in chat.send_message("A", images=("data:image/png;base64,AAAA",)).run.error
    chat.append_messages(AIMessage([{"type": "image", "base64": "AAAA", "mime_type": "image/png"}]))
    assert "takes only text" in chat.send_message("B").run.error
    assert not server.requests


def test_blocking_calls_send_the_settings(workspace, server):
    llm = factory.get_completion_model(workspace.resolve_model("lab:m", Settings(temperature=0, logprobs=3)))
    assert llm.invoke("A", stop=["!"]) == "".join(llm.stream("B")) == "Hello there."
    expected_fields = {"temperature": 0, "logprobs": 3, "stop": ["!"], "max_tokens": 256}
    assert server.requests[0].body.items() >= expected_fields.items()


def test_each_version_opens_with_its_own_model_type(chat, open_page):
    completion_turn = chat.send_message("A")
    chat.configure_chain()
    chat_turn = chat.send_message("A", parent=None)
    for turn, is_completion in ((completion_turn, True), (chat_turn, False)):
        app = open_page("chat", model="lab:m", job=chat.job.id, run=turn.run.id)
        assert any("Text completion" in caption.value for caption in app.caption) == is_completion
