"""The command-line options that control how input files are read."""

import functools
from collections.abc import Callable
from typing import Any

import click

from turnscope.errors import UserError
from turnscope.files.read_options import ReadOptions, parse_delimiter, validate_encoding


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --sheet, --header-row, --delimiter and --encoding, which `command` receives as `read_options`."""

    @click.option("--sheet", metavar="NAME", help="The only sheet to read.  [default: all visible sheets]")
    @click.option(
        "--header-row",
        type=click.IntRange(0),
        metavar="N",
        help="The row with the column names, or 0 for none.  [default: detected]",
    )
    @click.option(
        "--delimiter",
        metavar="CHAR",
        callback=_create_callback(parse_delimiter),
        help="The CSV delimiter: a character, tab or none.  [default: detected]",
    )
    @click.option(
        "--encoding",
        metavar="NAME",
        callback=_create_callback(validate_encoding),
        help="The text encoding, such as cp1252.  [default: detected]",
    )
    @functools.wraps(command)
    def call_command(
        sheet: str | None, header_row: int | None, delimiter: str | None, encoding: str | None, **arguments: Any
    ) -> None:
        command(read_options=ReadOptions(sheet, header_row, delimiter, encoding), **arguments)

    return call_command


def _create_callback(parse: Callable[[str], str]) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    def parse_value(_context: click.Context, _parameter: click.Parameter, value: str | None) -> str | None:
        try:
            return None if value is None else parse(value)
        except UserError as error:
            raise click.BadParameter(str(error)) from None

    return parse_value
