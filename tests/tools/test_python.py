"""The `python` tool, on real workers."""

import asyncio
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from app.tools.function import ToolError
from app.tools.python import MAX_TEXT_CHARACTERS, MODULES, SHARED_WORKERS, Sandbox

ROOT = Path(__file__).parents[2]
FOREVER = "while True: pass"
# Forty small tuples, whose repr or hash would take a trillion steps.
DOUBLING = "a = (1,)\nfor _ in range(40): a = (a, a)\n"


@pytest.fixture
async def sandbox():
    async with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def python(sandbox):
    return sandbox.function("shop")


async def run(function, code):
    [part] = await function.run({"code": code}, "call_1")
    return part.text


async def failure(function, code):
    with pytest.raises(ToolError) as raised:
        await run(function, code)
    return str(raised.value)


def workers():
    return [child for child in psutil.Process().children() if child.is_running() and name_of(child) == "monty"]


def name_of(process):
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return None


async def until_workers(count):
    for _ in range(500):
        if len(found := workers()) == count:
            return found
        await asyncio.sleep(0.01)
    pytest.fail(f"There are {len(found)} workers, not {count}.")


async def spinning(function):
    """A call that will not end by itself, and its worker."""
    await until_workers(0)
    call = asyncio.create_task(run(function, f"x = 'changed'\n{FOREVER}"))
    [worker] = await until_workers(1)
    await asyncio.sleep(0.05)
    return call, worker


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print(2 ** 100)", f"{2**100}\n"),
        ("print('नमस्ते', end='')\n'भारत'", "नमस्ते\n'भारत'"),
        ("x = 1", ""),
        ("x = 0; x", "0"),
        ("1, 2\n\n# done", "(1, 2)"),
        ("max(\n1,\n2)  # a; b", "2"),
        ("'''a\nb; c'''", "'a\\nb; c'"),
        ("for i in range(2):\n    i", ""),
        ("repr = print = None\n1", "1"),
        ('d = {"a": 1}\nf"{d["a"]}"', "'1'"),
        ("from __future__ import annotations\n1", "1"),
        ("from dataclasses import dataclass\n@dataclass\nclass P:\n    x: int\nP(1)", "P(x=1)"),
        ("match [1, 2]:\n    case [_, b]: print(b)", "2\n"),
        ("import asyncio\nawait asyncio.sleep(60, 'awake')", "'awake'"),
    ],
)
async def test_the_result_is_what_was_printed_and_the_last_value(python, code, expected):
    assert await run(python, code) == expected


async def test_an_exception_comes_with_its_traceback_and_what_was_printed(python):
    assert (await failure(python, "def f():\n    return 1 / 0\nprint('before')\nf()")).splitlines() == [
        "before",
        "Traceback (most recent call last):",
        '  File "<code>", line 4, in <module>',
        "    f()",
        '  File "<code>", line 2, in f',
        "    return 1 / 0",
        "ZeroDivisionError: division by zero",
    ]
    assert await run(python, "f is not None") == "True"


async def test_a_value_that_cannot_be_shown_is_not_blamed_on_code_that_the_model_never_wrote(python):
    assert (await failure(python, "10 ** 5000")).startswith("ValueError")


async def test_code_runs_once_or_not_at_all_whatever_its_syntax_error(python):
    await run(python, "runs = []")

    assert "SyntaxError" in await failure(python, "runs.append('unparsed')\nx = (")
    assert "SyntaxError" in await failure(python, "runs.append('parsed')\neval('(')")
    assert await run(python, "runs") == "['parsed']"


@pytest.mark.parametrize("arguments", [{}, {"code": 1}, {"code": " "}, {"code": "1" * 100_001}])
async def test_bad_arguments_are_explained(python, arguments):
    with pytest.raises(ToolError, match="code"):
        await python.run(arguments, "call_1")


async def test_calls_of_a_session_run_in_order_and_no_other_sees_its_variables(sandbox, python):
    await asyncio.gather(run(python, "seen = []"), *(run(python, f"seen.append({n})") for n in range(5)))

    assert await run(python, "seen") == "[0, 1, 2, 3, 4]"
    assert "NameError" in await failure(sandbox.function("shop"), "seen")


async def test_idle_sessions_hold_no_worker(sandbox):
    crowd = asyncio.Barrier(SHARED_WORKERS * 3)

    async def respond(number):
        python = sandbox.function("shop")
        await run(python, f"x = {number}")
        await crowd.wait()
        return int(await run(python, "x"))

    async with asyncio.timeout(20):
        assert await asyncio.gather(*map(respond, range(crowd.parties))) == list(range(crowd.parties))
    await until_workers(0)


