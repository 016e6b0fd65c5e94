"""Finds the files that can set a program's base URL: its source files and its dotenv files."""

import ast
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

MAX_SOURCE_BYTES = 2**20
MAX_SOURCE_FILES = 2_000
DOTENV_PATTERNS = (".env", ".env.*", "*.env")
DOTENV_TEMPLATE_NAMES = {"example", "sample", "template", "dist"}


def list_script_arguments(command: Sequence[str]) -> list[str]:
    return [argument for argument in command[1:] if os.path.isfile(argument)]  # noqa: PTH113 - accepts any string


def find_dotenv_files(command: Sequence[str]) -> list[Path]:
    """Return the dotenv files in the working directory and beside each script, and the nearest .env above each."""
    paths: list[Path] = []
    for directory in [Path.cwd(), *(Path(argument).resolve().parent for argument in list_script_arguments(command))]:
        paths += [path for parent in (directory, *directory.parents) if (path := parent / ".env").is_file()][:1]
        paths += [
            path
            for pattern in DOTENV_PATTERNS
            for path in sorted(directory.glob(pattern))
            if path.is_file() and DOTENV_TEMPLATE_NAMES.isdisjoint(path.name.split("."))
        ]
    return list(dict.fromkeys(paths))


def read_source_files(command: Sequence[str]) -> list[bytes]:
    """Return the content of the scripts in `command`, and of the project's Python modules that they import."""
    pending_paths = [Path(argument).resolve() for argument in list_script_arguments(command)]
    import_roots = {Path.cwd(), *(path.parent for path in pending_paths)}
    for argument in command[1:]:  # as in `python -m package.module` and `uvicorn module:app`
        name_parts = argument.partition(":")[0].split(".")
        if all(map(str.isidentifier, name_parts)):
            pending_paths += _find_module_files(Path.cwd(), [*name_parts, "__main__"])
    contents_by_path: dict[Path, bytes] = {}
    while pending_paths and len(contents_by_path) < MAX_SOURCE_FILES:
        if (path := pending_paths.pop()) not in contents_by_path:
            with suppress(OSError, SyntaxError, ValueError, RecursionError), path.open("rb") as file:
                contents_by_path[path] = file.read(MAX_SOURCE_BYTES)
                if path.suffix == ".py":
                    pending_paths += _find_imported_files(path, ast.parse(contents_by_path[path]), import_roots)
    return list(contents_by_path.values())


def _find_imported_files(path: Path, tree: ast.Module, import_roots: set[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module_name = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
            for root in path.parents[level - 1 : level] if level else import_roots:
                for alias in node.names:
                    yield from _find_module_files(root, f"{module_name}.{alias.name}".strip(".").split("."))


def _find_module_files(root: Path, name_parts: list[str]) -> Iterator[Path]:
    """Yield the file of each package and module along the dotted name `name_parts`, under `root`."""
    for length in range(1, len(name_parts) + 1):
        base_path = root.joinpath(*name_parts[:length])
        yield from filter(os.path.isfile, [base_path / "__init__.py", Path(f"{base_path}.py")])
