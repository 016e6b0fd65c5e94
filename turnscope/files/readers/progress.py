"""Progress reports from the slow readers to the caller that installed a listener."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

type ProgressListener = Callable[[str, float], object]

_LISTENER = ContextVar[ProgressListener | None]("progress_listener", default=None)


@contextmanager
def listen_for_progress(listener: ProgressListener) -> Iterator[None]:
    """Call `listener(message, completed_fraction)` for each report in this context."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)


def prefix_progress_messages(file_name: str) -> AbstractContextManager[None]:
    """Prefix each report in this context with `file_name`."""
    listener = _LISTENER.get()
    return listen_for_progress(lambda message, fraction: listener and listener(f"{file_name}: {message}", fraction))


def report_progress(message: str, completed_fraction: float) -> None:
    if listener := _LISTENER.get():
        listener(message, completed_fraction)
