"""The list of an MCP server's tools: every page of it, without the tools that cannot be used."""

import logging
from typing import Any

import msgspec
from mcp import ClientSession, MCPError, types

from app.protocol.codec import Json
from app.tools.mcp.transport import TransportFailure

MAX_PAGES = 100
MAX_TOOLS = 2000
MAX_LISTING_BYTES = 4 * 2**20

log = logging.getLogger(__name__)


class _ListedTool(msgspec.Struct, rename="camel"):
    """The fields that Smriti uses. A fault in any other field does not matter."""

    name: str
    description: str | None = None
    input_schema: Json | None = None
    annotations: Json | None = None


class _ArgumentsSchema(msgspec.Struct, rename={"dialect": "$schema"}):
    type: str | list[str] = "object"
    properties: dict[str, Json | bool] = {}
    required: list[str] = []
    dialect: str = ""


async def list_tools(session: ClientSession) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor: str | None = None
    asked, size = {cursor}, 0
    for _ in range(MAX_PAGES):
        try:
            page = await session.list_tools(
                params=None if cursor is None else types.PaginatedRequestParams(cursor=cursor)
            )
        except MCPError as error:
            if cursor == "" and error.code in (types.INVALID_PARAMS, types.INTERNAL_ERROR):
                return list(tools.values())  # this server wrote an empty cursor to mean that there is none
            raise
        size += len(page.model_dump_json(exclude_unset=True))
        tools |= {tool.name: tool for tool in page.tools}
        if size > MAX_LISTING_BYTES or len(tools) > MAX_TOOLS:
            limits = f"{MAX_TOOLS:,} tools or {MAX_LISTING_BYTES / 2**20:g} MiB"
            raise TransportFailure(f"its list of tools is larger than {limits}")
        if (cursor := page.next_cursor) in asked:
            return list(tools.values())
        asked.add(cursor)
    raise TransportFailure(f"its list of tools has more than {MAX_PAGES} pages")


def usable_tools(listed: list[Any]) -> list[Json]:
    """Mends or drops each faulty tool of a page, since the SDK refuses a whole page for one fault."""
    listed = listed[: MAX_TOOLS + 1]  # enough to show that the list is too long
    usable = [tool for tool in map(_mended, listed) if tool]
    if len(usable) < len(listed):
        log.warning("Left out %d tools of an MCP server that are not valid", len(listed) - len(usable))
    return usable


def _mended(listed: object) -> Json | None:
    try:
        tool = msgspec.convert(listed, _ListedTool)
        schema = {
            keyword: value
            for keyword, value in (tool.input_schema or {}).items()
            if value is not None or keyword not in _ArgumentsSchema.__struct_encode_fields__
        }
        if "object" not in msgspec.convert(schema, _ArgumentsSchema).type:
            return None
    except msgspec.ValidationError:
        return None
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": schema | {"type": "object"},
        "annotations": {"readOnlyHint": (tool.annotations or {}).get("readOnlyHint") is True},
    }
