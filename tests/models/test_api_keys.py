"""An API key is sent only to the base URL that it was set for, and is never recorded."""

import os
import stat

import pytest

from tests.support.mock_model_server import MockModelServer, MockReply, RawResponse, build_error_response
from turnscope.errors import UserError
from turnscope.models import config
from turnscope.models.model_list import get_model_list
from turnscope.workspaces.workspace import Workspace

API_KEY = "sk-very-secret-123"


@pytest.mark.parametrize("provider_name", ["lab", "openai", "azure", "deepseek", "ollama"])
def test_environment_credentials_are_not_sent_to_another_base_url(
    workspace, call_model, server, monkeypatch, provider_name
):
    for vendor in ("OPENAI", "AZURE_OPENAI", "DEEPSEEK", "OLLAMA"):
        monkeypatch.setenv(f"{vendor}_API_KEY", API_KEY)
    for variable in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "AZURE_OPENAI_AD_TOKEN"):
        monkeypatch.setenv(variable, API_KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {API_KEY}")
    assert call_model(f"{provider_name}:m").status == "ok"
    assert get_model_list(workspace.get_providers()[provider_name], timeout=10).error is None
    for request in server.requests + server.other_requests:
        assert API_KEY not in str(request)
        assert "authorization" not in request.headers


@pytest.mark.parametrize(("kind", "header_name"), [("compatible", "authorization"), ("azure", "api-key")])
def test_a_named_key_is_sent_and_masked_everywhere_else(
    call_model, server, data_directory, monkeypatch, kind, header_name
):
    monkeypatch.setenv("LAB_KEY", API_KEY)
    (data_directory / "config.toml").write_text(server.format_config("lab", kind, api_key_env="LAB_KEY"))
    server.enqueue_replies(build_error_response(401, f"Incorrect API key provided: {API_KEY}"))
    step = call_model()
    assert server.requests[0].headers[header_name].endswith(API_KEY)
    assert "Incorrect API key provided: ****" in step.error
    assert API_KEY not in repr(step)
    assert not any(API_KEY.encode() in path.read_bytes() for path in data_directory.glob("turnscope.db*"))


@pytest.mark.parametrize("provider_name", ["lab", "openai", "ollama"])
def test_a_key_split_across_stream_chunks_is_never_stored(workspace, call_model, server, data_directory, provider_name):
    workspace.keys.set_key(workspace.get_providers()[provider_name], API_KEY)
    server.enqueue_replies(
        MockReply(["It is ", API_KEY[:2], API_KEY[2:], " ask"], reasoning=API_KEY, calls=[("f", {"key": API_KEY})])
    )
    step = call_model(f"{provider_name}:m")
    assert (step.text, step.reasoning, step.calls[0].args) == ("It is ******** ask", "********", {"key": "********"})
    assert not any(API_KEY[2:].encode() in path.read_bytes() for path in data_directory.glob("turnscope.db*"))
    assert API_KEY[2:] not in repr(step)


def test_a_placeholder_key_is_not_masked_in_the_reply(workspace, call_model, server):
    workspace.keys.set_key(workspace.get_providers()["lab"], "ollama")
    server.enqueue_replies("Run ollama serve.")
    assert call_model().text == "Run ollama serve."


def test_a_key_does_not_follow_a_redirect(workspace, call_model, server):
    other_server = MockModelServer()
    workspace.keys.set_key(workspace.get_providers()["lab"], API_KEY)
    server.enqueue_replies(RawResponse("", 307, headers={"Location": f"{other_server.url}/v1/chat/completions"}))
    assert "redirects" in call_model().error
    assert other_server.requests == []
    other_server.close()


@pytest.mark.parametrize("should_save", [False, True])
def test_a_typed_key_is_bound_to_its_base_url_and_saved_only_on_request(workspace, data_directory, should_save):
    workspace.keys.set_key(workspace.get_providers()["lab"], f" {API_KEY}\n", should_save)
    assert workspace.resolve_model("lab:m").provider.key == API_KEY
    assert Workspace(data_directory).get_providers()["lab"].key == (API_KEY if should_save else "")
    if should_save and os.name == "posix":
        assert stat.S_IMODE((data_directory / "keys.json").stat().st_mode) == 0o600
    with config.edit_providers(data_directory) as providers:
        providers["lab"]["base_url"] = "http://127.0.0.1:9/v1"
    assert workspace.resolve_model("lab:m").provider.key == ""


def test_without_config_a_vendor_needs_only_its_default_key_variable(data_directory, monkeypatch):
    workspace = Workspace(data_directory)
    with pytest.raises(UserError, match="OPENAI_API_KEY"):
        workspace.resolve_model("openai:m")
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("OLLAMA_HOST", "0.0.0.0")
    assert workspace.resolve_model("openai:m").provider.key == API_KEY
    spec = workspace.resolve_model("ollama:qwen3:4b")
    assert (spec.model, spec.provider.base_url, spec.provider.key) == ("qwen3:4b", "http://127.0.0.1:11434", "")
    assert API_KEY not in repr(workspace.resolve_model("openai:m"))


@pytest.mark.parametrize(
    ("config_text", "expected_message"),
    [
        ("[providers.lab", "cannot be read"),
        ('[provider.lab]\nkind = "ollama"', "`provider` is unknown"),
        ('[providers.lab]\nkind = "claude"', "kind must be one of"),
        ('[providers.lab]\nkind = "compatible"', "base_url is missing"),
        ('[providers.lab]\nkind = "compatible"\nbase_url = "localhost:80"', "complete URL"),
        ('[providers.lab]\nkind = "compatible"\nbase_url = "http://me:secret@127.0.0.1"', "no password"),
        ('[providers.lab]\nkind = "ollama"\napi_key = "secret"', "api_key_env"),
        ('[providers.lab]\nkind = "ollama"\nconcurency = 2', "concurency"),
    ],
)
def test_an_invalid_config_error_names_the_cause_and_no_secret(data_directory, config_text, expected_message):
    (data_directory / "config.toml").write_text(config_text)
    with pytest.raises(UserError, match=expected_message) as error_info:
        config.load_config(data_directory)
    assert "secret" not in str(error_info.value).replace(str(data_directory), "")


def test_editing_preserves_comments_and_an_invalid_edit_changes_nothing(data_directory):
    (data_directory / "config.toml").write_text("# user comment\nshared = false\n")
    with config.edit_providers(data_directory) as providers:
        providers["local"] = {"kind": "ollama"}
    original_text = (data_directory / "config.toml").read_text()
    with pytest.raises(UserError), config.edit_providers(data_directory) as providers:
        providers["invalid"] = {"kind": "compatible"}
    assert (data_directory / "config.toml").read_text() == original_text
    assert original_text.startswith("# user comment\n")
    assert config.load_config(data_directory).configured_names == {"local"}
