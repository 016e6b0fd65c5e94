"""The tools and functions of a Python source, as its child process reports them."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

from cachetools import LRUCache
from langchain_core.messages import messages_to_dict

from turnscope.errors import UserError
from turnscope.python_source.annotation_converter import AnnotationConverter
from turnscope.python_source.parser import parse_source
from turnscope.python_source.tool_declarations import find_tool_declarations
from turnscope.tools.json_tools import validate_parameters
from turnscope.tools.real_python import process_pool
from turnscope.tools.real_python.process import UserCodeError, UserCodeTimeoutError
from turnscope.tools.real_python.sources import PythonSource
from turnscope.tools.tool import (
    CallContext,
    Tool,
    ToolArguments,
    ToolError,
    ToolOutput,
    UnsupportedCallError,
    select_tools_for_approval,
)

MAX_SNAPSHOT_CHARACTERS = 128 * 2**20

type _Snapshot = dict[str, str]  # pickled by a child, and never unpickled in this process


@dataclass(frozen=True)
class LoadedModule:
    tools: list[Tool]
    tool_errors: list[str]  # one for each tool that could not be loaded
    function_names: list[str]
    version: str


_module_descriptions: LRUCache[tuple[PythonSource, str], dict[str, Any]] = LRUCache(64)
# Keyed by source, run id and the number of messages before the call.
_snapshots: LRUCache[tuple[PythonSource, str, int], _Snapshot] = LRUCache(
    MAX_SNAPSHOT_CHARACTERS, getsizeof=lambda snapshot: 1_000 + sum(map(len, snapshot.values()))
)


async def load_module(source: PythonSource) -> LoadedModule:
    """Import `source`, unless it is unchanged since the last call. Must be awaited on the background event loop."""
    version = process_pool.compute_version(source)
    if (description := _module_descriptions.get((source, version))) is None:
        async with process_pool.lease_process(source, None) as pool_entry:
            description = await pool_entry.process.send_request("describe_module", process_pool.IMPORT_TIMEOUT_SECONDS)
            version = pool_entry.version
        description = _module_descriptions[source, version] = await asyncio.to_thread(
            _resolve_schemas, source, description
        )
    tool_names = [definition["name"] for definition in description["tools"]]
    approval_names = select_tools_for_approval(source.config.needs_approval, tool_names, f"[python.{source.name}]")
    tools = [
        Tool(
            definition["name"],
            definition.get("description", ""),
            definition["parameters"],
            "python",
            partial(_call_tool, source, definition["name"]),
            needs_approval=definition["name"] in approval_names,
            label=f"Python: {source.name}",
            version=version,
            validates_arguments=definition.get("validates_arguments", False),
            has_own_timeout=True,
            return_direct=definition.get("return_direct", False),
        )
        for definition in description["tools"]
    ]
    return LoadedModule(tools, description["tool_errors"], description["functions"], version)


def _resolve_schemas(source: PythonSource, description: dict[str, Any]) -> dict[str, Any]:
    """Move each tool without a usable schema to `tool_errors`."""
    definitions, tool_errors = [], list(description["tool_errors"])
    for definition in description["tools"]:
        try:
            if "parameters" not in definition:
                definition = _parse_function_definition(source, definition["name"])
            validate_parameters(definition["name"], definition["parameters"])
            definitions.append(definition)
        except UserError as error:
            tool_errors.append(f"{definition['name']} is not available. {error}")
    return description | {"tools": definitions, "tool_errors": tool_errors}


def _parse_function_definition(source: PythonSource, name: str) -> dict[str, Any]:
    """Read a plain function's schema from its source, for an interpreter that lacks LangChain."""
    parsed_source = parse_source(process_pool.read_source_text(source))
    for declaration in find_tool_declarations(parsed_source):
        if declaration.name == name:
            parameters = declaration.build_schema(AnnotationConverter(parsed_source, class_name_keyword=None))
            return {"name": name, "description": declaration.description, "parameters": parameters}
    raise UserError(f"Install langchain-core for {source.interpreter}.")


def _find_snapshot(source: PythonSource, context: CallContext) -> _Snapshot | None:
    """Return the snapshot taken after the last call in the branch's history."""
    for run_id, message_count in [(context.scope, len(context.messages) + 1), *context.ancestors]:
        for index in reversed(range(message_count)):
            if (snapshot := _snapshots.get((source, run_id, index))) is not None:
                return snapshot
    return None


async def _call_tool(source: PythonSource, name: str, args: ToolArguments, context: CallContext) -> ToolOutput:
    snapshot, timeout_seconds = _find_snapshot(source, context), source.config.timeout
    try:
        async with process_pool.lease_process(source, context.scope, snapshot) as pool_entry:
            import_notice = _describe_import(context, snapshot) if pool_entry.was_imported_for_lease else ""
            try:
                result = await pool_entry.process.send_request(
                    "call_tool",
                    timeout_seconds,
                    name=name,
                    args=args,
                    call_id=context.call_id,
                    thread_id=context.scope,
                    messages=messages_to_dict(context.messages),
                    context=source.config.context | context.runtime_context,
                )
                printed_output = import_notice + pool_entry.process.pop_output()
            finally:
                if pool_entry.process.is_alive:
                    snapshot = await pool_entry.process.send_request(
                        "create_snapshot", process_pool.IMPORT_TIMEOUT_SECONDS
                    )
                    _snapshots[source, context.scope, len(context.messages)] = snapshot
    except UserCodeTimeoutError as error:
        advice = f"Its side effects may already have occurred. To allow longer, set timeout in [python.{source.name}]."
        raise ToolError("The tool took too long and was stopped.", f"{error.detail}\n{advice}") from None
    except UserCodeError as error:
        raise ToolError("The tool failed.", error.detail) from None
    if "unsupported" in result:
        raise UnsupportedCallError(result["unsupported"])
    if "failure" in result:
        raise ToolError(
            result["failure"], f"{result['failure']}\n{printed_output}".strip(), retryable=result["retryable"]
        )
    return ToolOutput(result["content"], result.get("artifact"), printed_output)


def _describe_import(context: CallContext, snapshot: _Snapshot | None) -> str:
    if not any(message.type == "tool" for message in context.messages):
        return ""
    restored_names = ", ".join(snapshot or ()) or "none"
    return f"The module was imported for this call. Variables restored from earlier calls: {restored_names}.\n"
