"""The `turnscope` command."""

import atexit
import gc
import os
import sys
from typing import Any

import click
lazy from streamlit.web.cli import main as run_streamlit

from turnscope.commands.python_option import python_option
from turnscope.errors import UserError
from turnscope.lazy_packages import make_imports_lazy
lazy from turnscope.commands.compare import compare_models
lazy from turnscope.commands.extract import extract_values
lazy from turnscope.commands.fetch import fetch_models
lazy from turnscope.commands.run import run_program
lazy from turnscope.environment import PROCESS_ENVIRONMENT_KEY, load_environment
lazy from turnscope.paths import get_web_directory
lazy from turnscope.server import middleware

# Listed here so that `turnscope --help` imports no subcommand.
COMMAND_SUMMARIES = {
    "compare": "Run a suite of cases against several models.",
    "extract": "Turn documents into values that fit a schema.",
    "fetch": "Download built-in models ahead of their first use.",
    "run": "Run a program, and record, pause or replay its model calls.",
}

# Exceeds the number of long-lived objects that the imports allocate, so that they trigger no garbage collection.
GC_THRESHOLD = 500_000


class LazyCommandGroup(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        match cmd_name:
            case "compare":
                return compare_models
            case "extract":
                return extract_values
            case "fetch":
                return fetch_models
            case "run":
                return run_program
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMAND_SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(GC_THRESHOLD)
        atexit.register(gc.freeze)  # skips the final collection
        try:
            ctx.meta[PROCESS_ENVIRONMENT_KEY] = dict(os.environ)
            load_environment()
            return super().invoke(ctx)
        except UserError as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(2)


@click.group("turnscope", cls=LazyCommandGroup, invoke_without_command=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="Address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), help="Port to listen on.  [default: the first free from 8501]")
@click.option("--no-browser", is_flag=True, help="Do not open the app in a browser.")
@python_option
@click.version_option(package_name="turnscope")
@click.pass_context
def main(ctx: click.Context, host: str, port: int | None, no_browser: bool) -> None:
    """See what really happens between a program and a chat model. With no command, start the app."""
    if ctx.invoked_subcommand:
        make_imports_lazy()
        return
    middleware.validate_listen_address(host, port or 0)
    streamlit_flags = [f"--server.address={host}"]
    if port is not None:
        streamlit_flags.append(f"--server.port={port}")
    if no_browser:
        streamlit_flags.append("--server.headless=true")
    run_streamlit(["run", str(get_web_directory() / "app.py"), *streamlit_flags], prog_name="streamlit")
