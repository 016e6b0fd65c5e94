from playwright.sync_api import expect

from tests.browser.fixtures import run_app

CURL_COMMAND = """curl https://api.example.test/v1/responses -H "Authorization: Bearer sk-pasted-key" \\
  -d '{"model": "m", "instructions": "Be brief.", "input": "Name a river."}'"""


def test_a_pasted_curl_command_is_answered_and_becomes_a_script(page, workspace, server, data_directory):
    server.enqueue_replies("The Rhine.")
    with run_app(data_directory) as app:
        page.goto(f"{app.url}/?model=lab:m")
        page.get_by_role("button", name="Import").click()
        page.get_by_label("A request body, a curl command").fill(CURL_COMMAND)
        page.get_by_role("button", name="Open request").click()
        page.get_by_role("button", name="Get a reply").click()
        expect(page.get_by_text("The Rhine.")).to_be_visible()
        page.get_by_role("button", name="Inspect").click()
        page.get_by_role("tab", name="Code").click()
        expect(page.get_by_role("dialog")).to_contain_text("chain = prompt | model")
    assert "sk-pasted-key" not in str(server.requests[0].headers)
