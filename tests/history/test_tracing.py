"""LangSmith tracing, tested against a loopback endpoint that records every request."""

import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from tests.inspector.sample_runs import create_chat_run, create_tool_run
from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from tests.tools.session_driver import SessionDriver, build_test_toolset
from turnscope.recordings import playback
from turnscope.workspaces import langsmith_tracing

PROVIDER_API_KEY, LANGSMITH_API_KEY = "sk-provider-0123456789", "lsv2-smith-0123456789"


class RecordingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((self.headers, body))
        self.send_response(self.server.status)
        self.send_header("content-length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def mock_langsmith(workspace, server, data_directory, monkeypatch):
    langsmith_server = ThreadingHTTPServer(("127.0.0.1", 0), RecordingHandler)
    langsmith_server.requests, langsmith_server.status = [], 200
    threading.Thread(target=langsmith_server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("LANGSMITH_ENDPOINT", f"http://127.0.0.1:{langsmith_server.server_port}")
    monkeypatch.setenv("LANGSMITH_API_KEY", LANGSMITH_API_KEY)
    monkeypatch.setenv("LANGSMITH_NOTE", "unrelated-variable")
    monkeypatch.setenv("LANGSMITH_TRACING_BY_DEFAULT", "")  # so that monkeypatch restores it afterwards
    monkeypatch.setenv("LAB_KEY", PROVIDER_API_KEY)
    (data_directory / "config.toml").write_text(server.format_config(api_key_env="LAB_KEY"))
    yield langsmith_server
    langsmith_server.shutdown()
    langsmith_server.server_close()


def get_received_text(mock_langsmith):
    return b"".join(body for _, body in mock_langsmith.requests).decode(errors="replace")


def flush_traces(workspace, mock_langsmith):
    langsmith_tracing.get_client(workspace.get_tracing_config()).flush(30)
    wait_until(lambda: mock_langsmith.requests)  # a new client requests /info, which must not outlive the server
    return get_received_text(mock_langsmith)


def test_tracing_preference_sends_a_run_as_one_trace(workspace, server, mock_langsmith):
    workspace.store.save_item("preference", "tracing", True)
    run = create_tool_run(workspace, server)
    trace_text = flush_traces(workspace, mock_langsmith)
    assert run.status == "ok" and run.id in trace_text and "Anything else?" in trace_text
    assert len(set(re.findall(r'"trace_id":"([\w-]+)"', trace_text))) == 1


@pytest.mark.parametrize("engine", ["hand", "agent"])
def test_a_tool_call_is_traced_once_in_either_engine(workspace, server, mock_langsmith, engine):
    workspace.store.save_item("preference", "tracing", True)
    server.enqueue_replies(MockReply(calls=[("add", {"a": 1, "b": 2})]))
    assert SessionDriver(workspace, engine).start_session(build_test_toolset("add")).status == "ok"
    tool_span_ids = re.findall(r'\{"id":"([\w-]+)"[^\r]*"run_type":"tool"', flush_traces(workspace, mock_langsmith))
    assert len(set(tool_span_ids)) == 1


def test_secrets_are_redacted_from_traces(workspace, server, mock_langsmith, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    server.enqueue_replies(f"You said {PROVIDER_API_KEY}", build_error_response(401, f"Wrong key {PROVIDER_API_KEY}"))
    create_chat_run(workspace, f"My keys: {PROVIDER_API_KEY} {LANGSMITH_API_KEY}")
    create_chat_run(workspace, "Again")
    trace_text = flush_traces(workspace, mock_langsmith)
    assert "My keys" in trace_text and "Wrong key" in trace_text
    assert [
        secret for secret in (PROVIDER_API_KEY, LANGSMITH_API_KEY, "unrelated-variable") if secret in trace_text
    ] == []
    assert all(PROVIDER_API_KEY not in str(headers) for headers, _ in mock_langsmith.requests)


NOTICE_SCRIPT = "from components.history import langsmith; langsmith.show_tracing_notice()"


def test_notice_shows_tracing_status_and_failures(workspace, mock_langsmith, open_page):
    def render_notice():
        app = AppTest.from_string(NOTICE_SCRIPT).run(timeout=60)
        return "".join(text.value for text in app.markdown)

    assert not render_notice()
    app = open_page("history")
    app.toggle(key="tracing").set_value(True).run()
    assert "tracing is on" in render_notice() and "could not be sent" not in render_notice()
    mock_langsmith.status = 401
    assert create_chat_run(workspace, "Hi").status == "ok"
    flush_traces(workspace, mock_langsmith)
    assert "could not be sent" in render_notice()


CHILD_SCRIPT = """
from langchain_core.runnables import RunnableLambda
from tests.inspector.sample_runs import create_chat_run
from turnscope.workspaces.workspace import get_owner_workspace
assert create_chat_run(get_owner_workspace(), "final-prompt").status == "ok"
RunnableLambda(str).invoke("outside any run")
"""


@pytest.mark.parametrize("is_enabled", [True, False])
def test_traces_are_flushed_at_exit_and_disabled_tracing_sends_no_request(workspace, mock_langsmith, is_enabled):
    workspace.store.save_item("preference", "tracing", is_enabled)
    environment = os.environ | {"LANGSMITH_TRACING": "true", "LANGCHAIN_TRACING_V2": "true"}
    subprocess.run(
        [sys.executable, "-c", CHILD_SCRIPT], env=environment, cwd=Path(__file__).parents[2], check=True, timeout=90
    )
    assert ("Hello there." in get_received_text(mock_langsmith)) == bool(mock_langsmith.requests) == is_enabled
    assert "outside any run" not in get_received_text(mock_langsmith)


def test_playing_a_recording_sends_no_trace(workspace, server, mock_langsmith):
    job = workspace.store.get_job(SessionDriver(workspace, "hand").start_session(build_test_toolset("add")).job)
    workspace.store.save_item("preference", "tracing", True)
    playback_job = playback.start_playback(workspace, job, is_stepping=False)
    wait_until(lambda: playback_job.status == "ok")
    assert "turnscope_run" not in flush_traces(workspace, mock_langsmith)
