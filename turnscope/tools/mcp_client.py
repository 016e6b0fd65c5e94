"""Tools from the MCP servers in config.toml. Each server has one session, kept open on the background event loop."""

import asyncio
import atexit
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import wait
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

lazy import httpx2
lazy from mcp import Client, MCPError, StdioServerParameters
lazy from mcp.client.sse import sse_client
lazy from mcp.client.streamable_http import streamable_http_client
lazy from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from turnscope import event_loop
from turnscope.environment import expand_variables
from turnscope.errors import UserError
from turnscope.tools import mcp_results
from turnscope.tools.tool import CallContext, Tool, ToolArguments, ToolError, ToolOutput, select_tools_for_approval

# An alias is evaluated lazily; naming Client in a dataclass field would import mcp at startup.
type _ClientFuture = asyncio.Future[Client]

START_TIMEOUT_SECONDS = 20.0
CLOSE_TIMEOUT_SECONDS = 6.0
MAX_TOOL_PAGES = 1_000

_CONFIG_KEY_TYPES: dict[str, Any] = {
    "command": str,
    "args": list,
    "env": dict,
    "cwd": str,
    "url": str,
    "headers": dict,
    "needs_approval": bool | list,
}


@dataclass(frozen=True)
class _SessionHandle:
    """An open MCP session. The library requires one task to open and close it, so `session_task` does both."""

    session_task: asyncio.Task[None]
    client_future: _ClientFuture


_session_handles: dict[str, _SessionHandle] = {}
_session_tasks: set[asyncio.Task[None]] = set()


async def load_mcp_tools(name: str, server_config: Mapping[str, Any]) -> tuple[list[Tool], list[str]]:
    """Return the tools of one `[mcp.NAME]` table, and an error message for each unusable one.

    Must be awaited on the background event loop.
    """
    connection_config = _build_connection_config(name, server_config)
    await asyncio.to_thread(lambda: Client)  # resolves the lazy import without blocking the event loop
    try:
        listed_tools = await asyncio.wait_for(_run_with_session(connection_config, _list_tools), START_TIMEOUT_SECONDS)
    except Exception as error:
        _close_session(connection_config)
        raise UserError(
            f"The MCP server “{name}” {_describe_failure(error)}. Check [mcp.{name}] in config.toml."
        ) from None
    approval_names = select_tools_for_approval(
        server_config.get("needs_approval", True), list(listed_tools), f"[mcp.{name}]"
    )
    tools, tool_errors = [], []
    for tool_name, listed_tool in listed_tools.items():
        if reason := mcp_results.get_unusable_reason(listed_tool):
            tool_errors.append(f"The tool {tool_name} of the MCP server “{name}” is not available. {reason}")
            continue
        run_tool = partial(_call_tool, name, connection_config, tool_name)
        description, needs_approval = listed_tool.description or "", tool_name in approval_names
        tools.append(
            Tool(tool_name, description, listed_tool.input_schema, "mcp", run_tool, needs_approval, f"MCP: {name}")
        )
    return tools, tool_errors


async def close_servers() -> None:
    """Close every session and terminate the subprocesses started for them."""
    for handle in _session_handles.values():
        handle.session_task.cancel()
    _session_handles.clear()
    await asyncio.gather(*_session_tasks, return_exceptions=True)


@atexit.register
def _close_on_exit() -> None:
    """Close all sessions, because a server that ignores EOF on stdin would otherwise outlive the app."""
    if _session_tasks:
        wait([event_loop.schedule_coroutine(close_servers())], CLOSE_TIMEOUT_SECONDS)


def _build_connection_config(name: str, server_config: Mapping[str, Any]) -> dict[str, Any]:
    config_location = f"[mcp.{name}] in config.toml"
    if not isinstance(server_config, Mapping) or ("command" in server_config) == ("url" in server_config):
        raise UserError(f"{config_location} needs either a command or a url.")
    for key, value in server_config.items():
        if not isinstance(value, _CONFIG_KEY_TYPES.get(key, ())):
            raise UserError(
                f"`{key}` in {config_location} is unknown or of the wrong type. "
                f"The keys are: {', '.join(_CONFIG_KEY_TYPES)}."
            )

    if "url" in server_config:
        return {
            "url": server_config["url"],
            "headers": expand_variables(server_config.get("headers", {}), config_location),
        }
    # The library adds only basics such as PATH and HOME to `env`, so the subprocess gets only the listed API keys.
    return {
        "command": server_config["command"],
        "args": [str(arg) for arg in server_config.get("args", [])],
        "cwd": server_config.get("cwd"),
        "env": expand_variables(server_config.get("env", {}), config_location),
    }


