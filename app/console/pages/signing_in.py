"""Signing in and out."""

from starlette.requests import Request
from starlette.responses import Response

from app.console.guards import is_behind_tls, read_form
from app.console.page_context import SignedIn
from app.console.rendering import ROOT, address_of, link, own_address, redirect, render
from app.console.sessions import COOKIE, LIFETIME_SECONDS, Sessions
from app.errors import Forbidden, StoreError, Unauthorized

_UNRECORDED = (
    "This browser is signed out, but the database could not record that. "
    "If anyone copied the session's cookie, it works until it expires or its key is revoked."
)


async def sign_in(request: Request) -> Response:
    if request.method != "POST":
        return await render(
            request, "sign_in.html", problem=_UNRECORDED if "unrecorded" in request.query_params else None
        )
    form = await read_form(request)
    try:
        cookie = await Sessions(request.app.state.services).begin(form.get("key", "").strip())
    except (Unauthorized, Forbidden) as error:
        return await render(request, "sign_in.html", error.status, problem=error.message)
    wanted = own_address(request.query_params.get("next", ""))
    return _with_cookie(redirect(wanted or ROOT), request, cookie, LIFETIME_SECONDS)


async def sign_out(context: SignedIn) -> Response:
    try:
        await Sessions(context.services).end(context.session)
    except StoreError:
        reply = redirect(link("/sign-in", unrecorded=1))
    else:
        reply = redirect(link("/sign-in"))
    return _with_cookie(reply, context.request, "", 0)


def ask_to_sign_in(request: Request) -> Response:
    """The reader comes back to the page that they asked for. A form is not sent again for them."""
    wanted = address_of(request)
    return redirect(link("/sign-in", next=wanted if request.method == "GET" and wanted != ROOT else None))


def _with_cookie(response: Response, request: Request, value: str, seconds: int) -> Response:
    # Lax, so that a link from a ticket or a chat opens the page that it names.
    response.set_cookie(COOKIE, value, seconds, path=ROOT, secure=is_behind_tls(request), httponly=True, samesite="lax")
    return response
