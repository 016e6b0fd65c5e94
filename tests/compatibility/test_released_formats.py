"""Data stored by each release opens without loss. The release directories here are frozen."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from turnscope.comparison.suite import parse_suite
from turnscope.extraction.results import ExtractionResults
from turnscope.python_source.schema_parser import parse_schema
from turnscope.recordings import file_format
from turnscope.storage import history_queries
from turnscope.tools import registry

VERSIONS = ["0.1.0", "0.2.0"]
EXPECTED_TEXT_BY_PAGE = {"chat": "Gravity", "tools": "84", "extract": "Mara Okafor", "compare": "Canberra"}


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.mark.parametrize(("page_name", "expected_text"), EXPECTED_TEXT_BY_PAGE.items())
def test_each_pages_job_opens_with_its_messages(workspace, open_page, page_name, expected_text):
    (job,) = workspace.store.list_jobs(page_name)
    steps = [
        step
        for summary in workspace.store.list_runs(job.id)
        for step in workspace.store.get_run(summary.id).model_steps
    ]
    assert all(step.messages[-1].text and "smollm2" in step.request_text for step in steps)
    assert any(expected_text in step.text for step in steps)
    app = open_page(page_name, job=job.id, model="lab:m")
    assert not app.error
    assert any("Recording" in element.value for element in app.markdown)


def test_an_extraction_keeps_its_documents_and_history_counts_every_run(data_directory, release_directory, workspace):
    (frozen_path := data_directory / "frozen.db").write_bytes(
        gzip.decompress((release_directory / "turnscope.db.gz").read_bytes())
    )
    (job,) = workspace.store.list_jobs("extract")
    with closing(sqlite3.connect(frozen_path)) as connection:
        stored_job_data = json.loads(
            connection.execute("SELECT data FROM job_data WHERE job = ?", [job.id]).fetchone()[0]
        )
        if not stored_job_data["documents"]:  # from database version 2 on, they are rows
            stored_job_data["documents"] = [
                json.loads(document_json)
                for (document_json,) in connection.execute("SELECT data FROM documents ORDER BY place")
            ]
        (run_count,) = connection.execute("SELECT count(*) FROM runs").fetchone()
    assert workspace.store.get_job(job.id).data == stored_job_data
    assert ExtractionResults(workspace.store, job.id).progress.finished_count == len(stored_job_data["documents"]) > 0
    assert history_queries.search_runs(workspace.store, history_queries.RunFilter()).run_count == run_count


def test_saved_items_and_a_recording_open(workspace, release_directory):
    assert [tool.name for tool in registry.parse_tools(registry.load_saved_sources(workspace)["double"])] == ["double"]
    assert "city" in parse_schema(workspace.store.load_items("schema")["Cities"]["source"])["properties"]
    assert len(parse_suite(workspace.store.load_items("suite")["Greetings"]).cases) == 1
    job = file_format.import_recording(
        workspace.store, gzip.decompress((release_directory / "tools.turnscope.json.gz").read_bytes())
    )
    assert "84" in workspace.store.get_run(workspace.store.list_runs(job.id)[0].id).messages[-1].text
