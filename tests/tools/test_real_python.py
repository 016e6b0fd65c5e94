import os
import subprocess
import sys
import venv
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.loop_clock import suspend_timers
from tests.support.mock_model_server import MockReply
from tests.tools.session_driver import SessionDriver, build_test_toolset
from turnscope.errors import UserError
from turnscope.event_loop import run_blocking
from turnscope.tool_loop import branches, session_actions
from turnscope.tools import external_tools, registry
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.tools.execution import execute_tool_call
from turnscope.tools.real_python import process_pool, schema_classes, sources
from turnscope.tools.tool import CallContext, UnsupportedCallError
from turnscope.workspaces.visitor_workspace import get_visitor_workspace

FILE_SOURCE = registry.ToolSource(kind="file", text="user_tools")
STATEFUL_TOOL_SOURCE = "ITEMS = []\ndef add_item(item: str):\n    ITEMS.append(item)\n    return ''.join(ITEMS)\n"
LANGCHAIN_SOURCE = '''
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated
from langchain.tools import BaseTool, InjectedToolArg, ToolException, ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langgraph.types import Command, interrupt
from pydantic import BaseModel, field_validator

@dataclass
class Context:
    user_id: str

class Tags(BaseModel):
    tags: list[str]

    @field_validator("tags", mode="before")
    @classmethod
    def split_tags(cls, value):
        if not value:
            raise ValueError("give a tag")
        return value.split(",")

class Doubler(BaseTool):
    name: str = "double"
    description: str = "Double."
    def _run(self, amount: Decimal) -> str:
        return str(amount * Decimal("2.00"))

@tool(args_schema=Tags, response_format="content_and_artifact")
async def count_tags(tags):
    """Count."""
    print("counting")
    return len(tags), {"tags": tags}

@tool
def visit(runtime: ToolRuntime[Context]) -> Command:
    """Visit."""
    count = runtime.state.get("visits", 0) + 1
    message = ToolMessage(f"{runtime.context.user_id} {count}", tool_call_id=runtime.tool_call_id)
    return Command(update={"visits": count, "messages": [message]})

@tool
def greet(user_id: Annotated[str, InjectedToolArg], runtime: ToolRuntime) -> str:
    """Greet."""
    return f"Hello {user_id}" if runtime.tool_call_id else ""

@tool
def escalate(method: str, runtime: ToolRuntime):
    """Escalate."""
    if method == "goto":
        return Command(goto="human", update={"messages": [ToolMessage("Done", tool_call_id=runtime.tool_call_id)]})
    return interrupt("Continue?") if method == "interrupt" else runtime.context.team

@tool
def fail(raises_tool_exception: bool) -> str:
    """Fail."""
    raise ToolException("Sold out") if raises_tool_exception else KeyError("secret")

def helper():
    pass
'''


@pytest.fixture(autouse=True)
def process_cleanup():
    yield
    run_blocking(process_pool.close_processes())


@pytest.fixture(scope="module")
def bare_interpreter(tmp_path_factory):
    """An interpreter without Turnscope or LangChain, which also starts quickly."""
    directory = tmp_path_factory.mktemp("environment")
    venv.create(directory, symlinks=os.name != "nt")
    return directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


@pytest.fixture
def configure_tool_file(workspace, data_directory, tmp_path, bare_interpreter):
    def write_file_and_config(code, extra_config="", interpreter=bare_interpreter):
        path = tmp_path / "project" / "user_tools.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(code)
        with (data_directory / "config.toml").open("a") as config_file:
            config_file.write(
                f"\n[python.user_tools]\npath = '{path}'\ninterpreter = '{interpreter}'\n{extra_config}\n"
            )
        return path

    return write_file_and_config


def load_file_tools(workspace):
    return run_blocking(registry.load_tools(workspace, FILE_SOURCE))[0]


def call_tool(tools, name, **args):
    return run_blocking(execute_tool_call(tools, name, args, CallContext(runtime_context={"user_id": "u7"})))


