"""One connection from its upgrade to its close: it reads messages, and starts a task for each."""

import asyncio
import contextlib
from functools import partial

from fastapi import WebSocket, WebSocketDisconnect, status

from app.api.middleware import begin_request, end_request
from app.api.replies import FAREWELL_SECONDS, JsonReply, StallGuard, error_body
from app.api.websocket.lanes import Lanes
from app.api.websocket.turn import TURNS_AT_ONCE, Shared, Turn, connection_limit_reached
from app.encoders.websocket import error_message
from app.errors import HUNG_UP, ApiError
from app.protocol.usage import Caller

LIFETIME_SECONDS = 3600
DRAIN_HOOK = "smriti.drain"
"""The scope's key for a function that a stopping server may call, in place of cutting the connection."""


async def serve_socket(socket: WebSocket) -> None:
    request_id = begin_request(socket.scope)
    try:
        caller = await socket.app.state.services.authenticator.by_headers(socket.headers, "call")
    except ApiError as error:
        end_request(socket.scope, error.status, error.code, 0)
        await socket.send_denial_response(JsonReply(error_body(error), error.status, error.headers))
        return
    await socket.accept(headers=[(b"x-request-id", request_id.encode())])
    await _Session(socket, caller).run()


class _Session:
    def __init__(self, socket: WebSocket, caller: Caller) -> None:
        lanes = Lanes(socket.app.state.services.store, caller.project)
        self._socket = socket
        self._shared = Shared(socket, caller, lanes, self._write, asyncio.Semaphore(TURNS_AT_ONCE))
        self._turns = self._shared.open_turns
        self._reader = asyncio.create_task(self._read())
        self._guard = StallGuard(self._hang_up)
        self._is_connected = True

    async def run(self) -> None:
        self._socket.scope[DRAIN_HOOK] = partial(self._close_when_idle, status.WS_1012_SERVICE_RESTART)
        loop = asyncio.get_running_loop()
        expiry = loop.call_later(LIFETIME_SECONDS, self._close_when_idle, status.WS_1000_NORMAL_CLOSURE)
        try:
            await asyncio.wait([self._reader])
        except asyncio.CancelledError:
            pass  # the server's drain is over; the turns now tell their client so
        finally:
            expiry.cancel()
            self._guard.stop()
            for task in (self._reader, *self._turns):
                task.cancel(None if self._is_connected else HUNG_UP)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FAREWELL_SECONDS):
                    await asyncio.wait([self._reader, *self._turns])
                    await self._say_goodbye()
            self._shared.lanes.close()
            del self._socket.scope[DRAIN_HOOK]

    async def _read(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            has_place = asyncio.Event()
            turn = asyncio.create_task(self._serve(message.pop("bytes", None) or message.pop("text", ""), has_place))
            self._turns.add(turn)
            turn.add_done_callback(self._turn_ended)
            await has_place.wait()
        self._is_connected = False

    async def _serve(self, message: bytes | str, has_place: asyncio.Event) -> None:
        await Turn(self._shared).serve(message.encode() if isinstance(message, str) else message, has_place.set)

    def _turn_ended(self, turn: asyncio.Task[None]) -> None:
        self._turns.discard(turn)
        if code := self._shared.close_code:
            self._close_when_idle(code)

    def _close_when_idle(self, code: int) -> None:
        self._shared.close_code = code
        if not self._turns:
            self._reader.cancel()

    def _hang_up(self) -> None:
        self._is_connected = False
        self._reader.cancel()

    async def _write(self, lines: bytes) -> None:
        """A write that fails raises nothing, since `run` is about to stop every turn."""
        self._guard.writes_begun += 1
        try:
            for line in lines.splitlines():
                if self._is_connected:
                    await self._socket.send_text(line.decode())
        except WebSocketDisconnect:
            self._hang_up()
        finally:
            self._guard.writes_ended += 1

    async def _say_goodbye(self) -> None:
        code = self._shared.close_code or status.WS_1012_SERVICE_RESTART
        if code == status.WS_1000_NORMAL_CLOSURE:
            await self._write(error_message(connection_limit_reached(), None, {}))
        if self._is_connected:
            with contextlib.suppress(WebSocketDisconnect):
                await self._socket.close(code)
