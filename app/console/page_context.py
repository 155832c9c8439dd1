"""The dependency that every page behind the sign-in takes."""

from dataclasses import dataclass
from typing import Annotated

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

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    async def page(self, template: str, **context: object) -> Response:
        return await render(template, 200, session=self.session, **context)


async def _signed_in(request: Request) -> PageContext:
    services = request.app.state.services
    session = request.scope["console_session"] = await Sessions(services).resume(request.cookies.get(COOKIE, ""))
    form = await read_form(request) if request.method == "POST" else {}
    if request.method == "POST" and not session.sent(form):
        raise Forbidden("This form is from another session, so nothing was done. Open the page again.")
    return PageContext(services, request, session, form)


SignedIn = Annotated[PageContext, Depends(_signed_in)]
