"""One HTTP request and its reply, whether that is JSON, a stream of events or an error."""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from app.api.bodies import read_body
from app.api.connection import Connection
from app.errors import HUNG_UP, ApiError
from app.observing import new_request_id
from app.protocol import adjustments
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, encode, read_object
from app.protocol.sse import data_frame, escape_separators

T = TypeVar("T")

HUNG_UP_STATUS = 499  # as nginx logs it

_EVENT_STREAM = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the events back
]


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send, *, strict: bool = False) -> None:
        self.request = Request(scope, receive)
        self.request_id = new_request_id()
        self.adjustments = Adjustments(strict=strict)
        self.headers: dict[str, str] = {}
        """More headers for a reply that is not a stream."""
        self.is_streaming = self._is_file = False
        self.status = HUNG_UP_STATUS
        self._connection: Connection = scope["state"]["connection"]
        self._send = send

    async def body(self, if_empty: Json | None = None) -> Json:
        """The body as JSON, whatever its content type says: curl's default is a form."""
        data = await read_body(self.request, self._connection)
        return if_empty if not data and if_empty is not None else read_object(data)

    def path(self, name: str) -> str:
        return str(self.request.path_params[name])

    def query(self, shape: type[T]) -> T:
        return convert({name: value for name, value in self.request.query_params.items() if value}, shape)

    async def while_connected(self, work: Awaitable[T]) -> T:
        """Await `work`, cancelling it if the client hangs up. The server itself would let it run on for nobody."""
        handler, connection = asyncio.current_task(), self._connection
        assert handler
        connection.when_lost(functools.partial(handler.cancel, HUNG_UP))
        try:
            return await work
        except asyncio.CancelledError:
            if connection.is_lost:
                raise ClientDisconnect from None
            raise
        finally:
            connection.when_lost(None)

    async def emit(self, frames: bytes) -> None:
        """Send events. The headers leave with the first, so an error before that is still a plain HTTP error."""
        if not self.is_streaming:
            self.is_streaming = True
            await self._start(200, _EVENT_STREAM)
        await self._send({"type": "http.response.body", "body": frames, "more_body": True})

    async def download(self, media_type: str, pieces: AsyncIterator[bytes]) -> None:
        """Stream a file. An error before its first piece is still a plain HTTP error."""
        async for piece in pieces:
            if not self.is_streaming:
                self.is_streaming = self._is_file = True
                await self._start(200, [(b"content-type", media_type.encode())])
            await self.emit(piece)

    async def reply(self, value: object, status: int = 200) -> None:
        """Send `value`, as JSON unless it is bytes, or end the stream if there is one."""
        body = b""
        if not self.is_streaming:
            body = value if isinstance(value, bytes) else encode(value)
            headers = {"content-type": "application/json", "content-length": str(len(body))} | self.headers
            await self._start(status, [(name.encode(), text.encode()) for name, text in headers.items()])
        await self._send({"type": "http.response.body", "body": body})

    async def refuse(self, error: ApiError) -> None:
        """OpenAI clients read `error`; Fireworks clients read that or `detail`."""
        body = {"error": error.wire(), "detail": error.detail, "request_id": self.request_id}
        if self.is_streaming:
            # The stream is then left unfinished, which makes the server break the connection. Fireworks' SDK and
            # LangChain step over an error event, and would take a clean end for a whole answer.
            if not self._is_file:
                await self.emit(escape_separators(data_frame(body)))
            self.status = error.status
        else:
            self.headers = error.headers
            await self.reply(body, error.status)

    async def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        self.status = status
        headers = [*headers, (b"x-request-id", self.request_id.encode())]
        if adjusted := str(self.adjustments):
            headers.append((adjustments.HEADER.encode(), adjusted.encode()))
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
