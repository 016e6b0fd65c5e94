"""The Python code that a workspace may run: files that the owner names, and pasted code that the owner confirms."""

import hashlib
import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field, StrictBool

from turnscope.base_model import FrozenModel
from turnscope.environment import expand_variables
from turnscope.errors import UserError
from turnscope.python_source.parser import clean_python_source
from turnscope.workspaces.workspace import Workspace

CONFIRMED_CODE_KIND = "confirmed_python"
PASTED_CODE_NAME = "pasted code"
EXAMPLE_NAME = "example/user_context"
EXAMPLE_PATH = Path(__file__).with_name("examples") / "user_context.py"

_SECRET_VARIABLE_PATTERN = re.compile(
    r"(^|_)((API)?KEYS?|TOKEN|SECRET|PASSWORD|CREDENTIALS?)($|_)|^LANG(SMITH|CHAIN)_|_(HEADERS|AUTH)$", re.IGNORECASE
)

_command_line_paths: list[Path] = []


class PythonConfig(FrozenModel):
    """One `[python.NAME]` table."""

    path: str
    interpreter: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    needs_approval: StrictBool | list[str] = True
    timeout: float = Field(default=30, gt=0)
    context: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class PythonSource:
    """A file, or `pasted_text`, with the settings of its processes. Equal sources share processes."""

    name: str
    path: Path | None
    interpreter: str
    environment: frozenset[tuple[str, str]] = field(repr=False)
    config: PythonConfig = field(compare=False)
    pasted_text: str = ""


def set_command_line_files(paths: list[Path]) -> None:
    """Set the files named with --python."""
    _command_line_paths[:] = dict.fromkeys(path.resolve() for path in paths)


def list_file_source_names(workspace: Workspace) -> list[str]:
    return list(_get_file_tables(workspace))


def list_cli_source_names(workspace: Workspace) -> list[str]:
    return [
        name
        for name, table in _get_file_tables(workspace).items()
        if _get_configured_path(workspace, table) in _command_line_paths
    ]


def get_file_source(workspace: Workspace, name: str) -> PythonSource:
    if not workspace.is_owner:
        raise UserError("Only the host can run tools in real Python.")
    if name == EXAMPLE_NAME:
        return _build_file_source(workspace, name, {"path": str(EXAMPLE_PATH), "needs_approval": False})
    if name not in (tables := _get_file_tables(workspace)):
        raise UserError(
            f"The Python file “{name}” is not loaded. Pass --python FILE, or add [python.NAME] to config.toml."
        )
    return _build_file_source(workspace, name, tables[name])


def get_source_for_path(workspace: Workspace, path: Path) -> PythonSource:
    """Return the source for a file that the owner names, with the settings of its `[python.NAME]` table, if any."""
    name = _find_configured_name(workspace, path.resolve())
    table = workspace.config.python[name] if name else {"path": str(path.resolve())}
    return _build_file_source(workspace, name or path.stem, table)


def get_confirmed_source(workspace: Workspace, text: str) -> PythonSource | None:
    """Return the source for pasted `text` if the owner has confirmed exactly this text."""
    confirmations = workspace.store.load_items(CONFIRMED_CODE_KIND) if workspace.is_owner else {}
    if (confirmation := confirmations.get(_hash_text(text))) is None:
        return None
    config = PythonConfig(path="", needs_approval=confirmation["needs_approval"])
    environment = _build_environment(workspace, {})
    return PythonSource(PASTED_CODE_NAME, None, sys.executable, environment, config, clean_python_source(text))


def confirm_pasted_code(workspace: Workspace, text: str, needs_approval: bool) -> None:
    """Allow `text` to run in real Python. The caller must have shown it to the owner's browser."""
    if not workspace.is_owner:
        raise UserError("Only the host can run tools in real Python.")
    workspace.store.save_item(CONFIRMED_CODE_KIND, _hash_text(text), {"needs_approval": needs_approval})


def revoke_pasted_code(workspace: Workspace, text: str) -> None:
    workspace.store.delete_item(CONFIRMED_CODE_KIND, _hash_text(text))


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _get_file_tables(workspace: Workspace) -> dict[str, Any]:
    if not workspace.is_owner:
        return {}
    tables = dict(workspace.config.python)
    for path in _command_line_paths:
        if not _find_configured_name(workspace, path):
            name = path.stem
            while name in tables:
                name += "_"
            tables[name] = {"path": str(path)}
    return tables


def _find_configured_name(workspace: Workspace, path: Path) -> str | None:
    return next(
        (name for name, table in workspace.config.python.items() if _get_configured_path(workspace, table) == path),
        None,
    )


def _get_configured_path(workspace: Workspace, table: Any) -> Path | None:
    return _locate_file(workspace, str(table.get("path"))).resolve() if isinstance(table, dict) else None


def _locate_file(workspace: Workspace, name: str) -> Path:
    """Look up a relative path beside config.toml, and then in the working directory."""
    path = Path(name).expanduser()
    return workspace.data_directory / path if (workspace.data_directory / path).is_file() else path.absolute()


def _build_file_source(workspace: Workspace, name: str, table: Any) -> PythonSource:
    location = f"[python.{name}] in config.toml"
    config = PythonConfig.validate_user_input(table, location)
    path, interpreter = _locate_file(workspace, config.path).resolve(), sys.executable
    if config.interpreter:  # not resolved, because a virtual environment's interpreter is a symbolic link
        interpreter_path = shutil.which(_locate_file(workspace, config.interpreter)) or shutil.which(config.interpreter)
        if not interpreter_path:
            raise UserError(f"The interpreter {config.interpreter} of {location} does not exist. Give its full path.")
        interpreter = interpreter_path
    environment = _build_environment(workspace, expand_variables(config.env, location))
    return PythonSource(name, path, interpreter, environment, config)


def _build_environment(workspace: Workspace, named_variables: dict[str, str]) -> frozenset[tuple[str, str]]:
    """Return the app's environment without its secrets, plus `named_variables`."""
    key_variables = {provider.api_key_env for provider in workspace.config.providers.values()}
    secrets = workspace.get_secrets()
    inherited_variables = {
        name: value
        for name, value in os.environ.items()
        if name not in key_variables
        and not _SECRET_VARIABLE_PATTERN.search(name)
        and not any(secret in value for secret in secrets)
    }
    return frozenset((inherited_variables | {"PYTHONIOENCODING": "utf-8:backslashreplace"} | named_variables).items())
