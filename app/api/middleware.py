"""What every request goes through: it gets an id, any error becomes a reply, and it is logged and counted."""

import asyncio
import contextlib
import re
import time
from collections.abc import Awaitable, Callable, Mapping

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import logs
from app.api.bodies import HEADERS
from app.api.replies import error_reply
from app.errors import ApiError, InvalidRequest, NotFound, as_api_error
from app.observing import note_caller, record_request, route_of, start_request
from app.protocol import adjustments
from app.protocol.arrival import note_arrival
from app.protocol.codec import invalid
from app.protocol.ids import new_id
from app.protocol.usage import as_label
from app.report.noting import note_request
from app.services import Services
from app.store.keys import Refusal

ErrorReply = Callable[[Request, ApiError], Awaitable[Response]]

HUNG_UP_STATUS = 499  # as nginx logs it

# LangChain adds /v1 to a base URL that other clients need to end in /v1, and some clients keep its last slash.
_INFERENCE_PREFIX = re.compile(r"^/+(?:inference/+)?(?:v1/+){1,2}")


def begin_request(scope: Scope) -> str:
    """Gives the request that this task serves its id, and its place in time."""
    logs.request_id.set(request_id := new_id("req_"))
    note_arrival()
    # Each look-up of an absent name in Starlette's own headers raises and catches an exception.
    scope[HEADERS] = {name.decode("latin-1"): value.decode("latin-1") for name, value in reversed(scope["headers"])}
    start_request(scope[HEADERS])
    return request_id


def end_request(scope: Scope, status: int, code: str | None, seconds: float) -> None:
    record_request(scope.get("method", "WEBSOCKET"), route_of(scope), status, code, seconds)
    if code and (facts := logs.request_facts.get()) and facts.project and facts.key_id:
        ids = facts.project, facts.key_id, logs.request_id.get() or "", as_label(facts.client_request_id)
        refusal = Refusal(*ids, int(time.time()), route_of(scope), status, as_label(code) or "")
        scope["app"].state.services.store.keys.activity.note_refusal(refusal)


class RequestMiddleware:
    """`error_replies` gives, by path prefix, the parts of the site whose errors have a form of their own."""

    def __init__(self, app: ASGIApp, error_replies: Mapping[str, ErrorReply]) -> None:
        self._app, self._error_replies = app, error_replies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scope["path"] = _INFERENCE_PREFIX.sub("/v1/", scope["path"])
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status, code = time.perf_counter(), HUNG_UP_STATUS, None
        request_id = begin_request(scope)

        def send_with_headers(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = headers = [*message["headers"], (b"x-request-id", request_id.encode())]
                if adjusted := str(scope.get("adjustments", "")):
                    headers.append((adjustments.HEADER.encode(), adjusted.encode()))
            return send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except (Exception, asyncio.CancelledError) as cause:
            error = as_api_error(cause, request_id)
            if status == HUNG_UP_STATUS:
                await (await self._reply_to(Request(scope), error))(scope, receive, send_with_headers)
            else:
                status = error.status
            code = error.code
        end_request(scope, status, code, time.perf_counter() - started)

    def _reply_to(self, request: Request, error: ApiError) -> Awaitable[Response]:
        own = (reply for prefix, reply in self._error_replies.items() if request.scope["path"].startswith(prefix))
        return next(own, error_reply)(request, error)


class InferenceCors(CORSMiddleware):
    """Lets pages of these origins call the inference routes. The console and the audit API stay closed to them."""

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        shown = ["x-request-id", "request-id", "retry-after", "x-should-retry", adjustments.HEADER]
        super().__init__(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=shown)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_inference = _INFERENCE_PREFIX.match(scope.get("path", ""))
        await (super().__call__ if is_inference else self.app)(scope, receive, send)


async def raise_as_api_error(request: Request, error: Exception) -> Response:
    """Hands FastAPI's own refusals to the middleware."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        raise invalid(str(first["loc"][-1]), first["msg"].lower())
    if isinstance(error, HTTPException) and error.status_code == 405:
        raise InvalidRequest(f"This path does not take {request.method}.", status=405, headers=error.headers)
    problem = f"Nothing is at {request.scope['path']}. A client's base URL ends in /inference/v1 or /v1."
    await _report_unknown_route(request, refusal := NotFound(problem, code="unknown_route"))
    raise refusal


async def _report_unknown_route(request: Request, refusal: NotFound) -> None:
    """By the first part of its path alone, since the rest may hold a client's ids."""
    services: Services = request.app.state.services
    if route := re.match(r"/v1(/[^/]*)", request.scope["path"]):
        with contextlib.suppress(ApiError):
            caller = await services.authenticator.by_headers(request.headers, "call")
            note_caller(caller.project, caller.key_id)
            note_request(services.store.keys.activity, caller, route[1], None, adjustments.Adjustments(), refusal)
