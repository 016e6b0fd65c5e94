import json

import pytest

from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from tests.tools.session_driver import SessionDriver, build_test_toolset
from turnscope.errors import UserError
from turnscope.tool_loop import agent_engine, agent_stream_log, branches, timeline
from turnscope.tool_loop.job_data import get_branch_data
from turnscope.tool_loop.session_actions import (
    BranchVersion,
    continue_session,
    resolve_pending_call,
    send_follow_up,
    start_branch,
)
from turnscope.tools import execution, registry
from turnscope.tools.registry import ToolSource

ADD_CALL_REPLY = MockReply(calls=[("add", {"a": 1, "b": 2})])
PARALLEL_CALLS_REPLY = MockReply(calls=[("add", {"a": 1, "b": 2}), ("multiply", {"a": 3, "b": 4})])
ARITHMETIC_TOOLSET = build_test_toolset("add", "multiply")
TOTAL_SCHEMA_SOURCE = "class Total(BaseModel):\n    total: int"
FAILING_TOOLS_SOURCE = ToolSource(
    kind="python",
    text='def crash():\n    "Fail."\n    raise ValueError("secret")\n'
    'def return_large_output():\n    "Return a large output."\n    return "x" * 99999',
)


@pytest.mark.parametrize("should_restart", [False, True])
def test_single_step_makes_one_call_even_across_restarts(driver, server, should_restart):
    server.enqueue_replies(PARALLEL_CALLS_REPLY, "3 and 12")
    run = driver.start_session(ARITHMETIC_TOOLSET, single_step=True)
    for message_count in (2, 3, 4):
        assert (run.status, len(run.messages)) == ("paused", message_count)
        if should_restart:
            agent_engine._thread_cache.clear()
        run = driver.perform_action(continue_session, single_step=True)
    assert (run.status, driver.message_texts) == ("ok", ["Go", "", "3", "12", "3 and 12"])
    assert [message["role"] for message in server.requests[1].messages] == ["user", "assistant", "tool", "tool"]
    assert timeline.find_previous_model_call(driver.timeline_entries, 4) == run.model_steps[0]


def test_both_engines_send_the_same_requests_and_keep_the_same_messages(workspace, server):
    invalid_calls = [
        ("unknown_tool", {}),
        ("add", '{"a": 1,'),
        ("add", {"a": 1}),
        ("add", {"a": 1, "b": 2, "self": 3}),
        ("add", "[1]"),
    ]
    runs = []
    for engine in ("hand", "agent"):
        server.enqueue_replies(
            MockReply(calls=[*invalid_calls, ("crash", {}), ("return_large_output", {})]),
            MockReply(calls=[invalid_calls[1]]),
            ADD_CALL_REPLY,
            "Done",
        )
        runs.append(
            SessionDriver(workspace, engine).start_session(
                build_test_toolset("add", source=FAILING_TOOLS_SOURCE), tool_choice="any", parallel=False
            )
        )
    assert [request.body for request in server.requests[:4]] == [request.body for request in server.requests[4:]]
    assert runs[0].messages == runs[1].messages
    assert runs[0].model_steps[-1].messages == runs[1].model_steps[-1].messages
    assert [message.status for message in runs[1].messages if message.type == "tool"] == ["error"] * 8 + ["success"]
    assert b"secret" not in server.requests[-1].raw_body
    assert any("secret" in (step.error or "") for step in runs[1].steps)


def test_tool_timeout_is_reported_to_the_model(driver, server, monkeypatch):
    monkeypatch.setattr(execution, "TIMEOUT_SECONDS", 0.05)
    server.enqueue_replies(MockReply(calls=[("loop_forever", {})]), "Sorry")
    driver.start_session(
        build_test_toolset(
            source=ToolSource(kind="python", text='def loop_forever():\n    "Loop forever."\n    while True: pass')
        )
    )
    assert "too long" in driver.message_texts[2]


def test_unknown_tool_call_gets_a_result_when_there_are_no_tools(driver, server):
    server.enqueue_replies(ADD_CALL_REPLY, "Sorry")
    assert driver.start_session(build_test_toolset()).status == "ok"
    assert "no tool named add" in driver.message_texts[2]
    assert "tools" not in server.requests[0].body


