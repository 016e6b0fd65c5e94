"""Waits for work on another thread or in another process."""

import time


def wait_until(condition, timeout=20):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {timeout} s"
        time.sleep(0.01)
    return result
