import contextlib
import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

from tests.proxy.clients import (
    TOOL_LOOPS,
    USER_MESSAGE,
    create_openai_client,
    request_reply,
    send_post_request,
)
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope.errors import UserError
from turnscope.proxy import decisions
from turnscope.proxy.control_directory import ControlDirectory, Decision, PausedCall, ProgramInfo, list_running_programs

EDITED_MESSAGES_JSON = '[{"role": "user", "content": "Edited"}]'


@pytest.fixture
def executor():
    executor = ThreadPoolExecutor()
    yield executor
    executor.shutdown(wait=False)


@pytest.mark.parametrize("is_streaming", [False, True])
@pytest.mark.parametrize("run_tool_loop", TOOL_LOOPS)
def test_program_receives_manually_written_replies(start_endpoint, server, executor, run_tool_loop, is_streaming):
    proxy = start_endpoint(["request"])
    future = executor.submit(run_tool_loop, proxy.environment, is_streaming)
    for text, calls_text in [("", '{"name": "add", "arguments": {"a": 5}}'), ("Manual reply.", "")]:
        paused_call = proxy.wait_for_paused_call()
        proxy.endpoint.directory.write_decision(
            paused_call.id, decisions.build_reply_decision(paused_call, text, calls_text)
        )
    assert (future.result(20), server.requests) == (({"a": 5}, "Manual reply."), [])
    assert [len(run.messages) for run in proxy.load_runs()] == [4]


@pytest.mark.parametrize(("model", "expected_path"), [("gpt-5", "/v1/chat/completions"), ("ollama:gpt-5", "/api/chat")])
def test_edited_request_is_sent(start_endpoint, server, workspace, executor, model, expected_path):
    proxy = start_endpoint(["request"])
    future = executor.submit(request_reply, create_openai_client(proxy.environment), "Original")
    paused_call = proxy.wait_for_paused_call()
    assert not server.requests
    decision = decisions.build_request_decision(workspace, paused_call, model, EDITED_MESSAGES_JSON, "")
    proxy.endpoint.directory.write_decision(paused_call.id, decision)
    assert future.result(20) == "Hello there."
    request = server.requests[0]
    assert (request.path, request.body["model"], request.messages[0]["content"]) == (expected_path, "gpt-5", "Edited")


def test_error_replaces_a_reply_and_both_are_recorded(start_endpoint, executor):
    proxy = start_endpoint(["reply"])
    future = executor.submit(request_reply, create_openai_client(proxy.environment), "Hi")
    paused_call = proxy.wait_for_paused_call()
    assert paused_call.reply.text == "Hello there."
    proxy.endpoint.directory.write_decision(paused_call.id, Decision(error=(429, "Slow down")))
    with pytest.raises(openai.RateLimitError, match="Slow down"):
        future.result(20)
    assert [step.status for step in proxy.load_runs()[0].model_steps] == ["ok", "error"]


@pytest.mark.parametrize("stage", ["request", "reply"])
def test_retry_of_a_paused_call_is_not_sent_again(start_endpoint, server, stage):
    proxy = start_endpoint([stage])
    directory, url = proxy.endpoint.directory, httpx.URL(f"{proxy.environment['OPENAI_BASE_URL']}/chat/completions")
    body = json.dumps({"model": "m", "messages": [USER_MESSAGE]})
    with contextlib.closing(http.client.HTTPConnection(url.host, url.port)) as connection:
        connection.request("POST", url.path, body)
        paused_call = proxy.wait_for_paused_call()
    wait_until(lambda: not directory.read_paused_call(paused_call.id).is_connected)
    directory.write_decision(paused_call.id, Decision())
    assert "Hello there." in send_post_request(url, content=body).text
    assert (len(server.requests), len(proxy.load_runs()[0].model_steps)) == (1, 1)


def test_disabling_a_breakpoint_resumes_its_calls(start_endpoint, executor):
    proxy = start_endpoint(["request"])
    futures = [executor.submit(request_reply, create_openai_client(proxy.environment), "Hi") for _ in range(3)]
    wait_until(lambda: len(proxy.endpoint.directory.get_paused_call_mtimes()) == 3)
    proxy.endpoint.directory.set_breakpoint("request", False)
    assert [future.result(20) for future in futures] == ["Hello there."] * 3


@pytest.mark.parametrize("calls_text", ["[", '[{"arguments": {}}]', '[{"name": "add", "args": {}}]', "7"])
def test_invalid_tool_calls_are_rejected(calls_text):
    paused_call = PausedCall(stage="reply", api="chat_completions", body={}, model="m", is_forwarded=True)
    with pytest.raises(UserError, match="ool call"):
        decisions.build_reply_decision(paused_call, "", calls_text)


def test_directory_of_a_dead_process_is_removed(data_directory):
    live_directory = ControlDirectory.create(data_directory, "live", ProgramInfo(title="a"))
    (dead_path := data_directory / "programs" / "dead").mkdir()
    (dead_path / "program.json").write_text('{"title": "b"}')
    assert [directory.job_id for directory in list_running_programs(data_directory)] == ["live"]
    assert not dead_path.exists()
    live_directory.remove()


def test_paused_reply_is_stored_before_the_pause_is_shown(start_endpoint, server, workspace, executor):
    proxy = start_endpoint(["reply"])
    server.enqueue_replies(MockReply("Billed reply", delay=0.2))  # the delay lets a checkpoint be saved first
    executor.submit(request_reply, create_openai_client(proxy.environment), "Hi")
    proxy.wait_for_paused_call()
    (run,) = workspace.store.load_runs(proxy.endpoint.recorder.job.id)
    assert [(step.status, step.text) for step in run.model_steps] == [("ok", "Billed reply")]
