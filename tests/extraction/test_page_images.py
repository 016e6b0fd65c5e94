import base64
import io

import pytest
from PIL import Image

from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope.extraction import jobs, page_images
from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.documents import Document
from turnscope.extraction.results import ExtractionResults
from turnscope.files.readers.document_text import Box, ScannedPage, TextBox
from turnscope.files.readers.scan_reader import encode_image_url

EXTRACTION_CONFIG = ExtractionConfig(json_schema={"type": "object", "properties": {"name": {"type": "string"}}})
TEXT_BOXES = (TextBox(0, 3, Box(0, 0.1, 0.3, 0.2)), TextBox(4, 7, Box(0, 0.6, 0.3, 0.7)))
SCANNED_PAGE = ScannedPage("Page 1", 0, 7, encode_image_url(Image.new("RGB", (100, 100))), TEXT_BOXES)
SCANNED_DOCUMENT = Document("a.png", "Ana\nBob", "a.png", pages=(SCANNED_PAGE,))


@pytest.mark.parametrize(("capabilities", "expected_image_count"), [(["vision"], 1), ([], 0)])
def test_only_a_vision_model_receives_the_stored_page_image(workspace, server, capabilities, expected_image_count):
    server.model_details = {"capabilities": ["completion", *capabilities]}
    server.respond = lambda request: MockReply('{"name": "Ana"}')
    spec = workspace.resolve_model("ollama:m")
    job = jobs.start_extraction(workspace, jobs.create_job(EXTRACTION_CONFIG, [SCANNED_DOCUMENT], spec), spec)
    wait_until(lambda: workspace.worker.get_job(job.id, with_data=False).status != "running")
    row = ExtractionResults(workspace.store, job.id).rows["a.png"]
    assert (row.state, row.document) == ("complete", SCANNED_DOCUMENT)
    assert len(server.requests[-1].messages[-1].get("images") or []) == expected_image_count


def test_image_is_cropped_to_the_rows_of_a_chunk():
    image_url = page_images.crop_to_span(SCANNED_PAGE, (4, 7))
    assert Image.open(io.BytesIO(base64.b64decode(image_url.partition(",")[2]))).size == (100, 42)
    assert page_images.crop_to_span(SCANNED_PAGE, (0, 7)) == SCANNED_PAGE.image_url


def test_page_images_count_towards_the_chunk_size(workspace, server):
    server.model_details = {"capabilities": ["completion", "vision"]}
    server.respond = lambda request: MockReply('{"name": "Ana"}')
    page_text, page_count = "Ana " * 100 + "\n\n", 30
    page_offsets = range(0, page_count * len(page_text), len(page_text))
    pages = tuple(ScannedPage("Page", start, start + 400, SCANNED_PAGE.image_url, ()) for start in page_offsets)
    spec = workspace.resolve_model("ollama:m")
    document = Document("a.pdf", page_text * page_count, "a.pdf", pages=pages)
    job = jobs.start_extraction(workspace, jobs.create_job(EXTRACTION_CONFIG, [document], spec), spec)
    wait_until(lambda: workspace.worker.get_job(job.id, with_data=False).status != "running")
    image_counts = [len(request.messages[-1].get("images") or []) for request in server.requests if request.messages]
    assert sum(image_counts) >= page_count
    assert max(image_counts) <= page_count // 2
