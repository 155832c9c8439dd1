"""No project can use up what the tools of all projects share."""

import asyncio
import socket
import threading

from app.tools.egress import resolve_by_system
from app.tools.fair_slots import FairSlots
from app.tools.python import Sandbox


async def test_slots_go_to_the_project_that_holds_fewest_and_equals_take_turns():
    slots, started, tasks = FairSlots(shared=2, total=3), [], {}

    async def work(name):
        async with slots.hold(name[0]):
            started.append(name)
            await asyncio.Event().wait()

    async def started_after_ending(*names):
        started.clear()
        for name in names:
            tasks.pop(name).cancel()
        for _ in range(3):
            await asyncio.sleep(0)
        return started

    for name in ("a1", "a2", "a3", "a4", "b1", "c1", "c2", "d1", "e1"):
        tasks[name] = asyncio.create_task(work(name))
    assert await started_after_ending() == ["a1", "a2", "b1"]
    assert await started_after_ending("e1", "a1") == ["c1"]
    assert await started_after_ending("c1") == ["d1"]
    assert await started_after_ending("b1") == ["c2"]
    assert await started_after_ending("c2", "d1") == ["a3"]
    assert await started_after_ending("a2", "a3", "a4") == []

    tasks = {name: asyncio.create_task(work(name)) for name in ("f1", "f2")}
    assert await started_after_ending() == ["f1", "f2"]
    await started_after_ending("f1", "f2")


async def test_busy_python_calls_of_one_project_do_not_hold_up_anothers():
    async with Sandbox() as sandbox:
        busy = [asyncio.create_task(sandbox.function("shop").run({"code": "while True: pass"}, "c")) for _ in range(8)]
        await asyncio.sleep(0)
        [answer] = await sandbox.function("bank").run({"code": "1 + 1"}, "c")

        assert answer.text == "2"
        assert not any(call.done() for call in busy)


async def test_slow_names_hold_up_neither_other_names_nor_the_event_loops_threads(monkeypatch):
    answered = threading.Event()

    def look_up(host, *_, **__):
        answered.wait(5 if host == "slow.test" else 0)
        return [(0, 0, 0, "", ("127.0.0.1", 0))]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    slow = [asyncio.create_task(resolve_by_system("slow.test")) for _ in range(40)]
    await asyncio.sleep(0)
    assert await resolve_by_system("quick.test") == await asyncio.to_thread(list, ["127.0.0.1"])
    assert not any(task.done() for task in slow)
    answered.set()
    await asyncio.gather(*slow)
