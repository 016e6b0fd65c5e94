"""Replacement of `file://PATH` values in a suite with the content of files in the suite's directory."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from turnscope.comparison.suite import SuiteSource
from turnscope.errors import UserError
from turnscope.files.read_options import ReadOptions
lazy from turnscope.comparison.suite_io import is_text_path, read_suite_file
lazy from turnscope.files import readers
lazy from turnscope.files.readers.limits import MAX_FILE_BYTES
lazy from turnscope.files.readers.text_decoding import decode_text

REFERENCE_PATTERN = re.compile(r"file://(.+)")
# The values of these keys are arbitrary JSON, in which a file URL is data.
OPAQUE_KEYS = {"schema", "fits_schema", "parameters", "fields", "tool_calls", "args", "extra_body"}
# For these keys, a JSON or YAML file gives a value. For all others, a file gives its text.
DATA_KEYS = OPAQUE_KEYS | {"tools", "messages", "vars", "columns", "results"}

# Receives the path in a reference, and the key whose value it is.
type ReferenceLoader = Callable[[str, str], Any]


def _replace_references(value: Any, key: str, load_reference: ReferenceLoader) -> Any:
    if isinstance(value, str):
        return load_reference(match[1], key) if (match := REFERENCE_PATTERN.fullmatch(value.strip())) else value
    if key in OPAQUE_KEYS:
        return value
    if isinstance(value, dict):
        return {
            name: _replace_references(child, "" if key == "vars" else name, load_reference)
            for name, child in value.items()
        }
    if not isinstance(value, list):
        return value
    items = []
    for item in value:
        replacement = _replace_references(item, key, load_reference)
        items += replacement if isinstance(item, str) and isinstance(replacement, list) else [replacement]
    return items


def reject_file_references(source: SuiteSource) -> None:
    """Raise UserError if `source`, which did not come from a file on this machine, refers to a file."""

    def reject_reference(path: str, key: str) -> None:
        raise UserError(
            f"file://{path[:100]} is read only by the `turnscope compare` command. "
            "Paste the file's content in its place, or run the suite with that command."
        )

    _replace_references(source, "", reject_reference)


class FileReferenceResolver:
    """Resolves references inside `directory`. `paths` collects the files that were read."""

    def __init__(self, directory: Path, read_options: ReadOptions, on_note: Callable[[str], object]) -> None:
        self._directory, self._read_options, self._on_note = directory.resolve(), read_options, on_note
        self._byte_count = 0
        self._loading_keys: set[str] = set()
        self.paths: set[Path] = set()

    def resolve_references(self, source: SuiteSource) -> SuiteSource:
        resolved_source: SuiteSource = _replace_references(source, "", self._load_reference)
        return resolved_source

    def _load_reference(self, relative_path: str, key: str) -> Any:
        try:
            data = self._read_file(relative_path)
            if key == "cases":
                return self._resolve_nested_references(self._read_cases(relative_path, data), key)
            if key in DATA_KEYS and readers.get_file_type(relative_path) in readers.DATA_TYPES:
                value = readers.read_data(relative_path, data, None, lambda path: is_text_path((key, *path)))
                return value if key in OPAQUE_KEYS else self._resolve_nested_references(value, key)
            return decode_text(data)
        except UserError as error:
            reason = str(error).removeprefix(f"{relative_path}: ")
            raise UserError(f"file://{relative_path[:200]}: {reason}") from None

    def _resolve_nested_references(self, value: Any, key: str) -> Any:
        if key in self._loading_keys:
            raise UserError(f"A file of {key} cannot include another. List both under the suite's {key}.")
        self._loading_keys.add(key)
        value = _replace_references(value, key, self._load_reference)
        self._loading_keys.remove(key)
        return value

    def _read_cases(self, file_name: str, data: bytes) -> Any:
        source = read_suite_file(file_name, data, self._read_options, self._on_note)
        if "cases" not in source or source.keys() - {"name", "cases"}:
            raise UserError("It must hold only a list of cases. Move its other keys to the suite.")
        return source["cases"]

    def _read_file(self, relative_path: str) -> bytes:
        try:
            path = (self._directory / relative_path).resolve()
            if not path.is_relative_to(self._directory):
                raise UserError(
                    "It is outside the suite's directory. Move the file, or the suite, so that it is inside."
                )
            if not path.is_file():
                raise UserError(f"There is no such file in {self._directory}. Paths are relative to the suite.")
            self._byte_count += path.stat().st_size
            if self._byte_count > MAX_FILE_BYTES:
                raise UserError(f"The suite's references exceed {MAX_FILE_BYTES:,} bytes in total. Split the suite.")
            self.paths.add(path)
            return path.read_bytes()
        except (OSError, ValueError) as error:
            raise UserError(f"It cannot be opened: {getattr(error, 'strerror', error)}.") from None