def test_langchain_features_work_unmodified(workspace, configure_tool_file):
    configure_tool_file(LANGCHAIN_SOURCE, interpreter=sys.executable)
    tools = load_file_tools(workspace)
    assert {tool.name: list(tool.parameters["properties"]) for tool in tools} == {
        "count_tags": ["tags"],
        "visit": [],
        "greet": [],
        "escalate": ["method"],
        "fail": ["raises_tool_exception"],
        "double": ["amount"],
    }
    assert all(tool.needs_approval for tool in tools)
    assert call_tool(tools, "double", amount=3).content == "6.00"
    result = call_tool(tools, "count_tags", tags="a,b")
    assert (result.content, result.artifact, result.detail) == ("2", {"tags": ["a", "b"]}, "counting\n")
    assert "give a tag" in call_tool(tools, "count_tags", tags="").content
    assert [call_tool(tools, "visit").content for _ in range(2)] == ["u7 1", "u7 2"]
    assert call_tool(tools, "greet").content == "Hello u7"
    assert "Unknown: user_id" in call_tool(tools, "greet", user_id="other").content
    assert call_tool(tools, "fail", raises_tool_exception=True).content == "Error: Sold out"
    result = call_tool(tools, "fail", raises_tool_exception=False)
    assert (result.content, "KeyError: 'secret'" in result.detail) == ("Error: The tool failed.", True)
    for method, expected_reason in (("interrupt", r"interrupt\(\)"), ("goto", "`goto`"), ("context", "reads 'team'")):
        with pytest.raises(UnsupportedCallError, match=expected_reason):
            call_tool(tools, "escalate", method=method)
    with pytest.raises(UnsupportedCallError, match=r"not a valid Context\. user_id"):
        run_blocking(execute_tool_call(tools, "visit", {}))


def test_unsupported_call_waits_for_a_typed_result_and_the_model_is_not_told(driver, server, monkeypatch):
    async def refuse_call(args, context):
        raise UnsupportedCallError("The tool called interrupt()")

    monkeypatch.setitem(BUILTIN_TOOLS, "add", replace(BUILTIN_TOOLS["add"], run=refuse_call))
    server.enqueue_replies(MockReply(calls=[("add", {"a": 1, "b": 2})]), "Done")
    driver.start_session(build_test_toolset("add"))
    pending_input = session_actions.get_pending_input(driver.run)
    assert (pending_input.tool_note, pending_input.is_blocked_by_sandbox) == ("The tool called interrupt()", False)
    assert (driver.timeline_entries[-1].step.status, len(server.requests)) == ("error", 1)
    driver.perform_action(session_actions.resolve_pending_call, branches.build_manual_result("3"))
    assert driver.message_texts[2:] == ["3", "Done"]


def test_branch_continues_from_the_module_state_at_its_fork(driver, workspace, server, configure_tool_file):
    configure_tool_file(STATEFUL_TOOL_SOURCE, "needs_approval = false")
    toolset = registry.build_toolset([(FILE_SOURCE, tool) for tool in load_file_tools(workspace)])
    server.enqueue_replies(*(MockReply(calls=[("add_item", {"item": item})]) for item in "ab"), "Done", "Done", "Done")
    run = driver.start_session(toolset)
    assert driver.message_texts[2:5:2] == ["a", "ab"]
    for message_index, expected_text in ((2, "x"), (4, "ax")):
        call_id = run.messages[message_index].tool_call_id
        branch_run = branches.fork_with_arguments(run, message_index, call_id, '{"item": "x"}')
        driver.perform_action(session_actions.start_branch, lambda _, branch_run=branch_run: branch_run)
        assert driver.message_texts[message_index] == expected_text


