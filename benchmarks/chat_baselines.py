"""Times Turnscope in Chromium against a plain `st.write_stream` page and Gradio, with a fixed-rate mock server.

    python -m benchmarks.chat_baselines [--gradio PYTHON] [--repeats N] [MEASURE...]

PYTHON is an interpreter that has gradio and langchain-openai installed. Results are medians. Linux only.
"""

import argparse
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.chat_page import seed_conversation
from benchmarks.render_timing import MARKERS, TIMEOUT_MS, time_until_rendered
from tests.app.markdown_samples import generate_tokens
from tests.browser.fixtures import ROOT, launch_chromium
from tests.support.mock_model_server import MockModelServer, MockReply
from tests.support.polling import wait_until
from turnscope.workspaces.workspace import Workspace

BASELINE_DIRECTORY = Path(__file__).with_name("baselines").resolve()
INPUT_SELECTOR = "textarea:visible"
# Evaluated on every frame. A locator polls only twice per second.
IS_INPUT_VISIBLE_SCRIPT = '() => [...document.querySelectorAll("textarea")].some(box => box.checkVisibility())'


@dataclass
class BenchmarkedApp:
    name: str
    url: str
    pid: int
    page: object
    server: MockModelServer
    data_directory: Path
    startup_seconds: float = 0
    frame_sizes: list = field(default_factory=list)

    def open_page(self, query="", idle_seconds=1.0):
        self.page.goto(self.url + query)
        self.page.wait_for_function(IS_INPUT_VISIBLE_SCRIPT)
        self.page.wait_for_timeout(idle_seconds * 1000)

    def get_cpu_seconds(self):
        stat_fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(stat_fields[11]) + int(stat_fields[12])) / os.sysconf("SC_CLK_TCK")

    def send_message(self, markers, timeout_ms=TIMEOUT_MS):
        self.page.locator(INPUT_SELECTOR).fill("Go on.")
        return time_until_rendered(
            self.page, markers, lambda: self.page.locator(INPUT_SELECTOR).press("Enter"), timeout_ms
        )

    def measure_first_token_ms(self):
        self.server.enqueue_replies(MockReply([marker := next(MARKERS), *[" and more"] * 10], chunk_interval=0.03))
        start_time, rendered_time = self.send_message([marker])
        self.page.wait_for_timeout(1200)
        return rendered_time - start_time

    def measure_stream(self, shape, token_count, tokens_per_second, stream_count=1):
        """Return the lag in ms after the last token, the server's CPU seconds, and kB sent to the browser."""
        markers = [next(MARKERS) for _ in range(stream_count)]
        self.server.enqueue_replies(
            *(
                MockReply(
                    [*generate_tokens(shape, token_count)[:token_count], f" {marker}"],
                    chunk_interval=1 / tokens_per_second,
                )
                for marker in markers
            )
        )
        self.server.requests.clear()
        self.frame_sizes.clear()
        initial_cpu_seconds = self.get_cpu_seconds()
        rendered_time = self.send_message(markers, token_count / tokens_per_second * 1000 + TIMEOUT_MS)[1]
        wait_until(
            lambda: not self.server.queued_replies and all(request.ended_at for request in self.server.requests),
            timeout=120,
        )
        # Backpressure from a slow client delays the server, so measure from the last token's scheduled time.
        due_time = max(request.first_chunk_at for request in self.server.requests) + token_count / tokens_per_second
        lag_ms = rendered_time - min(due_time, max(request.ended_at for request in self.server.requests)) * 1000
        return lag_ms, self.get_cpu_seconds() - initial_cpu_seconds, sum(self.frame_sizes) / 1000


@contextmanager
def start_app(app_name, browser, gradio_python_path=None):
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    streamlit_command = [
        sys.executable,
        "-m",
        "streamlit",
        "run",
        f"--server.port={port}",
        "--server.address=127.0.0.1",
    ]
    streamlit_command += ["--server.headless=true", "--browser.gatherUsageStats=false"]
    command = {
        "Turnscope": [sys.executable, "-m", "turnscope", f"--port={port}", "--no-browser"],
        "Streamlit": [*streamlit_command, BASELINE_DIRECTORY / "streamlit_chat.py"],
        "Streamlit grid": [
            *streamlit_command,
            "--runner.parallelMaxWorkers=8",
            BASELINE_DIRECTORY / "streamlit_grid.py",
        ],
        "Gradio": [gradio_python_path, BASELINE_DIRECTORY / "gradio_chat.py", str(port)],
    }[app_name]
    with ExitStack() as stack:
        server = stack.enter_context(closing(MockModelServer()))
        data_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (data_directory / "config.toml").write_text(server.format_config() + server.format_config("ollama", "ollama"))
        page = stack.enter_context(closing(browser.new_context(viewport={"width": 1280, "height": 720}))).new_page()
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), lambda route: route.abort())
        environment = {"MODEL_URL": f"{server.url}/v1", "TURNSCOPE_HOME": str(data_directory), "PYTHONPATH": str(ROOT)}
        environment |= {
            "GRADIO_ANALYTICS_ENABLED": "False",
            "HF_HUB_OFFLINE": "1",
            "HOME": str(data_directory),
            "PATH": os.defpath,
        }
        start_time = time.perf_counter()
        process = subprocess.Popen(command, env=environment, cwd=data_directory, stdout=subprocess.DEVNULL)
        stack.callback(process.wait)
        stack.callback(process.kill)
        app = BenchmarkedApp(app_name, f"http://127.0.0.1:{port}/", process.pid, page, server, data_directory)
        page.on(
            "websocket",
            lambda websocket: websocket.on("framereceived", lambda frame: app.frame_sizes.append(len(frame))),
        )
        wait_until(lambda: _is_listening(port) or process.poll() is not None, timeout=60)
        app.open_page("?model=lab:m", idle_seconds=0)
        app.startup_seconds = time.perf_counter() - start_time
        page.wait_for_timeout(4000)  # about as long as typing a first message takes
        yield app


