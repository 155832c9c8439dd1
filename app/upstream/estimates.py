"""Estimates token counts. Sarvam has no tokenizer to ask, so these are rules of thumb that lean high."""

import re

import msgspec

from app.protocol.codec import Json, encode

TOKENS_FOR_FRAMING = 4
TOKENS_FOR_MEDIA = 1000

_FRAMING = ("role", "type")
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


def estimate_prompt(body: Json) -> float:
    """Of the body of a call, on any route."""
    tools = estimate_text(encode(body["tools"]).decode()) if "tools" in body else 0
    said = [body.get(name) for name in ("instructions", "messages", "input", "query", "documents")]
    return tools + _estimate_value(msgspec.json.decode(encode(said)))  # parts of it may be encoded already


def _estimate_value(value: object) -> float:
    if isinstance(value, str):
        return estimate_text(value)
    if isinstance(value, list):
        return sum(map(_estimate_value, value))
    if isinstance(value, dict):
        if "image_url" in value or "video_url" in value:
            return TOKENS_FOR_MEDIA
        return TOKENS_FOR_FRAMING + sum(_estimate_value(each) for name, each in value.items() if name not in _FRAMING)
    return 0
