"""An erasure covers every call that began before it, and no other."""

import asyncio
import time

import pytest

from app.store.db.connect import open_database
from app.store.erasure import erase, ordering
from app.store.erasure.retention import Retention
from app.store.turns.chains import Chains
from tests.store.calls import begin, make

pytestmark = pytest.mark.on_both_databases


@pytest.fixture
async def elsewhere(database, store):
    """The database as another worker has it."""
    async with open_database(database.url) as opened:
        yield opened


@pytest.fixture
def eraser(elsewhere):
    return erase.Eraser(elsewhere, Chains(elsewhere))


async def kept(store, caller, *calls):
    return [await store.response(caller.project, call.id) is not None for call in calls]


async def test_erasing_a_user_covers_their_calls_in_flight_and_no_one_elses(store, eraser, database, caller, marker):
    named = await make(store, caller, user="asha")
    unnamed, bobs = await make(store, caller, after=named), await make(store, caller, after=named, user="bob")
    hers = [
        await begin(store, caller, marker, user="asha", instructions=marker * 30),
        await begin(store, caller, marker, safety_identifier="asha"),
        await begin(store, caller, marker, after=unnamed),
    ]
    others = [
        await begin(store, caller),
        await begin(store, caller, after=named, user="bob"),
        await begin(store, caller, after=bobs),
    ]
    await asyncio.sleep(0.005)
    await eraser.cover_user(caller.project, "asha")
    await eraser.turns(caller.project, [named.id, unnamed.id])
    others.append(await begin(store, caller, user="asha"))

    assert await hers[0].checkpoint() is None
    assert await asyncio.gather(*(call.end() for call in hers + others)) == [None] * 7
    assert await kept(store, caller, *hers, *others) == [False] * 3 + [True] * 4
    assert not database.holds(marker)


@pytest.mark.parametrize("skew", [-30, 30])
async def test_erasing_a_project_covers_its_calls_whatever_the_clocks(store, eraser, caller, monkeypatch, skew):
    neighbour = type(caller)("neighbour", "key", "api")
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + skew)
    before, next_door = await begin(store, caller), await begin(store, neighbour)
    await asyncio.sleep(0.005)
    await eraser.project(caller, "the project")
    after = await begin(store, caller)

    assert await asyncio.gather(before.end(), after.end(), next_door.end()) == [None] * 3
    assert await kept(store, caller, before, after) + await kept(store, neighbour, next_door) == [False, True, True]


async def test_a_call_whose_thread_is_erased_is_refused(store, eraser, database, caller, marker):
    first = await make(store, caller)
    call = await begin(store, caller, marker, after=first)
    assert await eraser.threads(caller, None, [first.id]) == 1

    assert (await call.end()).code == "previous_response_not_found"
    assert not database.holds(marker)


async def test_a_turn_that_races_retention_is_refused_or_kept_with_its_thread(
    store, elsewhere, eraser, database, caller
):
    firsts = [await make(store, caller) for _ in range(20)]
    database.sql("UPDATE threads SET last_active_at = 1 WHERE project = :project", project=caller.project)
    calls = [await begin(store, caller, "large " * 20_000, after=first) for first in firsts]
    retention = Retention(elsewhere, eraser, {caller.project: 1}.get)

    errors = [await calls[0].end()]
    errors += (await asyncio.gather(retention.expire_some(), *(call.end() for call in calls[1:-1])))[1:]
    errors.append(await calls[-1].end())

    acknowledged = [error is None for error in errors]
    assert (acknowledged[0], acknowledged[-1]) == (True, False)
    assert await kept(store, caller, *firsts) == await kept(store, caller, *calls) == acknowledged


async def test_an_erasure_waits_for_a_save_that_has_not_seen_its_mark(store, eraser, database, caller):
    with database.engine.execution_options(isolation_level="SERIALIZABLE").begin() as saving:
        if database.is_sqlite:
            saving.exec_driver_sql("BEGIN IMMEDIATE")
        ordering.begin_save(saving, [ordering.Origin(caller.project, "resp_", ("asha",), time.monotonic())])
        covering = asyncio.create_task(eraser.cover_user(caller.project, "asha"))
        await asyncio.wait([covering], timeout=0.2)
        assert not covering.done()
    await covering


async def test_a_thread_whose_erasure_was_cut_short_is_finished_later(store, elsewhere, eraser, caller):
    first = await make(store, caller)
    await elsewhere.write(erase.close_threads, caller.project, [first.id])
    assert [turn.status for turn in (await store.chain(caller.project, first.id)).turns] == ["erased"]

    assert [await eraser.resume(), await eraser.resume()] == [True, False]
    assert await kept(store, caller, first) == [False]


async def test_other_calls_are_saved_between_the_batches_of_a_long_erasure(store, caller, monkeypatch):
    monkeypatch.setattr(erase, "TURNS_AT_ONCE", 2)
    first = await make(store, caller)
    branches = await asyncio.gather(*(make(store, caller, after=first) for _ in range(19)))
    erasing = asyncio.create_task(store.erase_thread(caller, first.id))
    while all(await kept(store, caller, *branches)):  # noqa: ASYNC110
        await asyncio.sleep(0.005)
    await make(store, caller)

    assert await kept(store, caller, first) == [True]
    await erasing
    assert not any(await kept(store, caller, first, *branches))
