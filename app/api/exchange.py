"""The dependency that every route with a key takes: who is calling, what they sent, and the services to serve it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request

from app.api.bodies import BodyShare, read_json
from app.api.replies import while_connected
from app.auth import Permission
from app.errors import ApiError
from app.observing import note_caller
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert
from app.protocol.usage import Caller
from app.report.noting import note_request
from app.services import Services

_SESSION_HEADERS = ("x-session-affinity", "x-multi-turn-session-id", "x-claude-code-session-id")


class Exchange:
    def __init__(self, request: Request, services: Services, caller: Caller, share: BodyShare) -> None:
        self.request, self.services, self.caller, self._share = request, services, caller, share
        self.adjustments = request.scope["adjustments"] = Adjustments(strict=services.settings.strict)
        self._model: object = None

    async def body(self, if_empty: Json | None = None) -> Json:
        body = await read_json(self.request, self._share, if_empty)
        self._model = body.get("model")
        return body

    def note_for_report(self, error: ApiError | None) -> None:
        route, activity = self.request.scope["route"].path, self.services.store.keys.activity
        note_request(activity, self.caller, route, self._model, self.adjustments, error)

    def while_connected[T](self, work: Awaitable[T]) -> Awaitable[T]:
        return while_connected(self.request.receive, work)

    def query[T](self, shape: type[T]) -> T:
        return convert({name: value for name, value in self.request.query_params.items() if value}, shape)

    @property
    def session(self) -> str | None:
        """The client's name for calls that share a prompt prefix."""
        return next(filter(None, map(self.request.headers.get, _SESSION_HEADERS)), None)


def _admitted(permission: Permission) -> Callable[[Request], AsyncIterator[Exchange]]:
    async def admit(request: Request) -> AsyncIterator[Exchange]:
        """Runs before any of the body is read, and holds one of the worker's places until the reply has been sent."""
        state = request.app.state
        caller = await state.services.authenticator.by_headers(request.headers, permission)
        note_caller(caller.project, caller.key_id)
        with state.body_budget.share(caller.project) as share:
            exchange, refusal = Exchange(request, state.services, caller, share), None
            try:
                with state.admission.of(caller.key_id):
                    yield exchange
            except ApiError as error:
                refusal = error
                raise
            finally:
                if permission == "call":
                    exchange.note_for_report(refusal)

    return admit


ApiExchange = Annotated[Exchange, Depends(_admitted("call"))]
AuditExchange = Annotated[Exchange, Depends(_admitted("audit"))]
