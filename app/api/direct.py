"""A short way to the routes that generate, which carry nearly all calls."""

from collections.abc import Iterable

from fastapi import APIRouter, Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.exchange import open_exchange

GENERATING_PATHS = ("/responses", "/chat/completions", "/messages", "/completions")


class DirectRoutes:
    """Calls those routes' endpoints itself. FastAPI's routing and dependencies would add a fifth to a call's CPU."""

    def __init__(self, app: ASGIApp, prefix: str, routers: Iterable[APIRouter]) -> None:
        routes = [route for router in routers for route in router.routes if isinstance(route, APIRoute)]
        posts = {route.path: route for route in routes if "POST" in (route.methods or ())}
        self._app, self._routes = app, {prefix + path: posts[path] for path in GENERATING_PATHS}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not (route := self._routes.get(scope["path"])):
            await self._app(scope, receive, send)
            return
        scope["route"] = route
        with await open_exchange(Request(scope, receive), "call") as exchange, exchange.admitted():
            reply = await route.endpoint(exchange)
            await reply(scope, receive, send)
