"""Controls the clock of the background event loop, so that a short timeout cannot expire on a loaded machine."""

from contextlib import contextmanager
from unittest import mock

from turnscope.event_loop import LOOP


@contextmanager
def suspend_timers():
    """Stop the loop's clock. I/O continues, and the timers that became due meanwhile fire after the block."""
    suspension_time = LOOP.time()
    with mock.patch.object(LOOP, "time", lambda: suspension_time):
        yield
