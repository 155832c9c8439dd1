"""Fixtures and helpers for the tests of the MCP client."""

import asyncio
import time
from contextlib import asynccontextmanager, closing

import pytest

from app.errors import ToolUnavailable
from app.protocol.tools import McpAccess, McpTool
from app.tools.egress import Egress
from app.tools.mcp.servers import McpServers
from tests.support.mcp_servers import McpServer

on_every_kind = pytest.mark.parametrize("kind", ["current", "legacy", "sse"])
on_both_transports = pytest.mark.parametrize("kind", ["current", "sse"])


@pytest.fixture
def kind():
    return "current"


@pytest.fixture(scope="module")
def shared_server():
    with McpServer() as server:
        yield server


@pytest.fixture
async def server(shared_server, kind, caplog):
    """No test may leave a task, a connection or a complaint from asyncio behind."""
    shared_server.reset()
    shared_server.legacy, shared_server.page_size = kind == "legacy", None
    yield shared_server
    await until(lambda: len(asyncio.all_tasks()) == 1 and not shared_server.connections)
    assert [record.message for record in caplog.get_records("call") if record.name == "asyncio"] == []


@pytest.fixture
async def servers(server):
    with closing(McpServers(Egress("127.0.0.1"))) as servers:
        yield servers


@pytest.fixture
def connect(server, servers, kind):
    @asynccontextmanager
    async def connect(url=None, headers=None, project="shop", servers=servers):
        declared = McpTool(server_url="", server_label="docs", transport="sse" if kind == "sse" else "mcp")
        access = McpAccess(url or (server.sse_url if kind == "sse" else server.url), headers or {})
        async with servers.connect(project, declared, access, "tools[0]") as functions:
            yield {function.name: function for function in functions}

    return connect


async def until(check):
    deadline = time.monotonic() + 5
    while not check():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.002)


async def call(function, **arguments):
    async with asyncio.timeout(5):
        return await function.run(arguments, "call_1")


async def unavailable(connection):
    with pytest.raises(ToolUnavailable) as caught:
        async with connection:
            pass
    assert caught.value.param == "tools[0]"
    return caught.value.message
