"""Measures how quickly one worker starts, and what it holds: idle, behind a slow reader, and with many open streams."""

import asyncio
import resource
from dataclasses import dataclass, replace
from statistics import median
from time import perf_counter

from bench import launch, report
from bench.client import RESPONSES, Client, Hook, connected, require
from bench.dialogue import new_prompt
from bench.gateway import Gateway
from bench.report import Rows, megabytes, percentile

OPENING_AT_ONCE = 32
STEP_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Plan:
    repeats: int  # of `--help`
    large_deltas: int
    stall_seconds: float
    streams: int
    deltas: int  # with `gap_ms`, long enough to open every stream and make the small calls
    gap_ms: int
    calls: int  # the small calls stop at this many or after `seconds`, whichever comes first
    seconds: float


FULL = Plan(5, large_deltas=100_000, stall_seconds=5, streams=2000, deltas=25, gap_ms=1000, calls=1000, seconds=5)
QUICK = Plan(1, large_deltas=1000, stall_seconds=0.05, streams=4, deltas=2, gap_ms=700, calls=2, seconds=0.1)


def allow_open_files() -> None:
    """Smriti holds two sockets for each stream. Servers started after this inherit the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, 3 * FULL.streams)
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard))


async def measure(plan: Plan, direct: Gateway, smriti: Gateway, seconds_to_ready: float) -> Rows:
    rows = [
        ["Measure", "Figure"],
        ["Time to ready, with any migrations", f"{seconds_to_ready:.2f} s"],
        ["`smriti --help`", f"{median(_help_seconds() for _ in range(plan.repeats)):.2f} s"],
        ["Memory when idle", megabytes(smriti.resident_bytes())],
    ]
    # The slow reader comes first: memory that the streams have freed would hide what it holds.
    for name, step in (("Slow reader", _slow_reader), ("Open streams", _open_streams)):
        try:
            async with connected(smriti, direct, STEP_TIMEOUT_SECONDS) as client:
                rows += await step(plan, client, replace(client, gateway=direct))
        except Exception as error:
            rows.append([name, report.failed(error)])
    return rows


def _help_seconds() -> float:
    started = perf_counter()
    launch.command("--help")
    return perf_counter() - started


async def _slow_reader(plan: Plan, smriti: Client, _: Client) -> Rows:
    """The reader stops at the first token while the upstream writes as fast as it can, and then reads the rest."""
    await _stream(smriti, deltas=2, gap_ms=0)  # warms up
    resident = [smriti.gateway.resident_bytes()]

    async def stall() -> None:
        for _ in range(10):
            await asyncio.sleep(plan.stall_seconds / 10)
            resident.append(smriti.gateway.resident_bytes())

    await _stream(smriti, plan.large_deltas, gap_ms=0, at_first_token=stall)
    name = f"Memory added by a stalled reader of {plan.large_deltas:,} deltas"
    return [[name, megabytes(max(resident) - resident[0])]]


async def _open_streams(plan: Plan, smriti: Client, direct: Client) -> Rows:
    turnstile = asyncio.Semaphore(OPENING_AT_ONCE)

    async def opened() -> None:
        turnstile.release()

    async with asyncio.TaskGroup() as group:
        streams = []
        for _ in range(plan.streams):
            await turnstile.acquire()
            streams.append(group.create_task(_stream(smriti, plan.deltas, plan.gap_ms, opened)))
        for _ in range(OPENING_AT_ONCE):  # waits for the last ones to open
            await turnstile.acquire()
        added_p50, added_p99 = await _added_latency(plan, smriti, direct)
        resident = smriti.gateway.resident_bytes()
        require(not any(stream.done() for stream in streams), "a stream ended before the measurement did")
    return [
        [f"Memory with {plan.streams:,} open streams, deltas {plan.gap_ms:,} ms apart", megabytes(resident)],
        ["A stored create meanwhile, added p50", f"{1000 * added_p50:.1f} ms"],
        ["A stored create meanwhile, added p99", f"{1000 * added_p99:.1f} ms"],
    ]


async def _added_latency(plan: Plan, smriti: Client, direct: Client) -> tuple[float, float]:
    """The calls alternate, so that the load on this process and on the mock falls on both alike."""

    async def seconds(client: Client) -> float:
        return (await client.call(RESPONSES, [new_prompt()], store=True)).seconds

    deadline = perf_counter() + plan.seconds
    pairs = [(await seconds(smriti), await seconds(direct)) for _ in range(plan.calls) if perf_counter() < deadline]
    through, bare = map(list, zip(*pairs, strict=True))
    return median(through) - median(bare), percentile(through, 99) - percentile(bare, 99)


async def _stream(client: Client, deltas: int, gap_ms: int, at_first_token: Hook | None = None) -> None:
    await client.call(RESPONSES, [new_prompt(deltas, gap_ms)], store=True, stream=True, at_first_token=at_first_token)
