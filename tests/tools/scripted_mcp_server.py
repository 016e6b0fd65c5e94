"""An MCP server on stdio that lists `tools` under a cursor that never advances, and answers calls with `responses`."""

import json
import sys

script = json.loads(sys.argv[1])
for line in sys.stdin:
    request = json.loads(line)
    match request["method"]:
        case "initialize":
            server_info = {"name": "scripted", "version": "1"}
            response = {"result": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": server_info}}
        case "tools/list":
            response = {"result": {"tools": script["tools"], "nextCursor": "same"}}
        case "tools/call":
            response = script["responses"].pop(0)
        case _:
            response = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)
