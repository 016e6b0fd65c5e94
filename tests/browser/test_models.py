"""Setting up a provider and its key in the browser."""

import re

from playwright.sync_api import expect

from tests.browser.fixtures import run_app

API_KEY = "sk-typed-in-the-page"


def test_added_provider_uses_the_entered_key_which_is_saved_only_on_request(page, server, data_directory):
    with run_app(data_directory) as app:
        page.goto(f"{app.url}/models")
        page.get_by_role("button", name="Add provider").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_label("Name", exact=True).fill("lab")
        dialog.get_by_label("Base URL").fill("not an address")
        dialog.get_by_role("textbox", name="Key", exact=True).fill(API_KEY)
        dialog.get_by_role("button", name="Save", exact=True).click()
        expect(dialog.get_by_text("enter a complete URL")).to_be_visible()
        dialog.get_by_label("Base URL").fill(f"{server.url}/v1")
        dialog.get_by_role("button", name="Save", exact=True).click()
        expect(page.get_by_text(re.compile(r"\bConnected"))).to_be_visible()
        assert server.other_requests[-1].headers["authorization"] == f"Bearer {API_KEY}"
        assert not any(API_KEY.encode() in path.read_bytes() for path in data_directory.rglob("*") if path.is_file())

        page.get_by_role("button", name="Key in memory").click()
        dialog.get_by_role("textbox", name="Key", exact=True).fill(API_KEY)
        dialog.get_by_text("Save the key on this computer").click()
        dialog.get_by_role("button", name="Use this key").click()
        expect(page.get_by_role("button", name="Key saved")).to_be_visible()
        assert API_KEY in (data_directory / "keys.json").read_text()
        assert API_KEY not in page.content() + (data_directory / "config.toml").read_text()

        page.goto(f"{app.url}/?model=lab:m")
        page.get_by_role("button", name="Settings").click()
        page.get_by_label("Temperature").fill("0.3")
        page.get_by_label("Temperature").press("Enter")
        page.get_by_label("Extra body").fill('{"top_k": 7}')
        page.get_by_label("Extra body").press("Enter")
        page.keyboard.press("Escape")
        page.get_by_test_id("stChatInputTextArea").fill("Hi")
        page.get_by_test_id("stChatInputTextArea").press("Enter")
        expect(page.get_by_text("Hello there.")).to_be_visible()
        assert (server.requests[0].body["temperature"], server.requests[0].body["top_k"]) == (0.3, 7)
