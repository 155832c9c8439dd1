"""One message from the client: checked, queued in its lane, and run as `POST /responses` would run it."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from fastapi import WebSocket, status

from app.api.exchange import Exchange
from app.api.middleware import HUNG_UP_STATUS, begin_request, end_request
from app.api.websocket.lanes import Lane, Lanes, read_lane_name
from app.encoders.stream import EventStream, Write
from app.encoders.websocket import SocketEncoder, error_message
from app.errors import HUNG_UP, InvalidRequest, RateLimited, ShuttingDown, Unauthorized, as_api_error
from app.protocol import adjustments
from app.protocol.codec import Json, convert, encode, invalid
from app.protocol.offload import offloaded
from app.protocol.request import read_request
from app.protocol.usage import Caller

MAX_OPEN_TURNS = 256
TURNS_AT_ONCE = 16


@dataclass(slots=True)
class Shared:
    """What the turns of one connection have in common."""

    socket: WebSocket
    caller: Caller
    lanes: Lanes
    write: Write
    places: asyncio.Semaphore
    open_turns: set[asyncio.Task[None]] = field(default_factory=set)
    close_code: int | None = None
    """Set once the connection is to close, which it does when its open turns have ended."""


class Turn:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._lane_name: str | None = None
        self._request_id = begin_request(shared.socket.scope)
        self._exchange = Exchange(shared.socket, shared.caller)

    async def serve(self, message: bytes, read_next: Callable[[], None]) -> None:
        """`read_next` is called once this message has its place, so that a lane keeps the order of arrival."""
        started, outcome, code = time.perf_counter(), 200, None
        try:
            with self._exchange as exchange:
                try:
                    body = await exchange.parse(message)
                finally:
                    read_next()
                await self._handle(body)
        except (Exception, asyncio.CancelledError) as cause:
            if HUNG_UP in cause.args:
                outcome = HUNG_UP_STATUS
            else:
                error = as_api_error(cause, self._request_id)
                outcome, code = error.status, error.code
                if code == "previous_response_not_found":  # HTTP has 404 for it, but the protocol asks for 400
                    error.status = 400
                await self._shared.write(error_message(error, self._lane_name, self._headers()))
        end_request(self._shared.socket.scope, outcome, code, time.perf_counter() - started)

    async def _handle(self, body: Json) -> None:
        shared, kind = self._shared, body.pop("type", None)
        self._lane_name = read_lane_name(body.pop("stream_id", None))
        if kind == "response.steer":
            return await shared.write(_steering_refusal(body))
        if kind != "response.create":
            raise invalid("type", "expected `response.create`")
        if len(shared.open_turns) > MAX_OPEN_TURNS:
            raise RateLimited(f"A connection may have {MAX_OPEN_TURNS} turns running or waiting.")
        lane = shared.lanes.named(self._lane_name)
        with self._exchange.admitted():
            async with lane.turn, shared.places:
                await self._require_open()
                parent_id, has_failed = body.get("previous_response_id"), True
                try:
                    has_failed = await self._create(lane, body) == "failed"
                finally:
                    if has_failed and parent_id == lane.unstored_id:
                        shared.lanes.forget(lane)

    async def _require_open(self) -> None:
        """The key may have been revoked, or the gateway told to stop, since the connection opened."""
        shared = self._shared
        try:
            if await self._exchange.services.authenticator.by_headers(shared.socket.headers, "call") != shared.caller:
                raise Unauthorized("The key that opened this connection no longer works.")
        except Unauthorized:
            shared.close_code = status.WS_1008_POLICY_VIOLATION
            raise
        if shared.close_code == status.WS_1012_SERVICE_RESTART:
            raise ShuttingDown("The gateway is stopping. Connect again.")
        if shared.close_code:
            raise connection_limit_reached()

    async def _create(self, lane: Lane, body: Json) -> str:
        """Gives the response's status."""
        exchange, lanes = self._exchange, self._shared.lanes
        generate = body.pop("generate", None)
        is_warm_up = generate is not None and not convert(generate, bool, "generate")
        if body.get("background"):
            raise invalid("background", "a background response needs `POST /responses`")
        body.pop("stream_options", None)
        request = await offloaded(read_request, body | {"stream": True}, exchange.adjustments)
        request.is_warm_up, parent = is_warm_up, lanes.unstored_parent(request.options)
        services = exchange.services
        generation = await services.responses.prepare(
            exchange.caller, request, exchange.adjustments, exchange.session, parent
        )
        encoder = SocketEncoder(self._lane_name, self._headers)
        with EventStream(encoder, self._shared.write, services.settings.keep_alive_seconds) as send:
            ended = await (generation.warm_up(send) if is_warm_up else generation.run(send))
        if ended.status != "failed":
            lanes.advance(lane, generation, ended)
        return ended.status

    def _headers(self) -> dict[str, str]:
        adjusted = str(self._exchange.adjustments)
        return {"x-request-id": self._request_id} | ({adjustments.HEADER: adjusted} if adjusted else {})


def connection_limit_reached() -> InvalidRequest:
    problem = "This connection has been open for an hour. Open another."
    return InvalidRequest(problem, code="websocket_connection_limit_reached")


def _steering_refusal(body: Json) -> bytes:
    error = InvalidRequest("Steering is not supported. Send the input as the next turn.", code="steering_not_supported")
    steer = {name: body.get(name) for name in ("previous_response_id", "input")}
    return (
        encode({"type": "response.steer.failed", "sequence_number": 0, "steer": steer, "error": error.wire()}) + b"\n"
    )
