"""Validation and writing of a command's output, so that paid results are neither lost nor requested again."""

import json
import os
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from turnscope.errors import UserError
from turnscope.files.readers import get_file_type
lazy from turnscope.commands import progress_display
lazy from turnscope.jobs.batch import mark_job_resumable
lazy from turnscope.json_values import JsonObject
lazy from turnscope.storage.records import Job
lazy from turnscope.workspaces.workspace import Workspace

RETRY_HINT = "Fix that, then add --retry to get the results without repeating the requests."


def print_json_line(record: JsonObject) -> None:
    """Write `record` to standard output as one line of JSON, in UTF-8 regardless of the terminal's encoding."""
    line = json.dumps(record, ensure_ascii=False)
    for line_break in "\x85\u2028\u2029":  # valid in JSON strings, but many readers split lines at them
        line = line.replace(line_break, f"\\u{ord(line_break):04x}")
    sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


@contextmanager
def handle_output_errors(workspace: Workspace, job: Job) -> Iterator[None]:
    """Stop `job` and keep it resumable if its results cannot be written."""
    try:
        yield
    except BaseException as error:
        workspace.worker.stop(job.id)
        with suppress(UserError):
            mark_job_resumable(workspace.store, job)
        if not isinstance(error, OSError) or isinstance(error, BrokenPipeError):
            raise
        with suppress(OSError):  # otherwise Python flushes the remaining buffer at exit
            sys.stdout.close()
        raise UserError(f"The output could not be written: {error.strerror}. {RETRY_HINT}") from None


def validate_output_paths(paths: Iterable[Path], formats: Collection[str], input_paths: Collection[Path]) -> None:
    """Reject output paths that cannot be written or would overwrite an input, before any model is called."""
    for path in paths:
        if get_file_type(path.name) not in formats:
            raise UserError(f"{path}: The file extension must be one of: {', '.join(f'.{name}' for name in formats)}.")
        if path.is_dir() or (
            path.exists() and any(input_path.exists() and path.samefile(input_path) for input_path in input_paths)
        ):
            raise UserError(f"{path} is a directory, or one of the inputs. Choose another path for --out.")
        if not os.access(path.resolve().parent, os.W_OK) or not path.parent.is_dir():
            raise UserError(f"{path} cannot be written. Check that its directory exists and is writable.")
        if path.exists() and not os.access(path, os.W_OK):
            raise UserError(f"{path} is read-only. Choose another path for --out.")


def write_files_atomically(files: Mapping[Path, bytes]) -> None:
    """Write each file to a temporary directory and rename it, so that no path ever holds a partial file."""
    first_path = next(iter(files))
    try:
        with tempfile.TemporaryDirectory(prefix=".turnscope-", dir=first_path.resolve().parent) as temporary_directory:
            for path, data in files.items():
                Path(temporary_directory, path.name).write_bytes(data)
                if path.exists():
                    Path(temporary_directory, path.name).chmod(path.stat().st_mode)
            for path in files:
                Path(temporary_directory, path.name).replace(path.resolve())
                progress_display.print_status(f"Saved {path}.")
    except OSError as error:
        raise UserError(f"{first_path} was not saved: {error.strerror}. {RETRY_HINT}") from None
