"""Deleted and unstored content is really gone."""

import random

import openai
import pytest

from app.simulator import Fault, Reply, ToolCall
from tests.support.talk import MODEL, WEATHER, adjusted, heard, output_for, say
from tests.support.waiting import eventually

pytestmark = pytest.mark.on_both_databases


def test_a_deleted_turn_leaves_every_read_and_its_neighbours_stay_joined(gateway, client, http, sarvam, marker, stream):
    sarvam.script(Reply("1"), Reply(marker, reasoning=marker), Reply("3"))
    private = {"instructions": marker * 30, "metadata": {"a": marker}, "user": marker}
    middle = say(client, marker, say(client, "one"), stream=stream, **private)
    last = say(client, "three", middle)
    assert gateway.database.holds(marker)

    assert http.delete(f"/responses/{middle.id}").json() == {
        "id": middle.id,
        "object": "response",
        "deleted": True,
        "message": "Response deleted successfully",
    }
    reply = http.post("/responses", json={"model": MODEL, "input": "four", "previous_response_id": last.id})
    assert heard(sarvam) == ["user: one", "assistant: 1", "user: three", "assistant: 3", "user: four"]
    assert adjusted(reply) == ["history=erased-turn"]
    assert marker not in http.get(f"/responses/{last.id}/input_items").text + http.get("/responses").text
    assert http.get(f"/responses/{middle.id}").json()["detail"] == "Response not found"
    assert http.delete(f"/responses/{middle.id}").status_code == 404
    with pytest.raises(openai.NotFoundError):
        say(client, "again", middle)
    eventually(lambda: not gateway.database.holds(marker), seconds=5)


def test_tool_halves_left_without_a_partner_are_dropped(client, sarvam):
    again = Reply(calls=[ToolCall("weather", call_id="c")])
    sarvam.script(again, again, Reply("Done."))
    middle = say(client, [output_for("c", "first")], say(client, "go", tools=[WEATHER]), tools=[WEATHER])
    last = say(client, [output_for("c", "second")], middle)
    client.responses.delete(middle.id)
    say(client, "and?", last)

    assert heard(sarvam) == ["user: go", "assistant: Done.", "user: and?"]


def test_a_call_and_its_late_output_outlive_a_turn_erased_between_them(client, sarvam):
    sarvam.script(Reply(calls=[ToolCall("weather", call_id="c")]), Reply("Waiting."), Reply("Done."))
    between = say(client, "wait", say(client, "go", tools=[WEATHER]))
    last = say(client, [output_for("c", "sunny")], between)
    client.responses.delete(between.id)
    say(client, "and?", last)

    assert heard(sarvam) == ["user: go", "call c: weather({})", "output c: sunny", "assistant: Done.", "user: and?"]


def test_shared_instructions_are_stored_once_and_go_with_their_last_user(gateway, client, marker):
    shared = {"instructions": marker * 30, "tools": [WEATHER | {"description": marker * 31}]}
    blobs_before = gateway.database.count("blobs")
    first, second = say(client, "one", **shared), say(client, "two", **shared)
    assert gateway.database.count("blobs") == blobs_before + 2

    client.responses.delete(first.id)
    assert client.responses.retrieve(second.id) == second
    client.responses.delete(second.id)
    eventually(lambda: not gateway.database.holds(marker), seconds=5)
    third = say(client, "three", **shared)
    assert client.responses.retrieve(third.id) == third


def test_another_workers_cache_notices_an_erasure(gateway, own_gateway, client, key, sarvam):
    other = own_gateway(database=gateway.database).client(key)
    sarvam.default = Reply("ok")
    chain = [say(other, "0")]
    for n in range(1, 25):  # the other worker's cache falls further behind than one short read covers
        chain.append(say(other if n < 3 else client, str(n), chain[-1]))
    say(other, "last", chain[-1])
    assert heard(sarvam)[:-1:2] == [f"user: {n}" for n in range(25)]

    client.responses.delete(chain[1].id)
    say(other, "last", chain[-1])
    assert heard(sarvam)[:-1:2] == [f"user: {n}" for n in range(25) if n != 1]


def test_a_response_deleted_while_it_streams_stays_deleted(gateway, client, sarvam, marker):
    sarvam.script(Reply(f"{marker} " * 10, pace=0.05))
    events = client.responses.create(model=MODEL, input=marker, stream=True)
    response_id = next(events).response.id
    client.responses.delete(response_id)

    assert list(events)[-1].type == "response.completed"
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve(response_id)
    eventually(lambda: not gateway.database.holds(marker), seconds=5)


def test_no_copy_is_left_behind_among_many_rows(own_gateway, sarvam):
    gateway, dice = own_gateway(), random.Random(7)
    http = gateway.http()
    sarvam.default = Reply("ok")
    texts = [f"<{n}>".ljust(12, "#") * dice.randint(1, 600) for n in range(200)]
    made = [http.post("/responses", json={"model": MODEL, "input": text}).json()["id"] for text in texts]
    erased = dice.sample(range(200), 100)
    for n in erased:
        http.delete(f"/responses/{made[n]}")

    eventually(lambda: not gateway.database.holds(texts[erased[-1]][:12]), seconds=5)
    assert not any(gateway.database.holds(texts[n][:12]) for n in erased[:: 1 if gateway.database.is_sqlite else 20])
    assert gateway.database.holds(texts[min(set(range(200)) - set(erased))][:12])


def test_store_false_leaves_a_count_and_no_content(gateway, client, sarvam, marker, stream):
    sarvam.script(Reply(marker, usage={"input_tokens": 1_000_000, "output_tokens": 0}), Fault(504, marker))
    response = say(client, marker, store=False, instructions=marker * 30, metadata={"a": marker}, stream=stream)
    with pytest.raises(openai.InternalServerError):
        say(client, marker, store=False, stream=stream)

    for attempt in (client.responses.retrieve, client.responses.delete, lambda id_: say(client, "and?", id_)):
        with pytest.raises(openai.NotFoundError):
            attempt(response.id)
    query = "SELECT input_tokens, cost_inr, body_hash FROM calls WHERE reply_id = :id"
    assert eventually(lambda: gateway.database.sql(query, id=response.id)) == [(1_000_000, 126.0, None)]
    assert not gateway.database.holds(marker)
    assert marker not in gateway.log()


def test_a_deleted_conversation_leaves_no_hash_of_its_metadata(gateway, client):
    conversation = client.conversations.create(metadata={"customer": "42"})
    tags = "SELECT 1 FROM conversation_tags WHERE thread_id = :id"
    assert gateway.database.sql(tags, id=conversation.id)
    client.conversations.delete(conversation.id)

    assert not gateway.database.sql(tags, id=conversation.id)
