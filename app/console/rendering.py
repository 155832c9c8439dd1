"""Turns templates and static files into replies."""

import asyncio
import functools
import re
from importlib import resources
from pathlib import PurePath
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
lazy import jinja2

from app.console.drawing import formats
from app.console.guards import HEADERS
from app.errors import NotFound

ROOT = "/console"

_OWN_ADDRESS = re.compile(rf"{ROOT}(?:[/?][!-~]*)?")
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def link(path: str = "", **query: object) -> str:
    """A console address. Empty values are left out of the query."""
    given = {name: value for name, value in query.items() if value}
    return f"{ROOT}{path}?{urlencode(given)}" if given else ROOT + path


def own_address(address: str) -> str | None:
    """An address from a query, provided that it leads into the console."""
    return address if _OWN_ADDRESS.fullmatch(address) else None


def address_of(request: Request) -> str:
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    return f"{path}?{query}" if query else path


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303, HEADERS)


async def render(request: Request, template: str, status: int = 200, **context: object) -> Response:
    """In a thread, so that a long transcript does not hold up this worker's streams."""
    zone, context["session"] = request.app.state.services.settings.time_zone, request.scope.get("console_session")
    html = await asyncio.to_thread(lambda: _templates(zone).get_template(template).render(context))
    return HTMLResponse(html, status, HEADERS)


async def static_file(name: str) -> Response:
    if (content := _static_files().get(name)) is None:
        raise NotFound("The console has no such file.")
    return Response(content, 200, HEADERS | {"cache-control": "max-age=300"}, _MEDIA_TYPES[PurePath(name).suffix])


@functools.cache
def _static_files() -> dict[str, bytes]:
    files = resources.files(__package__).joinpath("static").iterdir()
    return {file.name: file.read_bytes() for file in files if PurePath(file.name).suffix in _MEDIA_TYPES}


@functools.cache
def _templates(zone: ZoneInfo) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"link": link, "zone": zone}
    templates.filters |= formats.FILTERS | {"moment": functools.partial(formats.moment, zone=zone)}
    templates.tests["safe_image"] = formats.is_safe_image
    return templates
