"""Replies: JSON, errors, and streams that stop their work when the client hangs up or stops reading."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from app import logs
from app.encoders.stream import Write
from app.errors import HUNG_UP, ApiError, as_api_error
from app.protocol.codec import Json, encode
from app.protocol.sse import data_frame, escape_separators

STALLED_READER_SECONDS = 60
FAREWELL_SECONDS = 3
UNWATCHED_SECONDS = 0.05  # work that ends sooner is not worth a task to watch for a hang-up

_EVENT_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",  # or nginx holds the events back
}


class JsonReply(Response):
    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return encode(content)


async def error_reply(request: Request, error: ApiError) -> Response:
    return JsonReply(error_body(error), error.status, error.headers)


def _error_frame(error: ApiError) -> bytes:
    return data_frame(error_body(error))


def error_body(error: ApiError) -> Json:
    """OpenAI clients read `error`; Fireworks clients read that or `detail`."""
    return {"error": error.wire(), "detail": error.detail, "request_id": logs.request_id.get()}


async def while_connected[T](receive: Receive, work: Awaitable[T]) -> T:
    """Awaits `work`, and cancels it if the client hangs up. The server itself would let it run on for nobody."""
    handler = asyncio.current_task()
    assert handler

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        handler.cancel(HUNG_UP)

    watchers: list[asyncio.Task[None]] = []
    loop = asyncio.get_running_loop()
    start_watching = loop.call_later(UNWATCHED_SECONDS, lambda: watchers.append(loop.create_task(watch())))
    try:
        return await work
    except asyncio.CancelledError as cancellation:
        if HUNG_UP not in cancellation.args and not any(watcher.done() for watcher in watchers):
            raise
        handler.uncancel()
        raise ClientDisconnect from None
    finally:
        start_watching.cancel()
        for watcher in watchers:
            watcher.cancel()


class StallGuard:
    """Calls `on_stall` if a write waits too long for its reader. One timer costs less than a timeout on each write."""

    def __init__(self, on_stall: Callable[[], object]) -> None:
        self.writes_begun = self.writes_ended = 0
        self._check(on_stall, blocked_write=None)

    def stop(self) -> None:
        self._next_check.cancel()

    def _check(self, on_stall: Callable[[], object], blocked_write: int | None) -> None:
        if blocked_write == self.writes_ended:
            on_stall()
        blocked_write = self.writes_ended if self.writes_begun > self.writes_ended else None
        loop = asyncio.get_running_loop()
        self._next_check = loop.call_later(STALLED_READER_SECONDS / 2, self._check, on_stall, blocked_write)


class StreamedReply(Response):
    """Runs `work`, which writes the body. The headers leave with its first write, so it can still refuse until then."""

    def __init__(self, work: Callable[[Write], Awaitable[object]], headers: dict[str, str]) -> None:
        self.status_code, self.background, self._work = 200, None, work
        self.init_headers(headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = asyncio.current_task()
        assert handler
        self._send, self._guard = send, StallGuard(partial(handler.cancel, HUNG_UP))
        try:
            await while_connected(receive, self._work(self._write))
        except ClientDisconnect:
            raise
        except (Exception, asyncio.CancelledError) as cause:
            error = as_api_error(cause, logs.request_id.get())
            if self._guard.writes_begun:
                await self._say_why(error)
            # The body is left unfinished, which makes the server break the connection. Fireworks' SDK and LangChain
            # step over an error event, and would take a clean end for a whole answer.
            raise error from None
        finally:
            self._guard.stop()
            del self._work, handler  # they point back here, and would keep the call's text
        await self._write(b"", more_body=False)

    async def _write(self, data: bytes, more_body: bool = True) -> None:
        self._guard.writes_begun += 1
        if self._guard.writes_begun == 1:
            await self._send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await self._send({"type": "http.response.body", "body": data, "more_body": more_body})
        self._guard.writes_ended += 1

    async def _say_why(self, error: ApiError) -> None:
        """A file has no place for an error."""


class EventsReply(StreamedReply):
    def __init__(
        self, work: Callable[[Write], Awaitable[object]], error_frame: Callable[[ApiError], bytes] = _error_frame
    ) -> None:
        super().__init__(work, _EVENT_STREAM_HEADERS)
        self._error_frame = error_frame

    async def _say_why(self, error: ApiError) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                await self._write(escape_separators(self._error_frame(error)))
