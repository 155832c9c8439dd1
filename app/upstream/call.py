"""One call to Sarvam: what to send, and what came of it."""

import hashlib
import time
from dataclasses import dataclass, field

from app.protocol.codec import Json, encode
from app.protocol.usage import CallRecord, Route, Usage
from app.upstream.catalog import Model

SAMPLING = frozenset(
    {"temperature", "top_p", "top_k", "min_p", "seed", "presence_penalty", "frequency_penalty", "repetition_penalty"}
)
_EFFORT = frozenset({"reasoning", "reasoning_effort"})

# Without one of these the answer keeps its meaning, so a field that Sarvam turns out to refuse may be dropped.
DROPPABLE = SAMPLING | _EFFORT | {"min_tokens", "user", "prompt_cache_key"}
RECORDED = SAMPLING | _EFFORT | {"min_tokens", "max_tokens", "max_output_tokens", "stream"}


@dataclass(slots=True)
class Call:
    route: Route
    model: Model
    requested_model: str
    body: Json
    hashed: bool = False
    """Whether to keep the body's hash. A short prompt can be guessed from it, so only stored content has one."""
    output_seen: int = 0
    """How many of the response's own items it was sent."""
    items_cut: int = 0
    """How many items of the history it was not sent."""

    affinity: str | None = None
    started_at: float = field(default_factory=time.time)
    ended_at: float | None = None
    http_status: int | None = None
    request_id: str | None = None
    body_hash: bytes | None = None
    usage: Usage = field(default_factory=Usage)

    def encode_body(self) -> bytes:
        data = encode(self.body)
        if self.hashed:
            self.body_hash = hashlib.sha256(data).digest()
        return data

    def record(self, adjustments: str) -> CallRecord:
        return CallRecord(
            route=self.route,
            model=self.model.id,
            started_at=self.started_at,
            seconds=(self.ended_at or time.time()) - self.started_at,
            http_status=self.http_status,
            sarvam_request_id=self.request_id or None,
            settings=encode({name: value for name, value in self.body.items() if name in RECORDED}).decode(),
            adjustments=adjustments,
            body_hash=self.body_hash,
            usage=self.usage,
            cost_inr=self.model.price.of(self.usage) if self.model.price else None,
            output_seen=self.output_seen,
            items_cut=self.items_cut,
            offered_tools="tools" in self.body,
        )
