"""What a page is given."""

from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from app.audit.service import Audit
from app.console.rendering import render
from app.console.sessions import Session, Sessions
from app.protocol.usage import Caller
from app.upstream.catalog import Catalog


@dataclass(frozen=True, slots=True)
class Console:
    """The parts of a running gateway that the console uses."""

    audit: Audit
    catalog: Catalog
    sessions: Sessions


@dataclass(frozen=True, slots=True)
class PageContext:
    """One request from someone who is signed in."""

    console: Console
    request: Request
    session: Session

    @property
    def audit(self) -> Audit:
        return self.console.audit

    @property
    def auditor(self) -> Caller:
        return self.session.auditor

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    async def page(self, template: str, **context: object) -> Response:
        return await render(template, 200, session=self.session, **context)