def test_saved_changes_to_the_file_and_its_imports_are_loaded(workspace, configure_tool_file):
    path = configure_tool_file("from rates import RATE\ndef get_rate(): return RATE\n")
    path.with_name("rates.py").write_text("RATE = 1")
    tools = load_file_tools(workspace)
    assert call_tool(tools, "get_rate").content == "1"
    path.with_name("rates.py").write_text("RATE = 20")
    assert call_tool(tools, "get_rate").content == "20"
    path.write_text("\nimport missing_package")
    with pytest.raises(UserError, match=r"Line 2: ModuleNotFoundError.*missing_package"):
        load_file_tools(workspace)
    path.write_text("def renamed(): pass")
    assert [tool.name for tool in load_file_tools(workspace)] == ["renamed"]


def test_timeout_or_crash_ends_the_process_and_the_next_call_has_its_state(workspace, configure_tool_file):
    code = STATEFUL_TOOL_SOURCE + "def hang():\n    while True: pass\ndef crash():\n    import os; os._exit(3)\n"
    configure_tool_file(code, "timeout = 0.1")
    with suspend_timers():
        tools = load_file_tools(workspace)
        call_tool(tools, "add_item", item="a")
    assert "too long" in call_tool(tools, "hang").content
    with suspend_timers():
        assert "status 3" in call_tool(tools, "crash").detail
        assert call_tool(tools, "add_item", item="b").content == "ab"


def test_child_gets_only_the_secrets_that_its_config_names(workspace, configure_tool_file, monkeypatch):
    for name in ("OPENAI_API_KEY", "HF_TOKEN", "SHOP_KEY", "SHOP_REGION"):
        monkeypatch.setenv(name, f"marker-{name}")
    monkeypatch.setenv("COPIED", "marker-OPENAI_API_KEY")
    code = "import os\ndef list_names(): return sorted(k for k, v in os.environ.items() if 'marker-' in v)"
    configure_tool_file(code, 'env = { MY_KEY = "${SHOP_KEY}" }')
    assert call_tool(load_file_tools(workspace), "list_names").content == '["MY_KEY", "SHOP_REGION"]'


def test_busy_child_ends_when_the_app_is_killed(tmp_path):
    lock_path, path = tmp_path / "alive", tmp_path / "busy.py"
    path.write_text(
        f"import filelock, os, signal\nlock = filelock.FileLock({str(lock_path)!r}); lock.acquire()\n"
        "os.kill(os.getppid(), signal.SIGTERM)\nsum(range(10**11))"
    )
    command = [sys.executable, "-m", "turnscope", "extract", str(path), "--schema", f"{path}:A", "-m", "lab:m"]
    subprocess.run(command, check=False, cwd=Path(__file__).parents[2], timeout=60)
    assert lock_path.exists()
    with FileLock(lock_path, timeout=10) as lock:
        assert lock.is_locked


def test_stored_data_and_visitors_cannot_start_real_python(workspace, configure_tool_file):
    path = configure_tool_file(STATEFUL_TOOL_SOURCE)
    with pytest.raises(UserError, match="not loaded"):
        run_blocking(registry.load_tools(workspace, registry.ToolSource(kind="file", text=str(path))))
    with pytest.raises(UserError, match="not loaded"):
        run_blocking(schema_classes.validate_values(f"{path}:A@1", {}))
    visitor = get_visitor_workspace(workspace, "token")
    assert registry.list_file_sources(visitor) == []
    with pytest.raises(UserError, match="Only the host"):
        load_file_tools(visitor)
    with pytest.raises(UserError, match="Only the host"):
        sources.confirm_pasted_code(visitor, STATEFUL_TOOL_SOURCE, needs_approval=False)


def test_sandbox_limit_pauses_the_loop_and_is_not_sent_to_the_model(driver, server):
    server.enqueue_replies(MockReply(calls=[("add_item", {"item": "a"}), ("add_item", {"item": "b"})]))
    run = driver.start_session(build_test_toolset(source=registry.ToolSource(kind="python", text=STATEFUL_TOOL_SOURCE)))
    assert (run.status, len(run.messages), len(server.requests)) == ("paused", 2, 1)
    assert session_actions.get_pending_input(run).tool_label.startswith("Line 1: The tool changes `ITEMS`")


