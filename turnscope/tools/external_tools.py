"""Looks up the Python tools, MCP tools and check functions that a suite names. Only loaded sources are searched."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, ValidationError

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.tools.mcp_client import load_mcp_tools
from turnscope.tools.real_python import process_pool, sources
from turnscope.tools.real_python.loaded_modules import load_module
from turnscope.tools.real_python.process import UserCodeError
from turnscope.tools.real_python.sources import PythonSource
from turnscope.tools.tool import Tool
from turnscope.workspaces.workspace import Workspace

_LOADING_ADVICE = "Load its file with --python FILE, or with [python.NAME] in config.toml."


class CheckOutcome(BaseModel):
    """`passed` is None if the function raised an exception or timed out."""

    passed: bool | None = None
    detail: str = ""
    score: float | None = None


@dataclass(frozen=True)
class PythonCheck:
    source: PythonSource
    name: str
    version: str

    async def evaluate(self, answer_text: str, **keywords: Any) -> CheckOutcome:
        """Call the function with `answer_text`, and with each of `keywords` that it declares."""
        try:
            async with process_pool.lease_process(self.source, "checks") as pool_entry:
                result = await pool_entry.process.send_request(
                    "call_check", self.source.config.timeout, name=self.name, answer=answer_text, keywords=keywords
                )
            return CheckOutcome.model_validate(result)
        except (UserError, ValidationError) as error:
            detail = error.detail if isinstance(error, UserCodeError) else str(error)
            return CheckOutcome(detail=f"{self.name} failed. {detail[:2000]}")


def resolve_tool_names(workspace: Workspace, names: Iterable[str]) -> dict[str, Tool]:
    """Return the tool for each NAME or SOURCE/NAME in `names`. Blocks, so do not call it on the event loop."""
    if not (names := list(dict.fromkeys(names))):
        return {}
    tools, errors = event_loop.run_blocking(_load_tools(workspace))
    return {name: _select_candidate("tool", name, tools, errors, BUILTIN_TOOLS) for name in names}


def resolve_check(workspace: Workspace, name: str) -> PythonCheck:
    """Return the function `name`, which is NAME or SOURCE/NAME. Blocks, so do not call it on the event loop."""
    checks: dict[tuple[str, str], PythonCheck] = {}
    errors = []
    for source_name in sources.list_file_source_names(workspace):
        try:
            source = sources.get_file_source(workspace, source_name)
            module = event_loop.run_blocking(load_module(source))
            checks |= {
                (source_name, function_name): PythonCheck(source, function_name, module.version)
                for function_name in module.function_names
            }
        except UserError as error:
            errors.append(str(error))
    return _select_candidate("function", name, checks, errors, ())


async def _load_tools(workspace: Workspace) -> tuple[dict[tuple[str, str], Tool], list[str]]:
    tools: dict[tuple[str, str], Tool] = {}
    errors: list[str] = []
    cli_source_names = sources.list_cli_source_names(workspace)
    for source_name in sources.list_file_source_names(workspace):
        try:
            source = sources.get_file_source(workspace, source_name)
            module = await load_module(source)
        except UserError as error:
            if source_name in cli_source_names:
                raise
            errors.append(str(error))
            continue
        errors += module.tool_errors
        # Naming a tool in a suite that is run with --python approves it, unless config.toml asks for approval.
        is_approved = source_name in cli_source_names and "needs_approval" not in source.config.model_fields_set
        for tool in module.tools:
            tools[source_name, tool.name] = replace(tool, needs_approval=False) if is_approved else tool
    for server_name, server_config in workspace.get_mcp_servers().items():
        try:
            server_tools, tool_errors = await load_mcp_tools(server_name, server_config)
        except UserError as error:
            server_tools, tool_errors = [], [str(error)]
        tools |= {(server_name, tool.name): tool for tool in server_tools}
        errors += tool_errors
    return tools, errors


def _select_candidate[T](
    kind: str, name: str, candidates: dict[tuple[str, str], T], errors: list[str], builtin_names: Iterable[str]
) -> T:
    matching_keys = [key for key in candidates if name in (key[1], "/".join(key))]
    if len(matching_keys) > 1:
        raise UserError(f"Several {kind}s are named “{name}”. Write {' or '.join(map('/'.join, matching_keys))}.")
    if not matching_keys:
        available_names = ", ".join([*(key[1] for key in candidates), *builtin_names][:50]) or "none"
        message = f"There is no {kind} “{name}”. {_LOADING_ADVICE} The {kind}s are: {available_names}."
        raise UserError("\n".join([message, *errors]))
    return candidates[matching_keys[0]]
