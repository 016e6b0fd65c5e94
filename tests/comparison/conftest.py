import json

import pytest
from click.testing import CliRunner

from tests.support.polling import wait_until
from turnscope.cli import main
from turnscope.comparison import runner
from turnscope.comparison.job_data import COMPARE_JOB, ComparisonJobData
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.suite import parse_column


@pytest.fixture
def run_compare(workspace, tmp_path, monkeypatch):
    """A function that runs the command in this process. `suite` is a dict or a (file name, content) tuple."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run_compare(suite, *options, models=("lab:m",)):
        file_name, content = suite if isinstance(suite, tuple) else ("suite.json", json.dumps(suite))
        (tmp_path / file_name).write_bytes(content if isinstance(content, bytes) else content.encode())
        result = CliRunner().invoke(
            main, ["compare", file_name, *(f"-m{model}" for model in models), *options], catch_exceptions=False
        )
        result.rows = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return run_compare


@pytest.fixture
def wait_for_results(workspace):
    """A function that waits for a job to end and returns its ResultIndex."""

    def wait_for_results(job):
        wait_until(lambda: workspace.worker.get_job(job.id, with_data=False).status != "running")
        wait_until(lambda: job.status != "running")  # the worker updates `job` after the store
        return ResultIndex(workspace.store, job.id, COMPARE_JOB.read_job_data(workspace.store.get_job(job.id)))

    return wait_for_results


@pytest.fixture
def start_job(workspace):
    def start_job(suite, columns=("lab:m",), idempotency_key=None, **job_options):
        job_data = ComparisonJobData(suite=suite, columns=[*map(parse_column, columns)], **job_options)
        return runner.start_comparison(workspace, job_data, idempotency_key=idempotency_key)

    return start_job
