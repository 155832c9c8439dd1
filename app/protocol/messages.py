"""What a Messages reply is made of, beside the text and thinking that chat's deltas carry."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from app.protocol.chat import ChoiceDelta
from app.protocol.codec import Json
from app.protocol.usage import Usage


class WholeBlock(Struct):
    """A content block that is sent only once it is complete, such as a tool call."""

    block: Json


class MessageEnded(Struct):
    stop_reason: str
    stop_sequence: str | None
    usage: Usage
    searches: int
    applied_edits: list[Json] | None


MessageEvent = ChoiceDelta | WholeBlock | MessageEnded
SendMessage = Callable[[Sequence[MessageEvent]], Awaitable[None]]