def _is_listening(port):
    with socket.socket() as probe_socket:
        return probe_socket.connect_ex(("127.0.0.1", port)) == 0


def print_medians(label, app_name, samples, units):
    medians = [statistics.median(column) for column in zip(*samples, strict=True)]
    formatted_values = (
        f"{value:,.{0 if value >= 20 else 2}f} {unit}" for value, unit in zip(medians, units, strict=True)
    )
    print(f"{label:44}{app_name:16}{', '.join(formatted_values)}", flush=True)


def measure_start(launch_app, app_names, repeat_count):
    for app_name in app_names:
        samples = []
        for _ in range(repeat_count):
            with launch_app(app_name) as app:
                samples.append((app.startup_seconds, app.measure_first_token_ms(), app.measure_first_token_ms()))
        print_medians("Start; first message; the next", app_name, samples, ("s", "ms", "ms"))


def measure_long_chat(launch_app, app_names, repeat_count):
    for app_name in app_names[:2]:
        with launch_app(app_name) as app:
            app.measure_first_token_ms()
            app.open_page(
                f"?model=lab:m&job={seed_conversation(Workspace(app.data_directory), 200)}"
                if app_name == "Turnscope"
                else "?earlier=200"
            )
            print_medians(
                "First token after 200 messages",
                app_name,
                [[app.measure_first_token_ms()] for _ in range(3 * repeat_count)],
                ["ms"],
            )


def _report_stream(app, repeat_count, query, shape, token_count, tokens_per_second, stream_count=1):
    samples = []
    for _ in range(repeat_count):
        app.open_page(query)
        samples.append(app.measure_stream(shape, token_count, tokens_per_second, stream_count))
    count_prefix = f"{stream_count} x " if stream_count > 1 else ""
    print_medians(
        f"{count_prefix}{token_count:,} tokens at {tokens_per_second:,}/s, {shape}",
        app.name,
        samples,
        ("ms lag", "CPU s", "kB"),
    )


def measure_streams(launch_app, app_names, repeat_count):
    for app_name in app_names:
        with launch_app(app_name) as app:
            app.measure_first_token_ms()
            _report_stream(app, repeat_count, "?model=lab:m", "markdown", 1000, 100)
            if app_name != "Gradio":  # Gradio takes minutes for this stream
                _report_stream(app, repeat_count, "?model=lab:m", "markdown", 8000, 1000)


def measure_shapes(launch_app, app_names, repeat_count):
    with launch_app("Turnscope") as app:
        app.measure_first_token_ms()
        for shape in ("code", "table", "chinese"):
            _report_stream(app, repeat_count, "?model=lab:m", shape, 8000, 1000)


def measure_eight_streams(launch_app, app_names, repeat_count):
    compare_path = "compare?" + "&".join(f"model=lab:m{number}" for number in range(8))
    for app_name, query in (("Turnscope", compare_path), ("Streamlit grid", "")):
        with launch_app(app_name) as app:
            _report_stream(app, repeat_count, query, "markdown", 1000, 100, 8)


def main():
    benchmarks_by_name = {
        benchmark.__name__.removeprefix("measure_"): benchmark
        for benchmark in (measure_start, measure_long_chat, measure_streams, measure_shapes, measure_eight_streams)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gradio", metavar="PYTHON")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("measures", nargs="*", default=list(benchmarks_by_name))
    options = parser.parse_args()
    app_names = ["Turnscope", "Streamlit", *(["Gradio"] if options.gradio else [])]
    with launch_chromium() as browser:
        for benchmark_name in options.measures:
            benchmarks_by_name[benchmark_name](
                lambda app_name: start_app(app_name, browser, options.gradio), app_names, options.repeats
            )


if __name__ == "__main__":
    main()
