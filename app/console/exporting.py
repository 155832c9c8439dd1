"""Downloads."""

from collections.abc import AsyncIterator

from starlette.responses import Response, StreamingResponse

from app.audit.formats import FORMATS
from app.console.criteria import Criteria
from app.console.guards import HEADERS
from app.console.page_context import SignedIn
from app.errors import InvalidRequest


async def export(context: SignedIn) -> Response:
    if (form := next((name for name in FORMATS if name == context.query("format")), None)) is None:
        raise InvalidRequest(f"The format must be one of: {', '.join(FORMATS)}.")
    thread_id = context.request.query_params.get("thread")
    pieces = context.audit.export(context.auditor, form, Criteria.of(context).filters(), thread_id)
    first = await anext(pieces, b"")  # before the headers leave, so that a refusal can still be a page

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for piece in pieces:
            yield piece

    headers = HEADERS | {"content-disposition": f'attachment; filename="smriti.{FORMATS[form].suffix}"'}
    return StreamingResponse(whole(), media_type=FORMATS[form].media_type, headers=headers)
