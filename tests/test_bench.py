"""The benchmark runs, and never reports a wrong reply as a figure. Nothing here asserts on timing."""

import os
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from bench import audit, billing, chains, compare, launch, neighbour, report, scale, wide, workloads
from bench.__main__ import BUDGET_CONFIG, cli
from bench.cases import CASES
from bench.dialogue import answer, look_up, lookups, new_tool_prompt, with_lookups
from bench.gateway import Gateway


def figures(rows):
    """The rows under the header, none of which may have failed."""
    assert report.FAILED not in report.markdown(rows), report.markdown(rows)
    return rows[1:]


@pytest.fixture(scope="module")
def servers():
    """One set for every suite, since starting them is most of the cost."""
    port = launch.free_port()
    direct = launch.direct(port)
    with (
        launch.mock_upstream(port),
        launch.lasting_database(None) as database,
        launch.smriti(direct, database, BUDGET_CONFIG) as smriti,
    ):
        yield SimpleNamespace(port=port, direct=direct, database=database, smriti=smriti)


def test_the_command_prints_ratios_beside_a_peer(servers):
    peer = f"--peer=name=twin,url={servers.smriti.url},pid={servers.smriti.pid},workloads=create"
    run = CliRunner().invoke(cli, ["--quick", "--upstream-running", f"--upstream-port={servers.port}", peer])
    assert run.exit_code == 0, run.output
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in run.stdout.splitlines()[2:])

    assert header == ["Workload", "Measure", "smriti", "twin", "Ratio to twin"]
    cpu, delays = workloads.CPU, [workloads.TOKEN_DELAY, workloads.FIRST_TOKEN_DELAY]
    assert [row[1] for row in rows] == [cpu, workloads.DISK, *delays, cpu, cpu]
    [(own, twins, ratio)] = [map(float, row[2:]) for row in rows if row[3] != "-"]
    assert ratio == pytest.approx(own / twins, rel=0.05, abs=0.01)


async def test_the_other_workloads_run(servers):
    names = [name for name in workloads.WORKLOADS if name not in workloads.USUAL]
    rows = figures(await compare.measure(names, workloads.QUICK, servers.direct, servers.smriti, []))

    assert len({title for title, _, figure in rows if float(figure)}) == len(names)


def test_joined_deltas_are_charged_to_every_token_that_waited():
    sent, arrivals = [(1, 2), (2, 3), (3, 1), (4, 4)], [(1.5, 2), (4.5, 5), (6, 3)]

    assert workloads.token_delays(sent, arrivals) == [0.5, 2.5, 1.5, 2]


async def test_wide_measures_every_case_at_both_sizes(servers):
    rows = figures(await wide.measure("", wide.QUICK, servers.direct, servers.smriti, replica=servers.smriti))

    assert [name for name, _, wall, wall_at_10, *_ in rows if float(wall) and float(wall_at_10)] == list(CASES)


async def test_scale_measures_times_and_memory(servers):
    rows = figures(await scale.measure(scale.QUICK, servers.direct, servers.smriti, seconds_to_ready=1))

    assert [figure.split()[1] for _, figure in rows] == ["s", "s", "MB", "MB", "MB", "ms", "ms"]


async def test_neighbour_measures_every_kind(servers):
    rows = figures(await neighbour.measure("", neighbour.QUICK, servers.direct, servers.smriti, servers.database))

    assert [[cell.split()[1] for cell in row[1:]] for row in rows] == [["s", "ms", "MB"]] * len(neighbour.KINDS)


def test_audit_measures_pages_and_whole_exports(servers):
    with launch.lasting_database(None) as database:
        rows = {name: figure for name, figure, _ in figures(audit.measure(2000, servers.direct, database))}

    assert rows["Transcript: 1,000 turns"].endswith(" ms")
    assert [rows[name].split()[-1] for name in ("smriti export", "GET /audit/export")] == ["2,000", "2,000"]


async def test_chains_checks_the_history_that_it_imported(servers, monkeypatch):
    monkeypatch.setattr(chains, "CASES", [chains.Case("All at once", 500, 2, is_truncated=True, references="each")])
    [row] = figures(await chains.measure("", True, servers.direct, servers.database))

    assert [cell.split()[1] for cell in row[-2:]] == ["ms", "MB"]


def test_the_prefix_share_counts_the_bytes_that_a_call_repeats():
    share = billing.PrefixShare()
    shares = [share.add({"input": items}) for items in (["a"], ["a", "b"], ["c", "b"])]

    assert (shares, share.of_bytes, share.of_calls) == ([0, 14 / 18, 11 / 18], 25 / 50, 1 / 3)


def test_a_lost_tool_result_or_image_changes_the_answer() -> None:
    prompt = new_tool_prompt(rounds=2, at_a_time=1, tool_ms=0)
    [(_, key)] = lookups(prompt.encode())
    conversations = [prompt, prompt + look_up(key), with_lookups(prompt), f'"data:image/png;base64,AAAA"{prompt}']
    assert len({answer(conversation.encode())[0] for conversation in conversations}) == len(conversations)


async def test_wrong_replies_are_failures_not_figures(servers):
    # Posing as a gateway, the mock accepts previous_response_id and remembers nothing.
    peers = [Gateway("forgetful", servers.direct.url, None), Gateway("lost", f"{servers.direct.url}/nowhere", None)]
    _, row = await compare.measure(["chain"], workloads.QUICK, servers.direct, servers.smriti, peers)
    own, forgetful, lost, *ratios = row[2:]

    assert float(own) > 0
    assert forgetful.startswith("failed: WrongReply: the text is wrong")
    assert lost.startswith("failed: WrongReply: HTTP 404")
    assert ratios == ["-", "-"]


@pytest.mark.parametrize("host", ["example.invalid", "192.0.2.1", "127.0.0.1@example.invalid"])
def test_peer_must_be_on_loopback(host: str) -> None:
    with pytest.raises(ValueError, match="not a loopback URL"):
        Gateway.parse(f"name=far,url=http://{host}/v1,pid={os.getpid()}")
