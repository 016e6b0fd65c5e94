"""A new API needs only a protocol class and a provider adapter."""

import pytest

from tests.models.test_tool_calls import build_tool_definition
from tests.support.mock_model_server import RawResponse
from tests.support.mock_openai_apis import format_sse
from turnscope.inspection import request_diff
from turnscope.inspection.snippets import curl, langchain_script
from turnscope.models import protocols
from turnscope.models.protocols.base import ApiProtocol
from turnscope.models.providers import PROVIDER_ADAPTERS
from turnscope.models.providers.base import ProviderAdapter
from turnscope.storage.content_store import StoredList

API_KEY = "sk-very-secret-123"


class ExampleProtocol(ApiProtocol):
    """Differs from the OpenAI APIs in its headers, history field, tool format, events and finish reasons."""

    client_class_path = "langchain_openai.ChatOpenAI"
    history_field = "contents"
    option_paths = {"max_tokens": ("config.limit",)}  # noqa: RUF012
    auth_header, auth_prefix = "x-api-key", ""
    snippet_headers = ("example-version",)
    finish_reasons = {"tool_use": "complete", "LIMIT": "output_limit"}  # noqa: RUF012

    def build_headers(self, provider):
        return super().build_headers(provider) | {"example-version": "1"}

    def get_request_url(self, request):
        return f"{request.spec.provider.base_url}/chat/completions"  # a route that the mock server has

    def convert_tool_options(self, options):
        functions = [tool["function"] for tool in options["tools"]]
        return options | {
            "tools": [{"name": function["name"], "input_schema": function["parameters"]} for function in functions]
        }

    def serialize_request(self, client, request, options):
        contents = [{"role": "user", "content": message.text} for message in request.messages]
        return {"contents": contents, "tools": options["tools"], "config": {"limit": options["max_tokens"]}}

    def parse_event(self, event, builder):
        builder.add_tool_call_delta(0, "call_1", event["tool"], event["input"])
        builder.step.finish_reason = event["stop_reason"]

    def configure_snippet_client(self, snippet, fields, endpoint):
        snippet.client_arguments |= {"limit": fields["config"]["limit"], "key": endpoint.key_expression}


@pytest.fixture
def call_example_api(call_model, server, data_directory, monkeypatch):
    protocol = ExampleProtocol()
    monkeypatch.setattr(protocols, "PROTOCOLS", [*protocols.PROTOCOLS, protocol])
    monkeypatch.setitem(PROVIDER_ADAPTERS, "example", ProviderAdapter("Example", protocol))
    monkeypatch.setenv("LAB_KEY", API_KEY)
    (data_directory / "config.toml").write_text(server.format_config("lab", "example", api_key_env="LAB_KEY"))

    def call_with_stop_reason(stop_reason):
        event = {"tool": "math_add", "input": {"a": 1}, "stop_reason": stop_reason}
        server.enqueue_replies(RawResponse(format_sse(event)))
        return call_model(settings={"max_tokens": 9}, tools=[build_tool_definition("math.add")])

    return call_with_stop_reason


def test_a_protocol_controls_the_request_and_parses_the_response(call_example_api, server):
    step = call_example_api("tool_use")
    request = server.requests[0]
    assert request.headers["x-api-key"] == API_KEY
    assert request.body["tools"] == [{"name": "math_add", "input_schema": {"type": "object", "properties": {}}}]
    assert [(call.name, call.args) for call in step.calls] == [("math.add", {"a": 1})]


@pytest.mark.parametrize(
    ("stop_reason", "expected_status"), [("tool_use", "ok"), ("LIMIT", "cut_off"), ("stop", "error")]
)
def test_a_protocol_defines_its_finish_reasons(call_example_api, stop_reason, expected_status):
    assert call_example_api(stop_reason).status == expected_status


def test_storage_and_the_request_diff_use_the_history_field_and_option_paths(call_example_api):
    step = call_example_api("tool_use")
    assert isinstance(step.body["contents"], StoredList)
    body_paths = {difference.name: difference.body_path for difference in request_diff.get_differences(step)}
    assert (body_paths["messages"], body_paths["max_tokens"]) == ("contents", "config.limit")


def test_snippets_use_the_headers_and_client_arguments_of_the_protocol(call_example_api):
    step = call_example_api("tool_use")
    command = curl.build_command(step)
    assert '"x-api-key: $LAB_KEY"' in command
    assert "'example-version: 1'" in command
    assert 'ChatOpenAI(limit=9, key=os.environ["LAB_KEY"])' in langchain_script.build_script(step)
