"""One session with an MCP server, on the official SDK."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import aclosing
from functools import partial
from typing import Any

from mcp import Client, ClientSession, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError

from app.protocol.codec import Json
from app.protocol.items import Part
from app.protocol.tools import McpAccess, McpTool
from app.tools.egress import Target
from app.tools.fair_slots import HoldSlot
from app.tools.function import ServerFunction, ToolError
from app.tools.mcp.listing import list_tools, usable_tools
from app.tools.mcp.results import first_blocks, parts_of
from app.tools.mcp.transport import NOT_MCP, SseTransport, StreamableTransport, TransportFailure
from app.tools.redaction import Redactor, header_secrets, url_secrets

CLOSE_SECONDS = 2
MAX_REASON_LENGTH = 1000

_CLIENT_INFO = types.Implementation(name="smriti", version="1")

# The SDK and its HTTP client log URLs and payloads at every level, under these names.
for _logger in ("mcp", "client", "httpx2"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL + 1)

_tasks: set[asyncio.Task[Any]] = set()
"""Keeps tasks from the garbage collector while they wind down after their callers have gone."""


class McpSession:
    """All of the SDK's code runs in tasks of ours, which keeps its cancel scopes and exception groups from callers."""

    def __init__(
        self, server: McpTool, access: McpAccess, target: Target, large_message_slot: HoldSlot, thread_slot: HoldSlot
    ) -> None:
        self._thread_slot = thread_slot
        self._name = f"The MCP server {server.server_label!r} at {target.origin}"
        userinfo = header_secrets({"authorization": target.authorization or ""})
        self._redactor = Redactor([*url_secrets(access.url), *userinfo, *header_secrets(access.headers)])
        self._functions: list[ServerFunction] = []
        self._calls: set[asyncio.Task[Any]] = set()
        self._failure: str | None = None
        self._listing_wanted, self._settled = asyncio.Event(), asyncio.Event()
        self._closing = False
        self._transport = (
            SseTransport(target, access.headers, large_message_slot, self._fail)
            if server.transport == "sse"
            else StreamableTransport(target, access.headers, large_message_slot)
        )
        self._owner = _spawn(self._own())

    async def list_functions(self, deadline: float) -> list[ServerFunction]:
        """Asks the server each time. Unless it succeeds, the session is closed."""
        if not self._failure:
            self._settled.clear()
            self._listing_wanted.set()
        try:
            async with asyncio.timeout_at(deadline):
                await self._settled.wait()
        except TimeoutError as error:
            self._fail(error)
        except asyncio.CancelledError:
            self.close()
            raise
        if self._failure:
            raise ToolError(f"{self._name} is unavailable: {self._failure}.")
        return self._functions

    def is_reusable(self) -> bool:
        return self._transport.is_stateless and not (self._calls or self._closing)

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            _cancel_until_done(self._owner)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or self._explain(error)
        self._settled.set()
        self.close()

    async def _own(self) -> None:
        """The one task that enters and leaves the SDK's contexts. Cancelling it closes the session."""
        try:
            async with aclosing(self._transport), self._client() as client:
                while await self._listing_wanted.wait():
                    self._listing_wanted.clear()
                    tools = await list_tools(client.session)
                    self._functions = await self._in_thread(self._as_functions, client.session, tools)
                    self._settled.set()
        except Exception as error:
            self._fail(error)

    def _client(self) -> Client:
        return Client(
            self._transport.sdk_transport(),
            mode="legacy" if isinstance(self._transport, SseTransport) else "auto",  # no SSE server has discovery
            client_info=_CLIENT_INFO,
            message_handler=self._on_message,
            middleware=[_before_validation],
            validate_tool_results=False,
            cache=None,
        )

    async def _on_message(self, message: object) -> None:
        """An unreadable message may be the answer that a call is waiting for."""
        if isinstance(message, Exception):
            self._fail(message)

    async def _in_thread[T](self, work: Callable[..., T], *arguments: Any) -> T:
        """For decoding and redacting, whose size the server sets."""
        async with self._thread_slot():
            return await asyncio.to_thread(work, *arguments)

    def _as_functions(self, session: ClientSession, tools: list[types.Tool]) -> list[ServerFunction]:
        return [
            ServerFunction(
                name=tool.name,
                description=tool.description and self._redactor.text(tool.description),
                parameters=self._redactor.schema(tool.input_schema),
                run=partial(self._run, session, tool.name),
                read_only=bool(tool.annotations and tool.annotations.read_only_hint),
            )
            for tool in tools
        ]

    async def _run(self, session: ClientSession, name: str, arguments: Json, call_id: str) -> list[Part]:
        # Not `Client.call_tool`, which sends some calls again.
        call = _spawn(session.call_tool(name, arguments, allow_input_required=True))
        self._calls.add(call)
        call.add_done_callback(self._calls.remove)
        try:
            await asyncio.wait([call])
            result = call.result()
        except Exception as error:
            raise ToolError(f"{self._name} failed: {self._failure or self._explain(error)}.") from None
        finally:
            call.cancel()  # the SDK then tells the server to stop, and the caller need not wait for that
        if not isinstance(result, types.CallToolResult):
            raise ToolError(f"{self._name} asked for input from the user, which the gateway cannot give.")
        return await self._in_thread(parts_of, result, self._redactor)

    def _explain(self, error: BaseException) -> str:
        match error:
            case BaseExceptionGroup():
                return self._explain(error.exceptions[0])
            case TransportFailure():
                return str(error)
            case ConnectionClosedError():
                return self._explain(error.__cause__) if error.__cause__ else "the connection was lost"
            case TimeoutError():
                return "it timed out"
            case MCPError() if error.code != types.PARSE_ERROR:  # a parse error may quote half a secret
                reason = self._redactor.start(error.message, MAX_REASON_LENGTH)
                return f"MCP error {error.code}: {reason.rstrip('.')}"
        return NOT_MCP


async def _before_validation(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    """SDK middleware, which sees each result as the server sent it."""
    result = await call_next(message)
    if message.method == "tools/list" and isinstance(result.get("tools"), list):
        return result | {"tools": usable_tools(result["tools"])}
    if message.method == "tools/call" and isinstance(result.get("content"), list):
        return result | {"content": first_blocks(result["content"])}
    if message.method == "tools/call" and "structuredContent" in result:
        return result | {"content": []}  # required by the protocol, but left out by some servers
    return result


def _spawn[T](work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[Any]) -> None:
    _tasks.remove(task)
    if not task.cancelled():
        task.exception()  # or asyncio would log it, secrets and all


def _cancel_until_done(task: asyncio.Task[None]) -> None:
    """The first cancellation starts a polite close. A later one cuts it short."""
    if task.cancel():
        again = task.get_loop().call_later(CLOSE_SECONDS, _cancel_until_done, task)
        task.add_done_callback(lambda _: again.cancel())
