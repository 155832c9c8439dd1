"""The dependency that every page behind the sign-in takes."""

from dataclasses import dataclass
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Depends, Request, Response

from app.audit.service import Audit
from app.console.guards import read_form
from app.console.rendering import render
from app.console.sessions import COOKIE, Session, Sessions
from app.errors import Forbidden
from app.protocol.usage import Caller
from app.services import Services


@dataclass(frozen=True, slots=True)
class PageContext:
    """One request from someone who is signed in."""

    services: Services
    request: Request
    session: Session
    form: dict[str, str]

    @property
    def audit(self) -> Audit:
        return self.services.audit

    @property
    def auditor(self) -> Caller:
        return self.session.auditor

    @property
    def zone(self) -> ZoneInfo:
        return self.services.settings.time_zone

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    async def page(self, template: str, **context: object) -> Response:
        """A page with a `problem`, which it shows in its form, has the status 400."""
        return await render(self.request, template, 400 if context.get("problem") else 200, **context)


async def _signed_in(request: Request) -> PageContext:
    services = request.app.state.services
    session = request.scope["console_session"] = await Sessions(services).resume(request.cookies.get(COOKIE, ""))
    form = await read_form(request) if request.method == "POST" else {}
    if request.method == "POST" and not session.sent(form):
        raise Forbidden("This form is from another session, so nothing was done. Open the page again.")
    return PageContext(services, request, session, form)


SignedIn = Annotated[PageContext, Depends(_signed_in)]
