"""Health, metrics and the API's own reference."""

import asyncio

from fastapi import APIRouter, Request, Response

from app import metrics
from app.api.reference.document import document
from app.api.reference.notation import described, record, schema, word
from app.api.reference.page import render
from app.api.replies import JsonReply
from app.protocol.codec import Json

router = APIRouter(tags=["Operations"])

_OK = record(status=word("ok"))
_PAGE_POLICY = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src 'self'; frame-ancestors 'none'"


@router.get("/healthz", openapi_extra=described(_OK, needs_key=False))
async def alive() -> Response:
    """Whether the process runs."""
    return JsonReply({"status": "ok"})


@router.get("/readyz", openapi_extra=described(_OK, needs_key=False))
async def ready(request: Request) -> Response:
    """Whether the database answers too."""
    await request.app.state.services.store.check()
    return JsonReply({"status": "ok"})


@router.get("/metrics", openapi_extra=described(text_types=["text/plain"]))
async def prometheus_metrics(request: Request) -> Response:
    """Prometheus metrics, for a `metrics` or `admin` key, or Sarvam's."""
    services = request.app.state.services
    await services.authenticator.by_headers(request.headers, "metrics")
    return Response(metrics.exposition(await services.upstream.limits.standings()), media_type=metrics.CONTENT_TYPE)


@router.get("/openapi.json", openapi_extra=described(schema(Json), needs_key=False))
async def openapi(request: Request) -> Response:
    """This reference, as OpenAPI 3.1."""
    return JsonReply(await asyncio.to_thread(document, request.app))


@router.get("/docs", openapi_extra=described(text_types=["text/html"], needs_key=False))
async def docs(request: Request) -> Response:
    """This reference, as a page."""
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else request.url.scheme
    html = await asyncio.to_thread(lambda: render(document(request.app), f"{scheme}://{request.url.netloc}"))
    return Response(html, media_type="text/html", headers={"content-security-policy": _PAGE_POLICY})
