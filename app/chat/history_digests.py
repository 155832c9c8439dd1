"""Keyed digests of each beginning of a chat history, by which a client's next request finds its last turn.

They leave out what clients change on the way back: reasoning, how an answer is split, spaces, and the form of JSON.
"""

import hmac

import msgspec

from app.chat.prefill import without_prefill_request
from app.fitting.think_tags import without_think_tags
from app.protocol.codec import encode
from app.protocol.items import FunctionCall, FunctionOutput, Item, Message, Text, text_of

MOST_TRIED = 100

_COUNT_BYTES = 4


class HistoryDigests:
    def __init__(self, secret: bytes, project: str, user: str | None, items: list[Item]) -> None:
        self._secret = secret
        self.whole = bytes(_COUNT_BYTES) + hmac.digest(secret, encode([project, user]), "sha256")
        lengths: dict[bytes, int] = {}
        for length, item in enumerate(items, 1):
            self.whole = self._after(self.whole, item)
            is_amid_run = type(item) is not Message and length < len(items) and type(items[length]) is type(item)
            if not is_amid_run:  # no turn ends between two parallel calls, or between their results
                lengths.setdefault(self.whole, length)
        self.lengths = dict(list(lengths.items())[-MOST_TRIED:])
        """How many items each of the longest beginnings has, by its digest."""

    def with_answer(self, answer: list[Item]) -> bytes:
        digest = self.whole
        for item in answer:
            digest = self._after(digest, item)
        return digest

    def _after(self, digest: bytes, item: Item) -> bytes:
        """A digest opens with a count of items, so that a longer history's sorts higher."""
        if (essence := _essence(item)) is None:
            return digest
        count = (int.from_bytes(digest[:_COUNT_BYTES]) + 1).to_bytes(_COUNT_BYTES)
        return count + hmac.digest(self._secret, digest + msgspec.json.encode(essence, order="sorted"), "sha256")


def _essence(item: Item) -> object:
    """None for an item that a client may leave out."""
    match item:
        case Message(role="assistant"):
            *_, said = without_think_tags([item])
            text = text_of(said.parts).strip() if type(said) is Message else ""
            return [item.role, text] if text else None
        case Message():
            parts = [without_prefill_request(part.text) if type(part) is Text else part for part in item.parts]
            return [item.role, list(filter(None, parts))]
        case FunctionCall():
            arguments = item.parsed_arguments() if item.arguments else {}
            return ["call", item.call_id, item.name, item.arguments if arguments is None else arguments]
        case FunctionOutput():
            return ["result", item.call_id, item.output]
    return None
