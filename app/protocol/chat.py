"""What a chat completion is made of, whole or as it streams. An encoder gives it one API's form."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from app.protocol.usage import Usage


class TokenOdds(Struct):
    token: str
    logprob: float
    bytes: list[int] | None = None
    top_logprobs: list[TokenOdds] | None = None


class CallPiece(Struct):
    """Part of a tool call. Only a call's first piece has its id."""

    index: int
    id: str | None
    name: str | None
    arguments: str


class ChoiceDelta(Struct):
    index: int
    text: str = ""
    reasoning: str = ""
    calls: Sequence[CallPiece] = ()
    logprobs: Sequence[TokenOdds] = ()
    matched_stop: str | None = None
    """The stop string that ended the choice, if the upstream tells."""


class Totals(Struct):
    usage: Usage
    seconds_to_first_token: float
    seconds: float


class ChoiceEnded(Struct):
    index: int
    finish_reason: str
    totals: Totals | None = None
    """On the last choice to end."""


class Choice(Struct):
    """A choice's deltas so far."""

    deltas: list[ChoiceDelta] = []
    finish_reason: str | None = None

    def joined(self) -> ChoiceDelta:
        pieces: dict[int, list[CallPiece]] = {}
        for piece in (piece for delta in self.deltas for piece in delta.calls):
            pieces.setdefault(piece.index, []).append(piece)
        return ChoiceDelta(
            self.deltas[0].index if self.deltas else 0,
            "".join([delta.text for delta in self.deltas]),
            "".join([delta.reasoning for delta in self.deltas]),
            [_whole_call(of_one_call) for of_one_call in pieces.values()],
            [token for delta in self.deltas for token in delta.logprobs],
            next((delta.matched_stop for delta in reversed(self.deltas) if delta.matched_stop), None),
        )


def _whole_call(pieces: list[CallPiece]) -> CallPiece:
    name = next((piece.name for piece in pieces if piece.name), None)
    return CallPiece(pieces[0].index, pieces[0].id, name, "".join([piece.arguments for piece in pieces]))


ChatEvent = ChoiceDelta | ChoiceEnded
SendChat = Callable[[Sequence[ChatEvent]], Awaitable[None]]
