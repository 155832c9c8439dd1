"""The MCP servers that requests name: who may reach one, and which session serves a response."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from app.errors import ToolUnavailable
from app.protocol.tools import McpAccess, McpTool
from app.tools.egress import Egress, Target, UnknownHost
from app.tools.function import ServerFunction, ToolError

if TYPE_CHECKING:
    from app.tools.mcp_session import Session

OPEN_SECONDS = 20
IDLE_SECONDS = 30
MAX_IDLE_SESSIONS = 32


class McpServers:
    """A session serves one response at a time. If it holds no state, it then waits a little for another like it."""

    def __init__(self, egress: Egress) -> None:
        self._egress = egress
        self._idle: dict[Session, tuple[Hashable, asyncio.TimerHandle]] = {}
        self._has_sdk = False

    @asynccontextmanager
    async def connect(
        self, project: str, server: McpTool, access: McpAccess, param: str
    ) -> AsyncIterator[list[ServerFunction]]:
        """The server's tools, usable until the block is left. Any task may leave it, and leaving never waits."""
        try:
            target = await self._egress.check(access.url, param)
        except UnknownHost as error:
            message = f"The MCP server {server.server_label!r} is unavailable: {error}"
            raise ToolUnavailable(message, param=param) from None
        credentials = access.url, frozenset(access.headers.items())
        key = project, credentials, server.server_label, server.transport, frozenset(target.addresses)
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
        self, key: Hashable, server: McpTool, access: McpAccess, target: Target
    ) -> tuple[Session, list[ServerFunction]]:
        if not self._has_sdk:
            await asyncio.to_thread(importlib.import_module, "app.tools.mcp_session")  # takes over a second
            self._has_sdk = True
        from app.tools.mcp_session import Session

        deadline = asyncio.get_running_loop().time() + OPEN_SECONDS
        if idle := next((session for session in reversed(self._idle) if self._idle[session][0] == key), None):
            with suppress(ToolError):  # the server may have changed since; a new session finds out how
                return idle, await self._take(idle).list_functions(deadline)
        session = Session(server, access, target)
        return session, await session.list_functions(deadline)

    def _release(self, session: Session, key: Hashable) -> None:
        if not session.is_reusable():
            session.close()
            return
        if len(self._idle) == MAX_IDLE_SESSIONS:
            self._take(next(iter(self._idle))).close()
        expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, lambda: self._take(session).close())
        self._idle[session] = key, expiry

    def _take(self, session: Session) -> Session:
        _, expiry = self._idle.pop(session)
        expiry.cancel()
        return session