@asynccontextmanager
async def _create_transport(connection_config: dict[str, Any]) -> AsyncIterator[Any]:
    if "url" not in connection_config:
        yield StdioServerParameters(**connection_config)
    elif connection_config["url"].split("?")[0].rstrip("/").endswith("/sse"):
        yield sse_client(connection_config["url"], connection_config["headers"])
    else:
        async with httpx2.AsyncClient(
            headers=connection_config["headers"], timeout=httpx2.Timeout(30, read=300)
        ) as client:
            yield streamable_http_client(connection_config["url"], http_client=client)


async def _run_session_until_cancelled(connection_config: dict[str, Any], client_future: _ClientFuture) -> None:
    async with (
        _create_transport(connection_config) as transport,
        Client(transport, middleware=[mcp_results.repair_tool_list]) as client,
    ):
        client_future.set_result(client)
        await asyncio.Future()


def _discard_session_task(session_task: asyncio.Task[None]) -> None:
    _session_tasks.discard(session_task)
    if not session_task.cancelled():
        # The caller has already reported the exception; retrieving it stops asyncio from logging it again.
        session_task.exception()


def _close_session(connection_config: dict[str, Any]) -> None:
    if handle := _session_handles.pop(json.dumps(connection_config), None):
        handle.session_task.cancel()


async def _run_with_session[T](connection_config: dict[str, Any], action: Callable[[Client], Awaitable[T]]) -> T:
    connection_key = json.dumps(connection_config)
    if connection_key not in _session_handles or _session_handles[connection_key].session_task.done():
        client_future = asyncio.get_running_loop().create_future()
        session_task = asyncio.create_task(_run_session_until_cancelled(connection_config, client_future))
        _session_tasks.add(session_task)
        session_task.add_done_callback(_discard_session_task)
        _session_handles[connection_key] = _SessionHandle(session_task, client_future)
    handle = _session_handles[connection_key]

    async def run_action() -> T:
        return await action(await asyncio.shield(handle.client_future))

    # When a connection breaks, the library raises in the owner task and never completes the request.
    request_task = asyncio.create_task(run_action())
    try:
        await asyncio.wait([request_task, handle.session_task], return_when=asyncio.FIRST_COMPLETED)
        if request_task.done():
            return request_task.result()
        raise (not handle.session_task.cancelled() and handle.session_task.exception()) or ConnectionError()
    finally:
        request_task.cancel()


async def _list_tools(client: Client) -> dict[str, Any]:
    """Return the tools by name. A cursor that repeats ends the listing."""
    tools: dict[str, Any] = {}
    cursor, seen_cursors = None, set[str | None]()
    while cursor not in seen_cursors and len(seen_cursors) < MAX_TOOL_PAGES:
        seen_cursors.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor or None
    return tools


async def _call_tool(
    server_name: str, connection_config: dict[str, Any], tool_name: str, args: ToolArguments, _context: CallContext
) -> ToolOutput:
    async def send_call(client: Client) -> Any:
        try:
            return await client.call_tool(tool_name, args)
        except ConnectionClosedError, SessionNotFoundError:
            raise
        except (MCPError, RuntimeError, ValueError) as error:  # the server has responded, so the session stays open
            code_prefix = f"MCP error {error.code}: " if isinstance(error, MCPError) else ""
            raise ToolError("The tool failed.", f"{code_prefix}{error}") from None

    try:
        return mcp_results.convert_result(await _run_with_session(connection_config, send_call))
    except ToolError:
        raise
    except Exception as error:
        _close_session(connection_config)
        cause = _describe_failure(error)
        detail = f"The MCP server “{server_name}” {cause}. The call was not retried; the next call reconnects."
        raise ToolError("The tool's server could not be reached.", detail) from None


def _describe_failure(error: BaseException) -> str:
    """Describe a server failure without the library's message, which can contain a URL with an API key."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"did not respond within {START_TIMEOUT_SECONDS:g} seconds"
    if isinstance(error, httpx2.HTTPStatusError):
        return f"responded with HTTP status {error.response.status_code}"
    if isinstance(error, httpx2.HTTPError):
        return f"could not be reached ({type(error).__name__})"
    if isinstance(error, FileNotFoundError | PermissionError):
        return f"could not be started ({error.strerror}: {error.filename})"
    if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
        return f"responded with error {error.code} ({error.message[:200]})"
    return "stopped or closed the connection"
