"""Turns a Reply into what the model produced for one prompt, before either route gives it a shape."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal
from uuid import uuid4

from app.simulator.prompt import Json, Prompt
from app.simulator.steps import Quirk, Reply, ToolCall
from app.simulator.tokens import prompt_tokens, words

Kind = Literal["reasoning", "message", "function_call"]
Ending = Literal["completed", "incomplete", "failed", "cut"]

_PIECES_PER_CALL = 3


@dataclass(frozen=True)
class Segment:
    """One output item. Each of its pieces is one token and one stream delta."""

    kind: Kind
    pieces: list[str]
    name: str = ""
    call_id: str = ""
    key: str = field(default_factory=lambda: uuid4().hex)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


@dataclass(frozen=True, kw_only=True)
class Generation:
    segments: list[Segment]
    ending: Ending
    input_tokens: int
    output_tokens: int
    reasoning_tokens: int
    scripted_usage: Json | None
    alternatives: int | None
    finish_reason: str | None
    quirks: Collection[Quirk]

    @property
    def interrupted(self) -> bool:
        return self.ending in ("failed", "cut")

    def logprobs(self, pieces: Iterable[str]) -> list[Json]:
        if self.alternatives is None:
            return []
        logprob = None if "null_logprobs" in self.quirks else -0.5
        entries = ({"token": p, "logprob": logprob, "bytes": list(p.encode(errors="replace"))} for p in pieces)
        return [entry | {"top_logprobs": [entry] * self.alternatives} for entry in entries]


def generate(reply: Reply, prompt: Prompt) -> Generation:
    segments = list(_segments(reply, prompt))
    ending: Ending = "completed"
    cap = prompt.cap or prompt.default_cap
    if cap and _size(segments) >= cap:
        segments, ending = _first_pieces(segments, cap), "incomplete"
    # A hidden trace is still paid for.
    shown = [segment for segment in segments if prompt.shows_reasoning or segment.kind != "reasoning"]
    if reply.cut_after is not None:
        shown, ending = _first_pieces(shown, reply.cut_after), "cut"
    elif reply.fail_after is not None:
        shown, ending = _first_pieces(shown, reply.fail_after), "failed"
    return Generation(
        segments=shown,
        ending=ending,
        input_tokens=prompt_tokens(prompt),
        output_tokens=_size(segments),
        reasoning_tokens=_size(segment for segment in segments if segment.kind == "reasoning"),
        scripted_usage=reply.usage,
        alternatives=prompt.logprobs,
        finish_reason=reply.finish_reason,
        quirks=reply.quirks,
    )


def _segments(reply: Reply, prompt: Prompt) -> Iterator[Segment]:
    reasoning, text = reply.reasoning, reply.text
    if text and prompt.thinks and prompt.schema is not None and prompt.model.json_lands_in_trace:
        reasoning, text = text, ""
    if reasoning and prompt.thinks:
        yield Segment("reasoning", words(reasoning))
    if text:
        yield Segment("message", words(text))
    yield from map(_call_segment, reply.calls)


def _call_segment(call: ToolCall) -> Segment:
    step = len(call.arguments) // _PIECES_PER_CALL + 1
    pieces = [call.arguments[start : start + step] for start in range(0, len(call.arguments), step)]
    return Segment("function_call", pieces, call.name, call.call_id or f"call_{uuid4().hex[:24]}")


def _size(segments: Iterable[Segment]) -> int:
    return sum(len(segment.pieces) for segment in segments)


def _first_pieces(segments: Iterable[Segment], count: int) -> list[Segment]:
    kept = []
    for segment in segments:
        if count <= 0:
            break
        kept.append(replace(segment, pieces=segment.pieces[:count]))
        count -= len(segment.pieces)
    return kept
