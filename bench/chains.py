"""What one more turn costs where a cache could fail: very long chains, references, many chains and two replicas.

The earlier turns are imported, since making them one at a time would take hours.
"""

import itertools
import time
from dataclasses import dataclass, replace
from typing import Any, Literal

from app.protocol.ids import ItemIds, new_id
from app.protocol.items import Message, Reference, Text, text_of
from app.protocol.request import Options
from app.store.records import StoredTurn, Thread, WholeThread
from app.store.store import open_store
from bench import launch
from bench.client import Chain, connected
from bench.dialogue import MODEL, PROMPT_BYTES, new_prompt, prose
from bench.gateway import Gateway
from bench.report import Rows, megabytes

PROJECT = "default"
CONFIG = f'models."{MODEL}" = {{ max_body_bytes = {2**30}, context = {2**30} }}'
WINDOW_TURNS = 200
STEP_TIMEOUT_SECONDS = 900
QUICK_DIVISOR = 500


@dataclass(frozen=True)
class Case:
    name: str
    turns: int
    chains: int = 1
    replicas: int = 1
    is_truncated: bool = False
    references: Literal["none", "first", "each"] = "none"


CASES = [
    *(Case("Sent whole", turns) for turns in (2000, 10_000, 20_000)),
    *(Case(f"Truncated to {WINDOW_TURNS}", turns, is_truncated=True) for turns in (2000, 10_000, 20_000, 49_000)),
    Case("A reference in the first turn", 2000, references="first"),
    Case("A reference in each turn", 2000, references="each"),
    *(Case("Live chains", turns, chains) for turns in (10, 100) for chains in (1, 1000)),
    *(Case("Replicas take turns", turns, replicas=replicas) for turns in (200, 2000) for replicas in (1, 2)),
]


async def measure(only: str, is_quick: bool, direct: Gateway, database_url: str | None) -> Rows:
    rows = [["Case", "Turns of 2 KB", "Chains", "Replicas", "CPU a turn", "Memory"]]
    for case in CASES:
        if only.lower() in case.name.lower():
            if is_quick:
                case = replace(case, turns=case.turns // QUICK_DIVISOR + 2, chains=min(case.chains, 2))
            with launch.lasting_database(database_url) as database:
                figures = await _measure(case, await _fill(case, database), direct, database, 2 if is_quick else 40)
            rows.append([case.name, *(f"{count:,}" for count in (case.turns, case.chains, case.replicas)), *figures])
    return rows


async def _measure(case: Case, chains: list[Chain], direct: Gateway, database: str, calls: int) -> list[str]:
    with launch.replicas(case.replicas, direct, database, CONFIG) as gateways:
        async with connected(gateways[0], direct, STEP_TIMEOUT_SECONDS) as client:
            steps = zip(itertools.cycle(chains), itertools.cycle([replace(client, gateway=each) for each in gateways]))

            async def cpu_for(count: int) -> float:
                before = sum(gateway.cpu_seconds() for gateway in gateways)
                for chain, next_client in itertools.islice(steps, count):
                    await chain.turn(next_client)
                return (sum(gateway.cpu_seconds() for gateway in gateways) - before) / count

            await cpu_for(case.chains * case.replicas + 2)  # every worker has now seen every chain
            seconds = await cpu_for(max(calls, case.chains))
        return [f"{1000 * seconds:.1f} ms", megabytes(gateways[0].resident_bytes())]


async def _fill(case: Case, database: str) -> list[Chain]:
    chains = []
    async with open_store(database) as store:
        for _ in range(case.chains):
            threads, chain = _history(case)
            await store.audit.import_batch(threads, [], "bench")
            chains.append(chain)
        await store.audit.catch_up()  # or the gateway would be indexing while it is timed
    return chains


def _history(case: Case) -> tuple[list[WholeThread], Chain]:
    """The threads to store, and the chain as the upstream is to see it."""
    turns, sources = _turns(case.turns), _turns({"none": 0, "first": 1, "each": case.turns}[case.references])
    texts = [[_text(item) for item in (*turn.input, *turn.output)] for turn in turns]
    for turn, source, said in zip(turns, sources, texts, strict=False):
        turn.input, said[0] = [Reference(id=source.input[0].id)], _text(source.input[0])
    options: dict[str, Any] = {}
    if case.is_truncated:
        options["truncation"], texts = "auto", texts[-WINDOW_TURNS:]
        turns[-1].outcome.cut = turns[-len(texts)].input[0].id
    now = int(time.time())
    threads = [WholeThread(Thread(PROJECT, each[0].id, now, now), each) for each in (sources, turns) if each]
    return threads, Chain([turns[-1].id], [text for said in texts for text in said], options)


def _turns(count: int) -> list[StoredTurn]:
    turns: list[StoredTurn] = []
    for _ in range(count):
        parent_id = turns[-1].id if turns else None
        ids = ItemIds(turn_id := new_id("resp_", after=parent_id))
        thread_id = turns[0].id if turns else turn_id
        turn = StoredTurn(PROJECT, thread_id, turn_id, parent_id, "completed", int(time.time()), Options(MODEL))
        turn.input = [Message("user", [Text(new_prompt())], id=ids.mint("msg_"))]
        turn.output = [Message("assistant", [Text(prose(PROMPT_BYTES))], id=ids.mint("msg_"))]
        turns.append(turn)
    return turns


def _text(item: object) -> str:
    assert isinstance(item, Message)
    return text_of(item.parts)
