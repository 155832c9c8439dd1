"""The list of threads, search, and finding a request by its id."""

from starlette.responses import Response

from app.audit.pasted_ids import pasted_id
from app.audit.results import Hit, ThreadSummary
from app.audit.scope import STATUSES
from app.console.criteria import Criteria
from app.console.page_context import SignedIn
from app.console.paging import pager
from app.console.rendering import address_of, link, redirect
from app.errors import InvalidRequest, NotFound
from app.store.records import Page


async def find(context: SignedIn) -> Response:
    audit, auditor = context.audit, context.auditor
    words, cursor, criteria = context.query("q").strip(), context.query("cursor") or None, Criteria.of(context)
    if stored_id := await audit.locate(auditor, words):
        return redirect(f"{link(f'/threads/{stored_id}', turn=stored_id)}#{stored_id}")
    is_a_requests_id = bool(words and not cursor and await audit.traces(auditor, words))
    if is_a_requests_id and pasted_id(words):  # a client's own id may also be a word that is searched for
        return redirect(link("/requests", id=words))
    found: Page[Hit] | Page[ThreadSummary] = Page[Hit]([])
    problem = None
    try:
        filters = criteria.filters(context.zone)
        found = await (
            audit.search(auditor, words, filters, cursor) if words else audit.threads(auditor, filters, cursor)
        )
    except InvalidRequest as error:
        problem = error.message
    return await context.page(
        "threads.html",
        problem=problem,
        found=found,
        words=words,
        criteria=criteria,
        here=address_of(context.request),
        pager=pager(context, "", criteria.given | {"q": words}, found.next_cursor),
        is_a_requests_id=is_a_requests_id,
        is_a_users_name=bool(words and not problem) and await audit.knows_user(auditor, filters.project, words),
        is_indexing=bool(words or criteria.given) and await audit.is_indexing(),
        projects=await audit.projects(auditor),
        models=context.services.catalog.models,
        statuses=STATUSES,
    )


async def requests(context: SignedIn) -> Response:
    if not (traces := await context.audit.traces(context.auditor, context.query("id"))):
        raise NotFound("No request has this id.")
    return await context.page("requests.html", traces=traces)
