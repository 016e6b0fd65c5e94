import csv
import json

import pytest
from playwright.sync_api import expect

from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until

NAME_WITH_MARKUP = '<img src="http://example.invalid/x"> **Bo**'
TEXTS_BY_DOCUMENT_ID = {
    "007": "🎉👨‍👩‍👧 欢迎林晓舟加入",
    "008": f"Ask for {NAME_WITH_MARKUP} today",
    "009": "Nobody signed this",
}
NAMES_BY_TEXT = dict(zip(TEXTS_BY_DOCUMENT_ID.values(), ["林晓舟", NAME_WITH_MARKUP, "Zed"], strict=True))


@pytest.fixture(scope="module")
def mock_provider(mock_provider):
    mock_provider.respond = lambda request: MockReply(
        json.dumps({"name": NAMES_BY_TEXT.get(request.messages[-1]["content"], "Mara Okafor")})
    )
    return mock_provider


def get_button(page, name):
    return page.get_by_role("button", name=name)


def get_cell(page, name):
    return page.get_by_role("grid", name="Results").get_by_role("gridcell", name=name)


def test_files_are_extracted_highlighted_corrected_and_downloaded(app, page, tmp_path):
    with (notes_path := tmp_path / "notes.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "note"), *TEXTS_BY_DOCUMENT_ID.items()])
    (scan_path := tmp_path / "scan.pdf").write_bytes(b"damaged")
    page.goto(f"{app.url}/extract?model=lab:m")
    page.locator("input[type=file]").first.set_input_files([notes_path, scan_path])
    expect(page.get_by_text("1 could not be read in full")).to_be_visible()
    page.get_by_role("combobox", name="Text column").click()
    page.get_by_role("option", name="note").click()
    expect(page.get_by_role("gridcell", name="Nobody signed this", exact=True)).to_be_visible()
    get_button(page, "Extract 3 documents").click()
    expect(page.get_by_text("3 complete")).to_be_visible()

    get_cell(page, "林晓舟").click()
    expect(page.locator("mark")).to_have_text("林晓舟")
    page.keyboard.press("ArrowDown")
    expect(page.get_by_role("region", name="Source text")).to_have_text(TEXTS_BY_DOCUMENT_ID["008"])
    expect(get_cell(page, "Bo")).to_have_text(NAME_WITH_MARKUP)

    # Two corrections in a row, without waiting for the first.
    expect(get_cell(page, "unsupported")).to_contain_text("Zed")
    get_cell(page, "Zed").dblclick()
    page.keyboard.type("=无名氏")
    for key in ("Enter", "ArrowRight", "ArrowRight", "Enter", "0", "1", "Enter"):
        page.keyboard.press(key)
    expect(get_cell(page, "corrected")).to_have_text(["✎=无名氏", "✎01"])
    page.reload()
    expect(get_cell(page, "corrected").last).to_have_attribute("aria-selected", "true")

    get_button(page, "Download").click()
    with page.expect_download() as download:
        get_button(page, "CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["document"], row["name"], row["phone"], row["status"]) for row in rows] == [
        ("007", "林晓舟", "", "complete"),
        ("008", NAME_WITH_MARKUP, "", "complete"),
        ("009", "'=无名氏", "01", "complete"),
        ("scan.pdf", "", "", "unreadable"),
    ]


def test_a_correction_is_resent_until_the_server_acknowledges_it(app, page):
    page.add_init_script("""
        window.WebSocket = class extends WebSocket {
            send(data) { window.dropCount > 0 ? window.dropCount-- : super.send(data) }
        }""")
    page.goto(f"{app.url}/extract?model=lab:m")
    get_button(page, "Extract 3 samples").click()
    expect(page.get_by_text("3 complete")).to_be_visible()
    get_cell(page, "Mara Okafor").first.dblclick()
    expect(page.get_by_role("textbox", name="name")).to_have_value("Mara Okafor")
    page.evaluate("window.dropCount = 1")
    page.keyboard.type("Mara O.")
    page.keyboard.press("Enter")
    expect(get_cell(page, "corrected")).to_have_text("✎Mara O.")


def test_a_running_extraction_can_be_inspected_stopped_and_resumed(app, page, mock_provider):
    mock_provider.enqueue_replies(MockReply('{"name": "Early"}', delay=1), *[MockReply("{", hang=True)] * 2)
    page.goto(f"{app.url}/extract?model=lab:m")
    get_button(page, "Extract 3 samples").click()
    get_cell(page, "Early").click()
    expect(page.get_by_role("textbox", name="name")).to_have_value("Early")
    expect(page.get_by_text("1 of 3")).to_be_visible()
    get_button(page, "Inspect").click()
    expect(page.get_by_role("dialog")).to_contain_text("Early")
    page.keyboard.press("Escape")
    get_button(page, "Stop").click()
    get_button(page, "Resume 2").click()
    expect(page.get_by_text("3 complete")).to_be_visible()
    expect(get_cell(page, "Early")).to_be_visible()


def test_an_edited_field_persists_across_views_and_is_sent_to_the_model(app, page, mock_provider):
    page.goto(f"{app.url}/extract?model=lab:m")
    page.get_by_role("radio", name="Edit", exact=True).click()
    field_editor = page.locator(".dvn-scroller")
    field_editor.dblclick(position={"x": 300, "y": 52}, delay=100)
    page.locator("#portal textarea").fill("The surname alone")
    page.keyboard.press("Enter")
    expect(page.get_by_role("combobox", name="Schema")).to_have_value("")
    page.get_by_role("radio", name="Fields").click()
    expect(page.get_by_role("table", name="Fields")).to_contain_text("The surname alone")
    get_button(page, "Extract 3 samples").click()
    assert wait_until(
        lambda: mock_provider.requests and "The surname alone" in mock_provider.requests[-1].messages[0]["content"]
    )


def test_a_control_that_loads_after_a_rerun_has_its_stored_value(app, page):
    """Streamlit fetches each kind of widget on first use, so a rerun can finish before a widget is mounted."""
    delayed_routes = []
    page.route("**/ButtonGroup.*.js", lambda route: delayed_routes.append(route))
    page.goto(f"{app.url}/extract?model=lab:m")
    page.locator("input[type=file]").first.set_input_files(
        {"name": "note.txt", "mimeType": "text/plain", "buffer": b"Ask for Mara Okafor"}
    )
    expect(get_button(page, "Extract 1 document")).to_be_visible()
    (route,) = delayed_routes
    route.continue_()
    expect(page.get_by_role("radio", name="One record")).to_be_checked()
    get_button(page, "Extract 1 document").click()
    expect(page.get_by_text("1 complete")).to_be_visible()
