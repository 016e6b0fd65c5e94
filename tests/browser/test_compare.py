import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.page_actions import wait_until_idle
from tests.comparison.mock_models import respond_as_mock_model
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope.workspaces.workspace import Workspace

TWO_MODELS_PATH = "/compare?model=lab:accurate&model=lab:inaccurate"


@pytest.fixture(scope="module")
def mock_provider(mock_provider):
    mock_provider.models = ["accurate", "inaccurate"]
    return mock_provider


def get_button(page, name):
    return page.get_by_role("button", name=name).first


def send_prompt(page, text):
    page.get_by_test_id("stChatInputTextArea").fill(text)
    page.get_by_test_id("stChatInputTextArea").press("Enter")


def test_models_stream_side_by_side_and_stop_independently(page, app, mock_provider):
    mock_provider.respond = lambda request: (
        MockReply("Still writing", hang=True)
        if request.body["model"] == "inaccurate"
        else respond_as_mock_model(request)
    )
    page.goto(app.url + TWO_MODELS_PATH)
    send_prompt(page, "Hello")
    accurate_card, inaccurate_card = page.locator(".st-key-answer-0-0"), page.locator(".st-key-answer-0-1")
    expect(accurate_card).to_contain_text("accurate has read 1 messages.")
    expect(inaccurate_card).to_contain_text("Still writing")
    page.reload()
    inaccurate_card.get_by_role("button", name="Stop").click()
    wait_until(lambda: any(request.client_disconnected.is_set() for request in mock_provider.requests))
    expect(get_button(page, "Ask 1 again")).to_be_visible()
    expect(inaccurate_card).to_contain_text("What had arrived is kept.")

    mock_provider.respond = respond_as_mock_model
    send_prompt(page, "And then?")
    expect(page.locator(".st-key-answer-1-1")).to_contain_text("inaccurate has read 3 messages.")
    accurate_card.get_by_role("button", name="Inspect").click()
    expect(page.get_by_role("dialog")).to_contain_text("accurate has read 1 messages.")


def test_a_suite_runs_all_three_case_kinds_and_transfers_a_tool_loop_to_the_tools_page(page, app, mock_provider):
    mock_provider.respond = respond_as_mock_model
    page.goto(app.url + TWO_MODELS_PATH)
    page.get_by_text(re.compile(r"All \d+ examples")).click()
    page.get_by_text("Prompts, tools and extraction").click()
    expect(page.get_by_role("columnheader", name="lab:accurate")).to_contain_text("4 passed")
    expect(page.get_by_role("columnheader", name="lab:inaccurate")).to_contain_text("1 passed · 3 failed")
    expect(get_button(page, "Edit suite")).to_be_visible()

    page.get_by_role("radio", name="Summary").click()
    expect(page.get_by_text("No winner: lab:accurate did better than lab:inaccurate on 3 of 4 cases")).to_be_visible()
    page.get_by_role("radio", name="Vote").click()
    get_button(page, "A is better").click()
    expect(page.get_by_text("1 vote so far")).to_be_visible()

    page.get_by_role("radio", name="Grid").click()
    get_button(page, "The answer is 9102").click()
    expect(page.get_by_text("First difference at step 1")).to_be_visible()
    get_button(page, "Hand this history to lab:accurate").click()
    page.wait_for_url("**/tools?**")
    expect(page.get_by_text("9102").first).to_be_visible()


def test_a_column_stops_independently_and_can_be_resumed(page, app, mock_provider):
    mock_provider.respond = lambda request: (
        MockReply("Still writing", hang=True)
        if request.body["model"] == "inaccurate"
        else respond_as_mock_model(request)
    )
    page.goto(app.url + TWO_MODELS_PATH)
    page.get_by_text(re.compile(r"All \d+ examples")).click()
    page.get_by_text("A batch from one template").click()
    expect(page.get_by_role("columnheader", name="lab:accurate")).to_contain_text("6 failed")
    get_button(page, "Stop lab:inaccurate").click()
    expect(page.get_by_text("6 of 12 cells are done.")).to_be_visible()
    mock_provider.respond = lambda request: MockReply("The cat.")
    get_button(page, "Run the rest").click()
    expect(page.get_by_role("columnheader", name="lab:inaccurate")).to_contain_text("1 passed · 5 failed")


