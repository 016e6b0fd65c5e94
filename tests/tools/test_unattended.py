from langchain_core.messages import HumanMessage

from tests.support.mock_model_server import MockReply
from turnscope.storage.records import Run
from turnscope.tool_loop.manual_engine import run_unattended
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.tools.json_tools import parse_json_tools

ADD_CALL_REPLY = MockReply(calls=[("add", {"a": 1, "b": 2})])


def execute_unattended_run(workspace, tools, max_steps=5):
    run = Run(kind="compare", messages=[HumanMessage("Go")])
    workspace.worker.start_run(
        run, lambda run: run_unattended(workspace, run, workspace.resolve_model("lab:m"), tools, max_steps)
    ).result(60)
    return workspace.store.get_run(run.id)


def test_the_loop_runs_to_its_final_answer(workspace, server):
    server.enqueue_replies(ADD_CALL_REPLY, "It is 3.")
    run = execute_unattended_run(workspace, [BUILTIN_TOOLS["add"]])
    assert (run.status, [message.text for message in run.messages]) == ("ok", ["Go", "", "3", "It is 3."])
    assert [step.kind for step in run.steps] == ["model", "tool", "model"]


def test_tool_calls_at_the_step_limit_are_not_executed(workspace, server):
    server.respond = lambda request: ADD_CALL_REPLY
    run = execute_unattended_run(workspace, [BUILTIN_TOOLS["add"]], max_steps=2)
    assert (run.status, [step.kind for step in run.steps]) == ("step_limit", ["model", "tool", "model"])


def test_tool_that_requires_user_input_never_runs_unattended(workspace, server):
    server.enqueue_replies(MockReply(calls=[("restart_service", {"service": "web"}), ("ask", {})]), "I could not.")
    run = execute_unattended_run(workspace, [BUILTIN_TOOLS["restart_service"], *parse_json_tools({"name": "ask"})])
    assert run.status == "ok"
    assert all("an unattended run cannot" in message["content"] for message in server.requests[1].messages[-2:])
