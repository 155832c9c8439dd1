"""Reads one chat choice from Sarvam, whole or chunk by chunk, into deltas of one normal form. No I/O."""

from app.protocol.chat import CallPiece, ChoiceDelta
from app.protocol.codec import encode
from app.protocol.ids import new_id
from app.upstream.replies import ChatChoice, ChatFunction, ChatMessage, ChatToolCall


class ChoiceReader:
    def __init__(self, index: int, *, withhold_reasoning: bool) -> None:
        self.finish_reason: str | None = None
        self._index, self._withhold_reasoning = index, withhold_reasoning
        self._call_indexes: dict[int | str, int] = {}
        self._without_arguments: set[int] = set()

    def read_whole(self, choice: ChatChoice) -> list[ChoiceDelta]:
        calls = (choice.message and choice.message.tool_calls) or []
        for index, call in enumerate(calls):
            call.index = index
        self.finish_reason = "tool_calls" if calls else "stop"
        return self.read(choice)

    def read(self, choice: ChatChoice) -> list[ChoiceDelta]:
        """Empty if there is nothing to pass on."""
        self.finish_reason = choice.finish_reason or self.finish_reason
        said = choice.delta or choice.message or ChatMessage()
        delta = ChoiceDelta(
            self._index,
            said.content or said.refusal or "",
            "" if self._withhold_reasoning else said.reasoning_content or "",
            [self._piece(call) for call in said.tool_calls] if said.tool_calls else (),
            (choice.logprobs and choice.logprobs.content) or (),
        )
        return [delta] if delta.text or delta.reasoning or delta.calls or delta.logprobs else []

    def close(self) -> list[ChoiceDelta]:
        """Clients parse a call's arguments even when there are none, so those become `{}`."""
        if not self._without_arguments or self.finish_reason == "length":
            return []
        return [
            ChoiceDelta(self._index, calls=[CallPiece(n, None, None, "{}") for n in sorted(self._without_arguments)])
        ]

    def _piece(self, call: ChatToolCall) -> CallPiece:
        indexes, function, call_id = self._call_indexes, call.function or ChatFunction(), None
        key = call.index if call.index is not None else call.id or next(reversed(indexes), 0)
        if key not in indexes:
            self._without_arguments.add(len(indexes))
            indexes[key], call_id = len(indexes), call.id or new_id("call_")
        if arguments := function.arguments or "":
            self._without_arguments.discard(indexes[key])
        text = arguments if isinstance(arguments, str) else encode(arguments).decode()
        return CallPiece(indexes[key], call_id, function.name, text)
