"""What is tried again, and what is counted, when a call goes wrong."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from app.simulator import Fault, Reply
from tests.support.talk import HI, MODEL, adjusted, heard, say
from tests.support.waiting import eventually

LONG_PROMPT = "word " * 40_000
ROUTES = {
    "/chat/completions": lambda text: {"model": MODEL, "messages": [{"role": "user", "content": text}]},
    "/responses": lambda text: {"model": MODEL, "input": text},
}
on_both_routes = pytest.mark.parametrize("route", ROUTES)


def recorded(gateway, reply):
    query = "SELECT input_tokens, output_tokens, cost_inr, estimated FROM calls WHERE request_id = :id"
    return eventually(lambda: gateway.database.sql(query, id=reply.headers["x-request-id"]))[0]


def test_a_parent_that_is_deleted_while_its_child_waits_is_not_sent_again(client, sarvam):
    parent = say(client, "my secret")
    sarvam.script(Fault(503, headers={"retry-after": "0.5"}))
    with ThreadPoolExecutor(1) as pool:
        child = pool.submit(say, client, "and then?", parent)
        eventually(lambda: len(sarvam.calls) == 2)
        client.responses.delete(parent.id)
        child.result()

    assert (len(sarvam.calls), heard(sarvam)) == (3, ["user: and then?"])


@on_both_routes
def test_a_stream_that_is_dropped_is_counted_by_an_estimate(gateway, http, sarvam, route):
    sarvam.script(Reply("word " * 500, pace=0.005))
    with http.stream("POST", route, json=ROUTES[route](LONG_PROMPT) | {"stream": True}) as reply:
        next(line for line in reply.iter_lines() if "word" in line)
    call = recorded(gateway, reply)

    assert call.estimated
    assert 40_000 < call.input_tokens < 60_000
    assert call.output_tokens > 0
    assert call.cost_inr > 5


def test_a_call_that_times_out_is_counted_by_an_estimate(own_gateway, sarvam):
    sarvam.script(Reply("Late.", delay=5))
    with (gateway := own_gateway(SMRITI_UPSTREAM_TIMEOUT=0.1)).http() as http:
        reply = http.post("/chat/completions", json={"model": MODEL, "messages": HI})
    call = recorded(gateway, reply)

    assert (reply.status_code, bool(call.estimated), call.cost_inr > 0) == (504, True, True)


@on_both_routes
@pytest.mark.parametrize(
    "answer", [Reply("Yes.", quirks=["no_usage"]), Reply("Yes.", usage={"prompt_tokens": 1e30, "input_tokens": 1e30})]
)
def test_counts_that_are_missing_or_cannot_be_true_are_estimated(gateway, http, sarvam, route, answer):
    sarvam.script(Reply("Yes."), answer, Reply("Yes."))
    replies = [http.post(route, json=ROUTES[route]("hi")) for _ in range(3)]
    calls = [recorded(gateway, reply) for reply in replies]

    assert [bool(call.estimated) for call in calls] == [False, True, False]
    assert (calls[1].input_tokens, adjusted(replies[1])) == (5, ["usage=estimated"])


@on_both_routes
def test_a_refusal_in_the_first_event_is_retried(http, sarvam, route):
    sarvam.script(Fault(503, after_200=True), Reply("Hello."))
    reply = http.post(route, json=ROUTES[route]("hi") | {"stream": True})

    assert (reply.status_code, "Hello." in reply.text, len(sarvam.calls)) == (200, True, 2)


@on_both_routes
def test_a_429_in_the_first_event_is_an_http_error(own_gateway, sarvam, route):
    sarvam.script(Fault(429, after_200=True))
    with own_gateway(SMRITI_UPSTREAM_RETRIES=0).http() as http:
        reply = http.post(route, json=ROUTES[route]("hi") | {"stream": True})

    assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")


def test_an_overflow_in_the_first_event_cuts_the_history_and_says_so(client, http, sarvam):
    second = say(client, "two", say(client, "one"))
    sarvam.script(Fault(400, "The prompt is too long.", after_200=True))
    fields = {"previous_response_id": second.id, "truncation": "auto", "stream": True}
    reply = http.post("/responses", json=ROUTES["/responses"]("three") | fields)

    assert "oldest-turns-dropped" in reply.headers["x-smriti-adjusted"]
    assert "user: one" not in heard(sarvam)


def test_a_cap_that_is_refused_in_the_first_event_is_lowered(http, sarvam):
    sarvam.script(Fault(400, "This model's maximum context length is 8192 tokens.", after_200=True))
    reply = http.post("/chat/completions", json={"model": MODEL, "messages": HI, "max_tokens": 9000, "stream": True})

    assert reply.status_code == 200
    assert sarvam.calls[1].body["max_tokens"] < sarvam.calls[0].body["max_tokens"]


def test_a_message_that_is_refused_in_the_first_event_stays_out_of_its_conversation(client, http, sarvam):
    sarvam.script(Fault(400, after_200=True))
    body = ROUTES["/responses"]("hi") | {"conversation": client.conversations.create().id, "stream": True}

    assert [http.post("/responses", json=body).status_code for _ in range(2)] == [400, 200]
    assert heard(sarvam) == ["user: hi"]


def test_an_overflow_that_comes_as_a_500_is_not_retried(http, sarvam):
    sarvam.script(Fault(500, "input (3002 tokens) is too large to process. increase the physical batch size"))
    reply = http.post("/embeddings", json={"model": "embeddinggemma-2", "input": "hi"})

    assert (reply.status_code, len(sarvam.calls)) == (400, 1)
