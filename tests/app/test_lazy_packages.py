"""The commands work with LangChain, LangSmith and the vendor SDKs imported lazily."""

import json
import subprocess
import sys

import pytest

from tests.browser.fixtures import ROOT
from tests.history.test_tracing import get_received_text, mock_langsmith  # noqa: F401
from tests.support.mock_model_server import MockReply


def run_compare(tmp_path, *models, cases=({"prompt": "Hi", "contains": "Hello"},)):
    (tmp_path / "suite.json").write_text(json.dumps({"cases": cases}))
    command = [sys.executable, "-X", "importtime", "-m", "turnscope", "compare", tmp_path / "suite.json"]
    process = subprocess.run([*command, *(f"-m{model}" for model in models)], cwd=ROOT, capture_output=True, text=True)
    outcomes = [json.loads(line)["outcome"] for line in process.stdout.splitlines()]
    assert outcomes == ["passed"] * len(models) * len(cases), process.stdout + process.stderr[-1000:]
    return process.stderr


def test_command_imports_few_sdk_modules(workspace, server, data_directory, tmp_path):
    with (data_directory / "config.toml").open("a") as config_file:
        config_file.write(server.format_config("claude", "anthropic"))
    import_log = run_compare(tmp_path, "lab:m", "openai:m", "azure:m", "deepseek:m", "claude:m")
    assert 0 < import_log.count(" openai.") < 100  # of about 600
    assert 0 < import_log.count(" anthropic.") < 600  # of about 3,800


def test_untraced_command_imports_neither_the_langsmith_client_nor_progress_bars(workspace, tmp_path):
    module_names = {line.rpartition(" ")[2] for line in run_compare(tmp_path, "lab:m").splitlines()}
    assert module_names & {"langsmith.run_trees", "langsmith.client", "rich.progress"} == {"langsmith.run_trees"}


@pytest.mark.usefixtures("mock_langsmith")
def test_command_sends_its_traces(workspace, request, tmp_path):
    workspace.store.save_item("preference", "tracing", True)
    run_compare(tmp_path, "lab:m")
    assert "Hello there." in get_received_text(request.getfixturevalue("mock_langsmith"))


def test_command_runs_tools_images_and_extraction_on_every_api(workspace, server, data_directory, tmp_path):
    def build_reply(request):
        body_text = json.dumps(request.body)
        if "calculator" in body_text and "5781" not in body_text:
            return MockReply(calls=[("calculator", {"expression": "123 * 47"})])
        return MockReply('{"city": "Paris"}')

    server.respond = build_reply
    with (data_directory / "config.toml").open("a") as config_file:
        config_file.write(server.format_config("claude", "anthropic") + server.format_config("gemini", "gemini"))
    image_block = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    cases = [
        {"prompt": "123 times 47?", "tools": ["calculator"], "contains": "Paris"},
        {"messages": [{"role": "user", "content": [image_block]}], "contains": "Paris"},
        {"text": "Ada lives in Paris.", "schema": schema, "fields": {"city": "Paris"}},
    ]
    run_compare(tmp_path, "lab:m", "openai:m", "claude:m", "gemini:m", cases=cases)
    run_compare(tmp_path, "ollama:m", cases=cases[::2])  # the mock's Ollama model has no vision
