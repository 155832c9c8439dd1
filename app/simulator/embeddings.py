"""`POST /embeddings`. A text always gets the same vector, which means nothing."""

import base64
import math
import random
import struct
from typing import Annotated, Literal

import msgspec

from app.simulator.errors import Refusal
from app.simulator.prompt import Json
from app.simulator.tokens import words

MODEL = "embeddinggemma-2"
SIZE = 768


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    input: str | Annotated[list[str], msgspec.Meta(min_length=1)]
    encoding_format: Literal["float", "base64"] = "float"
    user: str = ""


def embed(body: Json) -> Json:
    if body.get("model") != MODEL:
        raise Refusal(f"Model '{body.get('model')}' was not found.", 404)
    try:
        request = msgspec.convert(body, _Request)
    except msgspec.ValidationError as error:
        raise Refusal(str(error)) from None
    texts = [request.input] if isinstance(request.input, str) else request.input
    data = [
        {"object": "embedding", "index": index, "embedding": _vector(text, request.encoding_format)}
        for index, text in enumerate(texts)
    ]
    tokens = sum(len(words(text)) for text in texts)
    return {"object": "list", "model": MODEL, "data": data, "usage": {"prompt_tokens": tokens, "total_tokens": tokens}}


def _vector(text: str, form: str) -> list[float] | str:
    source = random.Random(text.encode(errors="replace"))
    numbers = [source.gauss() for _ in range(SIZE)]
    length = math.hypot(*numbers)
    unit = [number / length for number in numbers]
    return base64.b64encode(struct.pack(f"<{SIZE}f", *unit)).decode() if form == "base64" else unit
