"""Reading of the files named on the command line."""

from pathlib import Path

import click

from turnscope.errors import UserError
lazy from turnscope.files.readers.limits import MAX_FILE_BYTES

FILE_PATH = click.Path(path_type=Path, readable=False)


def read_input_file(path: Path) -> bytes:
    """Read at most `MAX_FILE_BYTES + 1` bytes, which is enough for a reader to detect an oversized file."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except IsADirectoryError:
        raise UserError(f"{path} is a directory. Pass files instead, such as {path / '*'}.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be opened: {error.strerror}.") from None
