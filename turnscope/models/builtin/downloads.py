"""Background model downloads. Each runs in a child process, so that it can be cancelled at any time."""

import asyncio
import threading
from concurrent.futures import Future

from turnscope.errors import UserError
from turnscope.models.builtin.catalog import BuiltinModel, get_model, is_downloaded
from turnscope.models.builtin.subprocess_ipc import ChildProcess

RECOMMENDATION_TIMEOUT_SECONDS = 8
_HUB_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",  # Xet writes its cache and logs outside Turnscope's cache directory.
}

_downloads: dict[str, Download] = {}
_lock = threading.Lock()


class Download:
    """One download attempt. The byte counts refer to the current `phase`; `total_bytes` is 0 if unknown."""

    def __init__(self, model: BuiltinModel) -> None:
        self.name = model.name
        self.phase = "Connecting"
        self.completed_bytes = 0
        self.total_bytes = model.download_bytes or 0
        self.error: str | None = None
        self.cancelled = False
        self._completion: Future[None] = Future()
        self._completion.set_running_or_notify_cancel()  # Cancelling one waiter must not cancel the others.
        self._completion_lock = threading.Lock()
        if is_downloaded(model.name):
            self._finish(None)
        else:
            self._child = ChildProcess("download_process", {"model_name": model.name}, _HUB_ENVIRONMENT)
            threading.Thread(target=self._read_progress, daemon=True).start()

    @property
    def finished(self) -> bool:
        """Whether it has succeeded, failed or been cancelled. `error` is None only on success."""
        return self._completion.done()

    def cancel(self) -> None:
        if self._finish(f"The download of {self.name} was cancelled.", cancelled=True):
            self._child.request_shutdown()

    async def wait(self) -> None:
        await asyncio.wrap_future(self._completion)
        if self.error:
            raise UserError(self.error)

    def _read_progress(self) -> None:
        error = None
        for message in self._child.read_messages():
            if "error" in message:
                error = message["error"]
            else:
                self.phase = message["phase"]
                self.completed_bytes, self.total_bytes = message["completed_bytes"], message["total_bytes"]
        if not error and not is_downloaded(self.name):
            error = f"The download of {self.name} failed: {self._child.get_exit_reason()}. Try again."
        self._finish(error)

    def _finish(self, error: str | None, cancelled: bool = False) -> bool:
        with self._completion_lock:
            if self.finished:
                return False
            self.error, self.cancelled = error, cancelled
            if not error:
                self.phase, self.completed_bytes = "Ready", self.total_bytes
            self._completion.set_result(None)
            return True


def start_download(name: str) -> Download:
    """Start a download, or return the one in progress. For a downloaded model it finishes immediately."""
    model = get_model(name)
    with _lock:
        if model.name not in _downloads or _downloads[model.name].finished:
            _downloads[model.name] = Download(model)
        return _downloads[model.name]


def get_download(name: str) -> Download | None:
    """Return the latest download of the model `name`, finished or not."""
    return _downloads.get(name) or _downloads.get(name.lower())


def get_recommended_model() -> BuiltinModel:
    """Return the best catalog model that the hub serves. Block for at most RECOMMENDATION_TIMEOUT_SECONDS."""
    child = ChildProcess("download_process", {}, _HUB_ENVIRONMENT)
    timeout_timer = threading.Timer(RECOMMENDATION_TIMEOUT_SECONDS, child.process.kill)
    timeout_timer.daemon = True
    timeout_timer.start()
    result = {key: value for message in child.read_messages() for key, value in message.items()}
    timeout_timer.cancel()
    if "recommended_model" not in result:
        raise UserError(result.get("error", "The model hub did not respond. Check your connection and try again."))
    return get_model(result["recommended_model"])
