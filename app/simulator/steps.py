"""What a test can tell the simulator to do with a call, and what it can learn about that call."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from app.simulator.prompt import Json, Prompt, Route

# What model servers such as vLLM and SGLang are reported to send. The last two apply to both routes, the rest to chat.
Quirk = Literal["name_in_every_chunk", "calls_at_one_index", "trace_as_reasoning", "null_logprobs", "no_usage"]


@dataclass
class Received:
    route: Route
    raw: bytes = field(repr=False)
    headers: dict[str, str]  # names in lower case
    request_id: str
    body: Json = field(default_factory=dict)  # empty when `raw` is not a JSON object
    prompt: Prompt | None = field(default=None, repr=False)  # None when the call was refused
    status: int = 0  # stays 0 after a Hangup
    abandoned: bool = False  # the caller hung up before the reply was finished


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str = "{}"
    call_id: str | None = None


@dataclass(frozen=True)
class Reply:
    """A model's answer, rendered for either route, plain or streamed. The model's quirks and the cap still apply."""

    text: str = ""
    reasoning: str = ""
    calls: Sequence[ToolCall] = ()
    usage: Json | None = None  # sent verbatim in place of the counted usage
    delay: float = 0.0  # seconds before the headers
    pace: float = 0.0  # seconds between stream events
    cut_after: int | None = None  # hang up after this many deltas; a plain reply stops midway through its body
    fail_after: int | None = None  # report a failure after this many deltas
    finish_reason: str | None = None  # in place of the usual one; "" for none. On Responses, it is why it is incomplete
    quirks: Collection[Quirk] = ()


@dataclass(frozen=True)
class Fault:
    """An HTTP error in Sarvam's envelope. The code defaults to the usual one for the status."""

    status: int
    message: str = "The simulator was told to fail."
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    after_200: bool = False  # sent as a stream's first event, or as the body of a 200
    flat: bool = False  # as `error_message`, with no envelope


@dataclass(frozen=True)
class Hangup:
    """Read the request, then drop the connection."""


@dataclass(frozen=True)
class Raw:
    """A verbatim reply: bytes, a JSON object, or a list of stream events (where "[DONE]" may stand for itself)."""

    body: bytes | Json | Sequence[Json | str]
    status: int = 200
    content_type: str | None = None
    chunk_size: int | None = None
    pace: float = 0.0  # seconds between writes


Step = Reply | Fault | Hangup | Raw
