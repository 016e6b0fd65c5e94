"""Variables from `.env` and `.streamlit/secrets.toml`, the same for the app and the commands."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from dotenv import load_dotenv

from turnscope.errors import UserError
from turnscope.paths import get_web_directory

# The key in `click.Context.meta` of a copy of `os.environ`, made before `load_environment` changes it.
PROCESS_ENVIRONMENT_KEY = "turnscope.process_environment"
VARIABLE_PATTERN = re.compile(r"\$\{(\w+)\}")


def load_environment() -> None:
    """Set variables that are not set yet. Precedence: the process environment, `.env`, the nearest secrets file."""
    path = Path.cwd() / ".env"
    try:
        load_dotenv(path, encoding="utf-8-sig")
        for directory in (Path.cwd(), get_web_directory(), Path.home()):
            path = directory / ".streamlit" / "secrets.toml"
            if path.is_file():
                _load_secrets(path)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}. Fix the file, save it as UTF-8 and start again.") from error


def expand_variables(values: Mapping[str, object], location: str) -> dict[str, str]:
    """Replace each `${NAME}` in `values` with that environment variable. `location` names the table in errors."""

    def get_variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UserError(f"{location} names the variable {match[1]}, which is not set. Set it and restart.")
        return os.environ[match[1]]

    return {name: VARIABLE_PATTERN.sub(get_variable, str(value)) for name, value in values.items()}


def _load_secrets(path: Path) -> None:
    for name, value in tomllib.loads(path.read_text(encoding="utf-8-sig")).items():
        if isinstance(value, str | int | float):
            os.environ.setdefault(name, str(value).lower() if isinstance(value, bool) else str(value))