def test_an_imported_table_is_edited_run_and_downloaded(page, app, mock_provider):
    mock_provider.respond = respond_as_mock_model
    page.goto(app.url + TWO_MODELS_PATH + "&mode=suite")
    page.locator(".st-key-compare-open").get_by_role("button").click()
    csv_file = {
        "name": "cities.csv",
        "mimeType": "text/csv",
        "buffer": b"Prompt;Contains\n<b>Australia</b>?;Sydney\nHi;read",
    }
    page.locator("input[type=file]").set_input_files(csv_file)
    expect(page.get_by_role("textbox", name="Name")).to_have_value("cities")
    wait_until_idle(page)

    canvas = page.get_by_test_id("data-grid-canvas")
    canvas.dblclick(position={"x": canvas.bounding_box()["width"] - 40, "y": 52}, force=True)
    page.locator("#portal textarea").fill("Canberra")
    expect(page.locator("#portal textarea")).to_have_value("Canberra")
    page.keyboard.press("Enter")
    store = Workspace(app.data_directory).store
    wait_until(lambda: "Canberra" in str(store.load_items("draft")))
    store.database.close()
    page.get_by_role("radio", name="YAML").click()
    expect(page.get_by_role("textbox", name="The suite as YAML")).to_contain_text("contains: Canberra")
    mock_provider.requests.clear()
    get_button(page, "Run 4 cells").click()
    expect(page.get_by_role("columnheader", name="lab:accurate")).to_contain_text("2 passed")
    expect(get_button(page, "<b>Australia</b>?")).to_be_visible()

    expect(get_button(page, "Edit suite")).to_be_visible()
    get_button(page, "Download").click()
    with page.expect_download() as download:
        get_button(page, "HTML report").click()
    assert "Sydney, I think" in Path(download.value.path()).read_text()
    assert (download.value.suggested_filename, len(mock_provider.requests)) == ("cities-results.html", 4)


def test_an_edited_prompt_opens_on_its_regressions_and_recent_stays_closed(page, app, mock_provider):
    mock_provider.respond = lambda request: MockReply("Oslo" if "brief" in request.messages[0]["content"] else "Bern")
    page.goto(app.url + "/compare?model=lab:accurate&mode=suite&edit=file")
    yaml_editor = page.get_by_role("textbox", name="The suite as YAML")
    yaml_editor.fill("name: Capitals\ncases: [{id: swiss, prompt: Switzerland, contains: Bern}]")
    yaml_editor.blur()
    get_button(page, "Run 1 cell").click()
    get_button(page, "Edit suite").click()
    expect(get_button(page, "Run checks only")).to_be_visible()

    get_button(page, "Full-size editor").click()
    page.get_by_role("dialog").get_by_role("textbox", name="System message").fill("Be brief.")
    get_button(page, "Done").click()
    get_button(page, "Run 1 cell").click()
    expect(page.locator(".st-key-changes-regressed")).to_contain_text("swiss")
    expect(page.locator(".compare-prompts ins")).to_have_text("Be brief.")

    get_button(page, "Recent").click()
    get_button(page, "version 1 · lab:accurate 100%").click()
    expect(page.get_by_role("columnheader", name="lab:accurate")).to_contain_text("1 passed")
    page.get_by_role("radio", name="Versions").click()
    expect(get_button(page, "Set as baseline")).to_be_visible()
    expect(page.get_by_test_id("stPopoverBody")).to_have_count(0)
    wait_until_idle(page)
    page.go_back()
    expect(page.get_by_role("columnheader", name="lab:accurate")).to_contain_text("1 passed")
