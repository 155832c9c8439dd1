import json

import pytest

from app.simulator import Fault, Reply, ToolCall
from tests.audit.conftest import Auditor, auditor_of
from tests.support.talk import DEEPSEEK, MODEL, WEATHER, output_for, say

pytestmark = pytest.mark.on_both_databases

AWKWARD = [
    '"',
    "'",
    "a OR",
    "NEAR(",
    "*",
    "-x",
    "a:b",
    "\\",
    "\0",
    "%",
    "§",
    "!&|",
    "x" * 5000,
    "🙏",
    "a'b*",
    "w " * 999,
]


def test_words_are_found_in_messages_arguments_and_results(client, sarvam, auditor):
    sarvam.default = Reply("ok")
    book, scribe = say(client, "यह मेरी किताब। है").id, say(client, "कातिब किताबें").id
    sarvam.script(Reply(calls=[ToolCall("weather", json.dumps({"city": "in\nசென்னை"}))]))
    call = say(client, "weather?", tools=[WEATHER])
    result = say(client, [output_for(call.output[-1], "Drizzle")], call).id
    huge = say(client, " ".join(f"w{n}" for n in range(160_000))).id

    assert auditor.found("किताब") == [book]
    assert auditor.found("कातिब") == [scribe]
    assert auditor.found("किताब*") == [scribe, book]
    assert auditor.found("किताब कातिब") == []
    assert auditor.found("சென்னை") == [call.id]
    assert auditor.found("drizzle OK") == [result]
    assert auditor.found("w5000") == auditor.found("W159999 w5000 ok") == auditor.found('"w159998 w159999"') == [huge]
    assert auditor.found("w160000") == auditor.found("w159999", status="failed") == []
    [hit] = auditor.get("/search", q="किताब")["data"]
    assert [(span["text"], span["is_match"]) for span in hit["snippet"]] == [
        ("यह मेरी ", False),
        ("किताब", True),
        ("। है", False),
    ]
    for query in AWKWARD:
        assert auditor.get("/search", q=query, user=query)["data"] == auditor.get("/search", q=query)["data"] == []


def test_a_long_word_is_found_by_its_first_64_letters(client, sarvam, auditor):
    sarvam.default = Reply("ok")
    short, exact, long = (say(client, "क" * length).id for length in (63, 64, 20_000))

    assert auditor.found("क" * 63) == [short]
    assert auditor.found("क" * 64) == auditor.found("क" * 64 + "ख") == [long, exact]
    client.responses.delete(long)
    assert auditor.found("क*") == [exact, short]


