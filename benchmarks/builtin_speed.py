"""Compares a built-in model's tokens per second on the Chat page with a standalone server of the same llama.cpp build.

python -m benchmarks.builtin_speed [MODEL]
"""

import statistics
import sys
import tempfile
from pathlib import Path

import httpx

from tests.browser.fixtures import launch_chromium, open_loopback_page, run_app
from tests.contract.conftest import run_server
from turnscope.models.builtin import catalog
from turnscope.workspaces.workspace import Workspace

PROMPT = "Write a long story about a lighthouse."
TOKEN_COUNT, REPEAT_COUNT = 100, 4
IDLE_DELAY_MS = 2000


def measure_baseline_rate(url):
    body = {"messages": [{"role": "user", "content": PROMPT}], "max_tokens": TOKEN_COUNT}
    return httpx.post(f"{url}/v1/chat/completions", json=body, timeout=300).json()["timings"]["predicted_per_second"]


def measure_app_rate(page, store):
    page.get_by_role("button", name="New chat").click()
    page.wait_for_timeout(IDLE_DELAY_MS)
    run_count = len(store.list_all_runs(status="cut_off"))
    page.get_by_test_id("stChatInputTextArea").fill(PROMPT)
    page.get_by_test_id("stChatInputTextArea").press("Enter")
    # Polling the page would take CPU time from the model.
    while len(runs := store.list_all_runs(status="cut_off")) == run_count:
        page.wait_for_timeout(500)
    page.wait_for_timeout(IDLE_DELAY_MS)
    return runs[-1].totals.tokens_per_second


def main(model):
    arguments = ["-m", "tests.support.llama_server", model.path]
    with (
        tempfile.TemporaryDirectory() as data_directory,
        run_server(sys.executable, arguments, {"LLAMA_ARG_PORT": "{port}"}, "/health") as (baseline_url, _),
        run_app(data_directory) as app,
        launch_chromium() as browser,
        open_loopback_page(browser) as page,
    ):
        store = Workspace(Path(data_directory)).store
        page.goto(f"{app.url}/?model=builtin:{model.name}")
        page.get_by_role("button", name="Settings").click()
        page.get_by_label("Token limit").fill(str(TOKEN_COUNT))
        page.get_by_label("Token limit").press("Enter")
        page.keyboard.press("Escape")
        # The measurements alternate because the machine's speed drifts. The first pair is a warm-up.
        rate_pairs = [
            (measure_app_rate(page, store), measure_baseline_rate(baseline_url)) for _ in range(REPEAT_COUNT + 1)
        ][1:]
    app_rate, baseline_rate = map(statistics.median, zip(*rate_pairs, strict=True))
    ratios = ", ".join(f"{app_sample / baseline_sample:.2f}" for app_sample, baseline_sample in rate_pairs)
    median_ratio = app_rate / baseline_rate
    print(f"Turnscope: {app_rate:.1f} tokens/s, bare: {baseline_rate:.1f}, ratio: {median_ratio:.2f} ({ratios})")


if __name__ == "__main__":
    main(catalog.get_model(sys.argv[1] if sys.argv[1:] else "smollm2-1.7b"))
