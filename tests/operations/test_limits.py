"""Input past a limit is refused quickly, and within bounded memory."""

import contextlib
import gzip
import json
from compression import zstd
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from app.responses.service import MAX_TURNS
from app.simulator import Fault, Reply
from tests.support.talk import MODEL, say
from tests.support.waiting import eventually

HELLO = {"model": MODEL, "input": "hi"}
COMPRESS = {"gzip": gzip.compress, "zstd": zstd.compress}


@pytest.mark.parametrize("encoding", COMPRESS)
def test_a_compressed_body_is_read_and_a_corrupt_one_refused(http, sarvam, encoding):
    body, headers = COMPRESS[encoding](json.dumps(HELLO).encode()), {"content-encoding": encoding}

    assert [
        http.post("/responses", content=sent, headers=headers).status_code for sent in (body, body[:-9], b"{}")
    ] == [200, 400, 400]
    assert "content-encoding" not in sarvam.calls[0].headers


def test_an_unknown_encoding_is_415(http):
    assert http.post("/responses", json=HELLO, headers={"content-encoding": "br"}).status_code == 415


def test_bodies_that_would_swell_are_refused_under_a_cap_on_memory(own_gateway):
    gateway = own_gateway()
    process, http = psutil.Process(gateway.process.pid), gateway.http()
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 250 * 2**20,) * 2)
    gigabytes = {encoding: compress(b" " * 2**24) * 64 for encoding, compress in COMPRESS.items()}

    def send(encoding):
        return http.post("/responses", content=gigabytes[encoding], headers={"content-encoding": encoding}).status_code

    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(send, [*COMPRESS] * 8)) == {413}

    assert http.post("/responses", content=b'{"input":[' + b"[]," * 10_000_000 + b"[]]}").status_code == 413
    assert http.post("/responses", json=HELLO).status_code == 200


@pytest.mark.parametrize("route", ["/responses", "/chat/completions"])
def test_large_calls_that_fail_leave_nothing_in_memory(own_gateway, sarvam, route):
    gateway = own_gateway()
    process, http = psutil.Process(gateway.process.pid), gateway.http()
    said = [{"role": "user", "content": "x" * 3 * 2**20}]
    body = {"model": MODEL, "input" if route == "/responses" else "messages": said}

    def fail_in_each_way():
        sarvam.reset()
        sarvam.script(Fault(504), Reply("one two", fail_after=1))
        for fields in ({"top_p": 9}, {}, {"stream": True}):
            with contextlib.suppress(httpx.RemoteProtocolError):
                assert '"error":{' in http.post(route, json=body | fields).text
        return process.memory_info().rss

    resident = [fail_in_each_way() for _ in range(8)]

    assert max(resident) - resident[0] < 30 * 2**20


def test_a_full_worker_is_503_and_a_key_over_its_rate_429(own_gateway, sarvam):
    gateway = own_gateway(SMRITI_MAX_CALLS=1, SMRITI_REQUESTS_PER_MINUTE=3, SMRITI_DRAIN_SECONDS=1)
    first, second = gateway.http(), gateway.http(gateway.new_key())
    sarvam.default = Reply("word " * 1000, pace=0.05)
    assert [first.post("/responses", json=HELLO | {"background": True}).status_code for _ in range(2)] == [200, 503]
    with first.stream("POST", "/responses", json=HELLO | {"stream": True}):
        assert second.get("/models").json()["error"]["code"] == "overloaded"

    limited = first.get("/models")
    assert (limited.status_code, 10 < int(limited.headers["retry-after"]) <= 20) == (429, True)
    eventually(lambda: sarvam.calls[1].abandoned)
    assert second.get("/models").status_code == 200


def test_a_chain_at_its_limit_cannot_be_continued(own_gateway):
    gateway = own_gateway()
    first = say(gateway.client(), "hi")
    gateway.database.sql(
        f"""WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {MAX_TURNS - 1})
        INSERT INTO turns (project, id, thread_id, parent_id, status, created_at)
        SELECT 'default', printf('resp_%032x', n), :first,
            iif(n = 1, :first, printf('resp_%032x', n - 1)), 'completed', 0
        FROM numbers""",
        first=first.id,
    )
    gateway.database.sql(
        "INSERT INTO contents (turn_id, options, input, output, outcome) "
        "SELECT turns.id, options, input, output, outcome FROM turns, contents WHERE turns.created_at = 0"
    )
    refusal = gateway.http().post("/responses", json=HELLO | {"previous_response_id": f"resp_{MAX_TURNS - 1:032x}"})

    assert (refusal.status_code, refusal.json()["error"]["param"]) == (400, "previous_response_id")
