import json

import httpx
import pytest

from tests.proxy.clients import TIMEOUT_SECONDS, USER_MESSAGE, create_openai_client, request_reply, send_post_request
from tests.proxy.programs import PROGRAM_KEY
from tests.support.mock_model_server import MockReply, RawResponse, build_error_response
from tests.support.mock_openai_apis import build_delta, format_sse
from turnscope.proxy.upstreams import resolve_upstreams
from turnscope.recordings.file_format import export_recording

REQUEST_BODY = {"model": "gpt-4o-mini", "messages": [USER_MESSAGE], "stream": True}
AUTH_HEADERS = {"Authorization": f"Bearer {PROGRAM_KEY}"}


def get_chat_url(proxy):
    return f"{proxy.environment['OPENAI_BASE_URL']}/chat/completions"


def test_bytes_and_headers_pass_through_unchanged(start_endpoint, server):
    proxy, request_bytes = start_endpoint(), json.dumps(REQUEST_BODY | {"n": 2}, indent=3).encode()
    chunks = [": comment\r\n\r\n", format_sse(build_delta(content="Ünï")), format_sse(build_delta("stop"), "[DONE]")]
    server.enqueue_replies(RawResponse(chunks, headers={"X-Vendor": "7"}))
    response = send_post_request(
        get_chat_url(proxy) + "?v=1", content=request_bytes, headers=AUTH_HEADERS | {"X-Team": "a"}
    )
    assert (response.content, response.headers["x-vendor"]) == ("".join(chunks).encode(), "7")
    request = server.requests[0]
    assert (request.path, request.raw_body) == ("/v1/chat/completions?v=1", request_bytes)
    assert (request.headers["authorization"], request.headers["x-team"]) == (AUTH_HEADERS["Authorization"], "a")
    step = proxy.load_runs()[0].model_steps[0]
    assert (step.status, step.text, step.attempts[0].raw_response) == ("ok", "Ünï", "".join(chunks))


@pytest.mark.parametrize("body", [b"", b"[1", b'{"messages": 7}', b"\xff" * 9, b"[" * 5000])
def test_malformed_body_gets_an_error_and_is_recorded(start_endpoint, body):
    proxy = start_endpoint(model="lab:m")
    response = send_post_request(get_chat_url(proxy), content=body)
    assert (response.status_code, proxy.load_runs()[0].status) == (400, "error")
    assert "request" in response.json()["error"]["message"]


def test_program_key_is_not_stored_even_if_it_is_echoed(start_endpoint, server, workspace):
    proxy = start_endpoint()
    server.enqueue_replies(
        build_error_response(401, f"Bad key {PROGRAM_KEY}"), MockReply([PROGRAM_KEY[:9], PROGRAM_KEY[9:]])
    )
    body = REQUEST_BODY | {"messages": [{"role": "user", "content": f"My key is {PROGRAM_KEY}"}]}
    assert PROGRAM_KEY in send_post_request(get_chat_url(proxy), json=body, headers=AUTH_HEADERS).text
    send_post_request(get_chat_url(proxy), json=body, headers=AUTH_HEADERS)
    assert [step.status for step in proxy.load_runs()[0].model_steps] == ["error", "ok"]
    recording = export_recording(workspace, proxy.endpoint.recorder.job.id).decode()
    assert PROGRAM_KEY[9:] not in recording


def test_request_without_the_key_in_its_url_is_rejected(start_endpoint, server):
    url = httpx.URL(get_chat_url(start_endpoint()))
    for path in ("/v1/chat/completions", "/wrong/openai_base_url/v1/chat/completions", "/"):
        assert send_post_request(url.copy_with(path=path), json=REQUEST_BODY, headers=AUTH_HEADERS).status_code == 401
    assert not server.requests


def test_disconnect_closes_the_upstream_call(start_endpoint, server):
    proxy = start_endpoint()
    server.enqueue_replies(MockReply("Partial", hang=True))
    with httpx.stream("POST", get_chat_url(proxy), json=REQUEST_BODY, timeout=TIMEOUT_SECONDS) as response:
        next(response.iter_raw())
    assert server.requests[0].client_disconnected.wait(20)
    step = proxy.load_runs()[0].model_steps[0]
    assert (step.status, step.text) == ("stopped", "Partial")


