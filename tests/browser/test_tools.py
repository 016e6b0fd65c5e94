import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.mock_model_server import MockReply

ARITHMETIC_REPLY = MockReply(calls=[("multiply", {"a": 12, "b": 7}), ("add", {"a": 15, "b": 27})])
RESTART_REPLY = MockReply(calls=[("restart_service", {"service": "payments"})])


@pytest.fixture(scope="module")
def mock_provider(mock_provider):
    mock_provider.respond = lambda request: MockReply(
        "I read: " + " and ".join(message["content"] for message in request.messages if message["role"] == "tool")
    )
    return mock_provider


def get_button(page, name):
    return page.get_by_role("button", name=re.compile(rf"^{name}( Shortcut .)?$"))


def wait_for_text(page, text):
    """Wait until `text` is visible and the script run has finished."""
    expect(page.get_by_text(text).first).to_be_visible()
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def start_example(page, app, mock_provider, example_title, reply):
    mock_provider.queued_replies[:] = [reply]
    page.goto(f"{app.url}/tools?model=lab:m")
    page.get_by_text(re.compile(r"All \d+ examples")).click()
    page.get_by_text(example_title).click()


def test_step_reload_edit_and_compare_branches(page, app, mock_provider):
    start_example(page, app, mock_provider, "Two sums in one question", ARITHMETIC_REPLY)
    wait_for_text(page, "Next: run multiply")
    get_button(page, "Step").click()
    wait_for_text(page, "Next: run add")
    page.reload()
    wait_for_text(page, "Next: run add")
    get_button(page, "Step").press("s")
    wait_for_text(page, "Next: call the model")
    get_button(page, "Step").click()
    wait_for_text(page, "I read: 84 and 42")
    wait_for_text(page, "4 messages, 3 new")

    page.keyboard.press("ArrowLeft")
    wait_for_text(page, "4 of 5")
    page.get_by_text("Edit arguments").click()
    page.get_by_label("Arguments", exact=True).fill('{"a": 1, "b": 2}')
    get_button(page, "Branch and run").click()
    wait_for_text(page, "I read: 84 and 3")
    assert json.loads(mock_provider.requests[-1].messages[1]["tool_calls"][1]["function"]["arguments"]) == {
        "a": 1,
        "b": 2,
    }

    page.get_by_text("Side by side").click()
    wait_for_text(page, "Both begin with")
    expect(page.locator(".st-key-branch-comparison")).to_contain_text(re.compile("84 and 42.*84 and 3", re.DOTALL))


@pytest.mark.parametrize("interval_ms", [0, 80])
def test_double_click_on_branch_and_run_creates_one_branch(page, app, mock_provider, interval_ms):
    start_example(page, app, mock_provider, "Two sums in one question", MockReply("First answer"))
    wait_for_text(page, "Pick any step")
    request_count = len(mock_provider.requests)
    page.get_by_text("Ask again").click()
    get_button(page, "Branch and run").dblclick(delay=interval_ms)
    wait_for_text(page, "I read:")
    page.get_by_role("combobox", name="Branch").click()
    expect(page.get_by_role("option")).to_have_count(2)
    assert len(mock_provider.requests) == request_count + 1


def test_approved_call_runs_once_and_rejected_call_never_runs(page, app, mock_provider):
    start_example(page, app, mock_provider, "A restart that needs approval", RESTART_REPLY)
    wait_for_text(page, "Approve this call?")
    get_button(page, "Approve").dblclick()
    wait_for_text(page, "Next: call the model")
    get_button(page, "Run").click()
    wait_for_text(page, "I read: The payments service was restarted")
    assert [message["role"] for message in mock_provider.requests[-1].messages] == ["user", "assistant", "tool"]

    mock_provider.enqueue_replies(RESTART_REPLY)
    page.get_by_placeholder("Ask a follow-up").fill("Once more")
    page.keyboard.press("Enter")
    wait_for_text(page, "Approve this call?")
    get_button(page, "Reject").click()
    wait_for_text(page, "Pick any step")
    assert "rejected" in mock_provider.requests[-1].messages[-1]["content"]


def test_arguments_stream_in_and_stop_ends_the_call(page, app, mock_provider):
    start_example(
        page, app, mock_provider, "Two sums in one question", MockReply(calls=[("add", '{"a": 1234, "b":')], hang=True)
    )
    expect(page.get_by_test_id("stCode")).to_contain_text('{"a": 1234, "b":')
    expect(page.get_by_text("Start from an example")).to_have_count(0)
    get_button(page, "Stop").click()
    wait_for_text(page, "Next: call the model")
    assert mock_provider.requests[-1].client_disconnected.wait(5)


def test_custom_tool_is_saved_and_runs_in_the_library(page, app):
    page.goto(f"{app.url}/tools?model=lab:m&tab=Tool+shelf")
    get_button(page, "Write a tool").click()
    page.get_by_label("Source").fill('def shout(word: str = "hey"):\n    "Shout a word."\n    return word.upper()')
    page.get_by_label("Source").blur()
    expect(page.get_by_role("dialog").get_by_test_id("stCode")).to_contain_text("shout")
    get_button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    wait_for_text(page, "Yours")
    get_button(page, "Run it alone").click()
    wait_for_text(page, re.compile("^HEY$"))


def test_question_is_restored_when_the_session_fails_to_start(page, app):
    page.goto(f"{app.url}/tools?model=lab:m")
    page.get_by_role("button", name="Loop").click()
    page.get_by_role("textbox", name="End in a structured answer").fill("class (")
    page.keyboard.press("Control+Enter")
    wait_for_text(page, "Line 1")
    page.keyboard.press("Escape")
    question_input = page.get_by_placeholder("Ask something")
    question_input.fill("A long question")
    question_input.press("Enter")
    expect(page.get_by_test_id("stMain").get_by_text("Line 1")).to_be_visible()
    expect(question_input).to_have_value("A long question")


def test_pasted_tool_moves_from_the_sandbox_to_real_python(page, app, mock_provider):
    page.goto(app.get_owner_link())
    page.goto(f"{app.url}/tools?model=lab:m&tab=Tool+shelf")
    page.get_by_role("button", name="Write a tool").click()
    source_editor = page.get_by_role("textbox", name="Source")
    source_editor.fill('import heapq\n@tool\ndef smallest():\n    "Pick."\n    return heapq.nsmallest(1, [8, 5])')
    source_editor.press("Control+Enter")
    wait_for_text(page, '"smallest"')
    get_button(page, "Save").click()
    wait_for_text(page, "Yours")
    page.get_by_role("tab", name="Start").click()
    mock_provider.queued_replies[:] = [MockReply(calls=[("smallest", {})])]
    page.get_by_placeholder("Ask something that needs a tool").fill("Go")
    page.keyboard.press("Enter")
    wait_for_text(page, "Next: run smallest")
    get_button(page, "Run").click()
    wait_for_text(page, "The sandbox cannot run this call")
    page.get_by_text("Run it in real Python").click()
    get_button(page, "Run this code").click()
    wait_for_text(page, "Approve this call?")
    get_button(page, "Approve").click()
    wait_for_text(page, "I read: [5]")
