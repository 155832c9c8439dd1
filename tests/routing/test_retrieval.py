"""Embeddings and reranking."""

import pytest

from tests.support.talk import HI, adjusted
from tests.support.waiting import eventually

NOMIC = "nomic-ai/nomic-embed-text-v1.5"
VECTORS = {
    "data": [{"index": 1, "embedding": [0.5, -1]}, {"index": 0, "embedding": [3, 4]}],
    "usage": {"prompt_tokens": 7, "total_tokens": 7},
}
SCORES = {
    "results": [{"index": index, "relevance_score": score} for index, score in enumerate([0.1, 0.9, 0.5])],
    "usage": {"total_tokens": 12},
}


def test_the_sdk_gets_an_upstreams_vectors_in_order_and_the_call_is_counted(gateway, client, plain):
    plain.reply(VECTORS)
    reply = client.embeddings.create(model=NOMIC, input=["a", "b"], encoding_format="float")
    query = (
        "SELECT model, input_tokens, output_tokens FROM calls WHERE route = 'embeddings' AND requested_model = :name"
    )

    assert (reply.model, [each.embedding for each in reply.data]) == (NOMIC, [[3, 4], [0.5, -1]])
    assert (plain.requests[0].path, plain.requests[0].json()) == (
        "/v1/embeddings",
        {"model": "nomic", "input": ["a", "b"]},
    )
    assert tuple(eventually(lambda: gateway.database.sql(query, name=NOMIC))[0]) == ("plain/nomic", 7, 0)


def test_base64_and_unit_length_need_nothing_of_the_upstream(gateway, key, plain):
    plain.reply(VECTORS)
    with gateway.client(key, _strict_response_validation=False) as client:  # the SDK asks for base64, and decodes it
        reply = client.embeddings.create(model=NOMIC, input=["a", "b"], extra_body={"normalize": True})

    assert reply.data[0].embedding == pytest.approx([0.6, 0.8])


def test_sarvams_own_model_is_served_by_its_id(http):
    reply = http.post("/embeddings", json={"model": "embeddinggemma-2", "input": "a", "trace": 1})

    assert [len(each["embedding"]) for each in reply.json()["data"]] == [768]
    assert adjusted(reply) == ["trace=ignored"]
    assert http.post("/chat/completions", json={"model": "embeddinggemma-2", "messages": HI}).status_code == 400


@pytest.mark.parametrize(
    "name", ["thenlper/gte-base", "fireworks/qwen3-embedding-8b", "glm5.3", "llama-v3-8b-instruct"]
)
def test_no_other_model_is_stood_in_for(http, sarvam, name):
    reply = http.post("/embeddings", json={"model": name, "input": "a"})

    assert (reply.status_code, sarvam.calls) == (404, [])
    assert f'"{name}" = {{ upstream' in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": []}, "input"),
        ({"input": ["a"] * 2049}, "input"),
        ({"input": ["a", ""]}, "input[1]"),
        ({"input": [{"text": "a"}]}, "input[0]"),
        ({"input": [1, 2]}, "input"),
        ({"dimensions": 256}, "dimensions"),
        ({"prompt_template": "{text}"}, "prompt_template"),
        ({"return_logits": [1]}, "return_logits"),
        ({"encoding_format": "int8"}, "encoding_format"),
    ],
)
def test_what_cannot_be_embedded_is_refused_before_any_call(http, sarvam, fields, param):
    reply = http.post("/embeddings", json={"model": "embeddinggemma-2", "input": "a"} | fields)

    assert (reply.status_code, reply.json()["error"]["param"], sarvam.calls) == (400, param, [])


@pytest.mark.parametrize(("fields", "status"), [({"input": ["a", "b", "c"]}, 502), ({"dimensions": 3}, 400)])
def test_vectors_of_the_wrong_number_or_size_are_an_error(http, plain, fields, status):
    plain.reply(VECTORS)

    assert http.post("/embeddings", json={"model": NOMIC, "input": ["a", "b"]} | fields).status_code == status


def test_vectors_are_cut_for_a_server_that_ignores_dimensions(http, plain):
    plain.reply(
        VECTORS | {"data": [{"index": 0, "embedding": [0.48, 0.64, 0.6]}, {"index": 1, "embedding": [3, 4, 5]}]}
    )
    reply = http.post("/embeddings", json={"model": NOMIC, "input": ["unit", "raw"], "dimensions": 2})

    assert [each["embedding"] for each in reply.json()["data"]] == [pytest.approx([0.6, 0.8]), [3, 4]]
    assert adjusted(reply) == ["dimensions=cut-by-gateway"]


def test_rerank_has_both_of_fireworks_forms_best_first(http, plain):
    plain.reply(SCORES)

    assert http.post("/rerank", json={"query": "q", "documents": ["a", "b", "c"], "top_n": 2}).json() == {
        "object": "list",
        "model": "fireworks/qwen3-reranker-8b",
        "data": [
            {"index": 1, "relevance_score": 0.9, "document": "b"},
            {"index": 2, "relevance_score": 0.5, "document": "c"},
        ],
        "results": [
            {"index": 1, "relevance_score": 0.9, "text": "b"},
            {"index": 2, "relevance_score": 0.5, "text": "c"},
        ],
        "usage": {"prompt_tokens": 12, "completion_tokens": 0, "total_tokens": 12},
    }
    assert plain.requests[0].json() == {"model": "ranker", "query": "q", "documents": ["a", "b", "c"], "top_n": 2}


def test_rerank_refuses_scores_of_other_documents_and_models_with_no_upstream(http, plain):
    plain.reply(SCORES)
    body = {"query": "q", "documents": ["a"]}

    assert http.post("/rerank", json=body).status_code == 502
    assert "[upstreams.own]" in http.post("/rerank", json=body | {"model": "glm5.3"}).json()["error"]["message"]


def test_unknown_fields_cannot_swell_the_header(http):
    unknown = {f"field_{number}": 1 for number in range(1000)}
    reply = http.post("/embeddings", json={"model": "embeddinggemma-2", "input": "hi"} | unknown)

    assert reply.headers["x-smriti-adjusted"].split(", ")[31:] == ["field_31=ignored", "more-fields=ignored"]
