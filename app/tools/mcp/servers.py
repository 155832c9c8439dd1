"""The MCP servers that requests name: who may reach one, and which session serves a response."""

import asyncio
import importlib
from collections import Counter
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from app.errors import ToolUnavailable
from app.protocol.codec import invalid
from app.protocol.tools import McpAccess, McpTool
from app.tools.egress import Egress, Target, UnknownHost
from app.tools.fair_slots import FairSlots
from app.tools.function import ServerFunction, ToolError
lazy from app.tools.mcp.session import McpSession

OPEN_SECONDS = 20
IDLE_SECONDS = 30
MAX_IDLE_SESSIONS = 32
MAX_ACCESS_PARTS = 100


class _ReuseKey(NamedTuple):
    project: str
    server: Hashable


class McpServers:
    """A session serves one response at a time. A stateless one is then kept a while for the same project's reuse."""

    def __init__(self, egress: Egress) -> None:
        self._egress = egress
        self._idle: dict[McpSession, tuple[_ReuseKey, asyncio.TimerHandle]] = {}
        self._has_sdk = False
        self._large_messages, self._threads = FairSlots(shared=1, total=4), FairSlots(shared=1, total=4)

    @asynccontextmanager
    async def connect(
        self, project: str, server: McpTool, access: McpAccess, param: str
    ) -> AsyncIterator[list[ServerFunction]]:
        """The server's tools, usable until the block is left. Any task may leave it, and leaving never waits."""
        _check_size(access, param)
        try:
            target = await self._egress.check(access.url, param)
        except UnknownHost as error:
            message = f"The MCP server {server.server_label!r} is unavailable: {error}"
            raise ToolUnavailable(message, param=param) from None
        credentials = access.url, frozenset(access.headers.items())
        key = _ReuseKey(project, (credentials, server.server_label, server.transport, frozenset(target.addresses)))
        try:
            session, functions = await self._open(key, server, access, target)
        except ToolError as error:
            raise ToolUnavailable(str(error), param=param) from None
        try:
            yield functions
        finally:
            self._release(session, key)

    def close(self) -> None:
        for session in list(self._idle):
            self._take(session).close()

    async def _open(
        self, key: _ReuseKey, server: McpTool, access: McpAccess, target: Target
    ) -> tuple[McpSession, list[ServerFunction]]:
        if not self._has_sdk:
            await asyncio.to_thread(importlib.import_module, "app.tools.mcp.session")  # takes over a second
            self._has_sdk = True
        deadline = asyncio.get_running_loop().time() + OPEN_SECONDS
        if idle := next((session for session in reversed(self._idle) if self._idle[session][0] == key), None):
            with suppress(ToolError):  # the server may have restarted, so a new session is tried
                return idle, await self._take(idle).list_functions(deadline)
        session = McpSession(
            server,
            access,
            target,
            partial(self._large_messages.hold, key.project),
            partial(self._threads.hold, key.project),
        )
        return session, await session.list_functions(deadline)

    def _release(self, session: McpSession, key: _ReuseKey) -> None:
        if not session.is_reusable():
            session.close()
            return
        if len(self._idle) == MAX_IDLE_SESSIONS:
            kept = Counter(key.project for key, _ in self._idle.values())
            oldest_of_largest_holder = max(self._idle, key=lambda idle: kept[self._idle[idle][0].project])
            self._take(oldest_of_largest_holder).close()
        expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, lambda: self._take(session).close())
        self._idle[session] = key, expiry

    def _take(self, session: McpSession) -> McpSession:
        _, expiry = self._idle.pop(session)
        expiry.cancel()
        return session


def _check_size(access: McpAccess, param: str) -> None:
    """Each part of the URL and the headers may be a secret, which every answer of the server is searched for."""
    parts = len(access.headers) + sum(map(access.url.count, "/&")) + access.headers.get("cookie", "").count(";")
    if parts > MAX_ACCESS_PARTS:
        raise invalid(param, f"the URL and the headers together may have at most {MAX_ACCESS_PARTS} parts")
