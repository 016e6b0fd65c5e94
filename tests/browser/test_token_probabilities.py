import pytest
from playwright.sync_api import expect

from tests.browser.fixtures import run_app
from tests.inspector.test_token_probabilities import LOGPROB_ENTRY, build_chat_stream
from tests.support.mock_model_server import RawResponse


@pytest.mark.slow
def test_keyboard_focus_shows_the_alternatives_of_a_token(page, server, data_directory):
    (data_directory / "config.toml").write_text(server.format_config())
    server.enqueue_replies(RawResponse(build_chat_stream("Hi", {"content": [LOGPROB_ENTRY]})))
    with run_app(data_directory) as app:
        page.goto(f"{app.url}/?model=lab:m&example=probabilities")
        page.get_by_role("button", name="Run this example").click()
        token_details = page.locator(".token-details")
        expect(token_details).to_contain_text("Yo 13.5%")
        expect(token_details).to_be_hidden()
        page.mouse.move(0, 0)
        page.locator(".token").focus()
        expect(token_details).to_be_visible()
    assert server.requests[0].body["top_logprobs"] == 5
