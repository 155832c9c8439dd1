"""Commit, then acknowledge; and what happens when the client, the database or the process goes away."""

import contextlib
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from app.simulator import Reply
from tests.support.talk import MODEL, heard, say
from tests.support.waiting import eventually

both = pytest.mark.on_both_databases


def echo(call):
    return Reply(call.body["input"][-1]["content"])


@both
def test_the_terminal_event_waits_for_the_commit(gateway, client, sarvam):
    sarvam.script(Reply("one two", pace=0.05))
    events = client.responses.create(model=MODEL, input="hi", stream=True)
    next(events)

    def finish():
        final = next(event for event in events if event.type == "response.completed").response
        events.close()
        return final, client.responses.retrieve(final.id), say(client, "and?", final)

    with ThreadPoolExecutor() as pool:
        with gateway.database.writes_blocked():
            finishing = pool.submit(finish)
            eventually(lambda: sarvam.open_calls == 0)
            time.sleep(0.3)
            assert not finishing.done()
        final, stored, _ = finishing.result()
    assert stored == final
    assert heard(sarvam) == ["user: hi", "assistant: one two", "user: and?"]


@both
def test_a_failed_commit_is_never_acknowledged(gateway, client, http, sarvam):
    sarvam.default = Reply("poison")
    with gateway.database.refusing_output("poison"):
        streamed = say(client, "hi", stream=True)
        with pytest.raises(openai.InternalServerError) as failure:
            say(client, "hi")

    assert (streamed.status, failure.value.status_code) == ("failed", 503)
    assert [entry["status"] for entry in http.get("/responses").json()["data"]] == ["failed", "failed"]


@both
def test_one_bad_row_fails_only_its_own_call(gateway, http, sarvam):
    sarvam.default = echo
    texts = ["poison" if n == 6 else f"fine {n}" for n in range(12)]
    with ThreadPoolExecutor(12) as pool, gateway.database.refusing_output("poison"):
        with gateway.database.writes_blocked():  # so that they wait together
            calls = [pool.submit(http.post, "/responses", json={"model": MODEL, "input": text}) for text in texts]
            eventually(lambda: len(sarvam.calls) == 12 and sarvam.open_calls == 0)
        statuses = [call.result().status_code for call in calls]

    assert statuses == [503 if text == "poison" else 200 for text in texts]


@both
def test_each_call_is_recorded_with_the_hash_of_what_was_sent(gateway, client, sarvam, stream):
    usage = {
        "input_tokens": 2_000_000,
        "input_tokens_details": {"cached_tokens": 1_000_000},
        "output_tokens": 1_000_000,
    }
    sarvam.script(Reply("ok", usage=usage))
    response = say(client, "hi", reasoning={"effort": "medium"}, stream=stream)
    columns = "model, sarvam_request_id, adjustments, cost_inr, body_hash"
    query, sent = f"SELECT {columns} FROM calls WHERE reply_id = '{response.id}'", sarvam.calls[-1]
    record = ("glm5.3", sent.request_id, "reasoning.effort=high", 126 + 20 + 390)

    assert gateway.database.sql(query) == [(*record, hashlib.sha256(sent.raw).digest())]
    client.responses.delete(response.id)
    assert gateway.database.sql(query) == [(*record, None)]


@both
def test_a_hundred_dropped_streams_stop_upstream_and_end_as_cancelled(client, http, sarvam):
    sarvam.default = Reply("word " * 1000, pace=0.02)

    def drop(_):
        with http.stream("POST", "/responses", json={"model": MODEL, "input": "hi", "stream": True}) as reply:
            next(line for line in reply.iter_lines() if "output_text.delta" in line)

    with ThreadPoolExecutor(25) as pool:
        list(pool.map(drop, range(100)))

    def stored():
        return http.get("/responses", params={"limit": 100}).json()["data"]

    eventually(lambda: sum(call.abandoned for call in sarvam.calls) == 100)
    eventually(lambda: [entry["status"] for entry in stored()] == ["cancelled"] * 100)
    assert all(entry["output"][0]["content"][0]["text"].startswith("word") for entry in stored())
    sarvam.reset()
    assert say(client, "still there?", stored()[0]["id"]).status == "completed"


