"""Recordings and presenter mode, in an app that can reach no provider and no model hub."""

import json
import re
import socket
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.examples import PAGE_PATHS
from tests.browser.fixtures import run_app
from tests.browser.page_actions import wait_until_idle
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope.chat import conversations, turn_actions
from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.turn import Question
from turnscope.recordings import file_format
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage import history_queries
from turnscope.workspaces.workspace import Workspace

API_KEY = "sk-never-on-screen"
EXAMPLE_NAMES_BY_PAGE = {"chat": "chain", "tools": "two-sums", "extract": "four-ways", "compare": "two-voices"}
ANSWER_KEYWORD = "quince"
CONTINUE_BUTTON_LABELS = {"chat": "Retry", "tools": "Step Shortcut S", "extract": "Resume", "compare": "again"}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_socket:
        unresponsive_url = f"http://127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        environment = {
            "OLLAMA_HOST": unresponsive_url,
            "HF_ENDPOINT": unresponsive_url,
            "TURNSCOPE_CACHE": str(tmp_path_factory.mktemp("cache")),
        }
        with run_app(tmp_path_factory.mktemp("home"), environment) as app:
            yield app
            assert "Traceback" not in app.log_path.read_text()


@pytest.fixture
def store(app):
    (app.data_directory / "config.toml").write_text("")
    store = Workspace(app.data_directory).store
    store.delete_item("preference", "model")
    return store


def build_reply(request):
    if request.body.get("response_format"):
        return MockReply(json.dumps({"name": f"A {ANSWER_KEYWORD} tree"}))
    if request.body.get("tools") and request.messages[-1]["role"] == "user":
        return MockReply(calls=[("add", {"a": 5000, "b": 321})])
    return MockReply(f"A {ANSWER_KEYWORD} tree grows here.", chunk_interval=0.02)


def record_example(open_page, workspace, server, page_name):
    """Run a page's example on the mock server, and return the exported recording."""
    server.respond = build_reply
    app_test = open_page(page_name, example=EXAMPLE_NAMES_BY_PAGE[page_name], model="lab:m")
    next(button for button in app_test.button if button.label == "Run this example").click().run()
    (job,) = workspace.store.list_jobs(page_name)
    wait_until(lambda: not workspace.worker.active_job_count)
    if page_name == "tools":
        next(button for button in app_test.run().button if button.label == "Run").click().run()
        wait_until(lambda: not workspace.worker.active_job_count)
    return file_format.export_recording(workspace, job.id)


def get_button(page, name):
    return page.get_by_role("button", name=re.compile(rf"(^|\s){name}(\s|$)")).last


def upload_recording(page, recording_bytes):
    expect(get_button(page, "Import")).to_be_visible()
    wait_until_idle(page)
    expect(page.get_by_text("Asking the model hub")).to_have_count(0)  # its answer reruns the page
    get_button(page, "Import").click()
    upload = {"name": "a.turnscope.json", "mimeType": "application/json", "buffer": recording_bytes}
    page.get_by_test_id("stPopoverBody").locator("input[type=file]").set_input_files(upload)


def get_job_id(page):
    return parse_qs(urlsplit(page.url).query).get("job", [""])[0]


