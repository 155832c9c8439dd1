"""An MCP server in the mock's process: streamable HTTP with no sessions, for clients with or without the handshake."""

import asyncio

import msgspec
from aiohttp import web

from bench.dialogue import look_up, tool_description
from bench.shapes import Json

SLOW_MS = 200
SLOW_TOOLS = 4
CURRENT_VERSION = "2026-07-28"
HANDSHAKE_VERSIONS = ["2025-11-25", "2025-06-18", "2025-03-26"]

_TOOL_MS = {"lookup": 0} | {f"slow_lookup_{number}": SLOW_MS for number in range(SLOW_TOOLS)}
_SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
TOOLS = [
    {"name": name, "description": tool_description(ms), "inputSchema": _SCHEMA, "annotations": {"readOnlyHint": True}}
    for name, ms in _TOOL_MS.items()
]

_CAPABILITIES: Json = {"capabilities": {"tools": {}}}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


async def handle(request: web.Request) -> web.Response:
    message = msgspec.json.decode(await request.read())
    if "id" not in message:  # a notification
        return web.Response(status=202)
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    if (result := await _result(message["method"], message.get("params") or {})) is None:
        reply["error"] = {"code": -32601, "message": "Method not found"}
    else:
        reply["result"] = result | {"resultType": "complete"}
    return web.Response(body=msgspec.json.encode(reply), content_type="application/json")


async def _result(method: str, params: Json) -> Json | None:
    match method:
        case "server/discover":
            return _CAPABILITIES | _UNCACHED | {"supportedVersions": [CURRENT_VERSION, *HANDSHAKE_VERSIONS]}
        case "initialize":
            version = asked if (asked := params["protocolVersion"]) in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[0]
            return _CAPABILITIES | {"protocolVersion": version, "serverInfo": {"name": "bench", "version": "1"}}
        case "tools/list":
            return _UNCACHED | {"tools": TOOLS}
        case "tools/call":
            await asyncio.sleep(_TOOL_MS[params["name"]] / 1000)
            arguments = params["arguments"]
            text = "x" * int(arguments["size"]) if "size" in arguments else look_up(arguments["key"])
            return {"content": [{"type": "text", "text": text}], "isError": False}
    return None
