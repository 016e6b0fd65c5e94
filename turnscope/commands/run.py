"""The `turnscope run` command."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import click

from turnscope.environment import PROCESS_ENVIRONMENT_KEY
from turnscope.errors import UserError
from turnscope.formatting import format_count_with_noun
lazy from turnscope.commands import output_files, progress_display
lazy from turnscope.files.readers import get_file_type
lazy from turnscope.models.builtin.catalog import EMBEDDING_MODEL
lazy from turnscope.paths import write_private_file
lazy from turnscope.proxy.app_endpoint import SHARED_MODE_MESSAGE
lazy from turnscope.proxy.command_server import CommandServer
lazy from turnscope.proxy.control_directory import STAGES, PausedCall, ProgramInfo
lazy from turnscope.proxy.endpoint import Endpoint
lazy from turnscope.proxy.program_files import list_script_arguments
lazy from turnscope.proxy.replay import load_replay
lazy from turnscope.proxy.responder import Routing
lazy from turnscope.proxy.upstreams import resolve_upstreams
lazy from turnscope.recordings.file_format import export_recording
lazy from turnscope.workspaces.workspace import Workspace, get_owner_workspace

NOT_EXECUTABLE_STATUS = 126
COMMAND_NOT_FOUND_STATUS = 127
FORWARDED_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
TERMINAL_SIGNAL_NAMES = ("SIGINT", "SIGQUIT")  # a terminal sends these to the program too
# The operating system closes the watchdog's input however this process ends, even by SIGKILL.
WATCHDOG_CODE = "import os, signal, sys; os.read(0, 1); os.kill(int(sys.argv[1]), signal.SIGTERM)"
NO_CALL_MESSAGE = """The program made no model call through Turnscope. The usual reasons:
  - It sets its own base URL: with base_url= or host=, in os.environ, or with load_dotenv(override=True).
    A package that it imports may do so too. Remove that, or use the app's endpoint, which the Tools page shows.
  - Its client reads none of OPENAI_BASE_URL, ANTHROPIC_BASE_URL, DEEPSEEK_API_BASE and OLLAMA_HOST,
    as with Azure, Bedrock and Gemini.
  - It calls from a container or from a process that was already running, which lacks these variables.
  - It exited first, or answered from a cache."""


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("-m", "--model", metavar="MODEL", help="Answer every call with this provider:model.")
@click.option(
    "--embedding-model",
    metavar="MODEL",
    help="Answer embeddings calls with this provider:model.  [default: -m, or builtin:minilm with a built-in -m]",
)
@click.option("--break", "has_breakpoints", is_flag=True, help="Pause each request and each reply on the Tools page.")
@click.option("--out", "output_path", type=click.Path(path_type=Path), metavar="FILE", help="Write a recording.")
@click.option(
    "--replay",
    "replay_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Answer from a recording. A request that differs fails, or goes to -m.",
)
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.pass_context
def run_program(
    ctx: click.Context,
    model: str | None,
    embedding_model: str | None,
    has_breakpoints: bool,
    output_path: Path | None,
    replay_path: Path | None,
    command: tuple[str, ...],
) -> None:
    """Run a program, and record its model calls on the Tools page.

    Its OpenAI, Anthropic, DeepSeek and Ollama clients are pointed at a loopback endpoint. Without -m, each call goes on
    to the provider that the program meant. The exit status is the program's.
    """
    workspace, environment = get_owner_workspace(), ctx.meta[PROCESS_ENVIRONMENT_KEY]
    if workspace.config.shared:
        raise UserError(SHARED_MODE_MESSAGE)
    if output_path:
        script_paths = [*map(Path, list_script_arguments(command))]
        output_files.validate_output_paths([output_path], [get_file_type(output_path.name)], script_paths)
    routing = _build_routing(workspace, model, embedding_model, replay_path)
    upstreams = resolve_upstreams(environment, command)
    endpoint = Endpoint(workspace, ProgramInfo(title=_build_title(command)), routing, _report_pause)
    for stage in STAGES:
        endpoint.directory.set_breakpoint(stage, has_breakpoints)
    server = CommandServer(endpoint, upstreams)
    with server.serve():
        exit_status = _run_child(command, server.build_environment(environment, bool(model or replay_path)))
    is_incomplete = _report_outcome(endpoint, routing)
    if output_path and endpoint.recorder.call_count:
        if is_incomplete:
            _print_message(f"{output_path} was not written, since it would be incomplete.")
        else:
            write_private_file(output_path.resolve(), export_recording(workspace, endpoint.recorder.job.id).decode())
            _print_message(f"Saved {output_path}.")
    ctx.exit(exit_status or int(is_incomplete))


def _build_routing(
    workspace: Workspace, model: str | None, embedding_model: str | None, replay_path: Path | None
) -> Routing:
    specs = [workspace.resolve_model(name) for name in (model, embedding_model) if name]
    replay = load_replay(workspace, replay_path.read_bytes()) if replay_path else None
    progress_display.download_models(specs)
    if model and not embedding_model:
        embedding_model = f"builtin:{EMBEDDING_MODEL.name}" if specs[0].provider.kind == "builtin" else model
    fallback_message = f"{model} answers it, and any later request that differs." if model else "The replay fails."
    return Routing(
        model,
        embedding_model,
        replay,
        lambda difference: _print_message(f"{difference}\n{fallback_message}"),
        progress_display.download_models,
    )


def _build_title(command: Sequence[str]) -> str:
    """Return the executable and its scripts or module. Other arguments may be secrets, and are not stored."""
    module_arguments = command[1:3] if command[1:2] == ("-m",) else ()
    script_names = [Path(argument).name for argument in list_script_arguments(command)[:2]]
    return " ".join([Path(command[0]).name, *module_arguments, *script_names])


def _run_child(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run `command` on this process's standard streams, and return its exit status as a shell would."""
    try:
        # Keeps the shell's descriptors, as in `<(...)` or `3>file`. Python's own are not inheritable.
        process = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        _print_message(f"Cannot run {command[0]}: {error.strerror}. Check the command after --.")
        exit_status = COMMAND_NOT_FOUND_STATUS if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE_STATUS
        raise click.exceptions.Exit(exit_status) from None

    def forward_signal(signal_number: int, _frame: object) -> None:
        if signal.Signals(signal_number).name not in TERMINAL_SIGNAL_NAMES or not any(map(os.isatty, range(3))):
            process.send_signal(signal_number)

    for signal_number in signal.Signals:
        if signal_number.name in FORWARDED_SIGNAL_NAMES:
            signal.signal(signal_number, forward_signal)
    exit_code = _wait_with_watchdog(process)
    return exit_code if exit_code >= 0 else 128 - exit_code


