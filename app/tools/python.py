"""The `python` tool: model code, run by Monty in worker processes.

Each call gets a fresh worker. Between calls a session is only a snapshot of its variables, so a response that waits
for the model holds no process, and a call that is stopped costs only its own changes.
"""

import asyncio
import importlib
import logging
import re
import traceback
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Self

lazy import pydantic_monty as monty
lazy from pydantic_monty import MontyComplete, MontyError, MontyRuntimeError, MontySyntaxError

from app.protocol.codec import Json
from app.protocol.items import Part, Text
from app.tools.fair_slots import FairSlots
from app.tools.function import ServerFunction, StringParameter, ToolError

SHARED_WORKERS = 4
MAX_WORKERS = 12  # those beyond the shared ones are for projects that have no call running
MAX_SECONDS = 10
MAX_MEMORY_MB = 128
MAX_STATE_MB = 16
MAX_RECURSION = 1000
MAX_CODE_CHARACTERS = 100_000
MAX_TEXT_CHARACTERS = 20_000
MAX_FRAMES = 20
MAX_GUESSES = 32

MODULES = (
    "asyncio, base64, binascii, bisect, collections, colorsys, copy, csv, dataclasses, datetime, decimal, fnmatch, "
    "functools, hashlib, itertools, json, keyword, math, os, pathlib, posixpath, random, re, stat, statistics, sys, "
    "time, tomllib, typing, unicodedata"
)
_DESCRIPTION = (
    "Run Python. You get what the code prints and the value of its last expression. Variables last between calls "
    "until you give your answer. This is a subset of Python, with no files, network or environment. "
    f"These modules exist, some only in part: {MODULES}. Nothing else does: no numpy, pandas, sympy, fractions, heapq, "
    "string or io. Functions, comprehensions, f-strings, match, big integers, simple classes and dataclasses work. "
    "These do not: yield, del, super(), decorators on methods, __lt__ on your own classes, "
    "subclasses of built-in types (even of Exception), and a few built-ins such as bytearray, callable and dir."
)
_CODE = StringParameter("code", "The code to run.")
_UNDONE = "Its changes to variables were lost; those of earlier calls are kept."

# A value is turned into text by the worker, under its limits: a small object can have an enormous repr or hash.
# _CAPTURE is inserted where the last expression may start. Its `pass;` makes any wrong place a syntax error.
_CAPTURE = "pass; __last__ = ("
_SHOW = f"__last__ = '' if __last__ is None else f'{{__last__!r:.{MAX_TEXT_CHARACTERS + 1}}}'\n__last__"
_STATEMENT_START = re.compile(r"(?:^|; *)(?=[^\s#)\]}])", re.MULTILINE)

log = logging.getLogger(__name__)


class Sandbox:
    def __init__(self, seconds: float = MAX_SECONDS) -> None:
        self._seconds = seconds
        self._pool: monty.AsyncMonty | None = None
        self._starting = asyncio.Lock()
        self._slots = FairSlots(SHARED_WORKERS, MAX_WORKERS)
        self._callers: set[asyncio.Task[Any]] = set()
        self._cleanup = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        for caller in self._callers:  # closing the pool would leave their workers running
            caller.cancel()
        await asyncio.gather(*self._callers, return_exceptions=True)
        await self._cleanup.aclose()

    def function(self, project: str) -> ServerFunction:
        """The tool for one response: its calls share variables with each other and with no others."""
        description = f"{_DESCRIPTION} A call may take {self._seconds:g} s and {MAX_MEMORY_MB} MB."
        return ServerFunction("python", description, _CODE.schema(), _PythonSession(self, project).run)

    @asynccontextmanager
    async def worker(self, project: str) -> AsyncIterator[monty.AsyncMontySession]:
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": self._seconds,
            "max_memory": MAX_MEMORY_MB * 2**20,
            "max_recursion_depth": MAX_RECURSION,
        }
        caller = asyncio.current_task()
        assert caller
        self._callers.add(caller)
        try:
            pool = await self._started_pool()
            async with self._slots.hold(project), pool.checkout(limits=limits, os_policy={"sleep": "zero"}) as worker:
                yield worker
        finally:
            self._callers.remove(caller)

    async def _started_pool(self) -> monty.AsyncMonty:
        async with self._starting:
            if self._pool is None:
                library = await asyncio.to_thread(importlib.import_module, "pydantic_monty")  # too slow for the loop
                pool = library.AsyncMonty(min_processes=0, max_processes=MAX_WORKERS, max_checkouts_per_worker=1)
                self._pool = await self._cleanup.enter_async_context(pool)
            return self._pool


