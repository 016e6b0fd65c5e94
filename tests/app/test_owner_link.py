from urllib.parse import urlsplit

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from turnscope.server.owner_link import OwnerCredentials, OwnerLinkMiddleware


@pytest.fixture
def credentials():
    credentials = OwnerCredentials()
    credentials.publish_link("http://testserver/")
    return credentials


def create_client(credentials):
    return TestClient(OwnerLinkMiddleware(PlainTextResponse("page"), credentials))


def test_link_sets_the_cookie_and_removes_the_token_from_the_url(credentials):
    client = create_client(credentials)
    response = client.get(f"/tools?job=7&{urlsplit(credentials.link).query}")
    assert response.url == "http://testserver/tools?job=7"
    assert "HttpOnly" in response.history[0].headers["set-cookie"]
    assert credentials.has_owner_cookie(dict(client.cookies))


def test_link_is_valid_once_and_a_new_one_is_printed(credentials, capsys):
    first_link = credentials.link
    create_client(credentials).get(first_link)
    second_client = create_client(credentials)
    assert second_client.get(first_link).text == "page"
    assert not credentials.has_owner_cookie(dict(second_client.cookies))
    second_client.get(capsys.readouterr().out.split()[-1])
    assert credentials.has_owner_cookie(dict(second_client.cookies))


@pytest.mark.parametrize("path", ["/", "/?token=", "/?token=wrong", "/?token=%C3%A9"])
def test_request_without_the_token_is_not_the_owner(credentials, path):
    client = create_client(credentials)
    assert client.get(path).text == "page"
    assert not credentials.has_owner_cookie(dict(client.cookies) | {"turnscope_owner_0": "é"})
