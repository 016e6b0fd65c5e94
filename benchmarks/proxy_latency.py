"""The latency that `turnscope run`, the app's endpoint and LiteLLM's proxy add to a call.

    python -m benchmarks.proxy_latency [--litellm PYTHON]

PYTHON is an interpreter whose environment has `litellm[proxy]`. One client calls a loopback server that answers at
once, through each proxy in alternating blocks. The mean includes Turnscope's storage, which runs between calls.
"""

import argparse
import contextlib
import http.client
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.instant_server import find_free_port, run_instant_server, run_server
from tests.browser.fixtures import run_app
from tests.proxy.programs import build_run_environment
from turnscope.storage.store import Store

API_KEY = "sk-benchmark-0123456789"
CHUNK_COUNT = 500
BLOCK_COUNT = 5
# Each item is (workload_name, is_streaming, calls per block).
WORKLOADS = [("whole reply", False, 100), (f"{CHUNK_COUNT} chunks", True, 20)]
WARMUP_CALL_COUNT = 5
COOLDOWN_SECONDS = 0.3
# Prints its base URL, then blocks until stdin closes so that the endpoint stays open.
IDLE_PROGRAM = "import os, sys; print(os.environ['OPENAI_BASE_URL'], flush=True); sys.stdin.read()"


@contextlib.contextmanager
def run_recording_proxy(data_directory, upstream_url, *options):
    command = [sys.executable, "-m", "turnscope", "run", *options, "--", sys.executable, "-c", IDLE_PROGRAM]
    upstream = argparse.Namespace(url=upstream_url.removesuffix("/v1"))
    environment = build_run_environment(upstream, TURNSCOPE_HOME=str(data_directory))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, cwd=data_directory, text=True, **pipes) as process:
        yield process.stdout.readline().strip()


def run_litellm(python_path, directory, upstream_url):
    litellm_parameters = {"model": "openai/m", "api_base": upstream_url, "api_key": API_KEY}
    config = {
        "model_list": [{"model_name": "lab:m", "litellm_params": litellm_parameters}],
        "general_settings": {"master_key": API_KEY},
    }
    (config_path := directory / "litellm.yaml").write_text(json.dumps(config))
    port = find_free_port()
    command = [
        Path(python_path).with_name("litellm"),
        "--config",
        config_path,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    environment = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR"}
    return run_server(
        [*command, "--telemetry", "False"], port, directory / "litellm.log", env=environment, cwd=directory
    )


def time_calls(base_url, is_streaming, call_count):
    """Return the milliseconds from each request to the last byte of its response, on one connection."""
    url_parts, durations = urlsplit(base_url), []
    headers = {"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/json"}
    with contextlib.closing(http.client.HTTPConnection(url_parts.netloc)) as connection:
        for _ in range(call_count):
            messages = [{"role": "user", "content": f"Question {time.time_ns()}"}]
            body = json.dumps({"model": "lab:m", "messages": messages, "stream": is_streaming}).encode()
            start_time = time.perf_counter()
            connection.request("POST", f"{url_parts.path}/chat/completions", body, headers)
            response_body = connection.getresponse().read()
            durations.append(1000 * (time.perf_counter() - start_time))
            assert f"word{CHUNK_COUNT - 1}".encode() in response_body, response_body[:500]
    time.sleep(COOLDOWN_SECONDS)  # so that no proxy's remaining work slows the next one
    return durations


def print_workload(urls_by_label, workload_name, is_streaming, call_count):
    durations_by_label = {label: [] for label in urls_by_label}
    for url in urls_by_label.values():
        time_calls(url, is_streaming, WARMUP_CALL_COUNT)
    for _ in range(BLOCK_COUNT):
        for label, url in urls_by_label.items():
            durations_by_label[label] += time_calls(url, is_streaming, call_count)
    direct_durations = durations_by_label.pop("direct")
    print(f"\n{workload_name}: {statistics.median(direct_durations):.2f} ms direct")
    added_latencies = {
        label: [average(durations) - average(direct_durations) for average in (statistics.median, statistics.mean)]
        for label, durations in durations_by_label.items()
    }
    for label, (median, mean) in added_latencies.items():
        line = f"  {label:<30} adds {median:7.2f} ms (median) {mean:7.2f} ms (mean)"
        if "LiteLLM" in added_latencies and label != "LiteLLM":
            litellm_median, litellm_mean = added_latencies["LiteLLM"]
            line += f"   {median / litellm_median:4.0%} and {mean / litellm_mean:4.0%} of LiteLLM's"
        print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--litellm", metavar="PYTHON")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        with contextlib.ExitStack() as stack:
            upstream_url = stack.enter_context(run_instant_server(directory, CHUNK_COUNT))
            (directory / "config.toml").write_text(
                f'[providers.lab]\nkind = "compatible"\nbase_url = "{upstream_url}"\n'
            )
            urls_by_label = {
                "direct": upstream_url,
                "turnscope run": stack.enter_context(run_recording_proxy(directory, upstream_url)),
                "the app's endpoint": stack.enter_context(run_app(directory, {"TURNSCOPE_API_KEY": API_KEY})).url
                + "/v1",
                "turnscope run -m (translated)": stack.enter_context(
                    run_recording_proxy(directory, upstream_url, "-m", "lab:m")
                ),
            }
            expected_count = (len(urls_by_label) - 1) * sum(
                WARMUP_CALL_COUNT + BLOCK_COUNT * call_count for _, _, call_count in WORKLOADS
            )
            if arguments.litellm:
                urls_by_label["LiteLLM"] = stack.enter_context(run_litellm(arguments.litellm, directory, upstream_url))
            for workload in WORKLOADS:
                print_workload(urls_by_label, *workload)
        stored_count = len(Store(directory).list_all_runs(status="ok"))
        print(f"\nTurnscope stored {stored_count:,} of {expected_count:,} calls.")


if __name__ == "__main__":
    main()
