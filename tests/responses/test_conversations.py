"""The Conversations API."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from app.simulator import Fault, Reply, ToolCall
from tests.support.talk import MODEL, WEATHER, heard, output_for, say
from tests.support.waiting import eventually

pytestmark = pytest.mark.on_both_databases


def user(text):
    return {"type": "message", "role": "user", "content": text}


def texts(client, conversation, **paging):
    return [
        item.content[0].text for item in client.conversations.items.list(conversation.id, **{"order": "asc"} | paging)
    ]


def test_turns_and_added_items_keep_their_order(client, http, sarvam, stream):
    sarvam.default = Reply("ok")
    conversation = client.conversations.create(items=[user("opening")], metadata={"topic": "rain"})
    for turn in range(3):
        response = say(client, str(turn), conversation=conversation.id, stream=stream)
    added = client.conversations.items.create(conversation.id, items=[user(f"note {n}") for n in range(20)])
    client.responses.create(model=MODEL, conversation={"id": conversation.id})
    expected = ["opening", "0", "ok", "1", "ok", "2", "ok", *(f"note {n}" for n in range(20)), "ok"]

    assert texts(client, conversation) == texts(client, conversation, order="desc", limit=1)[::-1] == expected
    assert [line.partition(": ")[2] for line in heard(sarvam)] == expected[:-1]
    assert (response.conversation.id, response.previous_response_id) == (conversation.id, None)
    assert client.conversations.retrieve(conversation.id) == conversation
    assert client.conversations.items.retrieve(added.data[3].id, conversation_id=conversation.id) == added.data[3]
    assert len(http.get("/responses").json()["data"]) == 4


def test_a_tool_call_is_answered_by_a_later_turn_or_an_added_item(client, sarvam):
    conversation = client.conversations.create()
    sarvam.script(Reply(calls=[ToolCall("weather", call_id="c1"), ToolCall("weather", call_id="c2")]))
    say(client, "Weather?", conversation=conversation.id, tools=[WEATHER])
    client.conversations.items.create(conversation.id, items=[output_for("c1", "hot")])
    say(client, [output_for("c2", "wet")], conversation=conversation.id)

    assert heard(sarvam)[-2:] == ["output c1: hot", "output c2: wet"]
    with pytest.raises(openai.BadRequestError, match="c9"):
        client.conversations.items.create(conversation.id, items=[output_for("c9", "?")])


def test_deleting_an_item_a_response_or_old_metadata_erases_just_that(gateway, client, sarvam):
    said, answered, noted = (uuid.uuid4().hex for _ in range(3))
    conversation = client.conversations.create(metadata={"note": noted})
    sarvam.script(Reply("first"), Reply(answered))
    first = say(client, [user(said), user("kept")], conversation=conversation.id, stream=True)
    head = say(client, "second", conversation=conversation.id)

    assert client.conversations.update(conversation.id, metadata={"note": "new"}).metadata == {"note": "new"}
    item = client.conversations.items.list(conversation.id, order="asc").data[0]
    assert client.conversations.items.delete(item.id, conversation_id=conversation.id).metadata == {"note": "new"}
    client.responses.delete(head.id)
    say(client, "third", conversation=conversation.id)

    assert heard(sarvam) == ["user: kept", "assistant: first", "user: third"]
    assert client.responses.retrieve(first.id) == first
    eventually(lambda: not any(map(gateway.database.holds, (said, answered, noted))), seconds=15)


def test_deleting_a_conversation_erases_all_of_it_even_a_turn_under_way(gateway, client, sarvam):
    marker = uuid.uuid4().hex
    conversation = client.conversations.create(items=[user(marker)], metadata={"note": marker})
    first = say(client, marker, conversation=conversation.id)
    sarvam.script(Reply(marker, delay=0.5))
    with ThreadPoolExecutor() as pool:
        under_way = pool.submit(say, client, marker, conversation=conversation.id)
        eventually(lambda: len(sarvam.calls) == 2)
        assert client.conversations.delete(conversation.id).deleted
        assert isinstance(under_way.exception(), openai.NotFoundError)

    for attempt in (
        lambda: client.conversations.retrieve(conversation.id),
        lambda: client.responses.retrieve(first.id),
    ):
        with pytest.raises(openai.NotFoundError):
            attempt()
    eventually(lambda: not gateway.database.holds(marker), seconds=15)


def test_overlapping_turns_on_two_workers_are_refused_never_interleaved(gateway, own_gateway, key, client, sarvam):
    clients = [client, own_gateway(database=gateway.database).client(key)]
    conversation = client.conversations.create()
    sarvam.default = lambda call: Reply(
        f"re {call.body['input'][-1]['content']} after {len(call.body['input'])}", delay=0.2
    )
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(say, clients[n % 2], str(n), conversation=conversation.id, stream=n > 3) for n in range(8)]
    winners = [str(n) for n, call in enumerate(calls) if call.exception() is None]
    kept = texts(client, conversation)

    assert {call.exception().code for call in calls if call.exception()} == {"conversation_locked"}
    assert sorted(kept[::2]) == winners != []
    assert len(sarvam.calls) == len(winners)
    assert kept[1::2] == [f"re {question} after {2 * n + 1}" for n, question in enumerate(kept[::2])]


def test_an_item_cannot_take_the_place_of_a_turn_that_is_being_paid_for(client, sarvam):
    conversation = client.conversations.create()
    sarvam.script(Reply("answer", delay=0.3))
    with ThreadPoolExecutor() as pool:
        pool.submit(say, client, "question", conversation=conversation.id)
        eventually(lambda: sarvam.calls)
        with pytest.raises(openai.ConflictError):
            client.conversations.items.create(conversation.id, items=[user("note")])

    assert texts(client, conversation) == ["question", "answer"]


def test_a_deleted_conversation_pays_for_no_more_tries(client, sarvam):
    conversation = client.conversations.create(items=[user("opening")])
    sarvam.script(Fault(503, headers={"retry-after": "1"}))
    with ThreadPoolExecutor() as pool:
        under_way = pool.submit(say, client, "question", conversation=conversation.id)
        eventually(lambda: sarvam.calls)
        client.conversations.delete(conversation.id)

    assert (under_way.exception().code, len(sarvam.calls)) == ("conversation_not_found", 1)


def test_unstored_refused_and_failed_calls_add_nothing(client, sarvam):
    conversation = client.conversations.create(items=[user("opening")])
    say(client, "unstored", conversation=conversation.id, store=False)
    assert heard(sarvam) == ["user: opening", "user: unstored"]
    for fault in (Fault(400), Fault(504)):
        sarvam.script(fault)
        with pytest.raises(openai.APIStatusError):
            say(client, "to be sent again", conversation=conversation.id, timeout=5)
    client.conversations.items.create(conversation.id, items=[user("note")])

    assert texts(client, conversation) == ["opening", "note"]


def test_another_projects_conversation_looks_like_a_missing_one(gateway, client, sarvam):
    conversation = client.conversations.create(items=[user("mine")])
    item = client.conversations.items.list(conversation.id).data[0]

    def answers(http, conversation_id):
        path = f"/conversations/{conversation_id}"
        replies = [http.request(method, at) for method in ("GET", "DELETE") for at in (path, f"{path}/items/{item.id}")]
        replies += [http.get(f"{path}/items"), http.post(path, json={"metadata": {}})]
        replies += [http.post(f"{path}/items", json={"items": [user("x")]})]
        replies += [http.post("/responses", json={"model": MODEL, "input": "x", "conversation": conversation_id})]
        return {(reply.status_code, reply.json()["error"]["code"]) for reply in replies}

    with gateway.http(gateway.new_key()) as stranger:
        assert answers(stranger, conversation.id) == answers(stranger, "conv_%00") == {(404, "conversation_not_found")}
    assert (texts(client, conversation), sarvam.calls) == (["mine"], [])
