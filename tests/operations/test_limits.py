"""Input past a limit is refused quickly, and within bounded memory."""

import gzip
import json
import socket
from http.client import HTTPResponse

import psutil
import pytest
import zstandard

from app.api.connection import MAX_HEAD_BYTES
from app.responses.service import MAX_TURNS
from app.simulator import Reply
from tests.support.talk import MODEL, say
from tests.support.waiting import eventually

HELLO = {"model": MODEL, "input": "hi"}
COMPRESS = {"gzip": gzip.compress, "zstd": zstandard.compress}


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
    for encoding, compress in COMPRESS.items():
        gigabyte = compress(b" " * 2**24) * 64
        assert http.post("/responses", content=gigabyte, headers={"content-encoding": encoding}).status_code == 413

    assert http.post("/responses", content=b'{"input":[' + b"[]," * 10_000_000 + b"[]]}").status_code == 413
    assert http.post("/responses", json=HELLO).status_code == 200


def test_a_call_without_a_key_is_refused_before_its_body_is_sent(gateway):
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=10) as connection:
        connection.sendall(b"POST /v1/responses HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n")
        reply = HTTPResponse(connection)
        reply.begin()

        assert reply.status == 401


def test_endless_headers_are_refused(gateway):
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=10) as connection:
        opening = b"GET /healthz HTTP/1.1\r\nX-Filler: "
        connection.sendall(opening.ljust(MAX_HEAD_BYTES + 1, b"x"))
        reply = HTTPResponse(connection)
        reply.begin()

        assert (reply.status, reply.read()) == (400, b"The URL and headers are over the limit of 1 MiB.")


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
