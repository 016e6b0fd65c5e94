import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.proxy.clients import (
    create_openai_client,
    request_reply,
    run_messages,
    run_ollama,
    run_responses,
    send_post_request,
)
from tests.support.app_actions import click_button
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.inspection import request_diff
from turnscope.inspection.snippets import curl, langchain_script
from turnscope.proxy import decisions


@pytest.fixture
def paused_program(start_endpoint):
    """The endpoint of a program that is paused before its request, and the future of the reply."""
    proxy, pool = start_endpoint(["request"]), ThreadPoolExecutor()
    reply_future = pool.submit(request_reply, create_openai_client(proxy.environment), "Hi")
    proxy.wait_for_paused_call()
    yield proxy, reply_future
    pool.shutdown(wait=False)


def test_invalid_edit_is_reported_and_the_call_stays_paused(paused_program, open_page, as_owner, server):
    proxy, reply_future = paused_program
    app = open_page("tools", job=proxy.endpoint.recorder.job.id)
    app.text_area[0].set_value("[{")
    click_button(app, "Continue")
    assert "not valid JSON" in app.error[0].value and app.text_area[0].value == "[{"
    app.text_area[0].set_value('[{"role": "user", "content": "Edited"}]')
    click_button(app, "Continue")
    assert (reply_future.result(20), server.requests[0].messages[0]["content"]) == ("Hello there.", "Edited")


def test_paused_client_gets_an_error_when_the_endpoint_closes(paused_program):
    proxy, reply_future = paused_program
    event_loop.run_blocking(proxy.endpoint.close())
    assert reply_future.exception(20).status_code == 500


def test_manual_reply_is_labelled_in_the_timeline(paused_program, open_page):
    proxy, reply_future = paused_program
    paused_call = proxy.wait_for_paused_call()
    proxy.endpoint.directory.write_decision(paused_call.id, decisions.build_reply_decision(paused_call, "Admiral", ""))
    assert reply_future.result(20) == "Admiral"
    (run,) = proxy.load_runs()
    app = open_page("tools", job=run.job, run=run.id)
    assert "typed by hand" in next(button.label for button in app.button if "Admiral" in button.label)


def test_only_the_owner_controls_a_paused_call(paused_program, open_page):
    app = open_page("tools", job=paused_program[0].endpoint.recorder.job.id)
    assert "Only the owner" in app.info[0].value
    assert not app.text_area and all(toggle.disabled for toggle in app.toggle if toggle.label.startswith("Pause"))


def test_every_kind_of_call_can_be_shown_and_inspected(start_endpoint, server, open_page):
    proxy = start_endpoint()
    for run_tool_loop in (run_responses, run_messages, run_ollama):
        server.enqueue_replies(MockReply(calls=[("add", {"a": 1})]), f"Done with {run_tool_loop.__name__}.")
        run_tool_loop(proxy.environment, is_streaming=False)
    send_post_request(f"{proxy.environment['OPENAI_BASE_URL']}/embeddings", json={"model": "e", "input": ["a"]})
    send_post_request(f"{start_endpoint(model='lab:m').environment['OPENAI_BASE_URL']}/responses", content="{")
    proxy.load_runs()
    for run in wait_until(lambda: (runs := proxy.workspace.store.list_all_runs())[4:] and runs):
        assert open_page("tools", job=run.job, run=run.id).title[0].value == "Your program"
        step = proxy.workspace.store.get_run(run.id).model_steps[0]
        assert request_diff.get_differences(step)[0].name == "messages"
        if step.status == "ok":
            assert step.url in curl.build_command(step)
            with contextlib.suppress(UserError):  # LangChain's chat models cannot send every body
                compile(langchain_script.build_script(step), "call.py", "exec")


def test_start_screen_lists_a_program_while_it_runs_and_after_it_exits(start_endpoint, open_page):
    def get_program_row():
        return next(
            element.value
            for element in open_page("tools").markdown
            if "app" in element.value and "badge" in element.value
        )

    proxy = start_endpoint()
    assert "No model call yet" in get_program_row()
    request_reply(create_openai_client(proxy.environment), "Hi")
    event_loop.run_blocking(proxy.endpoint.close())
    assert "Exited" in get_program_row()
