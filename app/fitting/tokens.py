"""Estimates token counts. Sarvam has no tokenizer to ask, so these are rules of thumb that lean high."""

import re

from app.protocol.items import FunctionCall, FunctionOutput, Item, Message, Part, Reasoning, Text

TOKENS_FOR_FRAMING = 4
TOKENS_FOR_MEDIA = 1000

_SAMPLE_CHARACTERS = 100_000
_TOKENS_PER_ASCII = 0.27
_TOKENS_PER_OTHER = 0.5
_SCRIPTS = [
    (re.compile(r"[\u0900-\u097f]+"), 0.6),  # Devanagari
    (re.compile(r"[\u0980-\u0dff]+"), 0.9),  # the other Indic scripts, which vocabularies cover less well
    (re.compile(r"[\u2e80-\ud7ff\U00010000-\U0010ffff]+"), 1.0),  # Chinese, Japanese, Korean and emoji
]


def estimate_text(text: str) -> float:
    if text.isascii():
        return len(text) * _TOKENS_PER_ASCII
    if (stride := len(text) // _SAMPLE_CHARACTERS) > 1:  # the searches below are slow, and this is only an estimate
        sample = text[:: stride | 1]
        return estimate_text(sample) * len(text) / len(sample)
    ascii_count = len(text.encode("ascii", "ignore"))
    tokens = ascii_count * _TOKENS_PER_ASCII + (len(text) - ascii_count) * _TOKENS_PER_OTHER
    return tokens + sum(sum(map(len, script.findall(text))) * (rate - _TOKENS_PER_OTHER) for script, rate in _SCRIPTS)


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
