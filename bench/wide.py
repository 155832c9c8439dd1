"""Times Smriti's features at a usual size and at ten times that, so that any growth faster than the work shows."""

import sys
from dataclasses import dataclass, replace
from statistics import median

from bench import report
from bench.cases import CASES, Case, Setup
from bench.client import Chain, Reply, connected
from bench.gateway import Gateway

COLUMNS = ["Case", "Sizes", "Wall ms", "Wall ms at 10x", "CPU ms", "CPU ms at 10x", "CPU growth"]
STEP_TIMEOUT_SECONDS = 180


@dataclass(frozen=True)
class Plan:
    divisor: int  # of every size
    calls: int
    drain_seconds: float


FULL = Plan(divisor=1, calls=10, drain_seconds=0.1)
QUICK = Plan(divisor=2000, calls=1, drain_seconds=0)


async def measure(only: str, plan: Plan, direct: Gateway, smriti: Gateway, replica: Gateway) -> report.Rows:
    rows, chains = [COLUMNS], dict[int, Chain]()
    for name, case in CASES.items():
        if only.lower() not in name.lower():
            continue
        print(name, file=sys.stderr)
        usual = max(case.usual_size // plan.divisor, 2)
        try:
            async with connected(smriti, direct, STEP_TIMEOUT_SECONDS) as client:
                setup = Setup(client, replace(client, gateway=replica), chains)
                wall, cpu = await _time(case, usual, plan, setup)
                wall_at_10, cpu_at_10 = await _time(case, 10 * usual, plan, setup)
            cells = [f"{1000 * seconds:.2f}" for seconds in (wall, wall_at_10, cpu, cpu_at_10)]
            cells.append(f"{cpu_at_10 / cpu:.1f}" if cpu else "-")
        except Exception as error:  # the other cases are still measured
            cells = [report.failed(error)]
        rows.append([name, f"{usual:,} and {10 * usual:,} {case.unit}", *cells])
    return rows


async def _time(case: Case, size: int, plan: Plan, setup: Setup) -> tuple[float, float]:
    """The median wall time of a call, and its mean CPU time."""
    call = await case.prepare(setup, size)
    if not case.only_once:
        await call()  # warms up

    async def calls() -> list[Reply]:
        return [await call() for _ in range(1 if case.only_once else plan.calls)]

    sample = await (setup.replica if case.on_replica else setup.client).sample(calls, plan.drain_seconds)
    return median(reply.seconds for reply in sample.replies), sample.cpu_seconds / len(sample.replies)
