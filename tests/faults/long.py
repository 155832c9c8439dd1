"""Every fault, under mixed load. Run by `make test-faults`; SEED chooses the load and the order of the faults."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from app.simulator import Reply
from tests.faults import faults
from tests.faults.checker import problems
from tests.faults.leaks import holdings
from tests.faults.races import Races
from tests.support.talk import MODEL

SUCCESSES = 30
PROMISED_SECONDS = 30  # within which a response that lost its worker has failed


@pytest.mark.on_both_databases
def test_every_fault_loses_and_leaks_nothing(load):
    # These replace workers, so they come before the count of what each worker holds.
    for fault in (faults.kill_a_worker, faults.stop_with_sigterm, faults.kill_a_worker, faults.no_fault):
        faults.endure(load, fault, SUCCESSES)
    held = holdings(load.cluster)
    others = [faults.fill_the_disk, faults.lock_the_database, faults.drop_clients]
    others += [faults.stall_the_upstream, faults.cut_the_upstream, faults.erase_and_expire]
    if load.cluster.postgres:
        others += [faults.restart_the_database, faults.crash_the_database]
    for fault in Random(load.seed).sample(others, len(others)):
        faults.endure(load, fault, SUCCESSES)

    assert problems(load, held, PROMISED_SECONDS) == {}
    acknowledged, erased = sum(bool(turn.acknowledged) for turn in load.turns), sum(turn.erased for turn in load.turns)
    print(f"Checked {acknowledged} responses, {erased} of them erased, and {load.upstream.histories} histories")
    print(f"Held before: {held}\nHeld after: {holdings(load.cluster)}")


@pytest.mark.parametrize("database_kind", ["postgresql"])
@pytest.mark.parametrize(
    ("without", "race", "found"),
    [
        ("marks of users", Races.erase_a_user, "erased text"),
        ("marks of projects", Races.erase_a_project, "erased text"),
        ("closing of threads", Races.erase_a_thread, "erased text"),
        ("closing of threads", Races.expire_threads, "reads"),
        ("leases by the database's clock", Races.wait_for_long_streams, "reads"),
        ("ids in order", Races.erase_a_user, "order"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_the_checker_notices_a_gateway_without_a_safeguard(load, race, found):
    held = holdings(load.cluster)
    with load.running(), ThreadPoolExecutor(12) as pool:
        races = Races(load, pool)
        for _ in range(1 if race is Races.wait_for_long_streams else faults.RACES):
            race(races)

    assert found in problems(load, held, patience=0)


@pytest.mark.parametrize(("database_kind", "without"), [("postgresql", "unprepared statements")])
def test_the_run_notices_a_gateway_that_ignores_its_pooler(load):
    with load.running():
        load.wait_for_troubles(1)

    assert "prepared statement" in load.cluster.log()


def test_the_checker_finds_each_kind_of_damage(load, sarvam):
    held = holdings(load.cluster)
    faults.endure(load, faults.no_fault, successes=20)
    assert problems(load, held, patience=10) == {}

    kept = [turn for turn in load.turns if turn.acknowledged and not turn.erased]
    altered, undeleted, unreadable = kept[:3]
    load.cluster.database.sql("UPDATE contents SET output = CAST('[]' AS BLOB) WHERE turn_id = :id", id=altered.id)
    undeleted.erased = True
    load.cluster.database.sql("UPDATE contents SET options = CAST('{' AS BLOB) WHERE turn_id = :id", id=unreadable.id)
    with load.cluster.gateways[0].http() as http:
        child = next(turn for turn in kept if turn.parent and not turn.parent.erased)
        http.post("/responses", json={"model": MODEL, "input": child.input()[-1:]})  # without its ancestors
        sarvam.script(Reply("word " * 1000, pace=0.05))
        with http.stream("POST", "/responses", json={"model": MODEL, "input": "never ends", "stream": True}):
            found = problems(load, held, patience=0)

    assert set(found) == {"reads", "erased text", "histories", "unfinished", "leaks", "log"}
    assert [case.partition(":")[0] for case in found["reads"]] == [altered.id, undeleted.id, unreadable.id]
    assert all(what in str(found["leaks"]) for what in ("tasks", "objects of calls", "other connections"))
