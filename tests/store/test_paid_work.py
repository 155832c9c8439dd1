"""An answer that was paid for outlasts an outage, and nothing is spent on one that cannot be kept."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from app.simulator import Reply
from app.store.db.connect import open_database
from app.store.db.database import Database, Outage
from app.store.turns import status
from app.store.turns.status import renew_and_expire_leases
from tests.console.support import Reader
from tests.store.calls import begin
from tests.support.gateway import SARVAM_KEY
from tests.support.talk import MODEL, say
from tests.support.waiting import eventually

both = pytest.mark.on_both_databases


@pytest.fixture
def outage(monkeypatch):
    """Fails that many writes. With `after_commit`, each goes through and only its acknowledgement is lost."""
    monkeypatch.setattr("app.store.turns.batch_writer.RETRY_PAUSE_SECONDS", 0.01)
    write = Database.write

    def start(writes, after_commit=False):
        failures = iter(range(writes))

        async def failing(*arguments):
            is_failing = next(failures, None) is not None
            result = await write(*arguments) if after_commit or not is_failing else None
            if is_failing:
                raise Outage
            return result

        monkeypatch.setattr(Database, "write", failing)

    return start


@both
@pytest.mark.parametrize("after_commit", [False, True])
async def test_a_commit_is_tried_again_and_written_once(store, database, caller, outage, after_commit):
    plain, job = await begin(store, caller), await begin(store, caller, background=True)
    assert await job.checkpoint() is None
    outage(3, after_commit)

    assert await asyncio.gather(job.log_event(), job.end(), plain.end()) == [None] * 3
    assert [(await store.response(caller.project, call.id)).status for call in (plain, job)] == ["completed"] * 2
    assert (await store.events(caller.project, job.id, 0)).frames.count(b"event") == 1


async def test_a_job_that_has_cost_nothing_does_not_wait_and_an_answer_waits_only_so_long(
    store, caller, outage, monkeypatch
):
    monkeypatch.setattr("app.store.turns.batch_writer.RETRY_SECONDS", 0.2)
    plain, job = await begin(store, caller), await begin(store, caller, background=True)
    outage(1000)
    answer = plain.end()

    assert (type(await job.checkpoint()), answer.done()) == (Outage, False)
    assert type(await answer) is Outage


@both
async def test_a_lease_is_lost_only_if_it_stays_run_out_whatever_the_clock(store, database, caller, monkeypatch):
    healthy, delayed, dead = calls = [await begin(store, caller) for _ in range(3)]
    await asyncio.gather(*(call.checkpoint() for call in calls))
    database.sql("UPDATE turns SET lease_until = lease_until - 40 WHERE id IN (:a, :b)", a=delayed.id, b=dead.id)
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 30)

    async with open_database(database.url) as elsewhere:
        overdue = {}
        for number in range(status.OVERDUE_ROUNDS):
            renewed = [delayed.id] if number == status.OVERDUE_ROUNDS - 1 else []
            overdue = await elsewhere.write(renew_and_expire_leases, renewed, overdue)

    found = [(await store.response(caller.project, call.id)).status for call in (healthy, delayed, dead)]
    assert found == ["in_progress", "in_progress", "failed"]


@both
def test_a_full_disk_stops_the_spending_keeps_the_answer_and_heals(own_gateway, sarvam):
    gateway = own_gateway()
    client, http = gateway.client(), gateway.http()
    first = say(client, "hi")
    sarvam.script(Reply("late", delay=0.3))
    with ThreadPoolExecutor() as pool:
        paid = pool.submit(say, client, "large " * 20_000)
        eventually(lambda: len(sarvam.calls) == 2)
        with gateway.database.disk_full([psutil.Process(gateway.process.pid)], len(gateway.log())):
            eventually(lambda: "disk that holds" in gateway.log())
            refusals = list(pool.map(lambda _: http.post("/responses", json={"model": MODEL, "input": "hi"}), range(4)))

            assert {(reply.status_code, "disk" in reply.text) for reply in refusals} == {(503, True)}
            assert (len(sarvam.calls), http.get(f"{gateway.origin}/readyz").status_code) == (2, 503)
            assert client.responses.retrieve(first.id) == first
            assert first.id in http.get(f"{gateway.origin}/audit/export").text
            with Reader(gateway) as reader:
                assert reader.sign_in(SARVAM_KEY).status_code == 303
                assert first.id in reader.get("/console/export?format=csv").text
                farewell = reader.post("/console/sign-out", data=reader.form(), follow_redirects=True)
                assert ("This browser is signed out" in farewell.text, dict(reader.cookies)) == (True, {})
        assert client.responses.retrieve(paid.result().id).status == "completed"
    assert say(client, "hi").status == "completed"
