"""Which path shows which page, and how an error becomes one."""

from fastapi import APIRouter, Request, Response

from app.console.page_context import SignedIn
from app.console.pages import (
    access,
    erasing,
    exporting,
    finding,
    keys,
    migration_report,
    reading,
    signing_in,
    usage,
    users,
)
from app.console.rendering import ROOT, redirect, render, static_file
from app.errors import ApiError, NotFound, Unauthorized

__all__ = ["ROOT", "error_page", "router"]

router = APIRouter(prefix=ROOT, include_in_schema=False)
router.add_api_route("", finding.find)
router.add_api_route("/requests", finding.requests)
router.add_api_route("/threads/{id}", reading.transcript)
router.add_api_route("/turns/{id}", reading.turn)
router.add_api_route("/user", users.user)
router.add_api_route("/usage", usage.usage)
router.add_api_route("/access", access.access_log)
router.add_api_route("/report", migration_report.report)
router.add_api_route("/keys", keys.keys, methods=["GET", "POST"])
router.add_api_route("/keys/{key_id}/revoke", keys.revoke, methods=["GET", "POST"])
router.add_api_route("/export", exporting.export)
router.add_api_route("/erase", erasing.erase, methods=["GET", "POST"])
router.add_api_route("/receipts/{id}", erasing.receipt)
router.add_api_route("/sign-in", signing_in.sign_in, methods=["GET", "POST"])
router.add_api_route("/sign-out", signing_in.sign_out, methods=["POST"])
router.add_api_route("/static/{name}", static_file)


@router.get("/")
async def home() -> Response:
    return redirect(ROOT)


@router.get("{unknown:path}")
async def no_page(context: SignedIn) -> Response:
    raise NotFound("The console has no such page.")


async def error_page(request: Request, error: ApiError) -> Response:
    if isinstance(error, Unauthorized):
        return signing_in.ask_to_sign_in(request)
    return await render(request, "error.html", error.status, error=error)
