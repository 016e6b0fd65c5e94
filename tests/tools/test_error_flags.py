import pytest

from tests.support.mock_model_server import MockReply
from tests.tools.session_driver import SessionDriver, build_test_toolset
from turnscope.event_loop import run_blocking
from turnscope.models.tool_errors import is_rejected_call, is_retryable_error
from turnscope.tool_loop import branches
from turnscope.tool_loop.session_actions import resolve_pending_call
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.tools.execution import execute_tool_call


@pytest.mark.parametrize(
    ("tool_name", "args", "is_retryable"),
    [
        ("unknown_tool", {}, True),
        ("add", '{"a": 1,', True),
        ("add", {"a": 1}, True),
        ("current_time", {"timezone": "Nowhere/City"}, True),
        ("calculator", {"expression": "two plus two"}, True),
        ("add", "[1, 2]", False),
        ("calculator", {"expression": "1 / 0"}, False),
        ("calculator", {"expression": "9**9**9"}, False),
        ("calculator", {"expression": "1" * 501}, False),
    ],
)
def test_each_error_has_the_expected_retryable_flag(tool_name, args, is_retryable):
    result = run_blocking(execute_tool_call(list(BUILTIN_TOOLS.values()), tool_name, args))
    assert (result.is_error, result.retryable) == (True, is_retryable)


@pytest.mark.parametrize("engine", ["hand", "agent"])
@pytest.mark.parametrize("provider", ["lab", "openai", "ollama", "deepseek"])
def test_error_flags_are_stored_on_messages_and_never_sent(workspace, server, engine, provider):
    calls = [("add", {"a": 1}), ("add", {"a": 1, "b": 2}), ("restart_service", {"service": "web"})]
    server.enqueue_replies(MockReply(calls=calls), "Done")
    driver = SessionDriver(workspace, engine)
    driver.model = f"{provider}:m"
    driver.start_session(build_test_toolset("add", "restart_service"))
    run = driver.perform_action(resolve_pending_call, branches.build_rejection_result())

    tool_messages = run.model_steps[-1].messages[2:]
    assert [is_retryable_error(message) for message in tool_messages] == [True, False, False]
    assert [is_rejected_call(message) for message in tool_messages] == [False, False, True]
    assert b"retryable" not in server.requests[-1].raw_body
    assert b'"rejected"' not in server.requests[-1].raw_body