@both
def test_a_dropped_plain_call_stops_upstream_and_ends_as_cancelled(client, http, sarvam):
    sarvam.script(Reply("late", delay=20))
    with pytest.raises(openai.APITimeoutError):
        say(client, "hi", timeout=1)

    eventually(lambda: sarvam.calls[0].abandoned)
    assert eventually(lambda: http.get("/responses").json()["data"])[0]["status"] == "cancelled"


@both
def test_every_acknowledged_response_survives_kill_9(own_gateway, sarvam):
    gateway, acknowledged = own_gateway(), []
    client = gateway.client()
    sarvam.default = echo

    def converse(worker):
        response = None
        with contextlib.suppress(Exception):  # whatever the SDK makes of a dead server
            for turn in range(500):
                response = say(client, f"{worker}.{turn}", response, stream=worker % 2 == 0)
                acknowledged.append(response)

    with ThreadPoolExecutor(8) as pool:
        pool.map(converse, range(8))
        eventually(lambda: len(acknowledged) >= 80, seconds=30)
        gateway.kill()
    gateway.start()

    assert [client.responses.retrieve(response.id) for response in acknowledged] == acknowledged


@both
def test_a_stream_whose_worker_died_becomes_failed_while_a_live_one_keeps_its_lease(own_gateway, sarvam):
    doomed = own_gateway()
    survivor = own_gateway(database=doomed.database).client()
    sarvam.default = Reply("word " * 1000, pace=0.05)
    streams = [client.responses.create(model=MODEL, input="hi", stream=True) for client in (doomed.client(), survivor)]
    orphan, live = (next(events).response.id for events in streams)
    doomed.kill()
    doomed.database.sql("UPDATE turns SET lease_until = 1")  # as if the leases' time had passed

    eventually(lambda: survivor.responses.retrieve(orphan).status == "failed")
    assert "stopped" in survivor.responses.retrieve(orphan).error.message
    assert survivor.responses.retrieve(live).status == "in_progress"
    streams[1].close()


@both
def test_two_workers_finish_fifty_streams_together_while_others_poll(own_gateway, sarvam):
    http = own_gateway("--workers", "2").http()
    sarvam.default = Reply("one two", delay=0.5)

    def work(n):
        if n >= 50:
            return all(http.get("/responses").status_code == 200 for _ in range(20))
        body = {"model": MODEL, "input": "hi", "stream": True, "instructions": "shared " * 100}
        return "event: response.completed" in http.post("/responses", json=body).text

    with ThreadPoolExecutor(54) as pool:
        assert all(pool.map(work, range(54)))
    stored = http.get("/responses", params={"limit": 100}).json()["data"]
    assert [(entry["status"], entry["instructions"]) for entry in stored] == [("completed", "shared " * 100)] * 50


@both
def test_a_stop_signal_lets_short_calls_finish_and_fails_long_ones_properly(own_gateway, sarvam):
    gateway = own_gateway(SMRITI_DRAIN_SECONDS=1)
    client = gateway.client()
    sarvam.script(Reply("word " * 5, pace=0.05), Reply("word " * 1000, pace=0.05), Reply("late", delay=20))
    streams = [client.responses.create(model=MODEL, input="hi", stream=True) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        plain = pool.submit(say, client, "hi")
        eventually(lambda: len(sarvam.calls) == 3)
        gateway.process.terminate()

        assert [list(events)[-1].type for events in streams] == ["response.completed", "response.failed"]
        assert (plain.exception().status_code, plain.exception().code) == (503, "shutting_down")
    assert gateway.process.wait(10) == 0
    assert gateway.database.sql("SELECT status FROM turns ORDER BY id") == [("completed",), ("failed",), ("failed",)]
    assert "traceback" not in gateway.log().lower()