def test_filters_and_pages(client, http, sarvam, auditor):
    first = say(client, "one", user="asha", metadata={"plan": "gold"})
    other = say(client, "two", model=DEEPSEEK, user="asha")
    last = say(client, "three", first, user="asha", stream=True)
    sarvam.script(Fault(504))
    failed = http.post("/responses", json={"model": MODEL, "input": "four"}).headers["x-smriti-response-id"]

    assert auditor.found(user="asha") == [last.id, other.id, first.id]
    assert auditor.found(**{"metadata.plan": "gold"}) == [first.id]
    assert auditor.found(model=DEEPSEEK) == [other.id]
    assert auditor.found(model="glm5.3", status="failed") == [failed]
    assert auditor.found(until="2020-01-01") == auditor.found(since="2999-01-01") == []
    assert len(auditor.found(since="2020-01-01")) == 4

    def paged(path, name, **query):
        pages = [auditor.get(path, limit=1, **query)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(auditor.get(path, limit=1, cursor=cursor, **query))
        return [entry[name] for page in pages for entry in page["data"]]

    assert paged("/search", "turn_id", user="asha") == [last.id, other.id, first.id]
    assert paged("/threads", "title", user="asha") == ["one", "two"]
    assert sorted(paged("/threads", "turns")) == [1, 1, 2]
    assert auditor.http.get("/threads?cursor=x").status_code == auditor.http.get("/export?usr=a").status_code == 400


def test_a_phrase_is_its_words_in_order_within_one_text(client, sarvam, auditor):
    sarvam.default = Reply("fee")
    first, _, _, last = (say(client, text).id for text in ("a Late, fee", "fee late", "too late", "late fees"))

    assert auditor.found('"late fee"') == [first]
    assert auditor.found('"late fee*"') == [last, first]
    page = auditor.get("/search", q='"late fee*"', limit=1)
    assert auditor.found('"late fee*"', cursor=page["next_cursor"]) == [first]


def test_things_are_found_as_people_type_them(client, sarvam, auditor):
    sarvam.default = Reply("ok")
    made, spaced = say(client, "ज़रूरत कहाँ அவருக்கு", user="asha"), say(client, "other", user="ravi ")
    say(client, "plain", model=DEEPSEEK, user="ravi")

    assert auditor.found("जरूरत कहां அவர்*") == auditor.found(user="asha ") == [made.id]
    assert auditor.found(user="ravi ") == [spaced.id]
    assert auditor.found(model="glm-5p3 ") == [spaced.id, made.id]
    for pasted in (f'"{made.id}"', f"id={made.id}", f'"response_id": "{made.id}",', made.output[-1].id):
        assert auditor.found(pasted) == [made.id]
    assert auditor.get(f"/threads/{made.output[-1].id}")["thread"]["id"] == made.id


def test_a_filtered_row_describes_the_turn_that_matched(client, auditor):
    first = say(client, "one", user="asha")
    inherited = say(client, "two", first)
    say(client, "three", first, user="ravi", model=DEEPSEEK)
    auditor.wait_for_index()

    [row] = auditor.get("/threads", user="asha")["data"]
    assert [row[name] for name in ("turn_id", "turn_title", "user", "model")] == [inherited.id, "two", "asha", MODEL]


def test_a_key_sees_only_what_its_role_allows(gateway, client, key, project, auditor, marker):
    made = say(client, marker).id
    stranger, admin = auditor_of(gateway, "strangers"), auditor_of(gateway, "office", "admin")

    assert (auditor.found(marker), admin.found(marker), stranger.found(marker)) == ([made], [made], [])
    for path in (f"/threads/{made}", f"/responses/{made}/calls/0", f"/export?thread={made}"):
        assert [each.http.get(path).status_code for each in (auditor, admin, stranger)] == [200, 200, 404]
    assert stranger.http.post("/erase", json={"response": made, "dry_run": False}).status_code == 404
    assert stranger.http.get(f"/search?project={project}").status_code == 403
    assert Auditor(gateway, key).http.get("/threads").status_code == 403
    assert Auditor(gateway, "unknown").http.get("/threads").status_code == 401
    assert project in admin.get("/projects")["data"]


def test_a_parameter_that_would_be_ignored_is_refused_by_name(auditor):
    for path in (
        *("/export?q=x", "/export?user=", "/export?thread=", "/export?since=", "/export?user=a&thread=x"),
        *("/threads?q=", "/threads?status=complete", "/threads?user=a&user=b", "/search?thread=x"),
        *("/usage?user=a", "/usage?status=failed", "/usage?metadata.a=b", "/log?model=a", "/log?action=look"),
    ):
        reply, name = auditor.http.get(path), path.replace("&", "?").rpartition("?")[2].partition("=")[0]
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, name), path


def test_a_referenced_item_is_shown_until_it_is_erased(client, sarvam, auditor, marker):
    sarvam.script(Reply(marker), Reply("ok"))
    source = say(client, "one")
    made = say(client, [{"type": "item_reference", "id": source.output[-1].id}, {"role": "user", "content": "two"}]).id

    def shown():
        files = [auditor.export(thread=made, format=form).decode() for form in ("csv", "markdown", "jsonl")]
        return [marker in text for text in (str(auditor.get(f"/threads/{made}")), *files)]

    assert shown() == [True, True, True, False]
    client.responses.delete(source.id)
    assert not any(shown())


def test_a_filtered_export_holds_running_turns_once(gateway, client, auditor, marker):
    first = say(client, "one", user="asha")
    second, alone = say(client, "two", first, user="asha"), say(client, "three", safety_identifier=marker)
    assert [hit["user"] for hit in auditor.found() and auditor.get("/search", user=marker)["data"]] == [marker]
    running = "UPDATE turns SET place = NULL, lease_until = 4000000000, status = 'in_progress' WHERE id IN (:a, :b)"
    gateway.database.sql(running, a=second.id, b=alone.id)

    assert auditor.export(user="asha").endswith(b'"threads":1,"turns":2,"calls":0}\n')
    assert auditor.export(user=marker).endswith(b'"threads":1,"turns":1,"calls":0}\n')
    assert marker.encode() in auditor.export(user=marker, format="csv")


def test_a_conversation_is_found_by_the_metadata_that_it_has_now(client, auditor):
    conversation = client.conversations.create(metadata={"ticket": "T-1"}).id
    turn = say(client, "hello", conversation=conversation).id

    assert auditor.found(**{"metadata.ticket": "T-1"}) == [turn]
    client.conversations.update(conversation, metadata={"ticket": "T-2"})
    assert [auditor.found(**{"metadata.ticket": ticket}) for ticket in ("T-1", "T-2")] == [[], [turn]]
    assert turn.encode() in auditor.export(**{"metadata.ticket": "T-2"})
