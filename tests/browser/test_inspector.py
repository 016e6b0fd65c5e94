"""Browser tests of the inspector and the History page."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.fixtures import run_app
from tests.inspector.sample_runs import create_chat_run, create_conversation, create_tool_run
from tests.support.mock_model_server import MockModelServer, MockReply
from turnscope.workspaces.workspace import Workspace


@pytest.fixture(scope="module")
def server():
    server = MockModelServer()
    yield server
    server.close()


@pytest.fixture(autouse=True)
def empty_reply_queue(server):
    server.queued_replies.clear()


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, server):
    data_directory = tmp_path_factory.mktemp("home")
    (data_directory / "config.toml").write_text(server.format_config())
    workspace = Workspace(data_directory)
    yield workspace
    workspace.store.database.close()


@pytest.fixture(scope="module")
def app(chromium, workspace, server):
    # Setting an endpoint enables the tracing toggle. No run is created while tracing is on.
    with run_app(workspace.data_directory, {"LANGSMITH_ENDPOINT": server.url}) as app:
        yield app
        assert "Traceback" not in (log := app.log_path.read_text()), log


def test_run_is_found_by_search_and_opens_in_every_inspector_tab(page, app, workspace, server):
    run = create_tool_run(workspace, server)
    create_chat_run(workspace, "Something else")
    page.goto(f"{app.url}/history")
    page.get_by_placeholder("Search questions").fill("二十一")
    expect(page.get_by_role("button", name="Something else")).to_be_hidden()
    expect(page).to_have_url(re.compile("q="))
    page.get_by_role("button", name="What is 17 + 4?").click()
    drawer = page.get_by_role("dialog")
    expect(drawer.locator(".row")).to_have_count(4)
    drawer.get_by_role("tab", name="Chunks").click()
    expect(drawer.locator(".chunks span").nth(1)).to_have_text(" plus")
    expect(drawer.get_by_test_id("stVegaLiteChart")).to_be_visible()

    drawer.get_by_role("radiogroup", name="Step").get_by_text("2.").click()
    expect(drawer.locator(".chunks")).to_contain_text("This needs the tool.")
    drawer.get_by_role("tab", name="Wire").click()
    expect(drawer.get_by_text("HTTP 429", exact=True)).to_be_visible()
    page.reload()
    with page.expect_download() as download:
        drawer.get_by_role("button", name="Download the request").click()
    assert json.loads(download.value.path().read_bytes()) == run.steps[1].body

    drawer.get_by_role("tab", name="Code").click()
    drawer.get_by_text("This call", exact=True).click()
    expect(drawer).to_contain_text("model.bind_tools(tools)")
    page.keyboard.press("Escape")
    expect(drawer).to_be_hidden()
    expect(page).not_to_have_url(re.compile("inspect"))
    expect(page.get_by_placeholder("Search questions")).to_have_value("二十一")


@pytest.mark.slow
def test_inspector_handles_clicks_while_the_page_streams(page, app, workspace, server):
    initial_request_count = len(server.requests)
    server.enqueue_replies(MockReply(["tick "] * 6000, chunk_interval=0.02))
    page.goto(f"{app.url}/?model=lab:m")
    page.get_by_test_id("stChatInputTextArea").fill("Count for me")
    page.keyboard.press("Enter")
    expect(page.get_by_text("tick tick")).to_be_visible()
    (run,) = workspace.store.list_all_runs(status="running")
    page.goto(f"{page.url}&inspect={run.id}")

    drawer = page.get_by_role("dialog")
    metrics = drawer.locator(".row.selected .metrics")
    expect(metrics).to_contain_text("Running")
    expect(metrics).not_to_have_text(metrics.inner_text())
    drawer.get_by_role("tab", name="Chunks").click()
    expect(drawer.locator(".chunks")).to_contain_text("tick")
    drawer.get_by_role("tab", name="Wire").click()
    expect(drawer.get_by_text("still open")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("inspect="))
    page.get_by_role("button", name="Stop").first.click()
    page.get_by_role("button", name="Inspect").click()
    expect(metrics).to_contain_text("Stopped")
    assert len(server.requests) == initial_request_count + 1


def test_inspector_updates_until_the_run_finishes_and_links_to_its_page(page, app, server):
    server.enqueue_replies(MockReply(["tock "] * 200 + ["finally"], chunk_interval=0.025))
    page.goto(f"{app.url}/?model=lab:m")
    page.get_by_test_id("stChatInputTextArea").fill("Slowly now")
    page.keyboard.press("Enter")
    expect(page.get_by_text("tock tock")).to_be_visible()
    page.get_by_test_id("stTopNavLink").filter(has_text="History").click()
    page.locator(".st-key-history-runs").get_by_role("button", name="Slowly now").click()
    drawer = page.get_by_role("dialog")
    expect(drawer.get_by_text("tock finally")).to_be_visible()
    expect(drawer.locator(".row.selected .metrics")).to_have_text("10 in, 5 out")
    drawer.get_by_role("link", name="Show on the Chat page").click()
    expect(drawer).to_be_hidden()
    expect(page.get_by_text("tock finally")).to_be_visible()


@pytest.mark.parametrize("button_label", ["Open in Chat", "Open in Tools", "Compare on other models"])
@pytest.mark.slow_for("Open in Tools", "Compare on other models")
def test_call_is_transferred_to_another_page(page, app, workspace, button_label):
    run = create_chat_run(workspace, "Carry this along")
    page.goto(f"{app.url}/history?inspect={run.id}")
    page.get_by_role("button", name=button_label).click()
    expect(page).not_to_have_url(re.compile("history|inspect"))
    expect(page.get_by_text("Disk used")).to_be_hidden()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.get_by_role("main").get_by_text("Carry this along").first).to_be_attached()


@pytest.mark.slow
def test_tracing_is_shown_on_every_page_while_it_is_on(page, app):
    page.goto(f"{app.url}/history")
    page.get_by_role("button", name="LangSmith").click()
    page.get_by_text("Send traces to LangSmith").click()
    tracing_notice = page.get_by_text("LangSmith tracing is on")
    expect(tracing_notice).to_be_visible()
    page.goto(f"{app.url}/models")
    expect(tracing_notice).to_be_visible()
    page.get_by_test_id("stTopNavLink").filter(has_text="History").click()
    page.get_by_role("button", name="LangSmith").click()
    page.get_by_text("Send traces to LangSmith").click()
    expect(tracing_notice).to_be_hidden()


@pytest.mark.slow
def test_deletion_warns_of_dependent_runs_and_erases_them(page, app, workspace):
    def click_delete(menu_item):
        page.get_by_role("button", name="Delete").click()
        page.get_by_role("menuitem", name=menu_item).click()

    create_conversation(workspace, "Opening line", "my-secret-words")
    create_chat_run(workspace, "An apple")
    create_chat_run(workspace, "A pear")
    page.goto(f"{app.url}/history")
    page.get_by_role("button", name="2 runs").click()
    page.get_by_role("checkbox", name="Select my-secret-words").locator("xpath=ancestor::label").click()
    click_delete("1 selected run")
    expect(page.get_by_text("1 other run will go too")).to_be_visible()
    page.get_by_role("button", name="Delete 2 runs").click()
    expect(page.get_by_role("button", name="Opening line")).to_have_count(0)
    assert not any(b"my-secret-words" in path.read_bytes() for path in workspace.data_directory.glob("turnscope.db*"))

    page.goto(f"{app.url}/history?q=apple")
    click_delete("1 matching run")
    page.get_by_role("button", name="Delete 1 run").click()
    expect(page.get_by_text("No run matches")).to_be_visible()
    page.goto(f"{app.url}/history")
    expect(page.get_by_role("button", name="A pear")).to_be_visible()
    click_delete("Everything")
    page.get_by_role("button", name=re.compile(r"Delete \d+ run")).click()
    expect(page.get_by_text("No runs yet")).to_be_visible()
    page.get_by_role("link", name="Tools example").click()
    expect(page.get_by_role("button", name="Run this example")).to_be_visible()