def test_forced_tool_choice_applies_to_the_first_turn_and_none_to_all_turns(driver, server):
    server.enqueue_replies(ADD_CALL_REPLY, "3", "Welcome", ADD_CALL_REPLY, "3")
    driver.start_session(ARITHMETIC_TOOLSET, tool_choice="add")
    driver.perform_action(send_follow_up, "Thanks")
    run = driver.start_session(ARITHMETIC_TOOLSET, tool_choice="none")
    tool_choices = [request.body.get("tool_choice") for request in server.requests]
    assert tool_choices == [{"type": "function", "function": {"name": "add"}}, None, None, "none", "none"]
    assert "tool_choice" in run.model_steps[0].ignored_options


def test_strict_mode_requires_every_key_and_treats_null_as_omitted(driver, server):
    server.enqueue_replies(MockReply(calls=[("current_time", {"timezone": None})]), "Noon")
    run = driver.start_session(build_test_toolset("current_time"), strict=True)
    function = server.requests[0].body["tools"][0]["function"]
    assert (function["strict"], function["parameters"]["required"]) == (True, ["timezone"])
    assert function["parameters"]["additionalProperties"] is False
    assert run.messages[2].status == "success"


def test_step_limit_ends_a_repeating_loop_and_resets_on_continue(driver, server):
    server.respond = lambda request: ADD_CALL_REPLY
    assert driver.start_session(ARITHMETIC_TOOLSET, max_steps=3).status == "step_limit"
    assert [entry.repeat_count for entry in driver.timeline_entries if entry.request] == [0, 1, 2]
    assert (driver.perform_action(continue_session).status, len(server.requests)) == ("step_limit", 6)


def test_a_follow_up_sends_the_history_once_and_leaves_no_call_without_a_result(driver, server):
    server.enqueue_replies(ADD_CALL_REPLY, "3", ADD_CALL_REPLY, "Fine")
    driver.start_session(ARITHMETIC_TOOLSET)
    driver.perform_action(send_follow_up, "Again", single_step=True)
    driver.perform_action(send_follow_up, "Never mind")
    role_initials = [message["role"][0] for message in server.requests[-1].messages]
    assert "".join(role_initials) == "uatauatu"
    assert "not run" in driver.message_texts[-3]


def test_agent_receives_only_the_follow_up_and_its_streams_are_recorded(workspace, server):
    server.enqueue_replies(ADD_CALL_REPLY, "It is 3", "Welcome")
    driver = SessionDriver(workspace, "agent")
    driver.start_session(ARITHMETIC_TOOLSET)
    first_step, second_step = agent_stream_log.get_stream_steps(driver.perform_action(send_follow_up, "Thanks"))
    assert second_step.input == "Messages given: 1. Already in the checkpoint: 4."
    events_by_mode = {
        mode: [event[1:] for event in first_step.output if event[0] == mode] for mode in agent_stream_log.STREAM_MODES
    }
    assert [source for source, _ in events_by_mode["updates"]] == ["model", "tools", "model"]
    assert [source for source, _ in events_by_mode["tools"]] == ["tool-started", "tool-finished"]
    assert [text for _, text in events_by_mode["messages"]][-3:] == ["It", " is", " 3"]


def test_structured_answer_is_validated_and_can_be_retried(driver, server):
    server.enqueue_replies(ADD_CALL_REPLY, "3", '{"total": "three"}', '{"total": 3}', "Welcome", '{"total": 0}')
    run = driver.start_session(ARITHMETIC_TOOLSET, answer_schema=TOTAL_SCHEMA_SOURCE)
    assert (run.status, "does not fit" in run.error) == ("error", True)
    run = driver.perform_action(continue_session)
    assert (run.status, run.steps[-1].output) == ("ok", {"total": 3})
    assert "response_format" in server.requests[-1].body
    assert "tools" not in server.requests[-1].body
    driver.perform_action(send_follow_up, "Thanks")
    assert (driver.message_texts[-3], json.loads(driver.message_texts[-1])) == ("Welcome", {"total": 0})
    assert len(server.requests[-2].messages) == 7


