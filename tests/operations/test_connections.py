"""Connections that are odd, endless, idle or stalled."""

import contextlib
import json
import socket
from http.client import HTTPResponse

import httpx
import psutil
import pytest

from app.api.connection import MAX_HEAD_BYTES
from app.simulator import Reply
from tests.support.gateway import SARVAM_KEY
from tests.support.talk import MODEL, heard
from tests.support.waiting import eventually


def connect(gateway):
    return socket.create_connection(("127.0.0.1", gateway.port), timeout=10)


def creation(*more_headers, **fields):
    body = json.dumps({"model": MODEL, "input": "hi"} | fields)
    headers = ["Host: x", f"Authorization: Bearer {SARVAM_KEY}", f"Content-Length: {len(body)}", *more_headers]
    return "\r\n".join(["POST /v1/responses HTTP/1.1", *headers, "", body]).encode()


def answer_on(connection):
    reply = HTTPResponse(connection)
    reply.begin()
    return reply.status, reply.read().decode()


def test_an_offer_of_http2_is_declined_and_the_body_kept(gateway, sarvam):
    offer = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
    with connect(gateway) as connection:
        for text in ("one", "two"):
            connection.sendall(creation(*offer, input=text))

            assert (answer_on(connection)[0], heard(sarvam)) == (200, [f"user: {text}"])


@pytest.mark.parametrize(
    ("sent", "complaint"),
    [
        (b"GET /healthz HTTP/1.1\r\nX: ".ljust(MAX_HEAD_BYTES + 1, b"x"), "The headers are over the limit of 1 MiB."),
        (b"GET /%b HTTP/1.1\r\n\r\n" % (b"x" * 70_000), "The URL is over the limit of 64 KiB."),
        (b"CONNECT 127.0.0.1:1 HTTP/1.1\r\n\r\n", "This is not a proxy."),
        (b"\x16\x03\x01", "This is not valid HTTP/1.1."),
    ],
    ids=["headers", "URL", "CONNECT", "TLS"],
)
def test_what_is_not_a_request_is_refused(gateway, sent, complaint):
    with connect(gateway) as connection:
        connection.sendall(sent)

        assert answer_on(connection) == (400, complaint)


def test_endless_trailers_end_the_connection(gateway):
    with connect(gateway) as connection:
        connection.sendall(b"POST /v1/responses HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n")
        with pytest.raises(ConnectionError):
            connection.sendall(b"X: %b\r\n" % (b"x" * 60_000) * 1000)


def test_a_call_without_a_key_is_refused_before_its_body_is_sent(gateway):
    with connect(gateway) as connection:
        connection.sendall(b"POST /v1/responses HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n")

        assert answer_on(connection)[0] == 401


def test_a_connection_that_never_finishes_its_headers_is_closed(own_gateway, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import importlib\nimportlib.import_module('app.cli.serve').KEEP_ALIVE_SECONDS = 1"
    )
    gateway = own_gateway(PYTHONPATH=tmp_path)
    with connect(gateway) as silent, connect(gateway) as halfway:
        halfway.sendall(b"GET /healthz HTTP/1.1\r\nHo")

        assert (silent.recv(1), halfway.recv(1)) == (b"", b"")


def test_a_reader_that_has_stalled_does_not_hold_up_a_stop(own_gateway, sarvam):
    gateway = own_gateway(SMRITI_DRAIN_SECONDS=1)
    sarvam.script(Reply("word " * 40_000))
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", gateway.port))
        connection.sendall(creation(stream=True))
        process = psutil.Process(gateway.process.pid)
        eventually(lambda: sarvam.calls and gateway.database.count("turns"))
        eventually(lambda: process.cpu_percent(interval=0.5) < 5, seconds=30)  # its buffers are full
        gateway.process.terminate()

        assert gateway.process.wait(15) == 0
    assert gateway.database.sql("SELECT status FROM turns") == [("failed",)]


def test_a_reader_that_has_stalled_is_dropped_and_its_conversation_goes_on(own_gateway, sarvam, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import app.api.replies as replies\nreplies.STALLED_READER_SECONDS = 0.4"
    )
    gateway = own_gateway(PYTHONPATH=tmp_path)
    client = gateway.client()
    conversation = client.conversations.create().id
    sarvam.script(Reply(("x" * 2000 + " ") * 4000))
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", gateway.port))
        connection.sendall(creation(stream=True, conversation=conversation))
        eventually(lambda: gateway.database.sql("SELECT status FROM turns") == [("cancelled",)], seconds=20)

        assert client.responses.create(model=MODEL, input="hi", conversation=conversation).status == "completed"


def test_workers_stop_when_their_supervisor_is_killed(own_gateway):
    gateway = own_gateway("--workers", "2")
    workers = psutil.Process(gateway.process.pid).children()
    gateway.process.kill()

    def is_running(worker):
        with contextlib.suppress(psutil.NoSuchProcess):
            return worker.status() != psutil.STATUS_ZOMBIE

    assert len(workers) >= 2
    eventually(lambda: not any(map(is_running, workers)), seconds=20)


@pytest.mark.parametrize("prefix", ["/v1//", "/inference/v1//", "/inference//v1/", "/inference/v1/v1/", "//v1/"])
def test_base_urls_as_people_type_them(gateway, http, prefix):
    assert http.get(f"{gateway.origin}{prefix}models").json()["object"] == "list"


def test_pages_of_named_origins_may_call_the_inference_routes_and_nothing_else(own_gateway, gateway):
    def allowed(gateway, path, origin="https://shop.example"):
        asked = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
        reply = httpx.options(gateway.origin + path, headers=asked | {"origin": origin})
        return reply.headers.get("access-control-allow-origin")

    opened = own_gateway(SMRITI_CORS_ORIGINS="https://a.example, https://shop.example/")

    assert allowed(opened, "/inference/v1/chat/completions") == "https://shop.example"
    assert allowed(opened, "/v1/responses", "https://other.example") is None
    assert allowed(opened, "/audit/threads") is allowed(opened, "/console") is allowed(gateway, "/v1/responses") is None
