"""Erases content. An erased turn leaves a stub, so that its parent and children stay linked."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, TypeVarTuple

import sqlalchemy as sa

from app.protocol.usage import Caller
from app.store import access_log
from app.store.db.database import Database
from app.store.db.dialects import Scrubbed, is_among, is_in_project
from app.store.payloads import by_turn, digests_of, row_without_item
from app.store.schema import blobs, contents, events, is_row, row_key, threads, turns
from app.store.search.indexing import unindex
from app.store.turns.chains import Chains
from app.store.turns.status import change_status
from app.store.usage.tables import calls

Ts = TypeVarTuple("Ts")

_THREADS_AT_ONCE = 100
_TURNS_AT_ONCE = 500  # erased turns are loaded, to take their words out of the index

PAYLOAD_COLUMNS = {contents: ("options", "input", "output", "outcome"), blobs: ("body",), events: ("frames",)}


class Erased(NamedTuple):
    turns: int = 0
    thread_ids: frozenset[str] = frozenset()


class Eraser:
    def __init__(self, database: Database, chains: Chains) -> None:
        self._database, self._chains = database, chains

    async def run(
        self, caller: Caller, target: str, erase: Callable[[sa.Connection, str, *Ts], Erased], *args: *Ts
    ) -> int:
        """Erases in the caller's project and logs that under `target`, in one transaction. Gives the count of turns."""

        def erase_and_log(connection: sa.Connection) -> Erased:
            erased = erase(connection, caller.project, *args)
            if erased.thread_ids:
                access_log.record(connection, caller.key_id, "erase", caller.project, target, erased.turns)
            return erased

        erased = await self._database.write(erase_and_log)
        for thread_id in erased.thread_ids:
            self._chains.forget(thread_id)
            self._database.is_checkpoint_due = True
        return erased.turns


def _scrub(table: sa.Table, *names: str) -> sa.Update:
    return table.update().values({name: Scrubbed(table.c[name]) for name in names})


def scrub_contents(connection: sa.Connection, turn_ids: list[str]) -> None:
    for table in (contents, events):
        connection.execute(_scrub(table, *PAYLOAD_COLUMNS[table]).where(is_among(table.c.turn_id, turn_ids)))


def erase_turns(connection: sa.Connection, project: str, turn_ids: list[str]) -> Erased:
    return _erase_where(connection, project, is_in_project(turns.c.id, project, turn_ids))


def erase_response(connection: sa.Connection, project: str, response_id: str) -> Erased:
    which = (turns.c.project == project) & (turns.c.id == response_id) & (turns.c.status != "added")
    return _erase_where(connection, project, which)


def erase_threads(connection: sa.Connection, project: str, thread_ids: list[str]) -> Erased:
    these = is_in_project(threads.c.id, project, thread_ids)
    own_ids = list(connection.scalars(sa.select(threads.c.id).where(these)))
    their_turns = is_among(turns.c.thread_id, own_ids)
    erased = _erase_where(connection, project, their_turns)
    connection.execute(threads.update().where(these).values(erased=True))
    late = _erase_where(connection, project, their_turns)  # turns added before the threads were marked erased
    scrub_contents(connection, own_ids)
    return Erased(erased.turns + late.turns, frozenset(own_ids))


def idle_threads(connection: sa.Connection, project: str, before: int) -> list[str]:
    """Live threads that were last active before that time, as many as one transaction should erase."""
    query = sa.select(threads.c.id).where(
        threads.c.project == project, ~threads.c.erased, threads.c.last_active_at < before
    )
    return list(connection.scalars(query.order_by(threads.c.last_active_at).limit(_THREADS_AT_ONCE)))


def count_live(connection: sa.Connection, project: str) -> tuple[int, int]:
    """How many turns and threads erasing the whole project would touch."""
    live_turns = sa.select(sa.func.count()).where(turns.c.project == project, turns.c.status != "erased")
    live_threads = sa.select(sa.func.count()).where(threads.c.project == project, ~threads.c.erased)
    return connection.execute(live_turns).scalar_one(), connection.execute(live_threads).scalar_one()


def live_turns_by_thread(connection: sa.Connection, thread_ids: list[str]) -> Counter[str]:
    query = sa.select(turns.c.thread_id).where(is_among(turns.c.thread_id, thread_ids), turns.c.status != "erased")
    return Counter(connection.scalars(query))


def erase_item(connection: sa.Connection, project: str, turn_id: str, item_id: str) -> Erased:
    """Payload rows are never resized, so the turn's rows are erased and the turn is written again without the item."""
    live = turns.select().where(turns.c.project == project, turns.c.id == turn_id, turns.c.status != "erased")
    if (turn := connection.execute(live.with_for_update()).first()) is None:
        return Erased()
    query = sa.select(contents, contents.c.turn_id.label("id")).where(contents.c.turn_id == turn_id)
    [rows] = by_turn(connection.execute(query).all())
    _forget_payloads(connection, project, [turn_id])
    connection.execute(contents.insert(), row_without_item(rows, item_id))
    _invalidate_cached_chains(connection, project, {turn.thread_id})
    return Erased(1, frozenset({turn.thread_id}))


def _erase_where(connection: sa.Connection, project: str, which: sa.ColumnElement[bool]) -> Erased:
    """`which` must pick only turns of that project."""
    live = turns.select().where(which, turns.c.status != "erased")
    stub = {"lease_until": None, "instructions_blob": None, "tools_blob": None}
    found = connection.execute(live.order_by(turns.c.id).with_for_update()).all()
    for start in range(0, len(found), _TURNS_AT_ONCE):
        batch = found[start : start + _TURNS_AT_ONCE]
        ids = [turn.id for turn in batch]
        _forget_payloads(connection, project, ids)
        connection.execute(change_status("erased").where(is_in_project(turns.c.id, project, ids)).values(stub))
        _erase_unused_blobs(connection, digests_of(batch))
    thread_ids = {turn.thread_id for turn in found}
    _invalidate_cached_chains(connection, project, thread_ids)
    return Erased(len(found), frozenset(thread_ids))


def _forget_payloads(connection: sa.Connection, project: str, turn_ids: list[str]) -> None:
    unindex(connection, project, turn_ids)
    scrub_contents(connection, turn_ids)
    connection.execute(calls.update().where(is_in_project(calls.c.reply_id, project, turn_ids)).values(body_hash=None))


def _invalidate_cached_chains(connection: sa.Connection, project: str, thread_ids: set[str]) -> None:
    if thread_ids:
        statement = threads.update().where(is_row(threads)).values(erasures=threads.c.erasures + 1)
        connection.execute(statement, [row_key(project, thread_id) for thread_id in sorted(thread_ids)])


def _erase_unused_blobs(connection: sa.Connection, digests: list[bytes]) -> None:
    if not digests:
        return
    # Lock first and look for turns that use them afterwards, so that a turn being saved right now is seen.
    lock = sa.select(blobs.c.sequence).where(blobs.c.digest.in_(digests)).order_by(blobs.c.sequence).with_for_update()
    locked = connection.scalars(lock).all()
    unused = [~sa.exists().where(blobs.c.digest == column) for column in turns.c["instructions_blob", "tools_blob"]]
    connection.execute(_scrub(blobs, "digest", "body").where(blobs.c.sequence.in_(locked), *unused))
