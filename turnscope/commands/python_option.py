"""The --python option, shared by the app and `turnscope compare`."""

from pathlib import Path

import click

lazy from turnscope.tools.real_python.sources import set_command_line_files


def _register_files(_context: click.Context, _parameter: click.Parameter, paths: tuple[Path, ...]) -> None:
    if paths:
        set_command_line_files(list(paths))


python_option = click.option(
    "--python",
    metavar="FILE",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_register_files,
    expose_value=False,
    help="Load the tools and checks in a Python file, which is imported and run.",
)
