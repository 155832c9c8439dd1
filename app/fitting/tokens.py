"""Estimates the tokens of items."""

from app.protocol.items import FunctionCall, FunctionOutput, Item, Message, Part, Reasoning, Text
from app.upstream.estimates import TOKENS_FOR_FRAMING, TOKENS_FOR_MEDIA, estimate_text


def estimate_item(item: Item) -> float:
    tokens = 0.0
    if type(item) is Message:
        tokens = _estimate_parts(item.parts)
    elif type(item) is Reasoning:
        tokens = estimate_text(item.text)
    elif type(item) is FunctionCall:
        tokens = estimate_text(item.name) + estimate_text(item.arguments)
    elif type(item) is FunctionOutput:
        tokens = estimate_text(item.output) if isinstance(item.output, str) else _estimate_parts(item.output)
    return TOKENS_FOR_FRAMING + tokens


def _estimate_parts(parts: list[Part]) -> float:
    return sum([estimate_text(part.text) if type(part) is Text else TOKENS_FOR_MEDIA for part in parts])
