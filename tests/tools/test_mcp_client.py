import json
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from turnscope.errors import UserError
from turnscope.event_loop import run_blocking
from turnscope.tools import mcp_client
from turnscope.tools.execution import execute_tool_call
from turnscope.tools.mcp_client import close_servers, load_mcp_tools

SERVER_SCRIPT_PATH = str(Path(__file__).with_name("mcp_server.py"))
SCRIPTED_SERVER_PATH = str(Path(__file__).with_name("scripted_mcp_server.py"))


@pytest.fixture(autouse=True)
def server_cleanup():
    yield
    run_blocking(close_servers())


def call_tool(tools, name, **args):
    return run_blocking(execute_tool_call(tools, name, args))


def test_stdio_server_keeps_state_gets_only_listed_variables_and_is_restarted(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unnamed")
    monkeypatch.setenv("NOTES_KEY", "named")
    server_config = {"command": sys.executable, "args": [SERVER_SCRIPT_PATH], "env": {"MY_KEY": "${NOTES_KEY}"}}
    tools = run_blocking(load_mcp_tools("notes", server_config))[0]
    assert all(tool.needs_approval for tool in tools)
    assert [call_tool(tools, "add_note", note="a").content for _ in range(2)] == ["1", "2"]
    assert call_tool(tools, "list_api_keys").content == "MY_KEY=named"
    error_result = call_tool(tools, "raise_error")
    assert "raise_error" in error_result.detail
    assert "raise_error" not in error_result.content
    assert "stopped" in call_tool(tools, "exit_process").detail
    assert call_tool(tools, "add_note", note="a").content == "1"


def test_http_server_works_until_it_exits():
    with subprocess.Popen([sys.executable, SERVER_SCRIPT_PATH, "http"], stdout=subprocess.PIPE) as process:
        try:
            server_config = {
                "url": f"http://127.0.0.1:{int(process.stdout.readline())}/mcp",
                "needs_approval": ["exit_process"],
            }
            tools = run_blocking(load_mcp_tools("web", server_config))[0]
            assert [tool.name for tool in tools if tool.needs_approval] == ["exit_process"]
            assert call_tool(tools, "add_note", note="a").artifact == {"result": 1}
            with pytest.raises(UserError, match="names exit_proces"):
                run_blocking(load_mcp_tools("web", server_config | {"needs_approval": ["exit_proces"]}))
        finally:
            process.kill()
    assert "could not be reached" in call_tool(tools, "add_note", note="b").content


@pytest.mark.parametrize(
    ("server_config", "expected_message"),
    [
        ({}, "either a command or a url"),
        ({"command": "x", "needs_approval": "no"}, "wrong type"),
        ({"command": "x", "env": {"A": "${TURNSCOPE_UNSET}"}}, "not set"),
        ({"command": "turnscope-no-such-command"}, "could not be started"),
        ({"command": sys.executable, "args": ["-c", "pass"]}, "stopped"),
    ],
)
def test_server_start_error_states_the_cause(server_config, expected_message):
    with pytest.raises(UserError, match=expected_message):
        run_blocking(load_mcp_tools("broken", server_config))


def load_scripted_server(**script):
    arguments = [SCRIPTED_SERVER_PATH, json.dumps(script)]
    return run_blocking(load_mcp_tools("scripted", {"command": sys.executable, "args": arguments}))


def test_results_keep_resources_links_and_structured_content():
    summary_block = {"type": "text", "text": "Two desks."}
    call_results = [
        {"content": [{"type": "resource", "resource": {"uri": "file:///a.txt", "text": "Buy ink."}}]},
        {"content": [{"type": "resource_link", "uri": "file:///b.pdf", "name": "b"}]},
        {"content": [summary_block], "structuredContent": {"desks": [1, 2]}},
        {"content": [{"type": "text", "text": '{"n":1}'}], "structuredContent": {"n": 1}},
    ]
    tools, _ = load_scripted_server(tools=[{"name": "get"}], responses=[{"result": result} for result in call_results])
    assert [call_tool(tools, "get").content for _ in call_results] == [
        "Resource file:///a.txt:\nBuy ink.",
        "Resource b: file:///b.pdf",
        'Two desks.\n{"desks": [1, 2]}',
        '{"n":1}',
    ]


def test_invalid_tool_or_failed_call_does_not_affect_the_session():
    output_schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    tools, tool_errors = load_scripted_server(
        tools=[
            {"name": "get", "outputSchema": output_schema},
            {"name": "invalid_tool", "inputSchema": {"type": "array"}},
        ],
        responses=[
            {"error": {"code": -32001, "message": "Upstream timed out"}},
            {"result": {"content": [], "structuredContent": {"n": "one"}}},
            {"result": {"content": "not a list"}},
            {"result": {"content": [], "structuredContent": {"n": 4}}},
        ],
    )
    assert ([tool.name for tool in tools], ["invalid_tool" in error for error in tool_errors]) == (["get"], [True])
    results = [call_tool(tools, "get") for _ in range(4)]
    assert "Upstream timed out" in results[0].detail
    assert [result.content for result in results] == ["Error: The tool failed."] * 3 + ['{"n": 4}']


def test_unresponsive_server_times_out(monkeypatch):
    monkeypatch.setattr(mcp_client, "START_TIMEOUT_SECONDS", 0.3)
    with pytest.raises(UserError, match="did not respond"):
        run_blocking(
            load_mcp_tools("unresponsive", {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]})
        )


def test_server_that_ignores_eof_is_terminated_on_app_exit(tmp_path):
    lock_path = tmp_path / "alive"
    server_script = (
        f"import filelock, runpy, time; lock = filelock.FileLock({str(lock_path)!r}); lock.acquire();"
        f"runpy.run_path({SCRIPTED_SERVER_PATH!r}); time.sleep(120)"
    )
    server_config = {"command": sys.executable, "args": ["-c", server_script, json.dumps({"tools": []})]}
    app_script = (
        "from turnscope.event_loop import run_blocking; from turnscope.tools.mcp_client import load_mcp_tools;"
        f"run_blocking(load_mcp_tools('ignores_eof', {server_config!r}))"
    )
    subprocess.run([sys.executable, "-c", app_script], check=True, cwd=Path(__file__).parents[2])
    with FileLock(lock_path, timeout=20) as lock:
        assert lock.is_locked
