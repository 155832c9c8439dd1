"""The benchmark's command line."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from time import perf_counter
from typing import Annotated

import typer
import uvloop
from msgspec import structs

from bench import compare, launch, report, scale, upstream, wide, workloads
from bench.gateway import DIRECT, SMRITI, Gateway
from bench.workloads import USUAL, WORKLOADS
lazy from bench import billing, chains  # they import the app, which the mock's process can do without

UPSTREAM_PORT = 8900
BUDGET_CONFIG = "[projects.default]\nbudget_inr = { day = 1_000_000, month = 1_000_000 }"
PEER_HELP = (
    "A running gateway on loopback, pointed at the mock: name=NAME,url=URL,pid=PID and optionally key=KEY, "
    "model=MODEL, data=FOLDER (for disk growth) and workloads=create+chat. Repeatable."
)
ONLY_HELP = f"Any of {', '.join(WORKLOADS)}. Repeatable. By default {', '.join(USUAL)}."
DRAIN_HELP = (
    f"The pause around each timing; {wide.FULL.drain_seconds} by default. With 1, the run takes a minute more, and "
    "deferred work such as indexing is charged to the case that caused it."
)

Quick = Annotated[bool, typer.Option("--quick", help="A smoke test, too small for its figures to count.")]
Matching = Annotated[str, typer.Option("--only", metavar="TEXT", help="Only the rows whose name has this text.")]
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
    only: Annotated[list[str] | None, typer.Option(parser=_workload, metavar="NAME", help=ONLY_HELP)] = None,
    budget: Annotated[bool, typer.Option("--budget", help="Add a second Smriti, under a budget, as a peer.")] = False,
    quick: Quick = False,
    rounds: Annotated[
        int | None, typer.Option(min=1, help=f"Rounds to run; {workloads.FULL.rounds} by default.")
    ] = None,
    database_url: DatabaseUrl = None,
    upstream_port: Annotated[int, typer.Option(help="The mock's port on 127.0.0.1.")] = UPSTREAM_PORT,
    upstream_running: Annotated[bool, typer.Option("--upstream-running", help="Use a mock that is up.")] = False,
) -> None:
    """Measure Smriti beside any peers, against an instant mock upstream, in about two minutes.

    A ratio under 1 is in Smriti's favour. Added delays are over those of calling the mock with no gateway.
    Every reply is checked, and every command exits with 1 if a measurement fails.
    """
    if context.invoked_subcommand:
        return
    peers = peers or []
    names = [DIRECT, SMRITI, *(peer.name for peer in peers)]
    if len(set(names)) < len(names):
        raise typer.BadParameter(f"peers need distinct names other than {DIRECT} and {SMRITI}")
    plan = workloads.QUICK if quick else workloads.FULL
    plan, chosen = replace(plan, rounds=rounds or plan.rounds), [name for name in WORKLOADS if name in (only or USUAL)]
    direct = launch.direct(upstream_port)
    with ExitStack() as servers:
        if not upstream_running:
            servers.enter_context(launch.mock_upstream(upstream_port))
        smriti = servers.enter_context(launch.smriti(direct, database_url))
        if budget:
            budgeted = servers.enter_context(launch.smriti(direct, database_url, BUDGET_CONFIG))
            peers.append(structs.replace(budgeted, name="smriti under a budget"))
        _print(uvloop.run(compare.measure(chosen, plan, direct, smriti, peers)))


@cli.command("wide")
def measure_wide(
    only: Matching = "",
    quick: Quick = False,
    database_url: DatabaseUrl = None,
    drain: Annotated[float, typer.Option(min=0, max=5, metavar="SECONDS", help=DRAIN_HELP)] = 0,
) -> None:
    """Time Smriti's features, with one client, at a usual size and at ten times that.

    Wall time is the median and includes the mock's. A growth over 10 is faster than the work.
    """
    plan = wide.QUICK if quick else wide.FULL
    plan = replace(plan, drain_seconds=drain or plan.drain_seconds)
    with (
        _mock_and_database(database_url) as (direct, database),
        launch.smriti(direct, database) as smriti,
        launch.smriti(direct, database) as replica,
    ):
        _print(uvloop.run(wide.measure(only, plan, direct, smriti, replica)))


@cli.command("scale")
def measure_scale(quick: Quick = False, database_url: DatabaseUrl = None) -> None:
    """Measure one worker's start, and its memory when idle, behind a slow reader and with 2,000 open streams."""
    scale.allow_open_files()
    with _mock_and_database(database_url) as (direct, database):
        started = perf_counter()
        with launch.smriti(direct, database) as smriti:
            plan = scale.QUICK if quick else scale.FULL
            _print(uvloop.run(scale.measure(plan, direct, smriti, perf_counter() - started)))


@cli.command("neighbour")
def measure_neighbour(only: Matching = "", quick: Quick = False, database_url: DatabaseUrl = None) -> None:
    """Time one project's small calls, and watch the worker's memory, while another sends the largest legal inputs."""
    from bench import neighbour  # it imports the app, which the mock's process can do without

    plan = neighbour.QUICK if quick else neighbour.FULL
    with _mock_and_database(database_url, base="skim") as (direct, database), launch.smriti(direct, database) as smriti:
        _print(uvloop.run(neighbour.measure(only, plan, direct, smriti, database)))


@cli.command("audit")
def measure_audit(
    responses: Annotated[int, typer.Option(min=2000, max=2_000_000, help="How many to store.")] = 100_000,
    quick: Quick = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Time search, lists, usage, a transcript, export, import and erasure on a year of stored conversations.

    A page's figure is the median of seven loads. A database must be empty, or one that this command filled.
    """
    from bench import audit  # it imports the app, which the mock's process can do without

    with _mock_and_database(database_url) as (direct, database):
        _print(audit.measure(2000 if quick else responses, direct, database))


@cli.command("chains")
def measure_chains(only: Matching = "", quick: Quick = False, database_url: DatabaseUrl = None) -> None:
    """Time one more turn on very long chains, with references, among 1,000 live chains, and on two replicas."""
    port = launch.free_port()
    with launch.mock_upstream(port):
        _print(uvloop.run(chains.measure(only, quick, launch.direct(port), database_url)))


@cli.command("billing")
def measure_billing(quick: Quick = False) -> None:
    """Count the tokens of a 2,000-turn chain that is sent whole, truncated or compacted, and those that are cached."""
    _print(uvloop.run(billing.measure(billing.QUICK if quick else billing.FULL)))


@contextmanager
def _mock_and_database(database_url: str | None, base: str = "v2") -> Iterator[tuple[Gateway, str]]:
    port = launch.free_port()
    with launch.mock_upstream(port), launch.lasting_database(database_url) as database:
        yield launch.direct(port, base), database


def _print(rows: report.Rows) -> None:
    print(report.hardware(), report.markdown(rows), sep="\n\n")
    if any(cell.startswith(report.FAILED) for row in rows for cell in row):
        raise typer.Exit(1)


@cli.command("upstream")
def serve_upstream(port: Annotated[int, typer.Option(help="The port on 127.0.0.1.")] = UPSTREAM_PORT) -> None:
    """Run the mock alone, for peers that need it when they start. Then measure with --upstream-running."""
    upstream.serve(port)


if __name__ == "__main__":
    cli(prog_name="python -m bench")
