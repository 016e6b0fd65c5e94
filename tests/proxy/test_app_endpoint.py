import pytest
from starlette.testclient import TestClient

from components import presenter_mode
from tests.proxy.clients import USER_MESSAGE
from turnscope import event_loop
from turnscope.proxy import app_endpoint, responder

API_KEY = "endpoint-key-0123456789"
REQUEST_BODY = {"model": "lab:m", "messages": [USER_MESSAGE]}


@pytest.fixture
def create_client(workspace, monkeypatch):
    monkeypatch.setenv(app_endpoint.KEY_VARIABLE, API_KEY)
    app_endpoint._get_private_workspace.cache_clear()

    def create_client(api_key=API_KEY, is_public=False, client_host="127.0.0.1"):
        async def serve_request(scope, receive, send):
            await app_endpoint.serve_app_request(is_public, scope, receive, send)

        return TestClient(serve_request, headers={"Authorization": f"Bearer {api_key}"}, client=(client_host, 1))

    yield create_client
    event_loop.run_blocking(app_endpoint.get_app_endpoint(workspace).close())


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/api/chat"])
def test_named_model_answers_and_never_receives_the_key(create_client, server, path):
    assert "Hello there." in create_client().post(path, json=REQUEST_BODY | {"stream": False}).text
    assert server.requests[0].body["model"] == "m"
    assert API_KEY not in str(server.requests[0].headers)


def test_models_are_listed_by_their_full_names(create_client, monkeypatch):
    monkeypatch.setattr(responder, "MODEL_LIST_TIMEOUT_SECONDS", 60)
    assert "lab:m" in [model["id"] for model in create_client().get("/v1/models").json()["data"]]


def test_model_without_a_provider_is_rejected(create_client):
    response = create_client().post("/v1/responses", json={"model": "gpt-4o-mini", "input": "Hi"})
    assert response.status_code == 400 and "provider:model" in response.text


@pytest.mark.parametrize(
    ("options", "expected_status"),
    [({"api_key": "wrong"}, 401), ({"is_public": True}, 403), ({"client_host": "remote"}, 403)],
)
def test_request_is_refused(create_client, server, options, expected_status):
    assert create_client(**options).post("/v1/chat/completions", json=REQUEST_BODY).status_code == expected_status
    assert not server.requests


def test_endpoint_is_off_if_the_configuration_is_shared(create_client, workspace):
    config_path = workspace.data_directory / "config.toml"
    config_path.write_text("shared = true\n" + config_path.read_text())
    assert create_client().get("/v1/models").status_code == 403


def test_page_shows_the_key_only_to_the_owner_and_never_in_presenter_view(
    create_client, open_page, request, monkeypatch
):
    assert not any(API_KEY in code.value for code in open_page("tools", tab="Your program").code)
    request.getfixturevalue("as_owner")
    assert any(API_KEY in code.value for code in open_page("tools", tab="Your program").code)
    monkeypatch.setattr(presenter_mode, "is_enabled", lambda: True)
    assert not any(API_KEY in code.value for code in open_page("tools", tab="Your program").code)