def _wait_with_watchdog(process: subprocess.Popen[bytes]) -> int:
    """Return the exit code of `process`. If this process is killed first, a watchdog process terminates it."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", WATCHDOG_CODE, str(process.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # away from the terminal's signals
    ) as watchdog:
        exit_code = process.wait()
        watchdog.kill()
    return exit_code


def _print_message(message: str) -> None:
    with suppress(OSError):  # a closed terminal or pipe must not prevent the recording from being written
        click.echo(f"turnscope: {message}", err=True)


def _report_pause(paused_call: PausedCall) -> None:
    _print_message(
        f"Paused before the {paused_call.stage} is sent. Continue in the app (`turnscope`): Tools, Your program."
    )


def _report_outcome(endpoint: Endpoint, routing: Routing) -> bool:
    """Print what was recorded, and return whether the replay or the storage failed."""
    recorder, replay = endpoint.recorder, routing.replay
    if recorder.call_count:
        _print_message(f"{format_count_with_noun(recorder.call_count, 'call')}, on the Tools page under Recent.")
    elif not endpoint.unrecorded_paths:
        _print_message(NO_CALL_MESSAGE)
    else:
        path_list = ", ".join(path for path, _ in endpoint.unrecorded_paths.most_common(5))
        _print_message(f"The program made no model call that Turnscope records. It requested only {path_list}.")
    if replay and replay.unused_calls and not replay.first_difference:
        _print_message(f"The program did not make {format_count_with_noun(len(replay.unused_calls), 'recorded call')}.")
    return bool(recorder.error or (replay and replay.first_difference and not routing.model))