def test_changed_answer_schema_is_used_in_the_next_request(driver, server):
    server.enqueue_replies("3", '{"total": "three"}', '{"total": "three"}', '{"total": 3}')
    first_run = driver.start_session(ARITHMETIC_TOOLSET, answer_schema=TOTAL_SCHEMA_SOURCE)
    run = driver.perform_action(continue_session, answer_schema=TOTAL_SCHEMA_SOURCE.replace("int", "str"))
    assert (run.status, run.parent, len(run.messages)) == ("ok", first_run.id, 4)
    run = driver.perform_action(
        start_branch, lambda run: branches.fork_branch(run, run.messages[:-1], ""), answer_schema=TOTAL_SCHEMA_SOURCE
    )
    assert (run.status, run.steps[-1].output, len(driver.timeline_entries)) == ("ok", {"total": 3}, 4)
    driver.run_id = first_run.id
    assert (
        driver.perform_action(continue_session, answer_schema="").status,
        driver.message_texts,
        len(server.requests),
    ) == (
        "ok",
        ["Go", "3"],
        4,
    )


def test_tool_choice_changed_before_a_follow_up_applies_to_its_first_turn(driver, server):
    server.enqueue_replies("Hello", ADD_CALL_REPLY, "3")
    driver.start_session(ARITHMETIC_TOOLSET)
    driver.perform_action(send_follow_up, "More", tool_choice="any")
    assert [request.body.get("tool_choice") for request in server.requests] == [None, "required", None]


def test_follow_up_with_a_stale_version_raises(driver, server):
    server.enqueue_replies("Hello", "Welcome")
    stale_version = BranchVersion.from_run(driver.start_session(ARITHMETIC_TOOLSET))
    driver.perform_action(send_follow_up, "Thanks")
    with pytest.raises(UserError, match="has changed"):
        driver.perform_action(send_follow_up, "More", version=stale_version)
    assert driver.message_texts == ["Go", "Hello", "Thanks", "Welcome"]


def test_invalid_answer_schema_creates_no_job(driver, workspace):
    with pytest.raises(UserError):
        driver.start_session(ARITHMETIC_TOOLSET, answer_schema="class (")
    assert not workspace.store.list_jobs("tools")


def test_truncated_call_is_not_executed_and_the_turn_can_be_retried(driver, server):
    server.enqueue_replies(
        MockReply(calls=[("add", '{"a": 1, "b": 2')], finish_reason="length"),
        build_error_response(400, "No"),
        ADD_CALL_REPLY,
        "3",
    )
    assert driver.start_session(ARITHMETIC_TOOLSET).status == "cut_off"
    assert driver.perform_action(continue_session).status == "error"
    assert driver.perform_action(continue_session).status == "ok"
    assert [entry.step.status for entry in driver.timeline_entries[1:]] == ["cut_off", "error", "ok", "ok", "ok"]


def test_stop_closes_the_connection_and_keeps_the_partial_reply(driver, server, workspace):
    server.enqueue_replies(MockReply("Partial", hang=True), "Complete")
    driver.start_session(ARITHMETIC_TOOLSET, wait=False)
    wait_until(lambda: any(step.text for step in workspace.worker.get_run(driver.run_id).model_steps))
    workspace.worker.stop(driver.job_id)
    assert server.requests[0].client_disconnected.wait(20)
    assert (driver.wait_until_idle().status, driver.run.model_steps[0].text) == ("stopped", "Partial")
    assert driver.perform_action(continue_session).status == "ok"


def test_edited_arguments_make_a_branch_that_counts_only_its_own_tokens(driver, server, workspace):
    server.enqueue_replies(PARALLEL_CALLS_REPLY, "3 and 12", "3 and 50")
    first_run = driver.start_session(ARITHMETIC_TOOLSET)
    original_entries = driver.timeline_entries
    second_run = driver.perform_action(
        start_branch, lambda run: branches.fork_with_arguments(run, 3, "call_1_1", '{"a": 5, "b": 10}')
    )
    assert driver.message_texts == ["Go", "", "3", "50", "3 and 50"]
    assert json.loads(server.requests[-1].messages[1]["tool_calls"][1]["function"]["arguments"]) == {"a": 5, "b": 10}
    assert (first_run.totals.input_tokens, second_run.totals.input_tokens) == (20, 10)
    assert workspace.store.get_run(first_run.id).messages[3].text == "12"
    assert [entry.step_location and entry.step_location[0] for entry in driver.timeline_entries] == [
        None,
        first_run.id,
        first_run.id,
        second_run.id,
        second_run.id,
    ]
    assert [entry.is_edited for entry in driver.timeline_entries] == [False, True, False, False, False]
    assert timeline.count_common_entries(original_entries, driver.timeline_entries) == 1


