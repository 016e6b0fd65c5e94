import pytest
from playwright.sync_api import expect

from tests.files.file_builders import build_scan, encode_image
from tests.support.mock_model_server import MockReply


@pytest.mark.real_model
def test_selected_cell_is_marked_on_the_photo(app, page, mock_provider, tmp_path):
    mock_provider.respond = lambda request: MockReply('{"name": "Mara Okafor"}')
    (path := tmp_path / "card.jpg").write_bytes(encode_image(build_scan(["Visitor", "", "Mara Okafor"]), "jpeg"))
    page.goto(f"{app.url}/extract?model=lab:m")
    page.locator("input[type=file]").first.set_input_files(path)
    expect(page.get_by_text("was recognized by OCR")).to_be_visible()
    page.get_by_role("button", name="Extract 1 document").click()
    page.get_by_role("grid", name="Results").get_by_role("gridcell", name="Mara Okafor").click()

    expect(page.get_by_text("OCR text").filter(visible=True).first).to_be_visible()
    expect(mark := page.get_by_role("region", name="Page image").locator("mark")).to_be_in_viewport()
    image_box, mark_box = page.get_by_role("img", name="Page 1").bounding_box(), mark.bounding_box()
    assert (mark_box["x"] - image_box["x"]) / image_box["width"] == pytest.approx(600 / 900, abs=0.03)
