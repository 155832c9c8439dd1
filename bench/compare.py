"""Runs each workload on every gateway in turn, round after round, so that the machine's noise falls on all alike."""

import sys
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter

from bench import report
from bench.client import connected
from bench.gateway import Gateway
from bench.workloads import DISK, QUICK, WORKLOADS, Figures, Plan, Workload

ROUND_TIMEOUT_SECONDS = 300
PATIENCE_SECONDS = 45  # a gateway that has spent this long on a workload sits out the remaining rounds


@dataclass
class _Result:
    rounds: list[Figures] = field(default_factory=list)
    failure: str | None = None
    seconds_spent: float = 0

    def figures(self) -> Figures:
        """Medians, but for the disk: later rounds reuse the space of the first one's write-ahead log."""
        first = self.rounds[0] if self.rounds and not self.failure else {}
        return {name: first[name] if name == DISK else median(each[name] for each in self.rounds) for name in first}


async def measure(names: list[str], plan: Plan, direct: Gateway, smriti: Gateway, peers: list[Gateway]) -> report.Rows:
    gateways = [smriti, *peers]
    rows = [["Workload", "Measure", *(each.name for each in gateways), *(f"Ratio to {peer.name}" for peer in peers)]]
    for name in names:
        workload = WORKLOADS[name]
        results = {gateway: _Result() for gateway in [direct, *gateways]}
        running = [direct] * workload.is_over_direct + [gateway for gateway in gateways if gateway.can_do(name)]
        for number in range(1, plan.rounds + 1):
            print(f"{name}: round {number} of {plan.rounds}", file=sys.stderr)
            for gateway in running:
                await _run_round(workload, plan, gateway, direct, results[gateway])
        baseline, *compared = results.values()
        rows += _rows(workload.title, baseline, compared)
    return rows


async def _run_round(workload: Workload, plan: Plan, gateway: Gateway, direct: Gateway, result: _Result) -> None:
    if result.failure or result.seconds_spent > PATIENCE_SECONDS:
        return
    started = perf_counter()
    try:
        async with connected(gateway, direct, ROUND_TIMEOUT_SECONDS) as client:
            if plan.drain_seconds and not result.rounds:
                await workload.run(client, QUICK)  # warms up
            result.rounds.append(await workload.run(client, plan))
    except Exception as error:  # a gateway can be wrong in any way, and the others are still measured
        result.failure = report.failed(error)
    result.seconds_spent += perf_counter() - started


def _rows(title: str, baseline: _Result, results: list[_Result]) -> report.Rows:
    if baseline.failure:
        return [[title, "-", baseline.failure]]
    figures, bare, rows = [result.figures() for result in results], baseline.figures(), []
    for measure in dict.fromkeys(name for each in figures for name in each) or ["-"]:
        own, *others = values = [each[measure] - bare.get(measure, 0) if measure in each else None for each in figures]
        cells = [
            result.failure or ("-" if value is None else f"{value:.2f}")
            for result, value in zip(results, values, strict=True)
        ]
        ratios = [f"{own / other:.2f}" if own is not None and other and other > 0 else "-" for other in others]
        rows.append([title, measure, *cells, *ratios])
    return rows
