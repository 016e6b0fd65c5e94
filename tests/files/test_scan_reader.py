import pytest
from PIL import Image

from tests.files.file_builders import build_scan, encode_image
from turnscope.errors import UserError
from turnscope.extraction.documents import read_documents
from turnscope.extraction.page_images import find_boxes
from turnscope.files import ocr_models
from turnscope.files.readers import read_text, scan_reader
from turnscope.files.readers.progress import listen_for_progress

TABLE_ROWS = [["Description", "Debit", "Credit"], ["Window cleaning", "48.20", ""], ["Refund of deposit", "", "315.75"]]
EXPECTED_TEXT = "Description\tDebit\tCredit\nWindow cleaning\t48.20\nRefund of deposit\t\t315.75"


@pytest.mark.real_model
@pytest.mark.parametrize(("angle", "file_type"), [(0, "png"), (4, "jpeg"), (90, "heif"), (180, "webp"), (270, "pdf")])
def test_table_is_recognized_at_any_orientation(angle, file_type):
    image = build_scan(*TABLE_ROWS).rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    assert read_text(f"a.{file_type}", encode_image(image, file_type)).text == EXPECTED_TEXT


@pytest.mark.real_model
def test_scan_has_pages_positions_progress_and_a_note():
    images = [build_scan(["Cover letter"]), build_scan(), build_scan(*TABLE_ROWS)]
    data, progress_messages = encode_image(images[0], "tiff", save_all=True, append_images=images[1:]), []
    with listen_for_progress(lambda message, fraction: progress_messages.append(message)):
        [document] = read_documents([("a.tif", data)])
    assert progress_messages[-1] == "a.tif: Recognizing text: scanned page 3 of 3"
    assert "2 pages was recognized by OCR" in document.notes[0]
    assert [page.label for page in document.pages] == ["Page 1", "Page 3"]
    start = document.text.index("315.75")
    [box] = find_boxes(document.pages[1], (start, start + 6))
    assert box == pytest.approx((600 / 900, 140 / 300, 690 / 900, 175 / 300), abs=0.03)


def test_blank_image_has_no_text():
    with pytest.raises(UserError, match="no text"):
        read_text("a.png", encode_image(build_scan(), "png"))


def test_limits_are_checked_before_recognition(monkeypatch):
    monkeypatch.setattr(scan_reader, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(UserError, match="megapixels"):
        read_text("a.png", encode_image(build_scan(["a"]), "png"))
    frames = [Image.new("1", (2, 2))] * scan_reader.MAX_SCANNED_PAGES
    with pytest.raises(UserError, match="over 500 scanned pages"):
        read_text("a.tif", encode_image(Image.new("1", (2, 2)), "tiff", save_all=True, append_images=frames))


def test_failed_model_download_raises_an_actionable_error(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNSCOPE_OCR_MODELS", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(UserError, match=r"could not be downloaded.*TURNSCOPE_OCR_MODELS"):
        ocr_models.get_model_directory()
