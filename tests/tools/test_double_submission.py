"""A double click invokes the callback of one render twice, and must start the work only once."""

import pytest
import streamlit as st

from tests.support import app_actions
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from tests.tools.session_driver import SessionDriver, build_test_toolset


def simulate_double_click(monkeypatch, workspace, widget_name, label):
    """Make each click on the widget with `label` invoke its callback twice. The first action finishes in between."""
    create_widget = getattr(st, widget_name)

    def create_patched_widget(widget_label, *args, **kwargs):
        callback_name = "on_submit" if widget_name == "chat_input" else "on_click"
        if widget_label == label:
            callback = kwargs[callback_name]

            def invoke_twice(*callback_args):
                callback(*callback_args)
                wait_until(lambda: not workspace.worker.active_job_count)
                callback(*callback_args)

            kwargs[callback_name] = invoke_twice
        return create_widget(widget_label, *args, **kwargs)

    monkeypatch.setattr(st, widget_name, create_patched_widget)


def click_button(app, label):
    assert not app_actions.click_button(app, label).error


@pytest.fixture(autouse=True)
def text_replies(server):
    server.respond = lambda request: MockReply("Hello")


@pytest.mark.parametrize("label", ["Branch and run", "Branch and step"])
def test_double_click_creates_one_branch_and_a_later_repeat_creates_another(
    open_page, workspace, server, monkeypatch, label
):
    run = SessionDriver(workspace, "hand").start_session(build_test_toolset("add"))
    simulate_double_click(monkeypatch, workspace, "form_submit_button", label)
    for expected_run_count in (2, 3):
        app = open_page("tools", job=run.job, run=run.id)
        app.session_state[f"change:{run.id}:1:2"] = "Ask again"
        click_button(app.run(), label)
        assert len(workspace.store.list_runs(run.job)) == len(server.requests) == expected_run_count


def test_double_click_on_an_example_starts_one_session(open_page, workspace, server, monkeypatch):
    simulate_double_click(monkeypatch, workspace, "button", "Run this example")
    click_button(open_page("tools", model="lab:m", example="two-sums"), "Run this example")
    assert len(workspace.store.list_jobs("tools")) == len(server.requests) == 1


def test_question_submitted_twice_starts_one_session(open_page, workspace, server, monkeypatch):
    simulate_double_click(monkeypatch, workspace, "chat_input", "Ask something that needs a tool")
    open_page("tools", model="lab:m").chat_input[0].set_value("Hi").run()
    assert len(workspace.store.list_jobs("tools")) == len(server.requests) == 1


def test_follow_up_submitted_twice_is_sent_once_without_an_error(open_page, workspace, server, monkeypatch):
    run = SessionDriver(workspace, "hand").start_session(build_test_toolset("add"))
    simulate_double_click(monkeypatch, workspace, "chat_input", "Ask a follow-up")
    app = open_page("tools", job=run.job).chat_input[0].set_value("More").run()
    assert not app.error
    assert len(server.requests) == 2
