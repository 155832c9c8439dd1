"""Times Smriti's features at a usual size and at ten times that, so that any growth faster than the work shows."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from statistics import median

import aiohttp
import uvloop

from bench import cases, launch, report
from bench.cases import Call, Chain
from bench.client import Client, Reply, reason
from bench.gateway import Gateway
from bench.workloads import Sample, sample

COLUMNS = ["Case", "Sizes", "Wall ms", "Wall ms at 10x", "CPU ms/call", "CPU ms/call at 10x", "CPU growth"]
FACTORS = (1, 10)
STEP_TIMEOUT_SECONDS = 90
CHAIN_TURNS = 200

WARM, COLD, DELETE = "Turn in a chain, warm", "Turn in a chain, cold", "DELETE the last turn"
ON_A_CHAIN: dict[str, Callable[[Client, Chain], Awaitable[Call]]] = {
    WARM: cases.warm_turn,
    "input_items of the last turn": cases.input_items,
    "GET the last turn": cases.retrieve,
    "List a page": cases.list_page,
    "Turn in a chain, streamed": cases.streamed_turn,  # after the list, which expects only the chain
    DELETE: cases.delete,
}
BY_SIZE: dict[str, tuple[Callable[[Client, int], Awaitable[Call]], int, str]] = {
    "Turn after an image": (cases.image_in_history, 800, "KB"),
    "Tools, with 300 B of instructions each": (cases.many_tools, 10, "tools"),
    "History resent and stored": (cases.resent_history, 40, "items"),
    "Turn in a conversation": (cases.conversation_turn, 200, "items"),
    "Background job, streamed": (cases.background_job, 200, "deltas"),
    "Chat with a history": (cases.chat_history, 40, "messages"),
    "Chat with a grammar": (cases.chat_grammar, 100, "words"),
}


@dataclass(frozen=True)
class Plan:
    divisor: int  # of every size
    calls: int
    restarts: int  # each gives one cold call
    drain_seconds: float


FULL = Plan(divisor=1, calls=10, restarts=3, drain_seconds=0.1)
QUICK = Plan(divisor=100, calls=1, restarts=1, drain_seconds=0)


def measure(plan: Plan, direct: Gateway, database_url: str) -> list[list[str]]:
    run = _Run(plan)
    for phase in [run.warm, *[run.cold] * plan.restarts]:
        with launch.smriti(direct, database_url) as smriti:
            uvloop.run(phase(smriti))
    sizes = dict.fromkeys([WARM, COLD, *ON_A_CHAIN], (CHAIN_TURNS, "turns")) | {
        name: (usual, unit) for name, (_, usual, unit) in BY_SIZE.items()
    }
    return [COLUMNS, *(run.row(name, *size) for name, size in sizes.items())]


@dataclass
class _Run:
    plan: Plan
    chains: dict[int, Chain] = field(default_factory=lambda: {factor: Chain() for factor in FACTORS})
    samples: dict[tuple[str, int], list[Sample]] = field(default_factory=lambda: defaultdict(list))
    failures: dict[str, str] = field(default_factory=dict)

    async def warm(self, smriti: Gateway) -> None:
        """The chains come first, so that the database too is ten times as large for the second."""
        async with aiohttp.ClientSession() as session:
            client = Client(smriti, session)
            for factor, chain in self.chains.items():
                await self._on_a_chain(client, chain, factor)
            for name, (prepare, usual, _) in BY_SIZE.items():
                for factor in FACTORS:
                    async with self._step(name):
                        await self._time(client, name, factor, await prepare(client, self._size(usual, factor)))

    async def cold(self, smriti: Gateway) -> None:
        async with aiohttp.ClientSession() as session, self._step(COLD):
            client, other = Client(smriti, session), Chain()
            for _ in range(2):  # the chain is to be cold, and not the code
                await other.turn(client)
            for factor, chain in self.chains.items():
                await self._sample(client, COLD, factor, partial(chain.turn, client), calls=1)

    def row(self, name: str, usual: int, unit: str) -> list[str]:
        sizes = f"{' and '.join(f'{self._size(usual, factor):,}' for factor in FACTORS)} {unit}"
        if name in self.failures:
            return [name, sizes, *report.failed(self.failures[name], len(COLUMNS[2:]))]
        taken = [self.samples[name, factor] for factor in FACTORS]
        wall = [median(reply.seconds for one in samples for reply in one.replies) for samples in taken]
        cpu = [median(one.cpu_seconds / len(one.replies) for one in samples) for samples in taken]
        growth = f"{cpu[1] / cpu[0]:.1f}" if cpu[0] else "-"
        return [name, sizes, *(f"{1000 * seconds:.2f}" for seconds in wall + cpu), growth]

    async def _on_a_chain(self, client: Client, chain: Chain, factor: int) -> None:
        turns = self._size(CHAIN_TURNS, factor)
        print(f"Building a chain of {turns:,} turns", file=sys.stderr)
        async with self._step(WARM, COLD, *ON_A_CHAIN):
            for _ in range(turns):
                await chain.extend(client)
        for name, prepare in ON_A_CHAIN.items():
            before = set(chain.ids)
            async with self._step(name):
                await self._time(client, name, factor, await prepare(client, chain))
                for deleted in before - set(chain.ids):
                    await client.request("GET", f"responses/{deleted}", status=404)

    async def _time(self, client: Client, name: str, factor: int, call: Call) -> None:
        await call()  # warms up
        await self._sample(client, name, factor, call, self.plan.calls)

    async def _sample(self, client: Client, name: str, factor: int, call: Call, calls: int) -> None:
        async def in_turn() -> list[Reply]:
            return [await call() for _ in range(calls)]

        self.samples[name, factor].append(await sample(client, self.plan.drain_seconds, in_turn))

    def _size(self, usual: int, factor: int) -> int:
        return factor * max(usual // self.plan.divisor, 2)

    @asynccontextmanager
    async def _step(self, *names: str) -> AsyncIterator[None]:
        """A failure is charged to the cases named, and the others are still measured."""
        try:
            async with asyncio.timeout(STEP_TIMEOUT_SECONDS):
                yield
        except Exception as error:
            self.failures = dict.fromkeys(names, reason(error)) | self.failures
