"""Hosted functions, against loopback endpoints."""

import asyncio
import base64
import json
import re
from contextlib import aclosing
from pathlib import Path

import aiohttp
import pytest

from app.config import Config, FunctionConfig
from app.errors import SetupError
from app.settings import Settings
from app.tools.endpoints import MAX_REPLY_BYTES
from app.tools.function import ToolError
from app.tools.hosted import HostedFunctions, signature
from app.tools.tool_services import ToolServices
from tests.support.endpoints import Endpoint
from tests.support.waiting import eventually

SECRET = "whsec_" + base64.b64encode(b"a key for these tests only").decode()
PRIVATE_PATH = "/hooks/path-token?key=query-token"
MANUAL = (Path(__file__).parents[2] / "docs/tools.md").read_text("utf-8")


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


def binding(origin, secret=SECRET):
    return FunctionConfig(project="default", name="order_status", url=origin + PRIVATE_PATH, secret=secret)


async def call(origin, call_id="call_1", secret=SECRET):
    async with aiohttp.ClientSession() as http:
        run = HostedFunctions([binding(origin, secret)], http).find("default", "order_status")
        [part] = await run({"order": "A17"}, call_id)
    return part.text


async def failure(origin, **options):
    with pytest.raises(ToolError) as raised:
        await call(origin, **options)
    return str(raised.value)


def example(language, start=""):
    return re.search(rf"```{language}\n({re.escape(start)}.*?)```", MANUAL, re.DOTALL)[1]


def read_config(tmp_path, text):
    (tmp_path / "smriti.toml").write_text(text)
    return Settings(config=tmp_path / "smriti.toml", _env_file=None).read_config()


def table(url="http://127.0.0.1/path-token", secret=SECRET, project="default"):
    return f'[[functions]]\nproject = "{project}"\nname = "f"\nurl = "{url}"\nsecret = "{secret}"\n'


async def test_a_call_is_posted_as_the_manual_shows_and_the_reply_is_its_result(endpoint):
    endpoint.reply("भेज दिया", 201)

    assert await call(endpoint.url) == "भेज दिया"
    [request] = endpoint.requests
    assert (request.method, request.path, request.query) == ("POST", "/hooks/path-token", {"key": "query-token"})
    assert request.json() == json.loads(example("json", '{"name"'))
    assert request.headers["idempotency-key"] == request.headers["webhook-id"] == "call_1"


async def test_a_function_is_found_only_for_its_project(endpoint):
    async with aiohttp.ClientSession() as http:
        functions = HostedFunctions([binding(endpoint.url)], http)

    assert functions.find("other", "order_status") is None
    assert functions.find("default", "other") is None


def test_the_signature_matches_the_test_vector_of_standard_webhooks():
    key = base64.b64decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    signed = signature(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}')

    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


async def test_the_receiver_of_the_manual_accepts_only_the_secret_of_the_manual(tmp_path, monkeypatch):
    [config] = read_config(tmp_path, example("toml", "[[functions]]")).functions
    monkeypatch.setenv("FUNCTION_SECRET", config.secret)
    program = {"__name__": "receiver"}
    exec(example("python"), program)

    with Endpoint() as endpoint:
        endpoint.RequestHandlerClass = program["Receiver"]
        assert await call(endpoint.url, secret=config.secret) == "Order A17 has shipped."
        assert "401" in await failure(endpoint.url)


async def test_any_call_id_fits_in_the_headers(endpoint):
    await call(endpoint.url, "functions.f:0\r\n")

    [request] = endpoint.requests
    assert request.headers["webhook-id"] == "functions%2Ef:0%0D%0A"
    assert request.json()["call_id"] == "functions.f:0\r\n"


@pytest.mark.parametrize(("charset", "expected"), [("latin-1", "café"), ("utf-8", "caf�"), ("unknown", "caf�")])
async def test_any_reply_is_read_as_text(endpoint, charset, expected):
    endpoint.reply(b"caf\xe9", headers={"content-type": f"text/plain; charset={charset}"})

    assert await call(endpoint.url) == expected


@pytest.mark.parametrize("status", [307, 404, 429, 503])
async def test_another_status_is_an_error_and_is_neither_followed_nor_retried(endpoint, status):
    endpoint.reply("No such order. " * 1000, status, headers={"location": f"{endpoint.url}/elsewhere"})

    message = await failure(endpoint.url)

    assert message.startswith(f"The function 'order_status' answered HTTP {status}. No such order.")
    assert len(message) < 600
    assert len(endpoint.requests) == 1


async def test_a_reply_is_bounded(endpoint):
    endpoint.reply("a" * MAX_REPLY_BYTES)
    assert len(await call(endpoint.url)) == MAX_REPLY_BYTES

    endpoint.reply("a" * (MAX_REPLY_BYTES + 1))
    assert "more than 1,048,576 bytes" in await failure(endpoint.url)


async def test_no_error_or_log_holds_the_secret_or_the_private_part_of_the_url(endpoint, caplog):
    endpoint.reply(f"Cannot POST {PRIVATE_PATH} with {SECRET}", 404)
    echoed = await failure(endpoint.url)
    endpoint.reply("cut short", headers={"content-length": "100"})
    broken = await failure(endpoint.url)
    endpoint.__exit__()
    unreachable = await failure(endpoint.url)

    assert "gave no whole answer" in broken
    assert "could not be reached" in unreachable
    said = f"{echoed} {broken} {unreachable} {caplog.text} {binding(endpoint.url)!r}"
    assert [word for word in ("path-token", "query-token", SECRET.removeprefix("whsec_")) if word in said] == []


async def test_even_a_short_value_in_the_url_stays_out_of_an_error(endpoint):
    endpoint.reply("The pin 4821 is wrong", 403)

    with pytest.raises(ToolError, match=r"The pin \[redacted\] is wrong"):
        await call(f"{endpoint.url}/hook?pin=4821&rest=")


async def test_a_slow_call_can_be_cancelled(endpoint):
    endpoint.reply("late", delay=30)

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(call(endpoint.url), 0.05)


async def test_slow_calls_do_not_queue_for_a_connection(endpoint):
    endpoint.reply("late", delay=30)
    async with aclosing(ToolServices(Settings(_env_file=None), Config(functions=[binding(endpoint.url)]))) as tools:
        run = tools.hosted.find("default", "order_status")
        calls = [asyncio.create_task(run({}, "call_1")) for _ in range(101)]  # aiohttp's own limit is 100
        await asyncio.to_thread(eventually, lambda: len(endpoint.requests) == len(calls))
        for running in calls:
            running.cancel()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (table() + table(), "binds 'f' more than once"),
        (table(url="ftp://127.0.0.1/path-token"), "`url` must be"),
        (table(url="http://127.0.0.1:port/path-token"), "`url` must be"),
        (table(url="/path-token"), "`url` must be"),
        (table(secret=SECRET[:22]), "at least 24"),
        (table(secret=f"{SECRET} is not base64"), "base64"),
    ],
)
def test_a_mistake_in_the_config_is_one_line_without_secrets(tmp_path, text, expected):
    with pytest.raises(SetupError, match=expected) as raised:
        read_config(tmp_path, text)
    assert [word for word in ("\n", "path-token", SECRET[:22]) if word in str(raised.value)] == []


def test_two_projects_may_bind_the_same_name(tmp_path):
    assert len(read_config(tmp_path, table() + table(project="other")).functions) == 2
