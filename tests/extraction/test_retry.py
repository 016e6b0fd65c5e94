import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from turnscope.cli import main
from turnscope.extraction import jobs
from turnscope.extraction.results import ExtractionResults

GUEST_NAMES = [f"Guest{index}" for index in range(200)]
EXTRACT_COMMAND = "extract guests.txt --schema schema.json --many -m lab:m --out out.csv"


@pytest.fixture(autouse=True)
def failing_names(tmp_path, monkeypatch, data_directory, workspace, server):
    """The server rejects each chunk that contains one of these names."""
    monkeypatch.chdir(tmp_path)
    (data_directory / "config.toml").write_text(server.format_config(context=2048))
    Path("guests.txt").write_text("".join(f"{name} arrived on time.\n" for name in GUEST_NAMES))
    Path("schema.json").write_text(json.dumps({"properties": {"name": {"type": "string"}}}))
    failing_names = {"Guest100"}

    def build_reply(request):
        names = re.findall(r"Guest\d+", request.messages[1]["content"])
        if failing_names.intersection(names):
            return build_error_response(400, "No")
        return MockReply([json.dumps([{"name": name} for name in names])])

    server.respond = build_reply
    return failing_names


def run_command(arguments=""):
    record = json.loads(CliRunner().invoke(main, f"{EXTRACT_COMMAND} {arguments}", catch_exceptions=False).stdout)
    names = [values["name"] for values in record["values"]]
    assert re.findall(r"Guest\d+", Path("out.csv").read_text()) == names
    return record["status"], names


def test_retry_requests_only_the_failed_chunk_and_a_failed_retry_retains_the_values(server, failing_names):
    status, partial_names = run_command()
    request_count = len(server.requests)
    assert status == "error" and 100 < len(partial_names) < len(GUEST_NAMES)
    failing_names.update(GUEST_NAMES)
    assert run_command("--retry") == ("error", partial_names)
    failing_names.clear()
    assert run_command("--retry") == ("ok", GUEST_NAMES)
    assert len(server.requests) == request_count + 2


def test_failed_retry_of_a_whole_document_retains_the_values(server, failing_names):
    Path("guests.txt").write_text("Guest1")
    Path("schema.json").write_text(
        json.dumps({"properties": {"name": {}, "age": {"type": "integer"}}, "required": ["age"]})
    )
    assert run_command() == ("error", ["Guest1"])
    failing_names.add("Guest1")
    assert run_command("--retry") == ("error", ["Guest1"])


def test_stopped_retry_retains_the_values_and_the_checkpoint(workspace, server, failing_names):
    _, partial_names = run_command()
    (job,), request_count = workspace.store.list_jobs("extract"), len(server.requests)
    server.enqueue_replies(MockReply("[", hang=True))
    jobs.resume_extraction(workspace, job.id, workspace.resolve_model("lab:m"), ["guests.txt"])
    wait_until(lambda: len(server.requests) > request_count)
    workspace.worker.stop(job.id)
    row = ExtractionResults(workspace.store, job.id).rows["guests.txt"]
    assert (row.state, [values["name"] for values in row.result.values]) == ("waiting", partial_names)
    failing_names.clear()
    assert run_command() == ("ok", GUEST_NAMES)
    assert len(server.requests) == request_count + 2
