"""Status messages and progress bars on standard error, for downloads and jobs."""

import signal
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import wait

from turnscope.commands.progress_bars import show_progress_bar
from turnscope.errors import UserError
from turnscope.jobs.worker import Work, Worker
from turnscope.models.builtin import catalog, downloads
from turnscope.models.spec import ModelSpec
from turnscope.storage.records import Job

REFRESH_INTERVAL_SECONDS = 0.2


def print_status(message: str) -> None:
    print(message, file=sys.stderr)


def download_models(specs: Iterable[ModelSpec]) -> None:
    """Download the built-in models in `specs` that are not on disk yet."""
    for name in {spec.model: None for spec in specs if spec.needs_download}:
        download_model(catalog.get_model(name))


def download_model(model: catalog.BuiltinModel) -> None:
    size_label = f" ({model.download_bytes / 1e9:.1f} GB)" if model.download_bytes else ""
    print_status(f"Fetching {model.name}{size_label}, which is needed only once.")
    download = downloads.start_download(model.name)
    with show_progress_bar() as update_progress:
        while not download.finished:
            update_progress(download.phase, download.completed_bytes, download.total_bytes or None)
            time.sleep(REFRESH_INTERVAL_SECONDS)
    if download.error:
        raise UserError(download.error)


def run_job(
    worker: Worker, job: Job, work: Work[Job], total_count: int, get_completed_count: Callable[[], int]
) -> bool:
    """Run `job` with a progress bar until it ends or is interrupted, and return whether it completed."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # a background job inherits SIGINT as ignored
        signal.signal(signal_number, signal.default_int_handler)
    future = worker.start_job(job, work)
    try:
        with show_progress_bar(shows_count=True) as update_progress:
            while not future.done():
                wait([future], REFRESH_INTERVAL_SECONDS)
                update_progress(job.title, get_completed_count(), total_count)
    except KeyboardInterrupt:
        worker.stop(job.id)
    if future.result().status != "ok":
        print_status(f"{job.error or 'Stopped.'} Run the same command again to resume.")
    return job.status == "ok"
