"""Erasure: GET shows what would go, and POST erases it and leads to the receipt."""

import hashlib
import secrets

from starlette.responses import Response

from app.audit.results import Selection
from app.console.page_context import PageContext, SignedIn
from app.console.rendering import ROOT, address_of, link, redirect
from app.errors import InvalidRequest
from app.protocol.codec import convert, encode

_TARGETS = ("response", "thread", "user")


async def erase(context: SignedIn) -> Response:
    selection, here = _selection(context), address_of(context.request)
    if context.request.method != "POST":
        erasure = await context.audit.erase(context.auditor, selection, dry_run=True)
        return await context.page("erase.html", selection=selection, erasure=erasure, nonce=secrets.token_hex(16))
    erasure = await context.audit.erase(context.auditor, selection, dry_run=False, attempt=_attempt(context, selection))
    reply = redirect(link(f"/receipts/{erasure.receipt}") if erasure.receipt else here)
    # When a cookie changes, Chromium drops the pages that it keeps for the Back button, even with JavaScript off.
    reply.set_cookie("smriti_erased", secrets.token_hex(4), max_age=60, path=ROOT, httponly=True)
    return reply


async def receipt(context: SignedIn) -> Response:
    entry = await context.audit.receipt(context.auditor, context.request.path_params["id"])
    return await context.page("receipt.html", entry=entry)


def _attempt(context: PageContext, selection: Selection) -> str | None:
    """The same for a form that is sent twice. The nonce is stored nowhere, so the hash does not give a name away."""
    nonce = context.form.get("nonce")
    return hashlib.sha256(encode([nonce, context.auditor.key_id, selection])).hexdigest() if nonce else None


def _selection(context: PageContext) -> Selection:
    targets = {name: value for name in _TARGETS if (value := context.query(name))}
    if len(targets) != 1:
        raise InvalidRequest("Name one response, thread or user to erase. `smriti erase` can erase a whole project.")
    return convert({"project": context.query("project") or None, **targets}, Selection)
