"""Run the scripts of a whole chain, agent and extraction against the mock server."""

import runpy
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from tests.chat.conftest import ChatDriver
from tests.support.mock_model_server import MockReply
from tests.tools.session_driver import SessionDriver, build_test_toolset
from turnscope.chat import chain_script
from turnscope.extraction import extraction_script
from turnscope.extraction.config import Example, ExtractionConfig
from turnscope.extraction.job_data import EXTRACT_JOB, ExtractionJobData
from turnscope.models import structured_output
from turnscope.python_source.schema_parser import parse_schema
from turnscope.storage.records import Run
from turnscope.tool_loop import agent_script, branches, session_actions
from turnscope.tools.real_python import sources
from turnscope.tools.registry import Toolset, ToolSource

PROVIDER_KINDS = ["compatible", "openai", "azure", "deepseek", "ollama", "anthropic", "gemini"]
MODELS_BY_PROVIDER_KIND = {
    "openai": "gpt-4o",
    "azure": "gpt-4o",
    "anthropic": "claude-haiku-4-5",
    "gemini": "gemini-3.5-flash",
}
SCHEMA_SOURCE = "class Pet(BaseModel):\n    name: str\n    age: int | None"
PET_JSON = '{"name": "Rex", "age": 3}'
TOOL_SOURCE = '''
import math
config = 2  # the script has a variable of this name too

@tool
def double_root(x: float) -> float:
    """Double a square root."""
    return config * math.sqrt(x)

def shout(text: str) -> str:
    """Shout."""
    return text.upper()

model = create_missing_model().bind_tools([double_root, shout])
'''


@pytest.fixture(autouse=True)
def configured_providers(workspace, server, data_directory, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "sk-test-0123456789")
    config_tables = [
        server.format_config(provider_kind, provider_kind, api_key_env="LAB_KEY") for provider_kind in PROVIDER_KINDS
    ]
    (data_directory / "config.toml").write_text("".join(config_tables) + server.format_config())
    server.model_details = {"capabilities": ["completion", "tools"]}


@pytest.fixture
def run_script(workspace, tmp_path):
    def run_script(script_module, run):
        source = script_module.build_script(workspace, run, run.model_steps[-1])
        assert "sk-test" not in source and "import turnscope" not in source
        (tmp_path / "script.py").write_text(source, encoding="utf-8")
        # `asyncio.run` fails on the main thread once a browser test has started Playwright's event loop there.
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(runpy.run_path, str(tmp_path / "script.py"), run_name="__main__").result()

    return run_script


def get_model_name(provider_kind):
    return f"{provider_kind}:{MODELS_BY_PROVIDER_KIND.get(provider_kind, 'm')}"


@pytest.mark.parametrize(
    ("parser", "is_streamed"), [("message", True), ("message", False), ("string", True), ("sentences", True)]
)
def test_chain_script_repeats_the_template_and_parser(workspace, server, run_script, capsys, parser, is_streamed):
    server.respond = lambda request: MockReply("One. Two.")
    chat = ChatDriver(workspace)
    chat.configure_chain(
        system="Use {braces}.",
        template="{input} in {city}",
        values={"city": "Oslo"},
        parser=parser,
        streamed=is_streamed,
    )
    chat.append_messages(HumanMessage("Hi {x}"), AIMessage('"""'))
    script_globals = run_script(chain_script, chat.send_message("Rain").run)
    assert server.requests[1].messages == server.requests[0].messages
    assert script_globals["inputs"]["city"] == "Oslo"
    assert capsys.readouterr().out == ("One.\nTwo.\n" if parser == "sentences" else "One. Two.\n")


def test_chain_script_runs_on_another_provider(workspace, server, run_script, monkeypatch):
    chat = ChatDriver(workspace)
    chat.configure_chain(template="Define {input}.")
    turn = chat.send_message("cat")
    chat.configure_chain(template="Edited {input}")
    monkeypatch.setenv("CHAT_MODEL", "ollama:other")
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    script_globals = run_script(chain_script, turn.run)
    script_globals["chain"].invoke(script_globals["inputs"], {"configurable": {"temperature": 0.5}})
    request = server.requests[-1]
    assert (request.path, request.model, request.body["options"]["temperature"]) == ("/api/chat", "other", 0.5)
    assert request.messages[0]["content"] == "Define cat."


@pytest.mark.parametrize("provider_kind", PROVIDER_KINDS)
def test_structured_chain_and_its_script_return_the_value(workspace, server, run_script, capsys, provider_kind):
    def build_reply(request):
        if tools := request.body.get("tools"):
            return MockReply(calls=[(tools[0].get("function", tools[0])["name"], {"name": "Rex", "age": 3})])
        return MockReply(PET_JSON)

    server.respond = build_reply
    chat = ChatDriver(workspace)
    chat.configure_chain(parser="structured", output_schema=SCHEMA_SOURCE)
    turn = chat.send_message("Invent a pet.", get_model_name(provider_kind))
    assert turn.parsed_output == {"name": "Rex", "age": 3}, turn.run.error
    assert turn.run.messages[-1].text == PET_JSON
    run_script(chain_script, turn.run)
    assert capsys.readouterr().out == "Pet(name='Rex', age=3)\n"


