"""The data, cache and web directories."""

import os
import tempfile
from pathlib import Path

import platformdirs

from turnscope.errors import UserError


def get_data_directory() -> Path:
    """Return the directory that holds config.toml and the database."""
    return _ensure_directory(
        os.environ.get("TURNSCOPE_HOME") or platformdirs.user_data_dir("turnscope", appauthor=False)
    )


def get_cache_directory() -> Path:
    """Return the directory for downloaded models."""
    return _ensure_directory(
        os.environ.get("TURNSCOPE_CACHE") or platformdirs.user_cache_dir("turnscope", appauthor=False)
    )


def get_web_directory() -> Path:
    """Return the directory with app.py, pages/, components/ and schemas/: in the package, or the checkout."""
    package_directory = Path(__file__).parent
    return package_directory / "web" if (package_directory / "web").is_dir() else package_directory.parent


def write_private_file(path: Path, text: str) -> None:
    """Replace `path` atomically with a file that only its owner can read."""
    descriptor, temporary_path = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        Path(temporary_path).replace(path)
    except OSError as error:
        Path(temporary_path).unlink(missing_ok=True)
        raise UserError(f"{path} could not be written: {error.strerror}.") from None


def _ensure_directory(path_text: str) -> Path:
    path = Path(path_text).expanduser().absolute()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path
