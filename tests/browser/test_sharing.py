"""Two visitors to one shared app."""

from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from tests.browser.fixtures import open_loopback_page, run_app
from tests.browser.page_actions import wait_until_idle
from turnscope.workspaces.workspace import Workspace

PASSWORD = "open sesame"
PRIVATE_MESSAGE = "My plum is called Hubert"


def submit_password(page, password):
    page.get_by_role("textbox", name="Password for the host's models").fill(password)
    page.get_by_role("button", name="Unlock").click()


def test_visitors_are_isolated_and_host_models_require_the_password(chromium, page, server, data_directory):
    (data_directory / "config.toml").write_text("shared = true\n" + server.format_config())
    with run_app(data_directory, {"TURNSCOPE_PASSWORD": PASSWORD}) as app:
        page.goto(f"{app.url}/?model=lab:m")
        submit_password(page, "a guess")
        expect(page.get_by_text("Incorrect password")).to_be_visible()
        submit_password(page, PASSWORD)
        expect(page.get_by_role("button", name="Settings")).to_be_visible()
        page.get_by_test_id("stChatInputTextArea").fill(PRIVATE_MESSAGE)
        page.get_by_test_id("stChatInputTextArea").press("Enter")
        expect(page.get_by_text("Hello there.")).to_be_visible()
        page.reload()
        expect(page.get_by_text("Hello there.")).to_be_visible()
        conversation_url, cookies = page.url, page.context.cookies()
        page.get_by_role("button", name="Inspect").click()
        page.get_by_role("tab", name="Wire").click()
        expect(page.get_by_text("POST http://provider.example/v1")).to_be_attached()

    job_id, run_id = (parse_qs(urlsplit(conversation_url).query)[name][0] for name in ("job", "run"))
    assert Workspace(data_directory).store.get_run(run_id) is None
    with run_app(data_directory, {"TURNSCOPE_PASSWORD": PASSWORD}) as app, open_loopback_page(chromium) as other_page:
        for path, expected_text in (
            (f"/history?inspect={run_id}", "History"),
            (f"/?model=lab:m&job={job_id}&run={run_id}", "is locked"),
            (f"/tools?from={run_id}", "is gone"),
            ("/models", "This app is shared"),
        ):
            other_page.goto(app.url + path)
            expect(other_page.get_by_role("main").get_by_text(expected_text).first).to_be_attached()
            wait_until_idle(other_page)
            assert not any(text in other_page.content() for text in ("Hubert", "Hello there", server.url))
        expect(other_page.get_by_role("button", name="Add provider")).to_have_count(0)
        expect(other_page.get_by_role("button", name="Download")).to_have_count(0)

        page.goto(f"{app.url}/?job={job_id}")
        expect(page.get_by_text("Hello there.")).to_be_visible()
    assert len(server.requests) == 1
    assert next(cookie for cookie in cookies if cookie["name"] == "turnscope_browser")["httpOnly"]
