"""Pasting a request on Chat and Tools, and rewording a tool's description."""

import json

import pytest

from tests.support.app_actions import click_button
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from tests.tools.session_driver import SessionDriver, build_test_toolset
from turnscope.tool_loop.job_data import get_branch_data

CITY_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
REQUEST_BODY = {
    "system": "Be brief.",
    "messages": [{"role": "user", "content": "Hi"}],
    "max_tokens": 40,
    "top_k": 3,
    "tools": [{"name": "find_city", "input_schema": CITY_SCHEMA}],
    "tool_choice": {"type": "tool", "name": "find_city"},
}


def paste_request(app, text):
    app.text_area("pasted-request").set_value(text)
    click_button(app, "Open request")


def test_chat_opens_a_pasted_request_without_sending_it(open_page, server):
    app = open_page("chat", model="lab:m")
    paste_request(app, "[HumanMessage(question)]")
    assert "question" in app.error[0].value and app.text_area("pasted-request").value
    paste_request(app, json.dumps(REQUEST_BODY | {"output_config": {"format": {"schema": CITY_SCHEMA}}}))
    assert not server.requests and "tools" in app.toast[0].value
    click_button(app, "Get a reply")
    request = wait_until(lambda: server.requests)[0]
    assert request.messages[0]["content"].startswith("Be brief.") and request.messages[1]["content"] == "Hi"
    assert request.body["max_tokens"] == 40 and request.body["response_format"]["json_schema"]["schema"] == CITY_SCHEMA


def test_tools_opens_a_pasted_request_with_its_tools_and_settings(open_page, server):
    app = open_page("tools", model="lab:m")
    paste_request(app, json.dumps(REQUEST_BODY))
    assert not server.requests
    click_button(app, "Step")
    body = wait_until(lambda: server.requests)[0].body
    assert body["tools"][0]["function"]["parameters"] == CITY_SCHEMA
    assert body["tool_choice"]["function"]["name"] == "find_city" and body["max_tokens"] == 40


@pytest.mark.parametrize("engine", ["hand", "agent"])
def test_rewording_a_description_asks_again_in_a_branch_with_the_same_code(open_page, workspace, server, engine):
    server.enqueue_replies("No.", MockReply(calls=[("add", {"a": 1, "b": 2})]))
    driver = SessionDriver(workspace, engine)
    original_run = driver.start_session(build_test_toolset("add"))
    app = open_page("tools", model="lab:m", job=driver.job_id, view="tools")
    app.text_area(f"description:{original_run.id}:add").set_value("Always use this.")
    click_button(app, "Reword and ask again")
    driver.wait_until_idle()
    click_button(app, "Step")
    driver.run_id = workspace.store.list_runs(driver.job_id)[-1].id
    assert get_branch_data(driver.wait_until_idle()).change_summary == "add: description reworded"
    assert driver.message_texts == ["Go", "", "3"]
    descriptions = [request.body["tools"][0]["function"]["description"] for request in server.requests]
    assert descriptions == ["Add two numbers.", "Always use this."]
