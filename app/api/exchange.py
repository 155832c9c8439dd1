"""The dependency that every route with a key takes: who is calling, what they sent, and the services to serve it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, TypeVar

from fastapi import Depends, Request

from app.api.bodies import BodyShare, read_json
from app.api.replies import while_connected
from app.auth import Permission
from app.observing import note_caller
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert
from app.protocol.usage import Caller
from app.services import Services

T = TypeVar("T")

_SESSION_HEADERS = ("x-session-affinity", "x-multi-turn-session-id", "x-claude-code-session-id")


class Exchange:
    def __init__(self, request: Request, services: Services, caller: Caller, share: BodyShare) -> None:
        self.request, self.services, self.caller, self._share = request, services, caller, share
        self.adjustments = request.scope["adjustments"] = Adjustments(strict=services.settings.strict)

    async def body(self, if_empty: Json | None = None) -> Json:
        return await read_json(self.request, self._share, if_empty)

    def while_connected(self, work: Awaitable[T]) -> Awaitable[T]:
        return while_connected(self.request.receive, work)

    def query(self, shape: type[T]) -> T:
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
        with state.admission.of(caller.key_id), state.body_budget.share(caller.project) as share:
            yield Exchange(request, state.services, caller, share)

    return admit


ApiExchange = Annotated[Exchange, Depends(_admitted("call"))]
AuditExchange = Annotated[Exchange, Depends(_admitted("audit"))]
