"""The dependency that every route with a key takes: who is calling, what they sent, and the services to serve it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, Self

from fastapi import Depends, Request
from starlette.requests import HTTPConnection

from app.api.admission import Admission
from app.api.bodies import HEADERS, BodyShare, parse_json, read_body
from app.api.replies import while_connected
from app.auth import Permission
from app.errors import ApiError
from app.observing import note_caller, route_of
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert
from app.protocol.usage import Caller
from app.report.noting import note_request
from app.services import Services

_SESSION_HEADERS = ("x-session-affinity", "x-multi-turn-session-id", "x-claude-code-session-id")


class Exchange[Connection: HTTPConnection = Request]:
    """One call: an HTTP request, or a turn on a WebSocket. `with exchange:` notes for the report how it ended."""

    def __init__(self, request: Connection, caller: Caller, permission: Permission = "call") -> None:
        state = request.app.state
        self.request, self.caller, self._permission = request, caller, permission
        self.services: Services = state.services
        self.adjustments = Adjustments(strict=self.services.settings.strict)
        self._share = BodyShare(state.body_budget, caller.project)
        self._model: object = None
        note_caller(caller.project, caller.key_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._share.release()
        if self._permission == "call":
            route, activity = route_of(self.request.scope), self.services.store.keys.activity
            refusal = error if isinstance(error, ApiError) else None
            note_request(activity, self.caller, route, self._model, self.adjustments, refusal)

    def admitted(self) -> Admission:
        """`with exchange.admitted():` holds one of the worker's places."""
        admission: Admission = self.request.app.state.admission
        return admission.of(self.caller.key_id)

    async def body(self: Exchange[Request], if_empty: Json | None = None) -> Json:
        """As a JSON object, whatever its content type says: curl's default is a form."""
        data = await read_body(self.request, self._share)
        return if_empty if not data and if_empty is not None else await self.parse(data)

    async def parse(self, data: bytes) -> Json:
        body = await parse_json(data, self._share)
        self._model = body.get("model")
        return body

    def while_connected[T](self: Exchange[Request], work: Awaitable[T]) -> Awaitable[T]:
        return while_connected(self.request.receive, work)

    def query[T](self, shape: type[T]) -> T:
        return convert({name: value for name, value in self.request.query_params.items() if value}, shape)

    @property
    def session(self) -> str | None:
        """The client's name for calls that share a prompt prefix."""
        return next(filter(None, map(self.request.scope[HEADERS].get, _SESSION_HEADERS)), None)


async def open_exchange(request: Request, permission: Permission) -> Exchange:
    caller = await request.app.state.services.authenticator.by_headers(request.scope[HEADERS], permission)
    exchange = Exchange(request, caller, permission)
    request.scope["adjustments"] = exchange.adjustments
    return exchange


def _admitted(permission: Permission) -> Callable[[Request], AsyncIterator[Exchange]]:
    async def admit(request: Request) -> AsyncIterator[Exchange]:
        """Runs before any of the body is read, and ends once the reply has been sent."""
        with await open_exchange(request, permission) as exchange, exchange.admitted():
            yield exchange

    return admit


ApiExchange = Annotated[Exchange, Depends(_admitted("call"))]
AuditExchange = Annotated[Exchange, Depends(_admitted("audit"))]
