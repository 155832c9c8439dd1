"""Erasure, in two steps at one address: GET shows what would go, and POST erases it."""

from starlette.responses import Response

from app.audit.results import Selection
from app.console.page_context import PageContext, SignedIn
from app.errors import InvalidRequest
from app.protocol.codec import convert

_TARGETS = ("response", "thread", "user")


async def erase(context: SignedIn) -> Response:
    selection = _selection(context)
    erasure = await context.audit.erase(context.auditor, selection, dry_run=context.request.method != "POST")
    return await context.page("erase.html", selection=selection, erasure=erasure)


def _selection(context: PageContext) -> Selection:
    targets = {name: value for name in _TARGETS if (value := context.query(name))}
    if len(targets) != 1:
        raise InvalidRequest("Name one response, thread or user to erase. `smriti erase` can erase a whole project.")
    return convert({"project": context.query("project") or None, **targets}, Selection)
