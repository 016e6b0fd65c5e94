"""Runs a tool's program in a fresh pydantic-monty process, which has no files, network or environment."""

from pathlib import Path

lazy from pydantic_monty import AsyncMonty, CollectString, MontyError, MontyRuntimeError

from turnscope.tools.sandbox.limits import LIMIT_EXCEPTIONS, create_limit_error
from turnscope.tools.sandbox.program_builder import SandboxProgram
from turnscope.tools.tool import CallContext, SandboxLimitError, ToolArguments, ToolError, ToolOutput

TIMEOUT_SECONDS = 5.0
MAX_MEMORY_BYTES = 128 * 2**20
MAX_STDOUT_BYTES = 2**20

_PRELUDE_SOURCE = Path(__file__).with_name("prelude.py").read_text(encoding="utf-8")


async def run_program(program: SandboxProgram, args: ToolArguments, _context: CallContext) -> ToolOutput:
    stdout = CollectString(MAX_STDOUT_BYTES)
    try:
        async with (
            AsyncMonty(max_processes=1) as pool,
            pool.checkout(
                limits={"max_feed_duration_secs": TIMEOUT_SECONDS, "max_memory": MAX_MEMORY_BYTES}
            ) as session,
        ):
            await session.feed_run(_PRELUDE_SOURCE)
            value, changed_names = await session.feed_run(
                program.code, inputs={"_arguments": args}, print_callback=stdout
            )
    except MontyError as error:
        raise _convert_error(program, error, stdout.output) from None
    if changed_names:
        name = changed_names[0]
        raise create_limit_error(
            program.variable_lines[name], f"The tool changes `{name}`, which the sandbox does not retain between calls."
        )
    if not program.has_artifact:
        return ToolOutput(value, stdout=stdout.output)
    if value is None:
        raise ToolError("The tool failed.", 'With "content_and_artifact", return a pair: `return content, artifact`.')
    return ToolOutput(value[0], value[1], stdout.output)


def _convert_error(program: SandboxProgram, error: MontyError, stdout: str) -> ToolError | SandboxLimitError:
    cause = error.exception()
    frames = error.traceback() if isinstance(error, MontyRuntimeError) else []
    frame_texts = [(frame.function_name, (frame.source_line or "").strip()) for frame in frames]
    source_frames = [(name, text) for name, text in frame_texts if text in program.lines_by_text]
    line_number = program.lines_by_text[source_frames[-1][1]] if source_frames else program.function_line
    is_raised_by_tool = (
        bool(frame_texts) and frame_texts[-1] in source_frames and frame_texts[-1][1].startswith("raise ")
    )
    description = f"{type(cause).__name__}: {cause}"
    if isinstance(cause, IsADirectoryError) and not is_raised_by_tool:  # prelude.py aliases it as _SandboxLimit
        line_text, _, description = str(cause).partition(":")
        return create_limit_error(int(line_text), f"The sandbox stopped in this `try` block ({description[:200]}).")
    if not is_raised_by_tool:
        if isinstance(cause, TimeoutError) or getattr(error, "timed_out", False):
            return create_limit_error(line_number, f"The sandbox stops a call after {TIMEOUT_SECONDS:g} seconds.")
        if isinstance(cause, LIMIT_EXCEPTIONS) or not isinstance(error, MontyRuntimeError):
            return create_limit_error(line_number, f"The sandbox cannot run this ({description[:200]}).")
    message, detail_lines = "The tool failed.", [description]
    if isinstance(cause, NotADirectoryError):  # prelude.py aliases it as ToolException
        message, detail_lines = str(cause), [f"ToolException: {cause}"]
    detail_lines += [f"  in {name or 'the module'}: {text[:200]}" for name, text in source_frames[-5:]]
    return ToolError(message, "\n".join([*detail_lines, f"Printed:\n{stdout}"] if stdout else detail_lines))
