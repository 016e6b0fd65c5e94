import hashlib
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.polling import wait_until
from turnscope import event_loop, paths
from turnscope.errors import UserError
from turnscope.models.builtin import catalog, downloads

MODEL_NAME = "owner/repo/model.gguf"
MODEL_BYTES = b"GGUF" + bytes(range(256)) * 12_000


class MockHubHandler(BaseHTTPRequestHandler):
    """Serves the same body for every path. `server.failure_mode` selects the failure to simulate."""

    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers))
        is_missing_path = any(substring in self.path for substring in hub.missing_paths)
        is_not_found = is_missing_path or (self.command == "GET" and hub.failure_mode == "not_found")
        self.send_response(404 if is_not_found else 200)
        self.send_header(
            "Content-Length", str(0 if is_not_found else 10**18 if hub.failure_mode == "oversized" else len(hub.body))
        )
        self.send_header("ETag", f'"{hashlib.sha256(hub.body).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return is_not_found

    def do_GET(self):
        hub = self.server
        if self.do_HEAD():
            return
        self.wfile.write(hub.body[:2_000_000])
        if hub.failure_mode == "stall":
            hub.resume_event.wait()
        remaining_bytes = hub.body[2_000_000:]
        if hub.failure_mode == "disconnect_once":
            hub.failure_mode = None
        else:
            self.wfile.write(remaining_bytes[::-1] if hub.failure_mode == "corrupt" else remaining_bytes)

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler)
    server.body, server.failure_mode, server.resume_event = MODEL_BYTES, None, threading.Event()
    server.missing_paths, server.requests = [], []
    server.handle_error = lambda *args: None  # A cancelled download closes the connection.
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("TURNSCOPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(downloads, "RECOMMENDATION_TIMEOUT_SECONDS", 60)  # includes the child process's imports
    yield server
    server.resume_event.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def unresponsive_hub(hub, monkeypatch):
    """A socket that refuses connections, or accepts them and never responds once `listen` has been called."""
    with socket.socket() as hub_socket:
        hub_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub_socket.getsockname()[1]}")
        yield hub_socket


def download_model(name=MODEL_NAME):
    event_loop.run_blocking(downloads.start_download(name).wait())


def list_cached_files():
    return [path.name for path in paths.get_cache_directory().rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_download_leaves_only_the_model_file_and_is_not_repeated(hub):
    download_model()
    assert catalog.get_model(MODEL_NAME).path.read_bytes() == MODEL_BYTES
    assert list_cached_files() == ["model.gguf"]
    assert all(path == "/owner/repo/resolve/main/model.gguf" for _, path, _ in hub.requests)
    hub.requests.clear()
    download_model()
    assert hub.requests == []


@pytest.mark.parametrize(
    ("failure_mode", "expected_message"),
    [("not_found", "was interrupted"), ("corrupt", "checksum"), ("oversized", "not enough disk space")],
)
def test_failed_download_reports_the_cause_leaves_no_files_and_can_be_retried(hub, failure_mode, expected_message):
    hub.failure_mode = failure_mode
    with pytest.raises(UserError, match=expected_message):
        download_model()
    assert expected_message in downloads.get_download(MODEL_NAME).error
    assert list_cached_files() == []
    hub.failure_mode = None
    download_model()
    assert catalog.get_model(MODEL_NAME).path.read_bytes() == MODEL_BYTES


def test_download_resumes_after_a_dropped_connection(hub):
    hub.failure_mode = "disconnect_once"
    download_model()
    assert catalog.get_model(MODEL_NAME).path.read_bytes() == MODEL_BYTES


def test_full_disk_is_reported_as_the_cause(hub):
    resource = pytest.importorskip("resource")
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, original_limits[1]))
    try:
        download = downloads.start_download(MODEL_NAME)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    with pytest.raises(UserError, match="Free some space"):
        event_loop.run_blocking(download.wait())
    assert list_cached_files() == []


