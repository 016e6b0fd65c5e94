import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.mock_model_server import MockReply
from tests.tools.session_driver import SessionDriver, build_test_toolset
from turnscope.tool_loop import agent_stream_log, branches
from turnscope.tool_loop.message_state import get_pending_calls
from turnscope.tool_loop.session_actions import continue_session, resolve_pending_call, send_follow_up, start_branch

MOCK_REPLIES = [
    MockReply(calls=[("add", {"a": 1, "b": 2}), ("restart_service", {"service": "web"}), ("add", "{broken")]),
    MockReply("Done"),
    MockReply(calls=[("unknown_tool", {})]),
]
ACTION_STRATEGY = st.tuples(
    st.sampled_from(["continue", "continue", "follow_up", "set_result", "edit_arguments"]),
    st.booleans(),
    st.integers(0, 20),
)


def perform_actions(driver, actions):
    driver.start_session(build_test_toolset("add", "restart_service"), single_step=True, max_steps=3)
    for action, single_step, index in actions:
        call_entries = [entry for entry in driver.timeline_entries if entry.request]
        if action == "follow_up":
            driver.perform_action(send_follow_up, "More", single_step=single_step)
        elif action == "continue" or not call_entries:
            resolve_arguments = [resolve_pending_call, None if index % 2 else branches.build_rejection_result()]
            driver.perform_action(
                *(resolve_arguments if driver.required_input else [continue_session]), single_step=single_step
            )
        else:
            call_entry = call_entries[index % len(call_entries)]
            create_branch, replacement = (
                (branches.fork_with_result, branches.build_manual_result("7"))
                if action == "set_result"
                else (branches.fork_with_arguments, "{}")
            )
            args = (call_entry.message_index, call_entry.request.id, replacement)
            driver.perform_action(
                start_branch,
                lambda run, create_branch=create_branch, args=args: create_branch(run, *args),
                single_step=single_step,
            )
        assert driver.run.status in ("ok", "paused", "step_limit")
    return driver.run.status, driver.required_input, list(driver.run.messages)


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(actions=st.lists(ACTION_STRATEGY, min_size=3, max_size=7))
def test_engines_agree_for_any_action_sequence_and_every_message_has_a_step(workspace, server, actions):
    server.respond = lambda request: MOCK_REPLIES[
        sum(message["role"] == "assistant" for message in request.messages) % 3
    ]
    manual_driver, agent_driver = SessionDriver(workspace, "hand"), SessionDriver(workspace, "agent")
    assert perform_actions(manual_driver, actions) == perform_actions(agent_driver, actions)
    assert all(entry.step for entry in agent_driver.timeline_entries if entry.message and entry.role != "human")
    assert not any(get_pending_calls(step.messages) for step in agent_driver.run.model_steps)


@pytest.mark.parametrize(
    ("provider", "reply"),
    [(provider, '{"total": 3}') for provider in ("lab", "openai", "ollama", "deepseek")]
    + [("lab", reply) for reply in ('```json\n{"total": 3}\n```', "Three", '{"total": "three"}')],
)
def test_agent_response_format_matches_the_manual_engine_request_and_result(workspace, server, provider, reply):
    engine_results = []
    for engine in ("hand", "agent"):
        server.enqueue_replies("3", reply)
        driver = SessionDriver(workspace, engine)
        driver.model = f"{provider}:m"
        run = driver.start_session(build_test_toolset("add"), answer_schema="class 合计(BaseModel):\n    total: int")
        request_body = json.dumps(server.requests[-1].body, sort_keys=True).replace(', "strict": false', "")
        step = run.model_steps[-1]
        engine_results.append(
            (run.status, run.error, list(run.messages), list(step.messages), step.ignored_options, request_body)
        )
    assert engine_results[0] == engine_results[1]
    if reply == '{"total": 3}' and provider != "deepseek":
        assert "structured_response: {'total': 3}" in agent_stream_log.format_stream_log(
            agent_stream_log.get_stream_steps(run)[-1], "updates"
        )
