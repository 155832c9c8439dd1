"""The routes under `/messages`: Anthropic's API, with its own shape of errors."""

from collections.abc import Sequence

from fastapi import APIRouter, Request, Response

from app import logs
from app.api.exchange import ApiExchange, Exchange
from app.api.reference.notation import EXAMPLE_MODEL, described, record, ref
from app.api.replies import EventsReply, JsonReply
from app.encoders.messages import MessagesEncoder, error_body, error_frame
from app.encoders.stream import EventStream, Write
from app.errors import ApiError
from app.messages.reply import MessageReply
from app.messages.request import MessagesRequest, read
from app.protocol.codec import invalid
from app.protocol.messages import MessageEvent

_REQUEST = ref("MessagesRequest")
_ERRORS = {"description": "An error", "content": {"application/json": {"schema": ref("MessagesError")}}}
_QUESTION = {"model": EXAMPLE_MODEL, "messages": [{"role": "user", "content": "Name a river in India."}]}
_CREATE = described(ref("MessagesReply"), _REQUEST, event="MessagesEvent", example=_QUESTION | {"max_tokens": 256})

router = APIRouter(prefix="/messages", tags=["Messages"], responses={"default": _ERRORS})


@router.post("", openapi_extra=_CREATE)
async def create(exchange: ApiExchange) -> Response:
    """Create a message. Its content is stored only if the project sets `record_chat`."""
    request = read(await exchange.body(), MessagesRequest, "", exchange.adjustments)
    if request.max_tokens is None:
        raise invalid("max_tokens", "this field is required")
    reply, events = await _prepare(exchange, request), list[MessageEvent]()
    encoder = MessagesEncoder(reply.id, lambda: reply.completion.model_shown)

    async def stream(write: Write) -> None:
        with EventStream(encoder, write, exchange.services.settings.keep_alive_seconds) as send:
            await reply.run(send)

    async def collect(batch: Sequence[MessageEvent]) -> None:
        events.extend(batch)

    if request.stream:
        answer: Response = EventsReply(stream, error_frame)
    else:
        await exchange.while_connected(reply.run(collect))
        answer = JsonReply(encoder.whole(events))
    answer.headers["request-id"] = logs.request_id.get() or ""
    return answer


@router.post("/count_tokens", openapi_extra=described(record(input_tokens=int), _REQUEST, example=_QUESTION))
async def count_tokens(exchange: ApiExchange) -> Response:
    """Estimate a request's input tokens."""
    request = read(await exchange.body(), MessagesRequest, "", exchange.adjustments)
    reply = await _prepare(exchange, request, will_run=False)
    return JsonReply({"input_tokens": reply.completion.estimate_input_tokens()})


async def error_reply(request: Request, error: ApiError) -> Response:
    request_id, status = logs.request_id.get() or "", 400 if error.status == 422 else error.status
    return JsonReply(error_body(error) | {"request_id": request_id}, status, error.headers | {"request-id": request_id})


async def _prepare(exchange: Exchange, request: MessagesRequest, will_run: bool = True) -> MessageReply:
    services, caller = exchange.services, exchange.caller
    seal = await services.store.seal(caller.project)
    preparing = services.messages.prepare(caller, request, seal, exchange.session, exchange.adjustments, will_run)
    return await exchange.while_connected(preparing)
