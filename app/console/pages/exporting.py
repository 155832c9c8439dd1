"""Downloads."""

from collections.abc import AsyncIterator

from starlette.responses import Response, StreamingResponse

from app.audit.files.formats import FORMATS, download_headers
from app.console.criteria import Criteria
from app.console.guards import HEADERS
from app.console.page_context import SignedIn
from app.errors import InvalidRequest


async def export(context: SignedIn) -> Response:
    if (form := next((name for name in FORMATS if name == context.query("format")), None)) is None:
        raise InvalidRequest(f"The format must be one of: {', '.join(FORMATS)}.")
    filters, thread_id = Criteria.of(context).filters(context.zone), context.request.query_params.get("thread")
    whole_threads = context.query("whole_threads") == "true"
    pieces = context.audit.export(context.auditor, form, filters, thread_id, whole_threads=whole_threads)
    first = await anext(pieces, b"")  # before the headers leave, so that a refusal can still be a page

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for piece in pieces:
            yield piece

    headers = HEADERS | download_headers(form, filters, thread_id, whole_threads, context.zone)
    return StreamingResponse(whole(), headers=headers)
