"""Which path runs which handler, and the one place where a handler's result or error becomes a reply."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from app import logs, metrics
from app.api import audit, chat, conversations, models, reference, responses
from app.api.exchange import Exchange
from app.api.gateway import Gateway
from app.auth import key_in
from app.errors import InvalidRequest, NotFound, as_api_error
from app.observing import record_request
from app.protocol.codec import Json
from app.protocol.usage import Caller

Handler = Callable[[Gateway, Caller, Exchange], Awaitable[Json | None]]
"""Gives the reply's body, or None if it has streamed one."""
Action = Callable[[Gateway, Exchange], Awaitable[Json | bytes | None]]

# LangChain forms the last one by adding /v1 to a FIREWORKS_API_BASE that other clients need to end in /v1.
PREFIXES = ("/v1", "/inference/v1", "/inference/v1/v1")


def _refusing(message: str) -> Handler:
    async def refuse(gateway: Gateway, caller: Caller, exchange: Exchange) -> Json:
        raise InvalidRequest(message, code="unsupported_route")

    return refuse


def _not_on_sarvam(what: str, way_out: str) -> Handler:
    return _refusing(f"This route is not supported: Sarvam has no counterpart of {what}. {way_out}")


_API: dict[str, dict[str, Handler]] = {
    "/responses": {"POST": responses.create, "GET": responses.list_responses},
    "/chat/completions": {"POST": chat.create},
    "/responses/compact": {
        "POST": _refusing('Compaction is not supported. Send `truncation: "auto"` to drop old turns.')
    },
    "/responses/input_tokens": {"POST": responses.count_tokens},
    "/responses/{response_id}": {"GET": responses.retrieve, "DELETE": responses.delete},
    "/responses/{response_id}/input_items": {"GET": responses.list_input_items},
    "/responses/{response_id}/cancel": {"POST": responses.cancel},
    "/conversations": {"POST": conversations.create},
    "/conversations/{conversation_id}": {
        "GET": conversations.retrieve,
        "POST": conversations.update,
        "DELETE": conversations.delete,
    },
    "/conversations/{conversation_id}/items": {"POST": conversations.add_items, "GET": conversations.list_items},
    "/conversations/{conversation_id}/items/{item_id}": {
        "GET": conversations.retrieve_item,
        "DELETE": conversations.delete_item,
    },
    "/models": {"GET": models.list_models},
    "/models/{model:path}": {"GET": models.retrieve},
    "/completions": {"POST": _not_on_sarvam("text completion without a chat template", "Use /chat/completions.")},
    "/messages": {"POST": _not_on_sarvam("the Anthropic Messages API", "Use /chat/completions or /responses.")},
    "/embeddings": {"POST": _not_on_sarvam("Fireworks' embedding models", "Another model needs a new index.")},
    "/rerank": {"POST": _not_on_sarvam("reranking", "Keep that call with another provider.")},
    "/audio/{rest:path}": {"POST": _not_on_sarvam("Fireworks' audio routes", "Sarvam has a speech API of its own.")},
    "/workflows/{rest:path}": {"POST": _not_on_sarvam("image generation", "Keep that call with another provider.")},
    "/image_generation/{rest:path}": {
        "POST": _not_on_sarvam("image generation", "Keep that call with another provider.")
    },
    "/accounts/{rest:path}": dict.fromkeys(
        ("GET", "POST", "PATCH", "DELETE"), _not_on_sarvam("Fireworks' account API", "GET /models lists the models.")
    ),
}

_AUDIT_API: dict[str, dict[str, Handler]] = {
    "/audit/projects": {"GET": audit.projects},
    "/audit/threads": {"GET": audit.threads},
    "/audit/threads/{id}": {"GET": audit.transcript},
    "/audit/search": {"GET": audit.search},
    "/audit/responses/{id}/calls/{number}": {"GET": audit.sent_request},
    "/audit/usage": {"GET": audit.usage},
    "/audit/export": {"GET": audit.export},
    "/audit/erase": {"POST": audit.erase},
    "/audit/log": {"GET": audit.access_log},
}


class _Anything(PathConvertor):
    regex = "(?s:.*)"  # `path` stops at a line break


register_url_convertor("anything", _Anything())


class _Endpoint:
    """An ASGI application for one path."""

    def __init__(self, route: str, action: Action) -> None:
        self._route, self._action = route, action

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway: Gateway = scope["state"]["gateway"]
        exchange, started, code = Exchange(scope, receive, send, strict=gateway.strict), time.perf_counter(), None
        logs.request_id.set(exchange.request_id)
        try:
            await exchange.reply(await self._action(gateway, exchange))
        except ClientDisconnect:
            pass
        except (Exception, asyncio.CancelledError) as cause:
            error = as_api_error(cause, exchange.request_id)
            code = error.code
            await exchange.refuse(error)
        record_request(scope["method"], self._route, exchange.status, code, time.perf_counter() - started)


def _caller(gateway: Gateway, headers: Headers) -> Awaitable[Caller]:
    return gateway.authenticator.by_key(key_in(headers), "call")


def _auditor(gateway: Gateway, headers: Headers) -> Awaitable[Caller]:
    return gateway.authenticator.by_key(key_in(headers), "audit")


def _authenticated(
    handlers: dict[str, Handler], identify: Callable[[Gateway, Headers], Awaitable[Caller]] = _caller
) -> Action:
    async def act(gateway: Gateway, exchange: Exchange) -> Json | None:
        caller = await identify(gateway, exchange.request.headers)  # before any of the body is read
        if (handler := handlers.get(exchange.request.method)) is None:
            allowed = ", ".join(handlers)
            raise InvalidRequest(f"This path takes only {allowed}.", status=405, headers={"allow": allowed})
        with gateway.admission.of(caller.key_id):
            return await handler(gateway, caller, exchange)

    return act


async def _alive(gateway: Gateway, exchange: Exchange) -> Json:
    return {"status": "ok"}


async def _ready(gateway: Gateway, exchange: Exchange) -> Json:
    await gateway.store.check()
    return {"status": "ok"}


async def _metrics(gateway: Gateway, exchange: Exchange) -> bytes:
    await gateway.authenticator.by_key(key_in(exchange.request.headers), "metrics")
    exchange.headers["content-type"] = metrics.CONTENT_TYPE
    return metrics.exposition()


async def _no_route(gateway: Gateway, exchange: Exchange) -> Json:
    raise NotFound(
        f"Nothing is at {exchange.request.scope['path']}. A client's base URL ends in /inference/v1 or /v1.",
        code="unknown_route",
    )


def routes() -> list[Route]:
    own: dict[str, Action] = {"/healthz": _alive, "/readyz": _ready, "/metrics": _metrics}
    own |= {"/openapi.json": reference.openapi, "/docs": reference.docs, "/{path:anything}": _no_route}
    return [
        *(Route(prefix + path, _Endpoint(path, _authenticated(_API[path]))) for path in _API for prefix in PREFIXES),
        *(Route(path, _Endpoint(path, _authenticated(_AUDIT_API[path], _auditor))) for path in _AUDIT_API),
        *(Route(path, _Endpoint(path, action)) for path, action in own.items()),
    ]