@pytest.mark.parametrize("is_owner", [True, False])
def test_only_the_owner_can_confirm_real_python(open_page, workspace, server, request, is_owner):
    if is_owner:
        request.getfixturevalue("as_owner")
    source, driver = registry.ToolSource(kind="python", text=STATEFUL_TOOL_SOURCE), SessionDriver(workspace, "hand")
    registry.save_source(workspace, source)
    server.enqueue_replies(MockReply(calls=[("add_item", {"item": "a"})]), "Done")
    app = open_page("tools", job=driver.start_session(build_test_toolset(source=source)).job)
    buttons = [button for button in app.button if button.label == "Run this code"]
    assert len(buttons) == is_owner
    if is_owner:
        assert STATEFUL_TOOL_SOURCE.strip() in [code.value for code in app.code]
        app.checkbox[0].uncheck()
        buttons[0].click().run(timeout=60)
        driver.wait_until_idle()
        assert driver.message_texts[2:] == ["a", "Done"]
        assert sources.get_confirmed_source(workspace, STATEFUL_TOOL_SOURCE + "# edited") is None


def test_confirmed_code_may_omit_the_imports_that_the_sandbox_implies(workspace):
    source = registry.ToolSource(
        kind="python", text='@tool\ndef half(n: Decimal):\n    "Halve."\n    return str(n / 2)'
    )
    sources.confirm_pasted_code(workspace, source.text, needs_approval=False)
    assert call_tool(registry.save_source(workspace, source), "half", n="0.30").content == "0.15"


def test_suite_names_resolve_and_only_the_command_line_skips_approval(workspace, configure_tool_file):
    path = configure_tool_file(STATEFUL_TOOL_SOURCE)
    assert external_tools.resolve_tool_names(workspace, ["add_item"])["add_item"].needs_approval
    sources.set_command_line_files([path])
    assert not external_tools.resolve_tool_names(workspace, ["user_tools/add_item"])[
        "user_tools/add_item"
    ].needs_approval
    with pytest.raises(UserError, match="The tools are: add_item"):
        external_tools.resolve_tool_names(workspace, ["add_itme"])


def test_check_function_returns_the_expected_outcome(workspace, configure_tool_file):
    configure_tool_file(
        "def is_short(answer, vars): return len(answer) < vars['limit'], 'length'\n"
        "def asserts(answer): assert not answer, 'not empty'\n"
        "def returns_none(answer): pass\n"
    )
    outcomes = [
        run_blocking(external_tools.resolve_check(workspace, name).evaluate("abc", vars={"limit": 5}, input="q"))
        for name in ("is_short", "asserts", "returns_none")
    ]
    assert [(outcome.passed, outcome.detail) for outcome in outcomes[:2]] == [(True, "length"), (False, "not empty")]
    assert (outcomes[2].passed, "Return a bool" in outcomes[2].detail) == (None, True)


@pytest.mark.parametrize("engine", ["hand", "agent"])
def test_return_direct_ends_the_loop_if_every_call_has_it(workspace, server, configure_tool_file, engine):
    code = "from langchain_core.tools import tool\n@tool(return_direct=True)\ndef finish():\n  'End.'\n  return 'End'"
    configure_tool_file(code, "needs_approval = false", interpreter=sys.executable)
    tools = [(FILE_SOURCE, *load_file_tools(workspace)), (registry.BUILTIN_SOURCE, BUILTIN_TOOLS["add"])]
    finish_call = ("finish", {})
    server.enqueue_replies(MockReply(calls=[finish_call, ("add", {"a": 1, "b": 2})]), MockReply(calls=[finish_call]))
    driver = SessionDriver(workspace, engine)
    run = driver.start_session(registry.build_toolset(tools))
    assert (run.status, driver.message_texts, len(server.requests)) == ("ok", ["Go", "", "End", "3", "", "End"], 2)
