"""`POST /chat/completions`."""

from fastapi import APIRouter, Response

from app.api.exchange import ApiExchange
from app.api.reference.notation import EXAMPLE_MODEL, described, ref
from app.api.replies import EventsReply, JsonReply, while_connected
from app.encoders.chat import ChatEncoder, perf_metrics
from app.encoders.stream import EventStream, Write
from app.protocol.codec import encode

router = APIRouter(tags=["Chat"])

_EXAMPLE = {"model": EXAMPLE_MODEL, "messages": [{"role": "user", "content": "Name a river in India."}]}
_DESCRIBED = described(ref("ChatCompletion"), ref("ChatRequest"), event="ChatChunk", example=_EXAMPLE)


@router.post("/chat/completions", openapi_extra=_DESCRIBED)
async def create(exchange: ApiExchange) -> Response:
    """Create a chat completion. Its content is stored only if the project sets `record_chat`."""
    services, body = exchange.services, await exchange.body()
    completion = await services.chat.prepare(exchange.caller, body, exchange.session, exchange.adjustments)
    request, response = completion.plan.request, completion.response
    encoder = ChatEncoder(
        {"id": response.id, "created": response.created_at, "model": request.model},
        request.n,
        legacy_logprobs=not isinstance(request.logprobs, bool),
        usage_apart=bool(request.stream_options and request.stream_options.include_usage),
        with_metrics=request.perf_metrics_in_response,
    )

    async def stream(write: Write) -> None:
        with EventStream(encoder, write, services.settings.keep_alive_seconds) as send:
            await completion.run(send)

    if request.stream:
        return EventsReply(stream)
    totals = await while_connected(exchange.request.receive, completion.run(None))
    headers = {f"fireworks-{name}": str(value) for name, value in perf_metrics(totals).items()}
    headers["fireworks-sampling-options"] = encode(completion.sampling_options()).decode()
    return JsonReply(encoder.whole(completion.choices, totals), headers=headers)
