"""Progress bars on standard error. This module imports no model code, so that --dry-run starts quickly."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich import progress
lazy from rich.console import Console

from turnscope.files.readers.progress import listen_for_progress

type ProgressUpdater = Callable[[str, float, float | None], object]


@contextmanager
def show_progress_bar(*, shows_count: bool = False) -> Iterator[ProgressUpdater]:
    """Yield a function that draws a description, a completed amount and a total, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda description, completed, total: None
        return
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn() if shows_count else progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True),
        redirect_stdout=False,
        transient=not shows_count,
    ) as progress_bar:
        task_id = progress_bar.add_task("", total=None, visible=False)
        yield lambda description, completed, total: progress_bar.update(
            task_id, description=description, completed=completed, total=total, visible=True
        )


@contextmanager
def show_read_progress() -> Iterator[None]:
    """Show a progress bar while a long PDF is read or a scan is recognized."""
    with (
        show_progress_bar() as update_progress,
        listen_for_progress(lambda message, fraction: update_progress(message, fraction, 1)),
    ):
        yield
