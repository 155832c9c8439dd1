"""The workloads. To add one, write a function that returns a `Sample` and list it in `WORKLOADS`."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from bench import toolserver
from bench.client import CHAT, RESPONSES, Api, Client, Reply
from bench.dialogue import new_prompt, new_tool_prompt
from bench.gateway import DIRECT
from bench.tool_loop import run_tools_directly

CLIENTS = 32


@dataclass(frozen=True)
class Scale:
    calls: int  # a load stops at this many calls or after `seconds`, whichever comes first
    seconds: float
    turns: int
    deltas: int
    drain_seconds: float  # for work that a gateway does after replying, such as indexing
    settle_seconds: float  # for its files to stop changing
    rounds: int


FULL = Scale(calls=5000, seconds=2, turns=200, deltas=200, drain_seconds=1, settle_seconds=3, rounds=3)
QUICK = Scale(calls=64, seconds=0.3, turns=8, deltas=10, drain_seconds=0, settle_seconds=0, rounds=1)


@dataclass(frozen=True)
class Sample:
    replies: list[Reply]
    seconds: float
    cpu_seconds: float


Workload = Callable[[Client, Scale], Awaitable[Sample]]


async def create(client: Client, scale: Scale) -> Sample:
    return await _load(client, scale, RESPONSES, store=True)


async def stream(client: Client, scale: Scale) -> Sample:
    return await _load(client, scale, RESPONSES, scale.deltas, store=True, stream=True)


async def chat(client: Client, scale: Scale) -> Sample:
    return await _load(client, scale, CHAT)


async def chat_stream(client: Client, scale: Scale) -> Sample:
    return await _load(client, scale, CHAT, scale.deltas, stream=True)


async def chain(client: Client, scale: Scale) -> Sample:
    """One client chains turns. Only the last quarter is measured, where the history is longest."""
    history: list[str] = []
    link: dict[str, Any] = {}

    async def turn() -> Reply:
        prompt = new_prompt()
        if client.gateway.name == DIRECT:  # with no gateway to remember it, a client resends the history
            reply = await client.call(RESPONSES, [*history, prompt])
        else:
            reply = await client.call(RESPONSES, [prompt], remembered="".join(history), store=True, **link)
        history.extend([prompt, reply.text])
        link["previous_response_id"] = reply.id
        return reply

    async def turns(count: int) -> list[Reply]:
        return [await turn() for _ in range(count)]

    measured = scale.turns // 4
    await turns(scale.turns - measured)
    return await sample(client, scale.drain_seconds, lambda: turns(measured))


async def mcp(client: Client, scale: Scale) -> Sample:
    """Two rounds of one instant tool call, then the answer."""
    return await _with_tools(client, scale, rounds=2, at_a_time=1, tool_ms=0)


async def mcp_parallel(client: Client, scale: Scale) -> Sample:
    """Four slow tools in one round. A gateway that runs them in turn adds three times their length."""
    return await _with_tools(client, scale, rounds=1, at_a_time=toolserver.SLOW_TOOLS, tool_ms=toolserver.SLOW_MS)


# The chain comes first because its disk growth is measured on fresh storage.
WORKLOADS: dict[str, Workload] = {
    "chain": chain,
    "create": create,
    "stream": stream,
    "chat": chat,
    "chat-stream": chat_stream,
    "mcp": mcp,
    "mcp-parallel": mcp_parallel,
}


async def _with_tools(client: Client, scale: Scale, rounds: int, at_a_time: int, tool_ms: int) -> Sample:
    """One client, so that the added time holds no queueing. The server is stateless, so its session can be kept."""
    server = {"type": "mcp", "server_label": "bench", "server_url": client.mcp_url, "require_approval": "never"}

    def call() -> Awaitable[Reply]:
        prompt = new_tool_prompt(rounds, at_a_time, tool_ms)
        if client.gateway.name == DIRECT:
            return run_tools_directly(client, prompt)
        return client.call(RESPONSES, [prompt], store=True, tools=[server], parallel_tool_calls=True)

    return await _repeat(client, scale, call, clients=1)


async def _load(client: Client, scale: Scale, api: Api, deltas: int = 1, **options: Any) -> Sample:
    return await _repeat(client, scale, lambda: client.call(api, [new_prompt(deltas)], **options), CLIENTS)


async def _repeat(client: Client, scale: Scale, call: Callable[[], Awaitable[Reply]], clients: int) -> Sample:
    """Each client makes a new call as soon as its last one is answered."""
    tickets = iter(range(scale.calls))

    async def one_client(deadline: float) -> list[Reply]:
        return [await call() for _ in tickets if perf_counter() < deadline]

    async def all_clients() -> list[Reply]:
        deadline = perf_counter() + scale.seconds
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one_client(deadline)) for _ in range(clients)]
        return [reply for task in tasks for reply in task.result()]

    return await sample(client, scale.drain_seconds, all_clients)


async def sample(client: Client, drain_seconds: float, calls: Callable[[], Awaitable[list[Reply]]]) -> Sample:
    # Draining on both sides charges the calls with their own deferred work and with nobody else's.
    await asyncio.sleep(drain_seconds)
    cpu_before, started = client.gateway.cpu_seconds(), perf_counter()
    replies = await calls()
    seconds = perf_counter() - started
    await asyncio.sleep(drain_seconds)
    return Sample(replies, seconds, client.gateway.cpu_seconds() - cpu_before)
