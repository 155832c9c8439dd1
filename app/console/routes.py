"""Which path shows which page, and the one place where sessions are checked and errors become pages."""

import time
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router

from app import logs
from app.console import erasing, exporting, guards, reports, signing_in, threads
from app.console.page_context import Console, PageContext
from app.console.rendering import ROOT, redirect, render, static_file
from app.console.sessions import Session
from app.errors import Forbidden, NotFound, Unauthorized, as_api_error
from app.observing import new_request_id, record_request

Handler = Callable[[Console, Request], Awaitable[Response]]
Page = Callable[[PageContext], Awaitable[Response]]


def console_route() -> Route:
    """One route for the whole console, so that an API call is matched against one more pattern only."""
    pages = [
        _route("", _signed_in(threads.find)),
        _route("/", _home),
        _route("/threads/{id}", _signed_in(threads.transcript)),
        _route("/turns/{id}", _signed_in(threads.turn)),
        _route("/usage", _signed_in(reports.usage)),
        _route("/access", _signed_in(reports.access_log)),
        _route("/export", _signed_in(exporting.export)),
        _route("/erase", _signed_in(erasing.erase), "GET", "POST"),
        _route("/sign-in", signing_in.sign_in, "GET", "POST"),
        _route("/sign-out", _signed_in(signing_in.sign_out), "POST"),
        _route("/static/{name}", _static),
        _route("{unknown:path}", _signed_in(_no_page)),
    ]
    return Route(ROOT + "{page:path}", Router(pages))


def _route(path: str, handler: Handler, *methods: str) -> Route:
    async def endpoint(request: Request) -> Response:
        started, request.state.id, request.state.error_code = time.perf_counter(), new_request_id(), None
        logs.request_id.set(request.state.id)
        try:
            response = await handler(request.state.console, request)
        except Exception as cause:
            response = await _error_page(request, cause, session=None)
        for name, value in guards.HEADERS.items():
            response.headers.setdefault(name, value)
        response.headers["x-request-id"] = request.state.id
        seconds = time.perf_counter() - started
        record_request(request.method, ROOT + path, response.status_code, request.state.error_code, seconds)
        return response

    return Route(ROOT + path, endpoint, methods=methods or ["GET"])


def _signed_in(page: Page) -> Handler:
    async def handler(console: Console, request: Request) -> Response:
        try:
            session = await console.sessions.resume(request.cookies.get(signing_in.COOKIE, ""))
        except Unauthorized:
            return signing_in.ask_to_sign_in(request)
        try:
            if request.method == "POST" and not session.sent(await guards.read_form(request)):
                raise Forbidden("This form is from another session, so nothing was done. Open the page again.")
            return await page(PageContext(console, request, session))
        except Exception as cause:
            return await _error_page(request, cause, session)

    return handler


async def _error_page(request: Request, cause: Exception, session: Session | None) -> Response:
    if isinstance(cause, ClientDisconnect):  # nobody is left to read it, and it is no fault to log
        return Response(status_code=400)
    error = as_api_error(cause, request.state.id)
    request.state.error_code = error.code
    return await render("error.html", error.status, session=session, error=error)


async def _home(console: Console, request: Request) -> Response:
    return redirect(ROOT)


async def _static(console: Console, request: Request) -> Response:
    return static_file(request.path_params["name"])


async def _no_page(context: PageContext) -> Response:
    raise NotFound("The console has no such page.")
