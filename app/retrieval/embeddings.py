"""Embeddings, from Sarvam's own model or an alias's target. Never from a stand-in."""

import base64
import math
import struct
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from app.protocol.codec import Json, invalid, unsupported
from app.protocol.request import ModelName
from app.retrieval.relay import MAX_TEXTS, OneCall, Relay
from app.upstream.catalog import Model, needs_upstream
from app.upstream.replies import ChatReply

_Float32 = Annotated[float, Meta(ge=-3.4e38, le=3.4e38)]


class EmbeddingsRequest(Struct):
    model: ModelName
    input: str | list[Any]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: Annotated[int, Meta(ge=1, le=2**16)] | None = None
    normalize: bool = False
    prompt_template: str = ""
    return_logits: list[int] = []
    user: str | None = None


class _Vector(Struct):
    embedding: Annotated[list[_Float32], Meta(min_length=1)]
    index: int = 0


class _Reply(ChatReply):
    data: list[_Vector] = []  # noqa: RUF012


_REPLY = msgspec.json.Decoder(_Reply)


async def embed(relay: Relay, body: Json) -> Json:
    request = relay.adjustments.read(body, EmbeddingsRequest, "")
    model, inputs = _embedding_model(relay, request.model), _inputs(request.input)
    _check(request, model, inputs)
    # Every server gives floats, and not every one gives base64.
    call = OneCall("embeddings", model, request.model, {"input": inputs, "dimensions": request.dimensions})
    reply, usage = await relay.send(call, _REPLY)
    vectors = [vector.embedding for vector in sorted(reply.data, key=lambda vector: vector.index)]
    if len(vectors) != len(inputs):
        raise call.unusable(f"{len(vectors)} vectors for {len(inputs)} inputs")
    if request.dimensions and request.dimensions > len(vectors[0]):
        raise unsupported("dimensions", f"this size on {model.id}", f"Its vectors have {len(vectors[0])} numbers.")
    if request.dimensions and request.dimensions < len(vectors[0]):  # llama.cpp ignores the field
        relay.adjustments.field("dimensions", "cut-by-gateway")
        vectors = [_shortened(vector, request.dimensions) for vector in vectors]
    data = [
        {"object": "embedding", "index": index, "embedding": _wire(vector, request)}
        for index, vector in enumerate(vectors)
    ]
    return {"object": "list", "model": request.model, "data": data, "usage": usage}


def _embedding_model(relay: Relay, name: str) -> Model:
    model = relay.model(name)
    if model and (model.embeds or model.upstream):
        return model
    own = ", ".join(repr(model.id) for model in relay.upstream.catalog.sarvam_models() if model.embeds)
    raise needs_upstream(
        name,
        f"Sarvam has no embedding model {name!r}, and another model's vectors would not match stored ones. "
        f"For a new index, send {own}. To keep an index, keep its model.",
    )


def _inputs(sent: str | list[Any]) -> list[Any]:
    """Each is a text, or a list of token ids."""
    inputs = [sent] if isinstance(sent, str) or _are_token_ids(sent) else sent
    if not 1 <= len(inputs) <= MAX_TEXTS:
        raise invalid("input", f"expected 1 to {MAX_TEXTS:,} inputs")
    for index, each in enumerate(inputs):
        if not ((each and isinstance(each, str)) or _are_token_ids(each)):
            raise invalid(f"input[{index}]", "expected a text that is not empty, or a list of token ids")
    return inputs


def _are_token_ids(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(type(each) is int for each in value)


def _check(request: EmbeddingsRequest, model: Model, inputs: list[Any]) -> None:
    if request.prompt_template:
        raise unsupported("prompt_template", "this field", "Fill in the template in your own code, and send the texts.")
    if request.return_logits:
        raise unsupported("return_logits", "this field", "To score documents, use /rerank.")
    if model.upstream:
        return
    if request.dimensions:
        raise unsupported("dimensions", f"this field on {model.id}", "Remove it.")
    if not all(isinstance(each, str) for each in inputs):
        way_out = "Send texts; LangChain's OpenAIEmbeddings does with `check_embedding_ctx_length=False`."
        raise unsupported("input", f"token ids on {model.id}", way_out)


def _shortened(vector: list[float], size: int) -> list[float]:
    """Models that offer several sizes are trained to be cut. A unit vector stays one, for indexes of dot products."""
    return _of_unit_length(vector[:size]) if math.isclose(math.hypot(*vector), 1, abs_tol=0.01) else vector[:size]


def _of_unit_length(vector: list[float]) -> list[float]:
    length = math.hypot(*vector) or 1
    return [number / length for number in vector]


def _wire(vector: list[float], request: EmbeddingsRequest) -> list[float] | str:
    if request.normalize:
        vector = _of_unit_length(vector)
    if request.encoding_format == "float":
        return vector
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
