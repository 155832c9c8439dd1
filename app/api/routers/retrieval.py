"""`POST /embeddings` and `POST /rerank`."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Response

from app.api.exchange import ApiExchange, Exchange
from app.api.reference.notation import array, described, either, record, sent, word
from app.api.replies import JsonReply
from app.protocol.codec import Json
from app.retrieval.embeddings import EmbeddingsRequest, embed
from app.retrieval.relay import Relay
from app.retrieval.rerank import RerankRequest, rerank

router = APIRouter(tags=["Embeddings and reranking"])

_USAGE = record(prompt_tokens=int, completion_tokens=int, total_tokens=int)
_VECTOR = record(object=word("embedding"), index=int, embedding=either(array(float), str))
_EMBEDDINGS = described(
    record(object=word("list"), model=str, data=array(_VECTOR), usage=_USAGE),
    sent(EmbeddingsRequest),
    example={"model": "embeddinggemma-2", "input": "task: search result | query: rivers of India"},
)
_RERANK = described(
    record(
        object=word("list"),
        model=str,
        data=array(record("document", index=int, relevance_score=float, document=str)),
        results=array(record("text", index=int, relevance_score=float, text=str)),
        usage=_USAGE,
    ),
    sent(RerankRequest),
)


@router.post("/embeddings", openapi_extra=_EMBEDDINGS)
async def create_embeddings(exchange: ApiExchange) -> Response:
    """Embed texts, with Sarvam's own model or with one that an alias sends to another upstream."""
    return await _serve(exchange, embed)


@router.post("/rerank", openapi_extra=_RERANK)
async def rerank_documents(exchange: ApiExchange) -> Response:
    """Order documents by relevance. It needs an alias to another upstream."""
    return await _serve(exchange, rerank)


async def _serve(exchange: Exchange, work: Callable[[Relay, Json], Awaitable[Json]]) -> Response:
    relay = Relay(exchange.services.upstream, exchange.services.store, exchange.caller, exchange.adjustments)
    body = await exchange.body()
    return JsonReply(await exchange.while_connected(work(relay, body)))
