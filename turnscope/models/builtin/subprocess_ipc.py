"""Child processes that cannot outlive the app.

A child reads its arguments from a pipe, then blocks on that pipe. The operating system closes the pipe however the
parent exits, on every platform, and the child then exits too. The child's messages are JSON Lines.
"""

import json
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NoReturn


class ChildProcess:
    """The parent's handle to a child process. `module_name` names a module of this package."""

    def __init__(self, module_name: str, arguments: dict[str, Any], environment: dict[str, str]) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.{module_name}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the parent to handle.
        )
        assert self.process.stdin and self.process.stdout and self.process.stderr
        self._stdin, self._stdout, self._stderr = self.process.stdin, self.process.stdout, self.process.stderr
        self.stderr_lines: deque[str] = deque(maxlen=40)
        self._stderr_thread = threading.Thread(target=self._collect_stderr, daemon=True)
        self._stderr_thread.start()
        with suppress(OSError):  # read_messages() detects a child that has already exited.
            self._stdin.write(json.dumps(arguments).encode() + b"\n")

    def read_messages(self) -> Iterator[dict[str, Any]]:
        """Yield the child's messages until it exits."""
        with self._stdout:
            yield from map(json.loads, self._stdout)
        self.process.wait()
        self._stderr_thread.join()
        self.request_shutdown()

    def request_shutdown(self) -> None:
        """Tell the child to clean up and exit."""
        self._stdin.close()

    def get_exit_reason(self) -> str:
        """Return the most likely reason why the child exited."""
        if self.process.returncode == -9:
            return "it was killed, perhaps for lack of memory"
        return self.stderr_lines[-1] if self.stderr_lines else f"it exited with status {self.process.returncode}"

    def _collect_stderr(self) -> None:
        with self._stderr:
            self.stderr_lines.extend(line.decode(errors="replace").strip() for line in self._stderr if line.strip())


class ParentConnection:
    """The child's connection to its parent process."""

    def __init__(self) -> None:
        # Native libraries print to descriptor 1, and on Windows they hang at import while descriptor 0 is being read.
        self._input_file, self._output_descriptor = os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.arguments: dict[str, Any] = json.loads(self._input_file.readline())
        self.cleanup: Callable[[], None] = lambda: None
        threading.Thread(target=self._wait_for_parent_exit, daemon=True).start()

    def send_message(self, **fields: object) -> None:
        os.write(self._output_descriptor, json.dumps(fields).encode() + b"\n")

    def exit_process(self) -> NoReturn:
        """Run `cleanup`, then exit without joining any thread."""
        self.cleanup()
        os._exit(0)

    def _wait_for_parent_exit(self) -> None:
        self._input_file.read()
        self.exit_process()
