"""The user's overrides of what the file readers detect."""

from dataclasses import dataclass
from typing import Literal

from turnscope.errors import UserError

type OptionName = Literal["sheet", "header_row", "delimiter", "encoding"]

SINGLE_COLUMN_DELIMITER = "\x1f"
DELIMITERS_BY_NAME = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "none": SINGLE_COLUMN_DELIMITER}


@dataclass(frozen=True)
class ReadOptions:
    """An option that is None is detected. `header_row` is 1-based, and 0 means that there is no header."""

    sheet: str | None = None
    header_row: int | None = None
    delimiter: str | None = None
    encoding: str | None = None


AUTO_DETECT = ReadOptions()


class ReadOptionError(UserError):
    """A file is ambiguous without one of the `ReadOptions`, or does not match its value."""

    def __init__(self, message: str, option_name: OptionName) -> None:
        super().__init__(message)
        self.option_name = option_name


def parse_delimiter(text: str) -> str:
    """Return the character that `text` names: itself, a key of `DELIMITERS_BY_NAME`, or an escaped tab."""
    delimiter = DELIMITERS_BY_NAME.get(text.casefold(), text.replace("\\t", "\t"))
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise UserError(f"{text!r} is not a delimiter. Use one character, or one of: {', '.join(DELIMITERS_BY_NAME)}.")
    return delimiter


def validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, ValueError:
        raise UserError(f"{name!r} is not a text encoding. Use a name such as utf-8, cp1252 or shift_jis.") from None
    return name
