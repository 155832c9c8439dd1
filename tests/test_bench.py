"""The benchmark runs, and never reports a wrong reply as a figure. Nothing here asserts on timing."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench import launch, report, wide
from bench.dialogue import answer, look_up, lookups, new_tool_prompt, with_lookups
from bench.gateway import DIRECT, Gateway
from bench.rounds import compare
from bench.workloads import QUICK

WORKLOADS = ["chain", "create", "stream", "mcp", "mcp-parallel"]


def rows_of(table: str) -> dict[tuple[str, str], dict[str, str]]:
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return {(row[0], row[1]): dict(zip(header, row, strict=True)) for row in rows}


@pytest.fixture(scope="module")
def tables() -> dict[str, str]:
    """What each command prints in a quick run. They run together, since most of their time is waiting."""
    commands = {
        "compare": [f"--upstream-port={launch.free_port()}", *(f"--only={name}" for name in WORKLOADS)],
        "wide": ["wide"],
        "scale": ["scale"],
        "audit": ["audit"],
    }

    def table(arguments: list[str]) -> str:
        command = [sys.executable, "-m", "bench", *arguments, "--quick"]
        run = subprocess.run(command, cwd=launch.PROJECT_ROOT, capture_output=True, text=True, timeout=120)
        assert run.returncode == 0, run.stdout + run.stderr
        assert "failed" not in run.stdout
        hardware, table = run.stdout.split("\n\n")
        assert hardware.startswith("Hardware: ")
        return table

    with ThreadPoolExecutor() as pool:
        return dict(zip(commands, pool.map(table, commands.values()), strict=True))


def test_quick_run_measures_smriti(tables: dict[str, str]) -> None:
    rows = rows_of(tables["compare"])
    assert list(rows) == [(work, name) for work in WORKLOADS for name in ("direct", "smriti")]
    assert rows["create", "smriti"]["Added p50 ms"] != "-"
    assert rows["chain", "smriti"]["MB added"] != "-"
    assert rows["stream", "smriti"]["First token ms"] != "-"


def test_wide_measures_every_case_at_both_sizes(tables: dict[str, str]) -> None:
    rows = rows_of(tables["wide"])
    assert {name for name, _ in rows} == {wide.COLD, *wide.ON_A_CHAIN, *wide.BY_SIZE}
    assert all(float(row["Wall ms"]) and float(row["Wall ms at 10x"]) for row in rows.values())


def test_scale_measures_times_and_memory(tables: dict[str, str]) -> None:
    assert [figure.split()[1] for _, figure in rows_of(tables["scale"])] == ["s", "s", "MB", "MB", "MB", "ms", "ms"]


def test_audit_measures_pages_and_whole_exports(tables: dict[str, str]) -> None:
    figures = dict(rows_of(tables["audit"]).keys())
    assert figures["Transcript: 1,000 turns"].endswith(" ms")
    assert [figures[name].split()[-1] for name in ("smriti export", "GET /audit/export")] == ["2,000", "2,000"]


def test_a_lost_tool_result_or_image_changes_the_answer() -> None:
    prompt = new_tool_prompt(rounds=2, at_a_time=1, tool_ms=0)
    [(_, key)] = lookups(prompt.encode())
    conversations = [prompt, prompt + look_up(key), with_lookups(prompt), f'"data:image/png;base64,AAAA"{prompt}']
    assert len({answer(conversation.encode())[0] for conversation in conversations}) == len(conversations)


async def test_wrong_replies_are_failures_not_figures() -> None:
    port = launch.free_port()
    url = f"http://127.0.0.1:{port}/v1"
    # Posing as a gateway, the mock accepts previous_response_id and remembers nothing.
    gateways = [Gateway(DIRECT, url, None), Gateway("forgetful", url, None), Gateway("lost", f"{url}/nowhere", None)]
    with launch.mock_upstream(port):
        rows = rows_of(report.table({"chain": await compare("chain", gateways, QUICK)}))

    assert rows["chain", "direct"]["Calls/s"].isdigit()
    assert rows["chain", "forgetful"]["CPU ms/call"].startswith("failed: WrongReply: the text is wrong")
    assert rows["chain", "forgetful"]["Calls/s"] == ""
    assert rows["chain", "lost"]["CPU ms/call"].startswith("failed: WrongReply: HTTP 404")


@pytest.mark.parametrize("host", ["example.invalid", "192.0.2.1", "127.0.0.1@example.invalid"])
def test_peer_must_be_on_loopback(host: str) -> None:
    with pytest.raises(ValueError, match="not a loopback URL"):
        Gateway.parse(f"name=far,url=http://{host}/v1,pid={os.getpid()}")