@pytest.mark.parametrize(
    ("name", "expected_message"), [(MODEL_NAME, "not a GGUF"), ("smollm2-135m", "could not be converted")]
)
def test_invalid_model_file_is_deleted(hub, name, expected_message):
    hub.body = b"<html>Please sign in to the network</html>"
    with pytest.raises(UserError, match=expected_message):
        download_model(name)
    assert list_cached_files() == []


def test_stalled_download_can_be_cancelled_and_restarted(hub):
    hub.failure_mode = "stall"
    first_download = downloads.start_download(MODEL_NAME)
    wait_until(lambda: first_download.completed_bytes)
    assert (first_download.phase, first_download.total_bytes) == ("Downloading", len(MODEL_BYTES))
    assert downloads.start_download(MODEL_NAME) is first_download
    first_download.cancel()
    assert first_download.finished and first_download.cancelled
    with pytest.raises(UserError, match="cancelled"):
        event_loop.run_blocking(first_download.wait())
    wait_until(lambda: not any(path.is_dir() for path in (paths.get_cache_directory() / "downloads").iterdir()))
    hub.failure_mode = None
    download_model()
    assert list_cached_files() == ["model.gguf"]


def test_concurrent_downloads_share_one_request_and_survive_a_cancelled_waiter(hub):
    hub.failure_mode = "stall"
    concurrent_downloads = [downloads.Download(catalog.get_model(MODEL_NAME)) for _ in range(2)]
    cancelled_waiter = event_loop.schedule_coroutine(concurrent_downloads[0].wait())
    wait_until(lambda: any(download.phase.startswith("Waiting") for download in concurrent_downloads))
    cancelled_waiter.cancel()
    hub.resume_event.set()
    for download in concurrent_downloads:
        event_loop.run_blocking(download.wait())
    assert [method for method, _, _ in hub.requests].count("GET") == 1
    assert catalog.get_model(MODEL_NAME).path.read_bytes() == MODEL_BYTES


def test_recommendation_is_the_best_available_model_and_sends_no_token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_private")
    hub.missing_paths = ["Qwen", "1.7B"]
    assert downloads.get_recommended_model().name == "smollm2-360m"
    assert not any("Authorization" in headers for _, _, headers in hub.requests)


def test_error_names_a_model_missing_from_the_hub(hub):
    hub.missing_paths = ["owner"]
    with pytest.raises(UserError, match="does not serve owner/repo"):
        download_model()


@pytest.mark.parametrize("action", [download_model, downloads.get_recommended_model])
def test_unreachable_hub_is_reported_as_the_cause(unresponsive_hub, action):
    with pytest.raises(UserError, match="Could not reach the model hub"):
        action()


def test_recommendation_times_out_on_an_unresponsive_hub(unresponsive_hub, monkeypatch):
    unresponsive_hub.listen()
    monkeypatch.setattr(downloads, "RECOMMENDATION_TIMEOUT_SECONDS", 0.1)
    with pytest.raises(UserError, match="did not respond"):
        downloads.get_recommended_model()


def test_killed_app_leaves_no_partial_file_and_the_next_download_succeeds(hub):
    hub.failure_mode = "stall"
    script = f"from turnscope.models.builtin import downloads; downloads.start_download({MODEL_NAME!r}); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as process:
        wait_until(lambda: any(path.stat().st_size for path in paths.get_cache_directory().rglob("*.incomplete")))
        process.kill()
    wait_until(lambda: not any(path.is_dir() for path in (paths.get_cache_directory() / "downloads").iterdir()))
    assert list_cached_files() == []
    hub.failure_mode = None
    download_model()
    assert catalog.get_model(MODEL_NAME).path.read_bytes() == MODEL_BYTES


def test_fetch_downloads_without_opening_the_data_directory(hub, data_directory):
    command = [sys.executable, "-m", "turnscope", "fetch", f"builtin:{MODEL_NAME}"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert catalog.get_model(MODEL_NAME).path.read_bytes() == MODEL_BYTES
    assert not list(data_directory.iterdir())
