"""Rewrites one choice from Sarvam, whole or chunk by chunk, in the form that Fireworks clients parse. No I/O."""

from app.protocol.codec import Json, encode
from app.protocol.ids import new_id
from app.upstream.replies import ChatChoice, ChatMessage, ChatToolCall, TokenOdds

NO_TOKEN_ID = -1  # Sarvam reveals none, and Fireworks' SDK requires a number


class ChoiceWriter:
    def __init__(self, index: int, *, legacy_logprobs: bool, withhold_reasoning: bool) -> None:
        self.finish_reason: str | None = None
        self._index = index
        self._legacy_logprobs = legacy_logprobs
        self._withhold_reasoning = withhold_reasoning
        self._call_places: dict[int | str, int] = {}
        self._without_arguments: set[int] = set()
        self._text_offset = 0

    def whole(self, choice: ChatChoice) -> Json:
        calls = choice.message and choice.message.tool_calls
        for place, call in enumerate(calls or ()):
            call.index = place
        message: Json = {"role": "assistant", "content": None if calls else ""} | self._members(choice.message)
        if choice.finish_reason != "length":
            for call_wire in message.get("tool_calls", ()):
                call_wire["function"]["arguments"] = call_wire["function"]["arguments"] or "{}"
        self.finish_reason = choice.finish_reason or ("tool_calls" if calls else "stop")
        logprobs = self._logprobs(choice)
        return {"index": self._index, "message": message, "logprobs": logprobs, "finish_reason": self.finish_reason}

    def delta(self, choice: ChatChoice) -> Json | None:
        """None if there is nothing to pass on. The finish reason is held back for `last`, which carries the usage."""
        self.finish_reason = choice.finish_reason or self.finish_reason
        delta, logprobs = self._members(choice.delta or choice.message), self._logprobs(choice)
        if not (delta or logprobs):
            return None
        return {"index": self._index, "delta": delta, "logprobs": logprobs, "finish_reason": None}

    def first(self) -> Json:
        return {"index": self._index, "delta": {"role": "assistant"}, "logprobs": None, "finish_reason": None}

    def last(self) -> Json:
        # Clients parse a call's arguments even when there are none.
        empty = [
            {"index": n, "type": "function", "function": {"arguments": "{}"}} for n in sorted(self._without_arguments)
        ]
        delta = {"tool_calls": empty} if empty and self.finish_reason != "length" else {}
        return {"index": self._index, "delta": delta, "logprobs": None, "finish_reason": self.finish_reason}

    def _members(self, message: ChatMessage | None) -> Json:
        members: Json = {}
        if message is None:
            return members
        if text := message.content or message.refusal:
            members["content"] = text
        if message.reasoning_content and not self._withhold_reasoning:
            members["reasoning_content"] = message.reasoning_content
        if message.tool_calls:
            members["tool_calls"] = [self._call(call) for call in message.tool_calls]
        return members

    def _call(self, call: ChatToolCall) -> Json:
        """Fireworks' older SDK needs `index`, `type` and `function` on every piece; others need the id only once."""
        places = self._call_places
        key = call.index if call.index is not None else call.id or next(reversed(places), 0)
        wire: Json = {"index": places.get(key, len(places)), "type": "function", "function": {}}
        if key not in places:
            places[key], wire["id"] = len(places), call.id or new_id("call_")
            self._without_arguments.add(wire["index"])
        if call.function and call.function.name:
            wire["function"]["name"] = call.function.name
        if arguments := (call.function and call.function.arguments) or "":
            self._without_arguments.discard(wire["index"])
        wire["function"]["arguments"] = arguments if isinstance(arguments, str) else encode(arguments).decode()
        return wire

    def _logprobs(self, choice: ChatChoice) -> Json | None:
        if not (choice.logprobs and (tokens := choice.logprobs.content)):
            return None
        offsets = []
        for token in tokens:
            offsets.append(self._text_offset)
            self._text_offset += len(token.token)
        if self._legacy_logprobs:
            return {
                "tokens": [token.token for token in tokens],
                "token_logprobs": [token.logprob for token in tokens],
                "top_logprobs": [
                    {one.token: one.logprob for one in [token, *(token.top_logprobs or ())]} for token in tokens
                ],
                "text_offset": offsets,
            }
        entries = [
            _odds(token) | {"text_offset": offset, "top_logprobs": [_odds(one) for one in token.top_logprobs or ()]}
            for token, offset in zip(tokens, offsets, strict=True)
        ]
        return {"content": entries}


def _odds(token: TokenOdds) -> Json:
    as_bytes = token.bytes or list(token.token.encode())
    return {"token": token.token, "logprob": token.logprob, "bytes": as_bytes, "token_id": NO_TOKEN_ID}
