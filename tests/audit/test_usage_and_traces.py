"""What needs no content: usage by key and by day, a request's tries, and what a viewer may do."""

import io
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from app.audit.files import importing
from app.protocol.codec import encode
from app.protocol.usage import Usage
from app.simulator import Fault, Reply
from app.store.records import Filters, StoredCall, UnstoredCall
from app.store.store import open_store
from app.store.usage import quotas
from tests.audit.conftest import auditor_of
from tests.support.talk import MODEL, say
from tests.support.waiting import eventually

LLAMA = "accounts/fireworks/models/llama-v3p1-8b-instruct"
HELLO = [{"role": "user", "content": "private words"}]


def call_at(moment, number, route="chat", **members):
    started_at = datetime.fromisoformat(moment).timestamp()
    record = (route, "m", started_at, 1.0, 200, None, "{}", "", None, Usage(1), 2.0, 0, 0, False)
    return UnstoredCall("shop", f"{route}-{number:032x}", StoredCall(*record, number=0, key_id="k", **members))


@pytest.mark.on_both_databases
async def test_days_and_budgets_follow_the_time_zone_before_and_after_summing(new_database, database_kind):
    moments = ("2027-01-31T18:29Z", "2027-01-31T18:31Z", "2027-02-01T18:29Z")
    february = Filters(since=int(datetime.fromisoformat("2027-02-01T12:00+05:30").timestamp()))
    async with open_store(new_database(database_kind).url) as store:

        async def calls_by_day(filters):
            return {row.day: row.calls for row in await store.audit.usage(filters, by_key=False)}

        await store.audit.import_batch([], [call_at(moment, n) for n, moment in enumerate(moments)], "test")
        await store.audit.catch_up()
        assert await calls_by_day(Filters()) == {date(2027, 1, 31): 2, date(2027, 2, 1): 1}

        await store.audit.count_days_in(ZoneInfo("Asia/Kolkata"))
        for _ in ("from the calls", "from the totals"):
            assert await calls_by_day(Filters()) == {date(2027, 1, 31): 1, date(2027, 2, 1): 2}
            assert await calls_by_day(february) == {date(2027, 2, 1): 2}
            await store.audit.catch_up()
        assert (await store.audit._database.read(quotas.spent, "shop", february.since)).month == 4


async def test_an_export_with_a_call_for_embeddings_can_be_imported(new_database):
    lines = [call_at("2027-01-01T00:00Z", 1, "embeddings"), {"type": "end", "calls": 1}]
    async with open_store(new_database("sqlite").url) as store:
        await importing.load(store.audit, io.BytesIO(b"\n".join(map(encode, lines))), "test", lambda _: None)

        assert [row.calls for row in await store.audit.usage(Filters(), by_key=False)] == [1]


@pytest.mark.on_both_databases
def test_usage_names_keys_stand_ins_and_estimates(gateway, project, client, auditor, sarvam):
    sarvam.script(Reply("Hi"), Reply("one two three", cut_after=2))
    answering = say(client, "Hello", model=LLAMA).model
    with gateway.client(gateway.new_key(project)) as other:
        say(other, "Hello", stream=True)
    gateway.database.sql("UPDATE keys SET label = 'Shop ' || id WHERE project = :name", name=project)
    rows = {row["model"]: row for row in auditor.get("/usage", by="key")["data"]}

    stand_in, cut = rows.pop(answering), rows.popitem()[1]
    assert (stand_in["stood_in_for"], stand_in["estimated_calls"]) == ({LLAMA: 1}, 0)
    assert (cut["stood_in_for"], cut["estimated_calls"], cut["cost_inr"] > 0) == ({}, 1, True)
    assert (cut["key_label"], cut["key_id"] != stand_in["key_id"]) == (f"Shop {cut['key_id']}", True)
    assert sorted(row["cost_is_estimated"] for row in auditor.get("/threads")["data"]) == [False, True]


@pytest.mark.on_both_databases
def test_an_unstored_request_is_found_by_each_of_its_ids(gateway, client, auditor, sarvam, marker):
    sarvam.script(Fault(503, headers={"retry-after": "0"}), Reply("Hi"))
    headers = {"x-request-id": f"job/{marker}"}
    reply = client.chat.completions.create(model=MODEL, messages=HELLO, extra_headers=headers)
    digits = reply.id.removeprefix("chatcmpl-")
    eventually(lambda: auditor.get("/requests", id=reply.id)["data"])

    for any_id in (f"job/{marker}", reply._request_id, f'"id": "{reply.id}",', f"msg_{digits}", f"cmpl-{digits}"):
        [trace] = auditor.get("/requests", id=any_id)["data"]
        assert (trace["reply_id"], trace["is_stored"], "private" in str(trace)) == (reply.id, False, False)
        assert [each["status"] for each in trace["calls"][0]["tries"]] == [503, 200]
    assert auditor_of(gateway, "elsewhere").get("/requests", id=reply._request_id)["data"] == []
    assert auditor.get("/requests", id="\0")["data"] == []


def test_the_commands_show_tries_and_keys(gateway, project, client, auditor, sarvam):
    sarvam.script(Fault(503, headers={"retry-after": "0"}), Reply("Hi"))
    response = say(client, "private words")
    gateway.database.sql("UPDATE keys SET label = 'Checkout' WHERE project = :name", name=project)
    shown = gateway.smriti("show", response._request_id).stdout

    assert all(words in shown for words in ("try 1: 503", "try 2: 200", "(Checkout)", f"smriti show {response.id}"))
    assert "private" not in shown
    with gateway.client(gateway.new_key(project)) as other:
        say(other, "A costlier call. " * 100)
    rows = gateway.smriti("usage", "--by=key", f"--project={project}").stdout.splitlines()
    assert ["(Checkout)" in row for row in rows[1:3]] == [False, True]


def test_a_viewer_reads_but_neither_exports_nor_erases(gateway, project, client):
    response, viewer = say(client, "keep me", user="asha"), auditor_of(gateway, project, "viewer")
    erasures = [viewer.http.post("/erase", json={"user": "asha", "dry_run": each}) for each in (True, False)]

    assert [reply.status_code for reply in (viewer.http.get("/export"), *erasures)] == [403] * 3
    assert "keep me" in str(viewer.get(f"/threads/{response.id}"))