def test_aborted_upstream_stream_aborts_the_client_stream(start_endpoint, server):
    proxy = start_endpoint()
    server.enqueue_replies(RawResponse([format_sse(build_delta(content="Half"))], drop_connection=True))
    with pytest.raises(httpx.RemoteProtocolError):
        send_post_request(get_chat_url(proxy), json=REQUEST_BODY)
    assert proxy.load_runs()[0].status == "cut_off"


def test_other_paths_are_forwarded_and_not_recorded(start_endpoint):
    proxy = start_endpoint()
    assert [model.id for model in create_openai_client(proxy.environment).models.list()] == ["m"]
    assert (proxy.endpoint.recorder.call_count, dict(proxy.endpoint.unrecorded_paths)) == (0, {"/models": 1})


def test_each_variable_keeps_its_own_upstream(start_endpoint, server):
    proxy = start_endpoint(extra_environment={"OPENAI_API_BASE": f"{server.url}/other"})
    request_reply(create_openai_client({"OPENAI_BASE_URL": proxy.environment["OPENAI_API_BASE"]}), "Hi")
    assert server.requests[0].path == "/other/chat/completions"


def resolve_openai_upstream(directory, environment, dotenv_text="", script_text=""):
    (directory / ".env").write_text(dotenv_text)
    (directory / "app.py").write_text(script_text)
    return resolve_upstreams(environment, ["python", str(directory / "app.py")])[0]


def test_base_url_in_the_dotenv_that_holds_the_key_is_the_upstream(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    upstream = resolve_openai_upstream(tmp_path, {}, f"OPENAI_BASE_URL={server.url}/v1\nOPENAI_API_KEY=a")
    assert (upstream.provider.base_url, upstream.get_error(["a"])) == (f"{server.url}/v1", "")


@pytest.mark.parametrize(
    ("environment", "dotenv_text", "script_text"),
    [
        ({"OPENAI_API_KEY": "a"}, "OPENAI_BASE_URL=http://127.0.0.1/v1", ""),
        ({"OPENAI_API_KEY": "a", "OPENAI_API_BASE": "http://127.0.0.1/v1"}, "", ""),
        ({"OPENAI_API_KEY": "b", "ROUTER_API_KEY": "a"}, "", ""),
        ({"OPENAI_API_KEY": "a"}, "", "url = os.getenv('OPENAI_BASE_URL', 'http://127.0.0.1/v1')"),
    ],
)
def test_key_is_not_forwarded_if_its_server_is_ambiguous(tmp_path, monkeypatch, environment, dotenv_text, script_text):
    monkeypatch.chdir(tmp_path)
    upstream = resolve_openai_upstream(tmp_path, environment, dotenv_text, script_text)
    assert "Export OPENAI_BASE_URL" in upstream.get_error(["a"])


@pytest.mark.parametrize("file_name", [".env", ".env.local", "prod.env"])
def test_base_url_in_a_dotenv_file_receives_only_its_own_key(tmp_path, monkeypatch, server, file_name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / file_name).write_text(f"OPENAI_BASE_URL={server.url}/v1\nOPENAI_API_KEY={PROGRAM_KEY}")
    (tmp_path / ".env.example").write_text("OPENAI_API_KEY=your-key")
    upstream = resolve_upstreams({}, ["python"])[0]
    assert (upstream.provider.base_url, upstream.get_error([PROGRAM_KEY])) == (f"{server.url}/v1", "")
    assert "Export OPENAI_BASE_URL" in upstream.get_error(["sk-other-0123456789"])


@pytest.mark.parametrize("arguments", [["app.py"], ["-m", "shop"], ["shop.agent:app"]])
def test_default_base_url_in_an_imported_module_is_ambiguous(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    (package_directory := tmp_path / "shop").mkdir()
    (tmp_path / "app.py").write_text("import shop.agent")
    (tmp_path / "unrelated.py").write_text("")
    (package_directory / "__main__.py").write_text("from shop import agent")
    (package_directory / "agent.py").write_text("from .settings import URL")
    (package_directory / "settings.py").write_text("URL = os.getenv('OPENAI_BASE_URL', 'http://127.0.0.1/v1')")
    assert "reads OPENAI_BASE_URL" in resolve_upstreams({}, ["python", *arguments])[0].get_error(["a"])
    assert not resolve_upstreams({}, ["python", "unrelated.py"])[0].get_error(["a"])


def test_error_body_is_unchanged_if_it_contains_the_exported_key(start_endpoint, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    server.enqueue_replies(build_error_response(404, "Run ollama pull"))
    assert "Run ollama pull" in send_post_request(get_chat_url(start_endpoint()), json=REQUEST_BODY).text
