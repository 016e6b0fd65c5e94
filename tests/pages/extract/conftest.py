import json

import pytest

from tests.pages.extract.page_actions import PERSON_SCHEMA_SOURCE
from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from turnscope.extraction import jobs
from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.documents import Document
from turnscope.python_source.schema_parser import parse_schema


def respond_with_first_word(request):
    """Return the document's first word as its name. "Fail", "Nothing" and "Invent" trigger special replies."""
    word = request.messages[-1]["content"].split()[0]
    special_replies = {
        "Fail": build_error_response(400, "No good."),
        "Nothing": MockReply("{}"),
        "Invent": MockReply('{"name": "Zed"}'),
    }
    return special_replies.get(word, MockReply(json.dumps({"name": word})))


@pytest.fixture
def app(open_page, server):
    server.respond = respond_with_first_word
    return open_page("extract", model="lab:m")


@pytest.fixture
def open_extraction(workspace, server, open_page):
    """A function that extracts `texts`, with their indexes as ids, and returns the results page."""

    def run_and_open(*texts, schema_source=PERSON_SCHEMA_SOURCE, **query_params):
        server.respond = respond_with_first_word
        documents = [Document(str(index), text, "notes") for index, text in enumerate(texts)]
        job = jobs.create_job(
            ExtractionConfig(json_schema=parse_schema(schema_source)), documents, workspace.resolve_model("lab:m")
        )
        jobs.start_extraction(workspace, job, workspace.resolve_model("lab:m"))
        wait_until(lambda: job.status != "running")
        return open_page("extract", job=job.id, **query_params)

    return run_and_open
