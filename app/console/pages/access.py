"""The access log."""

from collections import Counter

from msgspec import structs
from starlette.responses import Response

from app.audit.scope import ACTIONS
from app.audit.service import MAX_COUNTED
from app.console.criteria import Criteria
from app.console.page_context import PageContext, SignedIn
from app.console.paging import pager
from app.errors import InvalidRequest
from app.store.records import Access, LogFilters, Page

_FIELDS = ("user", "action", "key", "project", "since", "until")
# Each visit to the list of threads makes an entry, and those would bury the rest.
_ACTIONS_MEANT = {"": tuple(action for action in ACTIONS if action != "list"), "all": ()}


async def access_log(context: SignedIn) -> Response:
    audit, auditor, query = context.audit, context.auditor, {name: context.query(name) for name in _FIELDS}
    found, counts, problem = Page[Access]([]), Counter[str](), None
    try:
        filters = await _filters(context, query)
        found = await audit.access_log(auditor, filters, context.query("cursor") or None)
        counts = await audit.access_counts(auditor, structs.replace(filters, actions=()))
    except InvalidRequest as error:
        problem = error.message
    return await context.page(
        "access.html",
        problem=problem,
        query=query,
        found=found,
        counts=counts,
        is_count_cut=counts.total() == MAX_COUNTED,
        pager=pager(context, "/access", query, found.next_cursor),
        actions=ACTIONS,
        keys=await audit.key_labels(auditor),
        projects=await audit.projects(auditor),
    )


async def _filters(context: PageContext, query: dict[str, str]) -> LogFilters:
    project, times = query["project"] or None, Criteria.of(context).filters(context.zone)
    return LogFilters(
        project=project,
        user=await context.audit.user_meant(context.auditor, project, query["user"]) or None,
        actions=_ACTIONS_MEANT.get(query["action"], (query["action"],)),
        actor=query["key"] or None,
        since=times.since,
        until=times.until,
    )
