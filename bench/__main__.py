"""The benchmark's command line."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer
import uvloop

from bench import audit, launch, report, scale, upstream, wide
from bench.gateway import DIRECT, SMRITI, Gateway
from bench.rounds import compare
from bench.workloads import FULL, QUICK, WORKLOADS

UPSTREAM_PORT = 8900
PEER_HELP = (
    "A running gateway on loopback, pointed at the mock: name=NAME,url=URL,pid=PID and optionally key=KEY, "
    "model=MODEL, data=FOLDER (for disk growth) and workloads=create+chat. Repeatable."
)
DRAIN_HELP = (
    f"The pause around each timing; {wide.FULL.drain_seconds} by default. With 1, the run takes a minute more, and "
    "deferred work such as indexing is charged to the case that caused it."
)

Quick = Annotated[bool, typer.Option("--quick", help="A smoke test, too small for its figures to count.")]
DatabaseUrl = Annotated[str | None, typer.Option(help="For Smriti, in place of a temporary SQLite file.")]

cli = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _workload(name: str) -> str:
    if name not in WORKLOADS:
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(WORKLOADS)}")
    return name


def _peer(spec: str) -> Gateway:
    try:
        peer = Gateway.parse(spec)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error
    for name in peer.workloads.split("+") if peer.workloads else []:
        _workload(name)
    return peer


@cli.callback(invoke_without_command=True)
def measure(
    context: typer.Context,
    peers: Annotated[list[Gateway] | None, typer.Option("--peer", parser=_peer, metavar="SPEC", help=PEER_HELP)] = None,
    only: Annotated[
        list[str] | None, typer.Option(parser=_workload, metavar="NAME", help=f"{', '.join(WORKLOADS)}. Repeatable.")
    ] = None,
    quick: Quick = False,
    rounds: Annotated[int | None, typer.Option(min=1, help=f"Rounds to run; {FULL.rounds} by default.")] = None,
    database_url: DatabaseUrl = None,
    upstream_port: Annotated[int, typer.Option(help="The mock's port on 127.0.0.1.")] = UPSTREAM_PORT,
    upstream_running: Annotated[bool, typer.Option("--upstream-running", help="Use a mock that is up.")] = False,
) -> None:
    """Measure Smriti and any peers against an instant mock upstream, and print a Markdown table.

    "Smriti / peer" is the ratio of CPU per call: under 1, Smriti is cheaper. Added latency is over the "direct" row,
    which calls the mock with no gateway. With 32 clients that never pause, it includes their queueing.
    Exits with 1 if Smriti fails a workload.
    """
    if context.invoked_subcommand:
        return
    peers = peers or []
    names = [DIRECT, SMRITI, *(peer.name for peer in peers)]
    if len(set(names)) < len(names):
        raise typer.BadParameter(f"peers need distinct names other than {DIRECT} and {SMRITI}")
    size = QUICK if quick else FULL
    size = replace(size, rounds=rounds or size.rounds)

    direct = launch.direct(upstream_port)
    mock = nullcontext() if upstream_running else launch.mock_upstream(upstream_port)
    with mock, launch.smriti(direct, database_url) as smriti:
        gateways = [direct, smriti, *peers]
        results = {name: uvloop.run(compare(name, gateways, size)) for name in WORKLOADS if not only or name in only}

    print(report.hardware(), report.table(results), sep="\n\n")
    if any(result.failure for compared in results.values() for result in compared if result.gateway is smriti):
        raise typer.Exit(1)


@cli.command("wide")
def measure_wide(
    quick: Quick = False,
    database_url: DatabaseUrl = None,
    drain: Annotated[float, typer.Option(min=0, max=5, metavar="SECONDS", help=DRAIN_HELP)] = 0,
) -> None:
    """Time Smriti's features, with one client, at a usual size and at ten times that.

    Wall time is the median and includes the mock's. A growth over 10 is faster than the work.
    Exits with 1 if a case fails.
    """
    plan = wide.QUICK if quick else wide.FULL
    _report_alone(partial(wide.measure, replace(plan, drain_seconds=drain or plan.drain_seconds)), database_url)


@cli.command("scale")
def measure_scale(quick: Quick = False, database_url: DatabaseUrl = None) -> None:
    """Measure one worker's start, and its memory when idle, behind a slow reader and with 2,000 open streams.

    Exits with 1 if a measurement fails.
    """
    scale.allow_open_files()
    _report_alone(partial(scale.measure, scale.QUICK if quick else scale.FULL), database_url)


@cli.command("audit")
def measure_audit(
    responses: Annotated[int, typer.Option(min=2000, max=2_000_000, help="How many to store.")] = 100_000,
    quick: Quick = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Time search, lists, usage, a transcript, export, import and erasure on a year of stored conversations.

    A page's figure is the median of seven loads. A database must be empty, or one that this command filled.
    """
    _report_alone(partial(audit.measure, 2000 if quick else responses), database_url)


def _report_alone(rows_of: Callable[[Gateway, str], list[list[str]]], database_url: str | None) -> None:
    port = launch.free_port()
    with launch.mock_upstream(port), launch.lasting_database(database_url) as database:
        rows = rows_of(launch.direct(port), database)
    print(report.hardware(), report.markdown(rows), sep="\n\n")
    if any(cell.startswith(report.FAILED) for row in rows for cell in row):
        raise typer.Exit(1)


@cli.command("upstream")
def serve_upstream(port: Annotated[int, typer.Option(help="The port on 127.0.0.1.")] = UPSTREAM_PORT) -> None:
    """Run the mock alone, for peers that need it when they start. Then measure with --upstream-running."""
    upstream.serve(port)


if __name__ == "__main__":
    cli(prog_name="python -m bench")