@pytest.mark.parametrize("page_name", PAGE_PATHS)
@pytest.mark.slow_for("chat", "extract", "compare")
def test_recording_plays_step_by_step_and_continues_live(page, app, store, open_page, workspace, server, page_name):
    recording_bytes = record_example(open_page, workspace, server, page_name)
    recording_bar = page.locator(".st-key-recording-bar")
    answer_locator, request_count = page.get_by_role("main").get_by_text(ANSWER_KEYWORD).first, len(server.requests)
    input_tokens = history_queries.search_runs(store, history_queries.RunFilter()).input_tokens

    def load_steps():
        runs = [store.get_run(run.id) for run in store.list_runs(get_job_id(page))]
        return [step for run in runs for step in run.steps]

    page.goto(f"{app.url}/{PAGE_PATHS[page_name]}")
    upload_recording(page, recording_bytes)
    expect(answer_locator).to_be_visible()
    get_button(page, "Step by step").click()
    expect(get_button(page, "Next step")).to_be_visible()
    expect(answer_locator).to_have_count(0)
    page.keyboard.press("n")
    if page_name == "tools":
        expect(page.get_by_text("5000").first).to_be_visible()
        assert "5321" not in page.get_by_role("main").inner_text()
    else:
        expect(answer_locator).to_be_visible()
    get_button(page, "Play on").click()
    expect(get_button(page, "Step by step")).to_be_visible()
    expect(answer_locator).to_be_visible()
    expect(recording_bar).to_be_in_viewport()
    assert (len(server.requests), history_queries.search_runs(store, history_queries.RunFilter()).input_tokens) == (
        request_count,
        input_tokens,
    )

    get_button(page, "Step by step").click()
    expect(get_button(page, "Next step")).to_be_visible()
    get_button(page, "Go live from here").click()
    expect(get_button(page, "Step by step")).to_be_visible()
    assert all(step.kind == "chain" for step in load_steps())
    (app.data_directory / "config.toml").write_text(server.format_config())
    page.goto(f"{page.url}&model=lab:m")
    get_button(page, CONTINUE_BUTTON_LABELS[page_name]).click()
    wait_until(lambda: len(server.requests) > request_count)
    wait_until(
        lambda: [
            run for run in store.list_runs(get_job_id(page)) if not run.recorded and run.status not in ACTIVE_STATUSES
        ]
    )
    expect(recording_bar).to_contain_text("Recording")


@pytest.mark.parametrize("page_name", PAGE_PATHS)
@pytest.mark.slow_for("tools", "extract", "compare")
def test_bundled_recording_plays_and_pauses_without_a_model(page, app, store, page_name):
    page.goto(f"{app.url}/{PAGE_PATHS[page_name]}")
    get_button(page, "Watch a recording").click()
    get_button(page, "Pause").click()
    expect(get_button(page, "Next step")).to_be_visible()
    get_button(page, "Go live from here").click()
    expect(get_button(page, "Step by step")).to_be_visible()
    assert {run.recorded for run in store.list_runs(get_job_id(page))} == {True}


def test_recording_with_invalid_job_data_is_rejected(page, app, store, open_page, workspace, server):
    recording = json.loads(record_example(open_page, workspace, server, "extract"))
    jobs_before = store.list_jobs("extract")
    del recording["job"]["data"]["plan"]
    page.goto(app.url)
    upload_recording(page, json.dumps(recording).encode())
    expect(page.get_by_text("This recording is damaged").first).to_be_visible()
    expect(page.get_by_test_id("stChatInputTextArea")).to_be_visible()
    assert store.list_jobs("extract") == jobs_before


def test_the_presenter_view_shows_no_address_or_key_and_steps_by_keyboard(page, app, store, server):
    (app.data_directory / "config.toml").write_text(server.format_config())
    owner_workspace = Workspace(app.data_directory)
    owner_workspace.keys.set_key(owner_workspace.get_providers()["lab"], API_KEY, True)
    run = turn_actions.start_turn(
        owner_workspace,
        conversations.create_conversation(ChainConfig()),
        None,
        owner_workspace.resolve_model("lab:m"),
        Question("Hi"),
    )
    wait_until(lambda: run.status == "ok")

    def assert_visible_without_secrets(text):
        expect(page.get_by_text(text).first).to_be_visible()
        assert not re.search(rf"127\.0\.0\.1|{API_KEY}", page.locator("body").text_content())

    page.goto(f"{app.url}/models?present=1")
    assert_visible_without_secrets("Connected")
    page.goto(f"{app.url}/history?present=1&inspect={run.id}&inspect-tab=Wire")
    assert_visible_without_secrets("Download the raw events")
    page.get_by_role("tab", name="Code").click()
    assert_visible_without_secrets("Download chain.py")
    imported_job = file_format.import_recording(store, file_format.export_recording(owner_workspace, run.job))
    page.goto(f"{app.url}/?present=1&job={imported_job.id}")
    get_button(page, "Step by step").click()
    assert_visible_without_secrets("The recording waits")
    page.keyboard.press("n")
    assert_visible_without_secrets("Hello there.")
    assert "present=1" in page.url