@pytest.mark.parametrize("provider_kind", PROVIDER_KINDS)
def test_agent_script_runs_the_tools(workspace, server, run_script, provider_kind):
    calls = [("add", {"a": 1, "b": 2}), ("get_weather", {"city": "Oslo"}), ("double_root", {"x": 9})]
    server.enqueue_replies(*[MockReply(calls=[*calls, ("shout", {"text": "a"})]), "Done."] * 2)
    driver = SessionDriver(workspace, "hand")
    driver.model = get_model_name(provider_kind)
    run = driver.start_session(
        build_test_toolset("add", "get_weather", source=ToolSource(kind="python", text=TOOL_SOURCE))
    )
    messages = run_script(agent_script, run)["result"]["messages"]
    assert [message.text for message in messages if message.type == "tool"] == [
        "3.0",
        driver.message_texts[3],
        "6.0",
        "A",
    ]
    assert "Done." in [message.text for message in messages] and len(server.requests) == 4


def test_agent_script_imports_the_tools_of_a_file(workspace, server, run_script, data_directory, tmp_path, monkeypatch):
    tools_path = tmp_path / "shop_tools.py"
    tools_path.write_text('KEY = "sk-test-shop"\n\nasync def count_orders() -> int:\n    """Count."""\n    return 7\n')
    (data_directory / "config.toml").write_text(server.format_config() + f"[python.shop]\npath = '{tools_path}'\n")
    monkeypatch.syspath_prepend(tmp_path)
    toolset = build_test_toolset("current_time")
    toolset.definitions.append({"type": "function", "function": {"name": "count_orders"}})
    toolset.sources.append((ToolSource(kind="file", text="shop"), ["count_orders"]))
    server.enqueue_replies("Hello.", MockReply(calls=[("count_orders", {}), ("current_time", {"timezone": "UTC"})]))
    messages = run_script(agent_script, SessionDriver(workspace, "hand").start_session(toolset))["result"]["messages"]
    assert messages[2].text == "7" and messages[3].text.endswith("UTC")


def test_agent_script_keeps_the_loop_settings_and_a_reworded_description(workspace, server, run_script):
    server.respond = lambda request: MockReply(PET_JSON)
    driver, toolset = SessionDriver(workspace, "hand"), build_test_toolset("add")
    driver.start_session(toolset, tool_choice="add", parallel=False)
    run = driver.perform_action(
        session_actions.start_branch, lambda run: branches.fork_with_description(run, toolset, "add", "Sum.")
    )
    server.enqueue_replies(MockReply(calls=[("add", {"a": 1, "b": 2})]), "Done.")
    run_script(agent_script, run)
    first_body, second_body = (request.body for request in server.requests[-2:])
    assert first_body["tool_choice"]["function"]["name"] == "add" and "tool_choice" not in second_body
    assert first_body["parallel_tool_calls"] is False and first_body["tools"][0]["function"]["description"] == "Sum."


def test_agent_script_passes_the_runtime_context_and_returns_the_structured_answer(workspace, server, run_script):
    definition = {"type": "function", "function": {"name": "get_my_city"}}
    source = ToolSource(kind="file", text=sources.EXAMPLE_NAME)
    server.enqueue_replies("Hello.", PET_JSON)
    run = SessionDriver(workspace, "hand").start_session(
        Toolset(definitions=[definition], sources=[(source, ["get_my_city"])]),
        runtime_context='{"user_id": "u2"}',
        answer_schema=SCHEMA_SOURCE,
    )
    server.enqueue_replies(
        MockReply(calls=[("get_my_city", {})]), MockReply(calls=[("Pet", {"name": "Rex", "age": 3})])
    )
    result = run_script(agent_script, run)["result"]
    assert "Nairobi" in result["messages"][2].text and result["structured_response"].name == "Rex"


@pytest.mark.parametrize("method", ["json_schema", "function_calling", "json_mode"])
@pytest.mark.parametrize("multiple_records", [False, True])
def test_extraction_script_returns_pydantic_values(workspace, server, call_model, run_script, method, multiple_records):
    pet, schema = {"name": "Rex", "age": 3}, parse_schema(SCHEMA_SOURCE)
    config = ExtractionConfig(
        json_schema=schema,
        multiple_records=multiple_records,
        instructions="Keep nicknames.",
        examples=[Example(text="Rex is 3.", values=pet)],
    )
    workspace.store.save_job(job := EXTRACT_JOB.create_job(ExtractionJobData(config=config, documents=[])))
    step = call_model(messages="A {dog}", **structured_output.build_options(method, schema))
    tool_call = ("ExtractedData", {"items": [pet]}) if multiple_records else ("Pet", pet)
    reply_json = f'{{"items": [{PET_JSON}]}}' if multiple_records else PET_JSON
    server.respond = lambda request: (
        MockReply(calls=[tool_call]) if method == "function_calling" else MockReply(reply_json)
    )
    script_globals = run_script(extraction_script, Run(kind="extract", job=job.id, steps=[step]))
    assert server.requests[-1].messages[-1]["content"] == "A {dog}"
    expected_pet = script_globals["Pet"](**pet)
    assert script_globals["extract_data"]("Another") == ([expected_pet] if multiple_records else expected_pet)
    system_text, _, example_reply, question = (message["content"] for message in server.requests[-1].messages)
    assert "Keep nicknames." in system_text and (example_reply, question) == (reply_json, "Another")
