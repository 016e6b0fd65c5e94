"""Times the comparison grid against a mock server.

python -m benchmarks.comparison_grid [throughput] [large] [streams]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from tests.app.markdown_samples import LAST_TOKEN, generate_tokens
from tests.browser.fixtures import ROOT, build_streamlit_command, launch_chromium, open_loopback_page, run_app
from tests.support.mock_model_server import MockModelServer, MockReply
from turnscope.workspaces.workspace import Workspace

CELL_COUNT, RESPONSE_DELAY_SECONDS, CONCURRENCY = 800, 0.5, 32
CASE_COUNT, COLUMN_COUNT = 1_000, 8
TOKEN_COUNT, TOKENS_PER_SECOND, REPEAT_COUNT = 2_000, 1_000, 3
MODELS = [f"lab:m{number}" for number in range(COLUMN_COUNT)]
# Resolves with the time of the first frame in which `count` columns contain `text`.
WAIT_FOR_COLUMNS_SCRIPT = """([text, count]) => new Promise(done => {
    const isShown = () => [...document.querySelectorAll('[class*="st-key-answer-"], [class*="st-key-live-"]')]
        .filter(element => element.textContent.includes(text)).length >= count;
    const poll = () => isShown() ? done(Date.now()) : requestAnimationFrame(poll);
    poll();
})"""


@contextmanager
def start_mock_provider():
    with closing(MockModelServer()) as server, tempfile.TemporaryDirectory() as data_directory:
        Path(data_directory, "config.toml").write_text(server.format_config())
        yield server, Path(data_directory)


def run_compare(data_directory, case_count, models):
    """Run `turnscope compare`, and return the lines of its standard output."""
    suite = {
        "cases": [
            {"id": f"case-{index}x", "prompt": f"Question {index}?", "contains": "yes"} for index in range(case_count)
        ]
    }
    (data_directory / "suite.json").write_text(json.dumps(suite))
    command = [
        sys.executable,
        "-m",
        "turnscope",
        "compare",
        data_directory / "suite.json",
        f"--concurrency={CONCURRENCY}",
    ]
    environment = os.environ | {"TURNSCOPE_HOME": str(data_directory)}
    process = subprocess.run(
        [*command, *(f"-m{model}" for model in models)], env=environment, cwd=ROOT, capture_output=True
    )
    output_lines = process.stdout.splitlines()
    assert len(output_lines) == case_count * len(models), process.stderr
    return output_lines


def measure_throughput():
    with start_mock_provider() as (server, data_directory):
        server.respond = lambda request: MockReply("Yes, that is so.", delay=RESPONSE_DELAY_SECONDS)
        start_time = time.time()
        run_compare(data_directory, CELL_COUNT, MODELS[:1])
        first_request_time = server.requests[0].received_at
        last_response_time = max(request.ended_at for request in server.requests)
        ideal_seconds = CELL_COUNT * RESPONSE_DELAY_SECONDS / CONCURRENCY
        elapsed_seconds = last_response_time - first_request_time
        print(f"{CELL_COUNT} cells of {RESPONSE_DELAY_SECONDS} s, {CONCURRENCY} at once: {elapsed_seconds:.2f} s")
        print(f"Against the ideal: {elapsed_seconds / ideal_seconds:.3f}x")
        print(f"From starting the command to its first request: {first_request_time - start_time:.2f} s")


def measure_large_grid():
    with start_mock_provider() as (server, data_directory):
        server.respond = lambda request: MockReply(
            "Yes." if hash(request.raw_body) % 10 > int(request.body["model"][1:]) else "No."
        )
        start_time = time.time()
        run_compare(data_directory, CASE_COUNT, MODELS)
        print(f"{CASE_COUNT} cases by {COLUMN_COUNT} columns, answered at once: {time.time() - start_time:.1f} s")
        job = Workspace(data_directory).store.list_jobs("compare")[0]
        with run_app(data_directory) as app, launch_chromium() as browser, open_loopback_page(browser) as page:
            for action_label in ("Opening it in a fresh app", "Reloading it"):
                start_time = time.time()
                page.goto(f"{app.url}/compare?job={job.id}")
                page.get_by_text("case-0x").wait_for()
                print(f"{action_label}: {time.time() - start_time:.2f} s")
                page.wait_for_timeout(4_000)
            for action_label, control, expected_text in (
                ("Turning a page", page.get_by_test_id("stPagination").get_by_text("2", exact=True), "case-25x"),
                ("Opening a case", page.get_by_text("case-25x"), "case 26 of"),
                ("Going back", page.get_by_role("button", name="All cases"), "case-26x"),
                ("Opening the summary", page.get_by_role("radio", name="Summary"), "Provider errors"),
            ):
                control.hover()
                start_time = time.time()
                control.click()
                page.get_by_text(expected_text).first.wait_for()
                print(f"{action_label}: {time.time() - start_time:.2f} s")
                page.wait_for_timeout(1_000)


def print_lag(label, lags):
    lag_ms = statistics.median(lags) * 1000
    print(f"{COLUMN_COUNT} streams at {TOKENS_PER_SECOND} tokens/s, {label}: {lag_ms:.0f} ms behind")


def measure_streams():
    """Measure the lag from the last token until every column shows it: on the page, and with the renderer alone."""
    with (
        start_mock_provider() as (server, data_directory),
        launch_chromium() as browser,
        open_loopback_page(browser) as page,
    ):
        server.respond = lambda request: MockReply(
            generate_tokens("markdown", TOKEN_COUNT), chunk_interval=1 / TOKENS_PER_SECOND
        )
        lags = []
        with run_app(data_directory) as app:
            for _ in range(REPEAT_COUNT):
                page.goto(f"{app.url}/compare?" + "&".join(f"model={model}" for model in MODELS))
                page.get_by_test_id("stChatInputTextArea").fill("Go.")
                page.wait_for_timeout(3_000)
                page.keyboard.press("Enter")
                rendered_time = page.evaluate(WAIT_FOR_COLUMNS_SCRIPT, [LAST_TOKEN, COLUMN_COUNT]) / 1000
                lags.append(rendered_time - max(request.ended_at or time.time() for request in server.requests))
        print_lag("Compare", lags)
        lags = []
        with run_app(
            data_directory, command=build_streamlit_command(ROOT / "tests" / "app" / "streaming_test_page.py"), cwd=ROOT
        ) as app:
            for _ in range(REPEAT_COUNT):
                page.goto(
                    f"{app.url}/?shape=markdown&tokens={TOKEN_COUNT}&rate={TOKENS_PER_SECOND}&streams={COLUMN_COUNT}"
                )
                page.get_by_role("button", name="Start").click()
                rendered_time = page.evaluate(WAIT_FOR_COLUMNS_SCRIPT, [LAST_TOKEN, COLUMN_COUNT]) / 1000
                lags.append(rendered_time - float(page.get_by_text("Ended at").inner_text().split()[-1]))
        print_lag("StreamingText", lags)


BENCHMARKS = {"throughput": measure_throughput, "large": measure_large_grid, "streams": measure_streams}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
