"""Times the console, the API and the commands on a large database."""

import os
import subprocess
import sys
from collections.abc import Awaitable, Callable
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from random import randrange
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import aiohttp
import msgspec
import uvloop

from bench import archive, launch
from bench.archive import MODELS, WORDS
from bench.client import require
from bench.gateway import Gateway

COLUMNS = ["Case", "Figure", "Slowest"]
REPEATS = 7
TAIL_BYTES = 200  # enough for the closing line of an export


def measure(responses: int, direct: Gateway, database_url: str) -> list[list[str]]:
    print(f"Writing and indexing {responses:,} responses", file=sys.stderr)
    uvloop.run(archive.fill(database_url, responses))
    with launch.smriti(direct, database_url) as smriti:
        rows = uvloop.run(_through_http(smriti.url.removesuffix("/v1"), archive.admin_key(responses)))
    return [COLUMNS, *rows, *_through_commands(database_url)]


def _pages(long_thread: str) -> dict[str, tuple[str, dict[str, str], str]]:
    """Each with its path, its query, and a text that only the right page holds."""
    shop, hit, listed = {"project": "shop"}, "<mark>", "/console/threads/resp_"
    month = shop | {"model": MODELS[0], "since": _days_ago(300), "until": _days_ago(270)}
    return {
        "Search: the commonest word": ("/console", shop | {"q": WORDS[0]}, hit),
        "Search: two middling words": ("/console", shop | {"q": f"{WORDS[11]} {WORDS[20]}"}, hit),
        "Search: a word of one thread": ("/console", {"q": f"order77 {WORDS[0]}"}, hit),
        "Search: no match": ("/console", shop | {"q": "absent"}, "Nothing matches"),
        "Search: a beginning": ("/console", shop | {"q": f"{WORDS[200][:4]}*"}, hit),
        "Search: a model and a month": ("/console", month | {"q": WORDS[11]}, hit),
        "Threads: every project": ("/console", {}, listed),
        "Threads: one user": ("/console", shop | {"user": "customer7"}, listed),
        "Threads: a model and a month": ("/console", month, listed),
        "Search: a phrase": ("/console", shop | {"q": f'"{WORDS[0]} {WORDS[1]}"'}, hit),
        "A user's page": ("/console/user", {"user": "customer7"}, "Theirs"),
        "A user's erasure, previewed": ("/console/erase", {"user": "customer7"}, "Goes"),
        "Access log: one user": ("/console/access", {"user": "customer7"}, "customer7</bdi>"),
        "Usage: a year": ("/console/usage", {"since": _days_ago(365)}, MODELS[0]),
        "Transcript: 1,000 turns": (f"/console/threads/{long_thread}", {}, "1,000 turns"),
        "GET /responses": ("/v1/responses", {}, '"has_more":true'),
    }


async def _through_http(origin: str, key: str) -> list[list[str]]:
    headers, cookies = {"authorization": f"Bearer {key}"}, aiohttp.CookieJar(unsafe=True)
    async with aiohttp.ClientSession(origin, headers=headers, cookie_jar=cookies, raise_for_status=True) as session:

        async def fetch(path: str, query: dict[str, str], expected: str, method: str = "GET") -> str:
            async with session.request(method, path, params=query) as reply:
                require(expected in (text := await reply.text()), f"{path} lacks {expected!r}")
                return text

        async def ids(path: str, **query: str) -> list[str]:
            return [entry["id"] for entry in msgspec.json.decode(await fetch(path, query, '"id"'))["data"]]

        await session.post("/console/sign-in", data={"key": key})
        [long_thread] = await ids("/audit/threads", user=archive.LONG_THREAD_USER)
        rows = [[name, *await _timed(partial(fetch, *page))] for name, page in _pages(long_thread).items()]

        started, tail = perf_counter(), b""
        async with session.get("/audit/export", timeout=aiohttp.ClientTimeout(sock_read=60)) as reply:
            async for piece in reply.content.iter_any():
                tail = (tail + piece)[-TAIL_BYTES:]
        rows.append(["GET /audit/export", *_rate(tail, started)])

        newest = await ids("/v1/responses")
        return [
            *rows,
            ["DELETE", *await _timed(lambda: fetch(f"/v1/responses/{newest.pop()}", {}, '"deleted":true', "DELETE"))],
        ]


def _through_commands(database_url: str) -> list[list[str]]:
    """Each time includes the command's start."""
    rows = []
    for arguments in (["search", WORDS[0]], ["usage"], ["erase", "--yes", f"--user=customer{randrange(10, 200)}"]):
        started = perf_counter()
        _run(database_url, *arguments)
        rows.append([f"smriti {arguments[0]}", f"{1000 * (perf_counter() - started):.0f} ms", "-"])
    started = perf_counter()
    rows.append(["smriti export", *_rate(_run(database_url, "export"), started)])

    with TemporaryDirectory(prefix="smriti-bench-") as folder:
        month = Path(folder, "month.jsonl")
        _run(database_url, "export", f"--since={_days_ago(30)}", f"--output={month}")
        closing_line, started = month.read_bytes()[-TAIL_BYTES:], perf_counter()
        _run(f"sqlite:///{folder}/new.db", "import", str(month))
        return [*rows, ["smriti import, into SQLite", *_rate(closing_line, started)]]


def _run(database_url: str, *arguments: str) -> bytes:
    """Gives the end of the command's output."""
    command, tail = [sys.executable, "-m", "app", *arguments], b""
    settings = os.environ | {"SMRITI_DATABASE_URL": database_url}
    with subprocess.Popen(command, cwd=launch.PROJECT_ROOT, env=settings, stdout=subprocess.PIPE) as process:
        while piece := process.stdout.read(2**20):
            tail = (tail + piece)[-TAIL_BYTES:]
    require(process.returncode == 0, f"`smriti {arguments[0]}` failed")
    return tail


async def _timed(call: Callable[[], Awaitable[object]]) -> list[str]:
    times = []
    for _ in range(REPEATS):
        started = perf_counter()
        await call()
        times.append(1000 * (perf_counter() - started))
    return [f"{median(times):.0f} ms", f"{max(times):.0f} ms"]


def _rate(tail: bytes, started: float) -> list[str]:
    turns = msgspec.json.decode(tail.splitlines()[-1])["turns"]
    return [f"{turns / (perf_counter() - started):,.0f} a second, for {turns:,}", "-"]


def _days_ago(days: int) -> str:
    return (date.today() - timedelta(days)).isoformat()
