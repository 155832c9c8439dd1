"""Reranking, on an upstream with the `/rerank` route of vLLM, llama.cpp and Infinity. Sarvam has none."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from app.protocol.codec import Json
from app.protocol.request import Count, ModelName
from app.retrieval.relay import MAX_TEXTS, OneCall, Relay
from app.upstream.catalog import needs_upstream
from app.upstream.replies import ChatReply


class RerankRequest(Struct):
    query: Annotated[str, Meta(min_length=1)]
    documents: Annotated[list[str], Meta(min_length=1, max_length=MAX_TEXTS)]
    model: ModelName = "fireworks/qwen3-reranker-8b"
    top_n: Count | None = None
    return_documents: bool = True
    task: str = ""


class _Score(Struct):
    index: int
    relevance_score: float


class _Reply(ChatReply):
    results: list[_Score] | None = None
    data: list[_Score] | None = None


_REPLY = msgspec.json.Decoder(_Reply)


async def rerank(relay: Relay, body: Json) -> Json:
    request = relay.adjustments.read(body, RerankRequest, "")
    model, documents = relay.model(request.model), request.documents
    if not (model and model.upstream):
        raise needs_upstream(request.model, "Sarvam has no reranking model.")
    if request.task:
        relay.adjustments.field("task", "dropped")
    wanted = min(request.top_n or len(documents), len(documents))
    call = OneCall("rerank", model, request.model, {"query": request.query, "documents": documents, "top_n": wanted})
    reply, usage = await relay.send(call, _REPLY)
    scores = sorted(reply.results or reply.data or (), key=lambda score: -score.relevance_score)[:wanted]
    if len({score.index for score in scores if 0 <= score.index < len(documents)}) != wanted:
        raise call.unusable("scores that do not match the documents")

    def ranked(text_field: str) -> list[Json]:
        return [
            {"index": score.index, "relevance_score": score.relevance_score}
            | ({text_field: documents[score.index]} if request.return_documents else {})
            for score in scores
        ]

    # `results` is Fireworks' earlier form, which its 0.x SDK requires.
    lists = {"data": ranked("document"), "results": ranked("text")}
    return {"object": "list", "model": request.model, **lists, "usage": usage}
