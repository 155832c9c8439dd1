"""Signing in and out."""

import re

from starlette.requests import Request
from starlette.responses import Response

from app.console.guards import is_behind_tls, read_form
from app.console.page_context import SignedIn
from app.console.rendering import ROOT, link, redirect, render
from app.console.sessions import COOKIE, LIFETIME_SECONDS, Sessions
from app.errors import Forbidden, Unauthorized

_OWN_ADDRESS = re.compile(rf"{ROOT}(?:[/?][!-~]*)?")


async def sign_in(request: Request) -> Response:
    if request.method != "POST":
        return await render("sign_in.html", session=None, problem=None)
    form = await read_form(request)
    try:
        cookie = await Sessions(request.app.state.services).begin(form.get("key", "").strip())
    except (Unauthorized, Forbidden) as error:
        return await render("sign_in.html", error.status, session=None, problem=error.message)
    wanted = request.query_params.get("next", "")
    return _with_cookie(redirect(wanted if _OWN_ADDRESS.fullmatch(wanted) else ROOT), request, cookie, LIFETIME_SECONDS)


async def sign_out(context: SignedIn) -> Response:
    return _with_cookie(redirect(link("/sign-in")), context.request, "", 0)


def ask_to_sign_in(request: Request) -> Response:
    """The reader comes back to the page that they asked for. A form is not sent again for them."""
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    wanted = f"{path}?{query}" if query else path
    return redirect(link("/sign-in", next=wanted if request.method == "GET" and wanted != ROOT else None))


def _with_cookie(response: Response, request: Request, value: str, seconds: int) -> Response:
    # Lax, so that a link from a ticket or a chat opens the page that it names.
    response.set_cookie(COOKIE, value, seconds, path=ROOT, secure=is_behind_tls(request), httponly=True, samesite="lax")
    return response
