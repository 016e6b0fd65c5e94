"""The batch runner's circuit breaker and idempotency key, and the job keys by which commands resume."""

import subprocess
import sys

import pytest

from tests.browser.fixtures import ROOT
from tests.support.mock_model_server import MockReply, build_error_response
from turnscope.comparison.job_data import ComparisonJobData
from turnscope.comparison.preparation import prepare_comparison
from turnscope.comparison.suite import Column
from turnscope.extraction import jobs
from turnscope.extraction.config import Example, ExtractionConfig
from turnscope.extraction.documents import Document
from turnscope.jobs import batch

FAILURE_LIMIT = 3
SUITE = {"cases": [*"abcdefgh"]}
EXTRACTION_CONFIG = ExtractionConfig(json_schema={"type": "object", "properties": {"name": {"type": "string"}}})


@pytest.fixture
def failing_model(server, monkeypatch):
    """Every request to the model `unauthorized` gets HTTP 401."""
    monkeypatch.setattr(batch, "MAX_CONSECUTIVE_FAILURES", FAILURE_LIMIT)
    server.respond = lambda request: (
        build_error_response(401, "Bad key") if request.body["model"] == "unauthorized" else MockReply("Hi")
    )


@pytest.fixture
def fixed_base_url(workspace, data_directory):
    """The base URL is part of a job key. No request is sent to it."""
    (data_directory / "config.toml").write_text(
        '[providers.lab]\nkind = "compatible"\nbase_url = "http://127.0.0.1:9/v1"\n'
    )


def count_requests(server, model):
    return sum(request.body["model"] == model for request in server.requests)


@pytest.mark.parametrize("working_model", ["lab:m", "ollama:m"])
def test_failing_model_is_blocked_and_the_other_column_completes(
    failing_model, server, start_job, wait_for_results, working_model
):
    result_index = wait_for_results(job := start_job(SUITE, ["ollama:unauthorized", working_model]))
    assert (job.status, count_requests(server, "unauthorized"), count_requests(server, "m")) == (
        "error",
        FAILURE_LIMIT,
        8,
    )
    assert "3 consecutive requests to ollama:unauthorized failed" in job.error and "Bad key" in job.error
    assert [cell.column_index for cell in result_index.get_unfinished_cells()] == [0] * 5


def test_a_response_resets_the_failure_count(failing_model, server, start_job, wait_for_results):
    error_response = build_error_response(401, "Bad key")
    server.enqueue_replies(*[error_response, error_response, "Hi"] * 2)
    wait_for_results(job := start_job(SUITE, ["ollama:m"]))
    assert (job.status, len(server.requests)) == ("ok", 8)


def test_failing_judge_is_blocked_and_every_case_is_answered(
    failing_model, workspace, server, start_job, wait_for_results
):
    def can_answer():
        """Withhold the later answers until the circuit is open, so that none is judged concurrently."""
        failure_count = len(workspace.store.list_all_runs(status="error"))
        return count_requests(server, "m") <= FAILURE_LIMIT or failure_count >= FAILURE_LIMIT

    default_responder = server.respond
    server.respond = lambda request: (
        MockReply("Hi", release_condition=can_answer) if request.body["model"] == "m" else default_responder(request)
    )
    result_index = wait_for_results(
        job := start_job(SUITE | {"judge": "lab:unauthorized", "rubric": "Kind."}, ["ollama:m"])
    )
    assert (job.status, count_requests(server, "m")) == ("error", 8)
    assert "consecutive requests to lab:unauthorized failed" in job.error
    assert count_requests(server, "unauthorized") == FAILURE_LIMIT
    assert len(result_index.get_unfinished_cells()) == 8 - FAILURE_LIMIT


def test_command_resumes_only_the_blocked_column(failing_model, server, run_compare):
    models = ["ollama:unauthorized", "lab:m"]
    result = run_compare(SUITE, models=models)
    assert (result.exit_code, len(result.rows)) == (1, 8 + FAILURE_LIMIT)
    assert "Run the same command again" in result.stderr
    server.respond = lambda request: MockReply("Hi")
    result = run_compare(SUITE, models=models)
    assert (result.exit_code, len(result.rows), count_requests(server, "m")) == (0, 16, 8)


@pytest.mark.usefixtures("unexpiring_idempotency_keys")
def test_repeated_idempotency_key_starts_one_extraction(workspace, server):
    server.respond = lambda request: MockReply("{", hang=True)
    spec = workspace.resolve_model("lab:m")
    first_job, duplicate_job, other_job = (
        jobs.start_extraction(
            workspace, jobs.create_job(EXTRACTION_CONFIG, [Document("1", "Ada", "")], spec), spec, idempotency_key=key
        )
        for key in "aab"
    )
    assert first_job.id == duplicate_job.id != other_job.id
    assert len(workspace.store.list_jobs("extract")) == 2


def test_comparison_key_equals_that_of_release_0_2_1(workspace, fixed_base_url):
    job_data = ComparisonJobData(
        suite={"name": "Café", "repeat": 2, "temperature": 0.5, "cases": [{"prompt": "9 × 6?", "contains": 54}]},
        columns=[
            Column(model="lab:m"),
            Column(model="lab:m", label="Brief", system="Be brief.", settings={"max_tokens": 9}),
        ],
        repeat=2,
        max_cost=1.5,
    )
    job = prepare_comparison(workspace, job_data).create_job()
    assert job.key == "72ed9460283a6072d4ef40215261d6f3280da46b24a89d7d4751bc29ecdfcb28"


def test_extraction_key_equals_that_of_release_0_2_1(workspace, fixed_base_url):
    config = ExtractionConfig(
        json_schema=EXTRACTION_CONFIG.json_schema,
        multiple_records=True,
        examples=[Example(text="Zoë", values=[{"name": "Zoë"}])],
    )
    documents = [Document("1", "Ada", ""), Document("2", "林晓舟", "")]
    job = jobs.create_job(config, documents, workspace.resolve_model("lab:m"))
    assert job.key == "c9d7af2d0b9be553e639b9166c06c7e09d31262fbcb7a66069e31104d99f0768"


@pytest.mark.parametrize("command", ["compare", "extract", "fetch"])
def test_subcommand_help_does_not_import_the_engine(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "turnscope", command, "--help"]
    process = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, check=True)
    assert f"turnscope {command}" in process.stdout
    assert not [name for name in ("streamlit", "langchain", "pydantic", "jinja2") if name in process.stderr]
