"""Chromium and the real app, as fixtures and as context managers for scripts and benchmarks."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.conftest import CREDENTIAL_PREFIXES
from turnscope.network_addresses import is_loopback

ROOT = Path(__file__).parents[2]
TURNSCOPE_COMMAND = (sys.executable, "-m", "turnscope", "--port=0", "--no-browser")
# The headless shell loads a page with half the CPU time of the full browser.
CHROMIUM_NAMES = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
CHROMIUM_PATH = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
    "--disable-gpu",
]
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RunningApp:
    url: str
    data_directory: Path
    process: subprocess.Popen
    log_path: Path

    def get_owner_link(self):
        """Return the unused owner link. A page that opens it receives the owner cookie."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (links := re.findall(r"Owner link, valid once: (\S+)\n", self.log_path.read_text())):
            assert time.monotonic() < deadline, "The app printed no owner link."
            time.sleep(0.02)
        return links[-1]


def build_streamlit_command(script):
    """Return the `run_app` command that starts `script` with `streamlit run`."""
    return (sys.executable, "-m", "streamlit", "run", str(script), "--server.port=0", "--server.headless=true")


@contextlib.contextmanager
def run_app(data_directory, environment_overrides=None, command=TURNSCOPE_COMMAND, cwd=None):
    """Run the app in a subprocess on a free port, without the developer's API keys."""
    inherited_variables = {
        name: value for name, value in os.environ.items() if not name.startswith(CREDENTIAL_PREFIXES)
    }
    inherited_variables.pop("TURNSCOPE_PASSWORD", None)
    environment = (
        inherited_variables
        | {"TURNSCOPE_HOME": str(data_directory), "PYTHONPATH": str(ROOT)}
        | (environment_overrides or {})
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        log_path = Path(temporary_directory) / "app.log"
        with log_path.open("wb") as log_file:
            process = subprocess.Popen(
                command, env=environment, cwd=cwd or temporary_directory, stdout=log_file, stderr=log_file
            )
        try:
            yield RunningApp(_wait_for_url(process, log_path), Path(data_directory), process, log_path)
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _wait_for_url(process, log_path):
    deadline = time.monotonic() + 2 * TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if match := re.search(r"Turnscope is at (\S+?)/? ", log_path.read_text()):
            return match[1]
        time.sleep(0.02)
    raise RuntimeError(f"The app did not start:\n{log_path.read_text()}")


@contextlib.contextmanager
def launch_chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS)
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def open_loopback_page(browser, **context_options):
    """Open a page with its own cookies. A request to a remote host is blocked, and fails the test."""
    remote_urls = []

    def record_remote_url(request):
        url_parts = urlsplit(request.url)
        if url_parts.hostname and not is_loopback(url_parts.hostname):
            remote_urls.append(request.url)

    context = browser.new_context(**{"viewport": {"width": 1280, "height": 720}} | context_options)
    with contextlib.closing(context):
        context.on("request", record_remote_url)
        context.route(re.compile(r"^https?://(?!(127\.0\.0\.1|localhost|\[::1\])[:/])"), lambda route: route.abort())
        page = context.new_page()
        page.on("websocket", record_remote_url)
        yield page
    assert not remote_urls, f"The page requested remote URLs: {remote_urls}"


def pytest_collection_modifyitems(items):
    """Browser tests run last: while Playwright is open its event loop makes `asyncio.run` fail."""
    items.sort(key=lambda item: "chromium" in item.fixturenames)


@pytest.fixture(scope="session")
def chromium():
    if CHROMIUM_PATH is None:
        pytest.skip("Chromium is not on PATH")
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    with open_loopback_page(chromium) as page:
        yield page
