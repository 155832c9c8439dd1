"""Token counts, who spent them, and the content-free record of each call to Sarvam."""

from typing import Literal, Self

from msgspec import Struct

from app.protocol.codec import Json

KeyRole = Literal["api", "audit", "admin"]
Role = KeyRole | Literal["sarvam"]
"""`sarvam` is whoever sends the gateway's own Sarvam key."""
Route = Literal["responses", "chat"]


class Caller(Struct, frozen=True):
    project: str
    key_id: str
    role: Role


class Usage(Struct, frozen=True, omit_defaults=True):
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0

    def __add__(self, other: Self) -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )

    def wire(self) -> Json:
        return {
            "input_tokens": self.input_tokens,
            "input_tokens_details": {"cached_tokens": self.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": self.output_tokens,
            "output_tokens_details": {"reasoning_tokens": self.reasoning_tokens},
            "total_tokens": self.input_tokens + self.output_tokens,
            # Fireworks' names until 2026, which older code still reads.
            "prompt_tokens": self.input_tokens,
            "completion_tokens": self.output_tokens,
        }

    def wire_for_chat(self) -> Json:
        return {
            "prompt_tokens": self.input_tokens,
            "completion_tokens": self.output_tokens,
            "total_tokens": self.input_tokens + self.output_tokens,
            "prompt_tokens_details": {"cached_tokens": self.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": self.reasoning_tokens},
        }


class CallRecord(Struct):
    """One call to Sarvam, with its retries. It holds no content, so it outlives erasure."""

    route: Route
    model: str
    started_at: float
    seconds: float
    http_status: int | None
    sarvam_request_id: str | None
    settings: str
    adjustments: str
    body_hash: bytes | None
    usage: Usage
    cost_inr: float | None
    # What it takes, beside the stored turns, to build the body again.
    output_seen: int
    items_cut: int
    offered_tools: bool
