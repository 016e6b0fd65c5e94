"""A double click invokes a control's callback twice with the same arguments."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import HumanMessage

from components.chat import actions, message_editor, start_screen
from tests.chat.test_page import click_button
from tests.support.polling import wait_until
from turnscope.chat import turn_actions


@pytest.fixture
def duplicate_callback(monkeypatch):
    """A function that patches a callback so that each call invokes it twice."""

    def patch_callback(module, callback_name):
        callback = getattr(module, callback_name)

        def invoke_twice(*args, **kwargs):
            callback(*args, **kwargs)
            callback(*args, **kwargs)

        monkeypatch.setattr(module, callback_name, invoke_twice)

    return patch_callback


def submit_message(app, text):
    app.chat_input[0].set_value(text).run()
    assert not app.exception and not app.error


def count_runs(workspace):
    wait_until(lambda: not workspace.worker.list_active_runs())
    return len(workspace.store.list_all_runs("chat"))


def test_concurrent_submissions_with_the_same_key_create_one_turn(chat, workspace, server):
    def submit_message_once(_):
        return turn_actions.submit_once(workspace, "key", lambda: chat.start_turn("hi"))

    with ThreadPoolExecutor(4) as executor:
        turn_references = set(executor.map(submit_message_once, range(4)))
    assert turn_references == {(chat.job.id, chat.leaf_turn_id)}
    assert count_runs(workspace) == len(server.requests) == 1


def test_double_send_creates_one_conversation_with_one_turn(open_page, duplicate_callback, workspace, server):
    duplicate_callback(actions, "send_message")
    submit_message(open_page("chat", model="lab:m"), "hi")
    assert count_runs(workspace) == len(server.requests) == len(workspace.store.list_jobs("chat")) == 1


def test_same_text_can_be_sent_again_in_the_same_and_in_a_new_conversation(open_page, workspace, server):
    app = open_page("chat", model="lab:m")
    submit_message(app, "hi")
    submit_message(app, "hi")
    click_button(app, "New chat")
    submit_message(app, "hi")
    assert count_runs(workspace) == 3
    assert [len(request.messages) for request in server.requests] == [1, 3, 1]


def test_double_regenerate_creates_one_version_and_can_be_repeated(chat, open_page, duplicate_callback, workspace):
    chat.send_message("hi")
    duplicate_callback(actions, "regenerate_turn")
    app = open_page("chat", model="lab:m", job=chat.job.id)
    click_button(app, "Regenerate")
    assert count_runs(workspace) == 2
    click_button(app, "Previous version")
    click_button(app, "Regenerate")
    assert count_runs(workspace) == 3


@pytest.mark.parametrize(("label", "expected_request_count"), [("Save and send", 2), ("Save", 1)])
def test_double_save_creates_one_branch(
    chat, open_page, duplicate_callback, workspace, server, label, expected_request_count
):
    chat.send_message("hi")
    duplicate_callback(message_editor, "_save_edit")
    app = open_page("chat", model="lab:m", job=chat.job.id)
    click_button(app, "Edit", 0)
    app.text_area[0].set_value("hello")
    click_button(app, label)
    assert count_runs(workspace) == 2
    assert len(server.requests) == expected_request_count


def test_double_reply_request_creates_one_turn(chat, open_page, duplicate_callback, workspace, server):
    chat.append_messages(HumanMessage("hi"))
    duplicate_callback(actions, "request_reply")
    click_button(open_page("chat", model="lab:m", job=chat.job.id), "Get a reply")
    assert count_runs(workspace) == 2
    assert len(server.requests) == 1


def test_double_click_on_an_example_runs_it_once(open_page, duplicate_callback, workspace):
    duplicate_callback(start_screen, "run_example")
    click_button(open_page("chat", model="lab:m", example="translator"), "Run this example")
    assert count_runs(workspace) == 1
