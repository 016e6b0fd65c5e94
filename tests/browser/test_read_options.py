import pytest
from playwright.sync_api import expect

from tests.files.file_builders import build_workbook


@pytest.mark.slow
def test_extract_asks_for_the_header_row_of_an_ambiguous_file(app, page, tmp_path):
    (path := tmp_path / "guests.csv").write_text("Ann Lee,Leeds\nBo Kim,Bath\nCy Fox,York\n")
    page.goto(f"{app.url}/extract?model=lab:m")
    page.locator("input[type=file]").first.set_input_files(path)
    expect(page.get_by_text("hold column names or data").first).to_be_visible()
    page.get_by_role("spinbutton", name="Header row").fill("0")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Extract 3 documents")).to_be_visible()


@pytest.mark.slow
def test_compare_asks_which_sheet_has_the_cases(app, page, tmp_path):
    workbook_bytes = build_workbook(
        cities=[["city", "contains"], ["Oslo", "No"]], words=[["word", "equals"], *[["a", "b"]] * 2]
    )
    (path := tmp_path / "quiz.xlsx").write_bytes(workbook_bytes)
    page.goto(f"{app.url}/compare?mode=suite&model=lab:m")
    expect(page.get_by_role("button", name="Run 2 cells")).to_be_visible()
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    page.locator(".st-key-compare-open").get_by_role("button").click()
    uploader = page.get_by_test_id("stFileUploader").filter(has_text="A table with a case in each row")
    expect(uploader).to_be_visible()
    uploader.locator("input[type=file]").set_input_files(path)
    page.get_by_role("combobox", name="Sheet").click()
    page.get_by_role("option", name="words").click()
    expect(page.get_by_role("button", name="Open 2 cases")).to_be_visible()
    page.get_by_role("button", name="Open 2 cases").click()
    expect(page.get_by_role("textbox", name="Name").first).to_have_value("quiz")