async def test_workers_are_bounded_and_end_with_the_sandbox():
    async with Sandbox() as sandbox:
        calls = [asyncio.create_task(run(sandbox.function("shop"), FOREVER)) for _ in range(SHARED_WORKERS + 2)]
        await until_workers(SHARED_WORKERS)
        await asyncio.sleep(0.1)
        assert len(workers()) == SHARED_WORKERS

    assert all(call.cancelled() for call in calls)
    await until_workers(0)


def test_monty_is_not_imported_until_code_runs():
    program = (
        "import asyncio, sys\n"
        "from app.tools.python import Sandbox\n"
        "async def main():\n"
        "    async with Sandbox() as sandbox: sandbox.function('shop')\n"
        "asyncio.run(main())\n"
        "assert 'pydantic_monty' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


async def test_code_reaches_no_file_network_or_environment(python, tmp_path, monkeypatch):
    monkeypatch.setenv("SARVAM_API_KEY", "sk-for-the-gateway")
    (tmp_path / "notes.txt").write_text("private")

    assert "PermissionError" in await failure(python, f"open({str(tmp_path / 'notes.txt')!r}).read()")
    assert "ModuleNotFoundError" in await failure(python, "import socket")
    assert "not supported" in await failure(python, "import os\nos.getenv('SARVAM_API_KEY')")
    call, worker = await spinning(python)
    assert worker.environ() == {}
    call.cancel()


@pytest.mark.parametrize(
    ("code", "reason"),
    [(FOREVER, "TimeoutError"), ("'a' * 10**9", "MemoryError"), (f"{DOUBLING}a", "Error|stopped")],
)
async def test_a_call_that_reaches_a_limit_loses_only_its_own_changes(code, reason):
    async with Sandbox(seconds=0.2) as sandbox:
        python = sandbox.function("shop")
        await run(python, "x = 'kept'")
        with pytest.raises(ToolError, match=f"(?s)^begun\n.*({reason}).*were lost"):
            await run(python, f"x = 'changed'\nprint('begun')\n{code}")

        assert await run(python, "x") == "'kept'"


async def test_variables_too_large_to_keep_are_dropped_with_a_warning(python):
    assert "more than 16 MB" in await run(python, "x = 'a' * 17 * 2**20")
    assert "NameError" in await failure(python, "x")


async def test_a_crash_loses_only_the_changes_of_that_call(python):
    await run(python, "x = 'kept'")
    call, worker = await spinning(python)
    worker.kill()

    with pytest.raises(ToolError, match="were lost"):
        await call
    assert await run(python, "x") == "'kept'"


async def test_a_cancelled_call_frees_its_worker_and_the_next_call_says_so(python):
    await run(python, "x = 'kept'")
    call, _ = await spinning(python)
    call.cancel()
    await until_workers(0)

    notice, value = (await run(python, "x")).splitlines()
    assert "An earlier call was stopped" in notice
    assert value == await run(python, "x") == "'kept'"


async def test_a_worker_that_cannot_start_is_an_error_of_the_tool(python, tmp_path, monkeypatch):
    monkeypatch.setenv("MONTY_BIN", str(tmp_path / "missing"))

    assert str(tmp_path) not in await failure(python, "1")


@pytest.mark.parametrize("code", ["print('a' * 10**6)", "list(range(10**5))", "raise ValueError('a' * 10**6)"])
async def test_long_text_is_cut(python, code):
    text = await (failure if "raise" in code else run)(python, code)

    assert len(text) < MAX_TEXT_CHARACTERS + 500
    assert text.endswith("[The rest was cut.]")


async def test_values_that_the_code_hands_to_the_host_are_not_expanded(python):
    assert "NameError" in await failure(python, f"{DOUBLING}undefined(a)")
    assert await run(python, "return a") == ""


async def test_runaway_recursion_has_a_short_traceback(python):
    text = await failure(python, "def f(): g()\ndef g(): f()\nf()")

    assert "RecursionError" in text
    assert len(text) < 2000


async def test_the_modules_that_the_model_and_the_manual_name_exist(python):
    assert await run(python, f"import {MODULES}") == ""
    assert MODULES in python.description
    assert MODULES in (ROOT / "docs/tools.md").read_text("utf-8").replace("\n", " ")


@pytest.mark.parametrize(
    "code",
    [
        *(f"import {name}" for name in ["numpy", "fractions", "heapq", "string", "io"]),
        *["bytearray", "callable", "dir"],
        "def f(): yield",
        "x = 1\ndel x",
        "class A:\n    def f(self): super()\nA().f()",
        "class A:\n    @property\n    def f(self): pass",
        "class A:\n    def __lt__(self, other): return True\nA() < A()",
        "class A(Exception): pass",
    ],
)
async def test_what_the_description_rules_out_is_still_missing(python, code):
    await failure(python, code)
