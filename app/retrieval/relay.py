"""What embeddings and reranking share: one metered call, to a model that is named outright."""

from dataclasses import dataclass

import msgspec

from app.errors import ApiError, UpstreamError
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json
from app.protocol.ids import new_id
from app.protocol.usage import Caller, Route, Usage
from app.store.store import Store
from app.upstream.call import Call
from app.upstream.catalog import Model
from app.upstream.client import Upstream
from app.upstream.meter import Meter
from app.upstream.replies import ChatReply

MAX_TEXTS = 2048


@dataclass(frozen=True, slots=True)
class OneCall:
    """It never moves to another model, whose numbers would not be comparable."""

    route: Route
    model: Model
    requested_model: str
    fields: Json

    def next_call(self) -> Call:
        body = {"model": self.model.upstream_id} | {
            name: sent for name, sent in self.fields.items() if sent is not None
        }
        return Call(self.route, self.model, self.requested_model, body)

    def refit(self, refused: Call, error: ApiError) -> bool:
        return False

    def unusable(self, problem: str) -> UpstreamError:
        return UpstreamError(f"{self.model.provider} sent {problem}.", code="upstream_unreadable")


@dataclass(frozen=True, slots=True)
class Relay:
    upstream: Upstream
    store: Store
    caller: Caller
    adjustments: Adjustments

    def model(self, name: str) -> Model | None:
        return self.upstream.catalog.named(name, self.caller.project)

    async def send[Reply: ChatReply](self, call: OneCall, decoder: msgspec.json.Decoder[Reply]) -> tuple[Reply, Json]:
        """Gives the reply, and its usage as Fireworks shows it."""
        meter = Meter(self.upstream, self.caller, self.adjustments, None)
        try:
            reply = await meter.call(call, lambda answer: answer.whole(decoder))
        finally:
            self.store.record_usage(self.caller, new_id(f"{call.route}-"), meter.records())
        return reply, _wire(meter.usage)


def _wire(usage: Usage) -> Json:
    return {"prompt_tokens": usage.input_tokens, "completion_tokens": 0, "total_tokens": usage.input_tokens}
