"""`POST /chat/completions` and `POST /completions`."""

from fastapi import APIRouter, Response

from app.api.exchange import ApiExchange, Exchange
from app.api.reference.notation import EXAMPLE_MODEL, described, ref
from app.api.replies import EventsReply, JsonReply
from app.chat.completion import Completion
from app.completions.service import TextCompletion, prepare
from app.encoders.chat import ChatEncoder, TextEncoder, perf_metrics
from app.encoders.stream import EventStream, Write
from app.protocol.codec import encode

router = APIRouter(tags=["Chat"])

_QUESTION = "Name a river in India."
_CHAT = {"model": EXAMPLE_MODEL, "messages": [{"role": "user", "content": _QUESTION}]}
_TEXT = {"model": EXAMPLE_MODEL, "prompt": _QUESTION}


@router.post(
    "/chat/completions",
    openapi_extra=described(ref("ChatCompletion"), ref("ChatRequest"), event="ChatChunk", example=_CHAT),
)
async def create_chat(exchange: ApiExchange) -> Response:
    """Create a chat completion. Its content is stored only if the project sets `record_chat`."""
    chat, body = exchange.services.chat, await exchange.body()
    completion = await exchange.while_connected(
        chat.prepare(exchange.caller, body, exchange.session, exchange.adjustments)
    )
    return await _reply(exchange, completion, completion, ChatEncoder, completion.response.id)


@router.post(
    "/completions",
    openapi_extra=described(ref("TextCompletion"), ref("TextRequest"), event="TextCompletion", example=_TEXT),
)
async def create_text(exchange: ApiExchange) -> Response:
    """Create a text completion. Each prompt is sent as chat, so the model answers it and does not continue it."""
    chat, body = exchange.services.chat, await exchange.body()
    text = await exchange.while_connected(prepare(chat, exchange.caller, body, exchange.session, exchange.adjustments))
    return await _reply(exchange, text, text.first, TextEncoder, text.first.response.id.removeprefix("chat"))


async def _reply(
    exchange: Exchange, work: Completion | TextCompletion, first: Completion, form: type[ChatEncoder], reply_id: str
) -> Response:
    request, response = first.plan.request, first.response
    encoder = form(
        lambda: {"id": reply_id, "created": response.created_at, "model": first.model_shown},
        len(work.choices),
        legacy_logprobs=not isinstance(request.logprobs, bool),
        usage_apart=bool(request.stream_options and request.stream_options.include_usage),
        with_metrics=request.perf_metrics_in_response,
    )

    async def stream(write: Write) -> None:
        with EventStream(encoder, write, exchange.services.settings.keep_alive_seconds) as send:
            await work.run(send)

    if request.stream:
        return EventsReply(stream)
    totals = await exchange.while_connected(work.run(None))
    headers = {f"fireworks-{name}": str(value) for name, value in perf_metrics(totals).items()}
    headers["fireworks-sampling-options"] = encode(first.sampling_options()).decode()
    return JsonReply(encoder.whole(work.choices, totals), headers=headers)
