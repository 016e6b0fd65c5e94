"""Each kind of failure raises its own ModelCallError subclass."""

import pytest

from tests.support.mock_model_server import MockReply, RawResponse, build_error_response
from tests.support.mock_openai_apis import build_delta, format_sse
from turnscope.models import errors
from turnscope.models.factory import get_chat_model
from turnscope.models.spec import Settings

API_KEY = "sk-very-secret-123"


@pytest.mark.parametrize(
    ("response", "error_class", "expected_status"),
    [
        (build_error_response(400, "maximum context length is 8"), errors.ContextWindowExceededError, "error"),
        (RawResponse(format_sse({"error": "exceeds the context size"})), errors.ContextWindowExceededError, "error"),
        (RawResponse("<html>Too large</html>", 413, "text/html"), errors.ProviderError, "error"),
        (build_error_response(401, "Incorrect API key"), errors.ProviderError, "error"),
        (build_error_response(400, "Blocked", code="content_filter"), errors.RefusalError, "refused"),
        (MockReply("Part", finish_reason="length"), errors.OutputLimitError, "cut_off"),
        (MockReply("Part", finish_reason=None), errors.IncompleteResponseError, "cut_off"),
        (MockReply(" "), errors.EmptyResponseError, "empty"),
        (RawResponse("OK", content_type="text/plain"), errors.InvalidResponseError, "error"),
        (RawResponse(format_sse(build_delta(content="A")), drop_connection=True), errors.ConnectionLostError, "error"),
    ],
)
def test_a_failure_raises_its_error_class(workspace, server, response, error_class, expected_status):
    server.enqueue_replies(response)
    with pytest.raises(errors.ModelCallError) as error_info:
        get_chat_model(workspace.resolve_model("lab:m")).invoke("Hi")
    assert type(error_info.value) is error_class
    assert error_info.value.status == expected_status


def test_a_timeout_raises_call_timeout_error(workspace, server):
    server.enqueue_replies(MockReply("Part", hang=True))
    with pytest.raises(errors.CallTimeoutError):
        get_chat_model(workspace.resolve_model("lab:m", Settings(timeout=0.3))).invoke("Hi")


def test_an_oversized_ollama_input_raises_context_window_exceeded_error(workspace, server):
    with pytest.raises(errors.ContextWindowExceededError):
        get_chat_model(workspace.resolve_model("ollama:m")).invoke("word " * 40_000)


def test_a_typed_error_has_the_api_key_masked(workspace, server, data_directory, monkeypatch):
    monkeypatch.setenv("LAB_KEY", API_KEY)
    (data_directory / "config.toml").write_text(server.format_config("lab", api_key_env="LAB_KEY"))
    server.enqueue_replies(RawResponse(format_sse({"error": f"context size exceeded for {API_KEY}"})))
    with pytest.raises(errors.ContextWindowExceededError) as error_info:
        get_chat_model(workspace.resolve_model("lab:m")).invoke("Hi")
    assert API_KEY not in repr(error_info.value)
