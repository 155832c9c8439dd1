"""All that is stored of one user."""

from starlette.responses import Response

from app.console.page_context import SignedIn
from app.console.paging import pager
from app.console.rendering import address_of


async def user(context: SignedIn) -> Response:
    audit, auditor, project = context.audit, context.auditor, context.query("project")
    name = await audit.user_meant(auditor, project or None, context.query("user"))
    holdings = await audit.holdings(auditor, project or None, name, context.query("cursor") or None) if name else None
    query = {"user": name, "project": project}
    return await context.page(
        "user.html",
        query=query,
        holdings=holdings,
        here=address_of(context.request),
        pager=pager(context, "/user", query, holdings.page.next_cursor if holdings else None),
        projects=await audit.projects(auditor),
    )