@pytest.mark.parametrize("model", ["openai:m", "ollama:m", "deepseek:m"])
def test_edited_arguments_are_sent_to_every_provider(workspace, server, model):
    server.enqueue_replies(MockReply("Adding", "Hm", ADD_CALL_REPLY.calls), "3", "77")
    driver = SessionDriver(workspace, "hand")
    driver.model = model
    call_id = driver.start_session(ARITHMETIC_TOOLSET).messages[2].tool_call_id
    driver.perform_action(
        start_branch, lambda run: branches.fork_with_arguments(run, 2, call_id, '{"a": 4321.5, "b": 0}')
    )
    assert server.requests[-1].raw_body.count(b"4321.5") == 2


@pytest.mark.parametrize(
    ("create_branch", "expected_prefix"),
    [
        (lambda run: branches.fork_with_result(run, 2, "call_1_0", branches.build_manual_result("99")), "99"),
        (
            lambda run: branches.fork_with_result(run, 2, "call_1_0", branches.build_failure_result("")),
            "Error: The tool failed.",
        ),
        (
            lambda run: branches.fork_with_result(run, 2, "call_1_0", branches.build_rejection_result()),
            "Error: The user rejected",
        ),
        (
            lambda run: branches.fork_with_arguments(run, 2, "call_1_0", "{oops"),
            "Error: The arguments are not valid JSON",
        ),
        (lambda run: branches.fork_with_text(run, 0, "Other"), "Other"),
    ],
)
def test_branch_continues_from_the_edit(driver, server, create_branch, expected_prefix):
    server.enqueue_replies(ADD_CALL_REPLY, "3", "Then")
    first_run = driver.start_session(ARITHMETIC_TOOLSET)
    assert driver.perform_action(start_branch, create_branch).parent == first_run.id
    assert server.requests[-1].messages[-1]["content"].startswith(expected_prefix)


def test_changing_the_model_creates_a_branch(driver, server):
    server.enqueue_replies(ADD_CALL_REPLY, "3")
    first_run = driver.start_session(ARITHMETIC_TOOLSET, single_step=True)
    driver.model = "lab:other"
    second_run = driver.perform_action(continue_session)
    assert (second_run.parent, second_run.model, server.requests[1].body["model"]) == (
        first_run.id,
        "lab:other",
        "other",
    )


def test_action_with_a_stale_version_is_ignored(driver, server):
    server.enqueue_replies(PARALLEL_CALLS_REPLY)
    version = BranchVersion.from_run(driver.start_session(ARITHMETIC_TOOLSET, single_step=True))
    for _ in range(2):
        run = driver.perform_action(continue_session, single_step=True, version=version)
    assert (len(run.messages), driver.workspace.store.get_job(driver.job_id).status) == (3, "paused")


def test_unavailable_tool_awaits_a_manual_result_and_reports_the_reason(driver, server):
    server.enqueue_replies(MockReply(calls=[("tavily_search", {"query": "x"})]), "Sunny")
    run = driver.start_session(registry.build_toolset([(registry.SEARCH_SOURCE, registry.create_search_tool(""))]))
    assert (driver.required_input, get_branch_data(run).pending_input.tool_label) == (
        "result",
        registry.MISSING_SEARCH_KEY_MESSAGE,
    )
    assert driver.perform_action(resolve_pending_call, branches.build_manual_result("sun")).id == run.id
    assert (driver.message_texts[2:], driver.timeline_entries[2].step.label) == (["sun", "Sunny"], "typed by hand")


def test_transferred_definition_matches_only_an_identical_tool(workspace):
    add_definition = ARITHMETIC_TOOLSET.definitions[0]
    renamed_definition = {"type": "function", "function": add_definition["function"] | {"name": "multiply"}}
    assert registry.match_toolset(workspace, [add_definition, renamed_definition]).sources == [
        (registry.BUILTIN_SOURCE, ["add"])
    ]


def test_saving_never_overwrites_another_tool(workspace):
    first_source, second_source = (
        ToolSource(kind="json", text=json.dumps({"name": "f", "result": result})) for result in (1, 2)
    )
    registry.save_source(workspace, first_source)
    with pytest.raises(UserError, match="already have"):
        registry.save_source(workspace, second_source)
    registry.save_source(workspace, second_source, replaced_title="f")
    assert registry.load_saved_sources(workspace) == {"f": second_source}