class _PythonSession:
    def __init__(self, sandbox: Sandbox, project: str) -> None:
        self._sandbox, self._project = sandbox, project
        self._one_at_a_time = asyncio.Lock()
        self._state = b""
        self._notice = ""

    async def run(self, arguments: Json, call_id: str) -> list[Part]:
        code = _CODE.read(arguments)
        if len(code) > MAX_CODE_CHARACTERS:
            raise ToolError(f"The code is longer than {MAX_CODE_CHARACTERS:,} characters.")
        async with self._one_at_a_time:
            # A call that is cancelled cannot say so itself, so it leaves a notice for the next.
            notice, self._notice = self._notice, f"[An earlier call was stopped. {_UNDONE}]"
            call = _Call(code)
            try:
                async with self._sandbox.worker(self._project) as worker:
                    self._state = await call.run(worker, self._state)
            except (OSError, RuntimeError) as error:
                log.error("The Python sandbox failed: %s", error)
                call.error = "The Python sandbox could not run the code. The gateway's log has the cause."
            self._notice = ""
        report = _lines(notice, _cut(call.printed), _cut(call.value), call.error, call.warning)
        if call.error:
            raise ToolError(report)
        return [Text(report)]


class _Call:
    """One run of some code, and what came of it."""

    def __init__(self, code: str) -> None:
        self._code = code
        self.printed = self.value = self.error = self.warning = ""

    async def run(self, worker: monty.AsyncMontySession, state: bytes) -> bytes:
        """Start from `state`, and give the state that the next call is to start from."""
        try:
            if state:
                await worker.load_session(state)
            if not await self._evaluate(worker):
                self.warning = f"[The call reached a limit. {_UNDONE}]"
            elif len(new_state := await worker.dump()) > MAX_STATE_MB * 2**20:
                self.warning = f"[The call left more than {MAX_STATE_MB} MB in variables. {_UNDONE}]"
            else:
                return new_state
        except MontyError as error:
            self.error = _lines(self.error, f"The interpreter stopped: {_cut(str(error))}")
            self.warning = f"[The call did not end. {_UNDONE}]"
        return state

    async def _evaluate(self, worker: monty.AsyncMontySession) -> bool:
        """False if a limit stopped the code, which may leave its objects half made."""
        try:
            await worker.feed_run("__last__ = None")
            await self._feed(worker, await _capturing_last(self._code, worker))
            self.value = (await self._feed(worker, _SHOW)).output
        except (MontyRuntimeError, MontySyntaxError) as error:
            message = _cut(error.display("type-msg"))
            self.error = _lines(_traceback(error.traceback()), message)
            return not message.startswith(("TimeoutError", "MemoryError"))
        return True

    async def _feed(self, worker: monty.AsyncMontySession, code: str) -> monty.MontyComplete:
        """Unlike `feed_run`, this does not rebuild the code's result as objects of this interpreter."""
        step = await worker.feed_start(code, print_callback=self._print)
        while not isinstance(step, MontyComplete):
            step = await step.resume_auto()  # refuses the code's request for a file or a host function
        return step

    def _print(self, stream: str, text: str) -> None:
        self.printed += text[: MAX_TEXT_CHARACTERS + 1 - len(self.printed)]


async def _capturing_last(code: str, worker: monty.AsyncMontySession) -> str:
    """The code, changed to save its last expression. Monty parses each guess: `ast` may not know its newer syntax."""
    for start in reversed(deque((match.end() for match in _STATEMENT_START.finditer(code)), MAX_GUESSES)):
        guess = f"{code[:start]}{_CAPTURE}{code[start:]}\n)"
        with suppress(MontyRuntimeError, MontySyntaxError):
            # `return` stops the guess from running. It may not precede an import from `__future__`, hence the renaming.
            await worker.feed_run("return\n" + guess.replace("__future__", "future"))
            return guess
    return code


def _traceback(frames: list[monty.Frame]) -> str:
    entries = [
        ("<code>", frame.line, frame.function_name or "<module>", (frame.source_line or "").replace(_CAPTURE, "")[:200])
        for frame in frames[-MAX_FRAMES:]
        if frame.source_line not in _SHOW.splitlines()
    ]
    return _lines("Traceback (most recent call last):", *traceback.format_list(entries)) if entries else ""


def _cut(text: str) -> str:
    return text if len(text) <= MAX_TEXT_CHARACTERS else f"{text[:MAX_TEXT_CHARACTERS]}\n[The rest was cut.]"


def _lines(*pieces: str) -> str:
    """The pieces that are not empty, each starting on a new line."""
    *earlier, last = [piece for piece in pieces if piece] or [""]
    return "\n".join([*(piece.removesuffix("\n") for piece in earlier), last])
