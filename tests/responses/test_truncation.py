"""`truncation: "auto"` over long chains, and token estimates."""

from itertools import pairwise

import pytest

from app.simulator import Reply, ToolCall
from tests.support.talk import MODEL, WEATHER, adjusted, heard, output_for, say
from tests.support.waiting import eventually


def grow(http, turns, words=5, previous=None):
    for turn in range(turns):
        body = {"model": MODEL, "input": f"{turn} " * words, "truncation": "auto", "previous_response_id": previous}
        reply = http.post("/responses", json=body)
        assert reply.status_code == 200, reply.text
        previous = reply.json()["id"]
    return reply


def test_two_thousand_turns_on_a_window_that_the_catalog_does_not_know_never_fail_and_keep_their_prefix(http, sarvam):
    sarvam.default, sarvam.windows = Reply("ok"), {"glm5.3": 200}
    last = grow(http, 2000)
    extensions = [later.raw.startswith(earlier.raw.removesuffix(b"]}")) for earlier, later in pairwise(sarvam.calls)]

    assert sum(extensions) > 0.9 * len(extensions)
    assert adjusted(last) == ["history=oldest-turns-dropped"]
    oldest = http.get(f"/responses/{last.json()['id']}/input_items", params={"order": "asc", "limit": 1}).json()
    assert oldest["data"][0]["content"][0]["text"] == "0 " * 5


@pytest.mark.on_both_databases
def test_a_known_window_is_seen_coming_from_real_usage(own_gateway, sarvam):
    http = own_gateway(config='[models."glm5.3"]\ncontext = 200').http()
    sarvam.default, sarvam.windows = Reply("ok"), {"glm5.3": 200}
    grow(http, 100)
    lengths = [len(call.body["input"]) for call in sarvam.calls]

    assert {call.status for call in sarvam.calls} == {200}
    assert 2 <= sum(later < earlier for earlier, later in pairwise(lengths)) <= 8


def test_a_chain_goes_on_when_the_turn_at_its_cut_is_deleted(http, sarvam):
    sarvam.default, sarvam.windows = Reply("ok"), {"glm5.3": 50}
    last = grow(http, 12).json()["id"]
    oldest_sent = int(heard(sarvam)[0].split()[1])
    http.delete(f"/responses/{http.get('/responses').json()['data'][11 - oldest_sent]['id']}")
    grow(http, 1, previous=last)

    assert f"user: {f'{oldest_sent} ' * 5}" not in heard(sarvam)


def test_a_history_over_sarvams_body_limit_is_cut_too(http, sarvam):
    sarvam.default, sarvam.windows = Reply("ok"), {"glm5.3": 10**8}
    history = [{"role": role, "content": "x" * 3 * 2**20} for role in ("user", "assistant") * 2]
    body = {"model": MODEL, "input": [*history, {"role": "user", "content": "And?"}], "store": False}

    assert http.post("/responses", json=body).status_code == 413
    assert http.post("/responses", json=body | {"truncation": "auto"}).status_code == 200
    assert [len(call.body["input"]) for call in sarvam.calls] == [3]


def test_the_token_estimate_covers_history_instructions_and_tools_and_calls_nothing(client, http, sarvam):
    def count(**fields):
        return client.responses.input_tokens.count(model=MODEL, input="word " * 100, **fields).input_tokens

    first = say(client, "word " * 100)

    assert 100 <= count() <= 160
    assert count(previous_response_id=first.id) > 2 * count() - 10
    assert count(instructions="word " * 100) > count(tools=[WEATHER]) > count()
    assert (len(sarvam.calls), len(http.get("/responses").json()["data"])) == (1, 1)


def test_an_agents_single_turn_loses_its_oldest_rounds_and_keeps_its_task(client, sarvam):
    sarvam.default, sarvam.windows = Reply(calls=[ToolCall("weather", call_id="c")]), {"glm5.3": 100}
    response = say(client, "The task", tools=[WEATHER], truncation="auto")
    for step in range(30):
        response = say(client, [output_for("c", f"{step} " * 10)], response, tools=[WEATHER], truncation="auto")

    assert heard(sarvam)[:2] == ["user: The task", "call c: weather({})"]
    assert heard(sarvam)[-1] == f"output c: {'29 ' * 10}"
    assert len(sarvam.calls) < 45


def test_one_oversized_message_that_failed_does_not_block_its_chain(client, sarvam):
    sarvam.windows = {"glm5.3": 100}
    job = say(client, "word " * 200, background=True, truncation="auto")
    eventually(lambda: client.responses.retrieve(job.id).status == "failed")
    say(client, "Hello?", job, truncation="auto")

    assert heard(sarvam) == ["user: Hello?"]


def test_a_history_that_its_client_resends_is_cut_at_the_same_place_for_many_turns(http, sarvam):
    sarvam.default, sarvam.windows = Reply("ok"), {"glm5.3": 60}
    history = [{"role": ("user", "assistant")[place % 2], "content": str(place)} for place in range(200)]
    for end in range(101, 200, 2):
        body = {"model": MODEL, "input": history[:end], "truncation": "auto", "store": False}
        http.post("/responses", json=body).raise_for_status()
    firsts = [call.body["input"][0]["content"] for call in sarvam.calls if call.status == 200]

    assert sum(earlier != later for earlier, later in pairwise(firsts)) <= 5
