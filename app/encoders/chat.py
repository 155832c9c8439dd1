"""A chat or text completion, whole or as chunks, in the form that Fireworks' clients parse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from app.protocol.chat import CallPiece, ChatEvent, Choice, ChoiceDelta, ChoiceEnded, TokenOdds, Totals
from app.protocol.codec import Json
from app.protocol.sse import DONE, data_frame

NO_TOKEN_ID = -1  # Sarvam reveals none, and Fireworks' SDK requires a number


@dataclass(slots=True)
class ChatEncoder:
    WHOLE: ClassVar = "chat.completion"
    CHUNK: ClassVar = "chat.completion.chunk"

    head: Callable[[], Json]
    """Gives `id`, `created` and `model`. A stand-in may take over until the first chunk."""
    n: int
    legacy_logprobs: bool
    usage_apart: bool
    """OpenAI's form: usage in a last chunk with no choices. Unasked, it would break code that reads `choices[0]`."""
    with_metrics: bool
    _chunk_head: Json = field(default_factory=dict)
    _text_offsets: dict[int, int] = field(default_factory=dict)
    """Of the choices that are open."""

    def whole(self, choices: list[Choice], totals: Totals) -> Json:
        wires = []
        for index, choice in enumerate(choices):
            said = choice.joined()
            wires.append(_choice(index, self._message(said), self._logprobs(said.logprobs, 0), choice.finish_reason))
        return self.head() | {"object": self.WHOLE, "choices": wires} | self._totals(totals)

    def encode(self, events: Sequence[ChatEvent]) -> bytes:
        frames = []
        if not self._chunk_head:  # all choices open at once and in order, or the OpenAI SDK's helper fails
            self._chunk_head = self.head() | {"object": self.CHUNK}
            self._text_offsets = dict.fromkeys(range(self.n), 0)
            frames = [self._chunk([_choice(index, self._delta({"role": "assistant"}))]) for index in range(self.n)]
        for event in events:
            if isinstance(event, ChoiceEnded):
                del self._text_offsets[event.index]
                frames.append(self._ending(event))
                continue
            if logprobs := self._logprobs(event.logprobs, self._text_offsets[event.index]):
                self._text_offsets[event.index] += sum(len(token.token) for token in event.logprobs)
            if (members := _members(event)) or logprobs:
                frames.append(self._chunk([_choice(event.index, self._delta(members), logprobs)]))
        return b"".join(frames)

    def keep_alive(self) -> bytes:
        return self._chunk([_choice(min(self._text_offsets), self._delta({}))]) if self._text_offsets else b""

    def _message(self, said: ChoiceDelta) -> Json:
        return {"message": {"role": "assistant", "content": None if said.calls else ""} | _members(said)}

    def _delta(self, members: Json) -> Json:
        return {"delta": members}

    def _chunk(self, choices: list[Json], usage: Json | None = None, **more: Json) -> bytes:
        return data_frame({**self._chunk_head, "choices": choices, "usage": usage, **more})

    def _ending(self, event: ChoiceEnded) -> bytes:
        choices = [_choice(event.index, self._delta({}), None, event.finish_reason)]
        if event.totals is None:
            return self._chunk(choices)
        totals = self._totals(event.totals)
        usage_chunk = self._chunk([], totals.pop("usage")) if self.usage_apart else b""
        return self._chunk(choices, **totals) + usage_chunk + DONE

    def _totals(self, totals: Totals) -> Json:
        usage = {"usage": totals.usage.wire_for_chat()}
        return usage | {"perf_metrics": perf_metrics(totals)} if self.with_metrics else usage

    def _logprobs(self, tokens: Sequence[TokenOdds], offset: int) -> Json | None:
        if not tokens:
            return None
        offsets = [(offset := offset + len(token.token)) - len(token.token) for token in tokens]
        if self.legacy_logprobs:
            return {
                "tokens": [token.token for token in tokens],
                "token_logprobs": [token.logprob for token in tokens],
                "top_logprobs": [
                    {one.token: one.logprob for one in [token, *(token.top_logprobs or ())]} for token in tokens
                ],
                "text_offset": offsets,
            }
        entries = [
            _odds(token) | {"text_offset": start, "top_logprobs": [_odds(one) for one in token.top_logprobs or ()]}
            for token, start in zip(tokens, offsets, strict=True)
        ]
        return {"content": entries}


class TextEncoder(ChatEncoder):
    """For `/completions`, where a choice holds only text."""

    WHOLE = CHUNK = "text_completion"

    def _message(self, said: ChoiceDelta) -> Json:
        return {"text": said.text}

    def _delta(self, members: Json) -> Json:
        return {"text": members.get("content", "")}


def perf_metrics(totals: Totals) -> Json:
    return {
        "prompt-tokens": totals.usage.input_tokens,
        "cached-prompt-tokens": totals.usage.cached_tokens,
        "server-time-to-first-token": round(totals.seconds_to_first_token, 4),
        "server-processing-time": round(totals.seconds, 4),
    }


def _choice(index: int, said: Json, logprobs: Json | None = None, finish_reason: str | None = None) -> Json:
    return {"index": index, **said, "logprobs": logprobs, "finish_reason": finish_reason}


def _members(delta: ChoiceDelta) -> Json:
    members: Json = {"content": delta.text} if delta.text else {}
    if delta.reasoning:
        members["reasoning_content"] = delta.reasoning
    if delta.calls:
        members["tool_calls"] = [_call(piece) for piece in delta.calls]
    return members


def _call(piece: CallPiece) -> Json:
    """Fireworks' older SDK needs `index`, `type` and `function` on every piece; others need the id only once."""
    function = ({"name": piece.name} if piece.name else {}) | {"arguments": piece.arguments}
    return {"index": piece.index, "type": "function", "function": function} | ({"id": piece.id} if piece.id else {})


def _odds(token: TokenOdds) -> Json:
    as_bytes = token.bytes or list(token.token.encode())
    return {"token": token.token, "logprob": token.logprob, "bytes": as_bytes, "token_id": NO_TOKEN_ID}
