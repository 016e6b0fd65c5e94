import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from tests.comparison.page_actions import click_button, send_prompt
from tests.inspector.sample_runs import create_tool_run
from tests.inspector.test_drawer import open_inspector
from tests.support.mock_model_server import MockReply
from turnscope.comparison.case_capture import append_model_call

MESSAGES = [SystemMessage("Be brief."), HumanMessage("Hi"), AIMessage("Hello."), HumanMessage("What is {{name}}?")]


@pytest.mark.parametrize(
    "suite_source",
    [
        None,
        {"system": "Other.", "cases": [{"prompt": "a"}]},
        {"prompt": "{{word}}", "contains": "{{word}}", "tools": ["multiply"], "cases": [{"vars": {"word": "a"}}]},
        {"schema": {"type": "object"}, "cases": []},
    ],
)
def test_a_captured_case_repeats_the_request(call_model, workspace, server, start_job, wait_for_results, suite_source):
    call_model(messages=MESSAGES)
    run = workspace.store.get_run(workspace.store.list_all_runs()[0].id)
    suite = append_model_call(suite_source, run, run.model_steps[0])
    assert append_model_call(suite, run, run.model_steps[0]) is suite
    wait_for_results(start_job(suite))
    original_request, *requests = server.requests
    [request] = [request for request in requests if len(request.messages) == len(MESSAGES)]
    assert request.messages == original_request.messages and "tools" not in request.body


def test_a_tool_step_expects_the_same_calls(workspace, server, start_job, wait_for_results):
    run = create_tool_run(workspace, server)
    calls = [(call.name, call.args) for call in run.model_steps[0].calls]
    click_button(open_inspector(f"{run.id}.2"), "Add to suite")
    suite = workspace.store.load_items("draft")["suite"]
    for reply, expected_outcome in ((MockReply(calls=calls), "passed"), (MockReply("No call."), "failed")):
        server.respond = lambda request, reply=reply: reply
        assert wait_for_results(start_job(suite)).cells[0, 0, 0].outcome == expected_outcome


def test_chat_turn_is_added_to_a_suite_that_is_open_in_another_tab(open_page, workspace):
    compare_app, chat_app = open_page("compare", model="lab:m", mode="suite"), open_page("chat", model="lab:m")
    send_prompt(chat_app, "Why is the sky blue?")
    click_button(chat_app, "Add to suite")
    compare_app.text_area(key="compare-suite-system").set_value("Be brief.").run()
    draft = workspace.store.load_items("draft")["suite"]
    assert (draft["system"], [case["prompt"] for case in draft["cases"]]) == ("Be brief.", ["Why is the sky blue?"])
