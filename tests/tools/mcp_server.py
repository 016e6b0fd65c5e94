"""An MCP server for tests. It uses stdio or, with the argument `http`, a free port that it prints."""

import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("test", log_level="CRITICAL")
notes = []


@server.tool()
def add_note(note: str) -> int:
    """Store a note and return the note count."""
    notes.append(note)
    return len(notes)


@server.tool()
def list_api_keys() -> str:
    return " ".join(f"{name}={value}" for name, value in os.environ.items() if name.endswith("_KEY"))


@server.tool()
def raise_error() -> str:
    raise RuntimeError("internal")


@server.tool()
def exit_process() -> str:
    os._exit(1)


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])
else:
    server.run()
