"""Erases content. An erased turn leaves a stub, so that its parent and children stay linked.

`Eraser` is the way in. It puts each erasure in order with the calls in flight, as `ordering` explains.
"""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from app.protocol.items import Item, without_summaries
from app.protocol.usage import Caller
from app.store import access_log
from app.store.audit import owners
from app.store.audit.reading import KEYS_AND_SIZES, one_batch
from app.store.db.database import Database
from app.store.db.dialects import Scrubbed, insert_if_absent, is_among, is_in_project
from app.store.erasure import ordering, summaries
from app.store.erasure.summaries import Covering
from app.store.payloads import Rows, by_turn, digests_of, input_of, output_of, rewritten_row
from app.store.schema import blobs, contents, erased_items, events, is_row, row_key, threads, turns
from app.store.search.indexing import unindex
from app.store.turns.chains import Chains
from app.store.turns.status import change_status
from app.store.usage.tables import calls

Progress = Callable[[int], None]

THREADS_AT_ONCE = 100
TURNS_AT_ONCE = 200  # on SQLite, every other write waits while a batch is erased
PAUSE_SECONDS = 0.025  # between batches: another process that waits for SQLite's lock tries about this often

PAYLOAD_COLUMNS = {contents: ("options", "input", "output", "outcome"), blobs: ("body",), events: ("frames",)}

_END_OF_TIME = 2**62
_IS_LIVE = turns.c.status != "erased"
_UNFINISHED = sa.select(threads.c.project, threads.c.id).where(threads.c.erasing == sa.true()).limit(1)


class Erased(NamedTuple):
    turns: int = 0
    thread_ids: frozenset[str] = frozenset()


def _unwatched(_: int) -> None:
    pass


class Eraser:
    """Large erasures go in short transactions, so that calls carry on. Each method gives the count of turns."""

    def __init__(self, database: Database, chains: Chains) -> None:
        self._database, self._chains = database, chains

    async def run[*Ts](
        self, caller: Caller, target: str | None, erase: Callable[[sa.Connection, str, *Ts], Erased], *args: *Ts
    ) -> int:
        """One transaction, which erases in the caller's project and logs that under `target`, if there is one."""

        def erase_and_log(connection: sa.Connection) -> Erased:
            erased = erase(connection, caller.project, *args)
            if erased.thread_ids and target is not None:
                access_log.record(connection, caller.key_id, "erase", caller.project, target, erased.turns)
            return erased

        return self._noted(await self._database.write(erase_and_log))

    async def cover_user(self, project: str | None, user: str) -> None:
        """Keeps the user's calls in flight from being stored. Look for the user's turns only after this returns."""
        await self._database.write(ordering.mark, "user", project, user)

    async def turns(self, project: str, turn_ids: Iterable[str], progress: Progress = _unwatched) -> int:
        """Newest first, so that a turn never outlasts the ancestor that says whose it is."""
        waiting, count = sorted(turn_ids), 0
        while waiting:
            done, erased = await self._database.write(_erase_first, project, waiting[: -TURNS_AT_ONCE - 1 : -1])
            del waiting[-done:]
            count += self._noted(erased)
            progress(erased.turns)
            if waiting:
                await asyncio.sleep(PAUSE_SECONDS)
        return count

    async def threads(
        self, caller: Caller, target: str | None, thread_ids: list[str], progress: Progress = _unwatched
    ) -> int:
        count = await self.run(caller, target, close_threads, thread_ids)
        await self.finish(caller.project, thread_ids, progress)
        return count

    async def project(self, caller: Caller, target: str | None, progress: Progress = _unwatched) -> int:
        await self._database.write(ordering.mark, "project", caller.project)
        count, is_last = 0, False
        while not is_last:
            batch = await self._database.read(idle_threads, caller.project, _END_OF_TIME)
            count += await self.threads(caller, target, batch, progress)
            is_last = len(batch) < THREADS_AT_ONCE  # waiting for an empty batch would never end under load
        while await self.resume():
            pass
        return count

    async def finish(self, project: str, thread_ids: list[str], progress: Progress = _unwatched) -> None:
        """Erases the turns of threads that `close_threads` closed."""
        these = is_in_project(threads.c.id, project, thread_ids) & threads.c.erasing
        live = sa.select(turns.c.id).where(turns.c.thread_id.in_(sa.select(threads.c.id).where(these)), _IS_LIVE)
        await self.turns(project, await self._database.read(lambda each: each.scalars(live).all()), progress)
        await self._database.write(_note_finished, project, thread_ids)

    async def resume(self) -> bool:
        """Finishes one thread whose erasure was cut short. False if there is none."""
        if thread := await self._database.look_up(lambda connection: connection.execute(_UNFINISHED).first()):
            await self.finish(thread.project, [thread.id])
        return thread is not None

    def _noted(self, erased: Erased) -> int:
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


def close_threads(connection: sa.Connection, project: str, thread_ids: list[str]) -> Erased:
    """The threads take no more turns, and `Eraser.finish` is to erase those that they have. Locks no row before it."""
    ordering.mark(connection, "threads", project)
    own_ids = _lock_threads(connection, project, thread_ids)
    these = is_in_project(threads.c.id, project, own_ids)
    connection.execute(threads.update().where(these).values(erased=True, closed=True, erasing=True))
    scrub_contents(connection, [each for each in own_ids if each.startswith("conv_")])  # their metadata
    live = sa.select(sa.func.count()).where(is_among(turns.c.thread_id, own_ids), _IS_LIVE)
    return Erased(connection.execute(live).scalar_one(), frozenset(own_ids))


def erase_threads(connection: sa.Connection, project: str, thread_ids: list[str]) -> Erased:
    """In one transaction, for which every save waits. `Eraser.threads` is for threads of any size."""
    ordering.exclude_saves(connection)
    summaries.lock(connection)
    closed = close_threads(connection, project, thread_ids)
    _erase_where(connection, project, is_among(turns.c.thread_id, closed.thread_ids))
    _note_finished(connection, project, thread_ids)
    return closed


def _note_finished(connection: sa.Connection, project: str, thread_ids: list[str]) -> None:
    own_ids = _lock_threads(connection, project, thread_ids)
    connection.execute(threads.update().where(is_in_project(threads.c.id, project, own_ids)).values(erasing=False))
    owners.forget(connection, own_ids)


def _lock_threads(connection: sa.Connection, project: str, thread_ids: list[str]) -> list[str]:
    query = sa.select(threads.c.id).where(is_in_project(threads.c.id, project, thread_ids))
    return list(connection.scalars(query.order_by(threads.c.id).with_for_update()))


def _erase_first(connection: sa.Connection, project: str, newest_first: list[str]) -> tuple[int, Erased]:
    """Erases as many of the turns as are safe to load at once, and says how far down the list that went."""
    query = KEYS_AND_SIZES.where(is_in_project(turns.c.id, project, newest_first)).order_by(turns.c.id.desc())
    batch = [row.id for row in one_batch(found)] if (found := connection.execute(query).all()) else []
    done = len(newest_first) if len(batch) == len(found) else newest_first.index(batch[-1]) + 1
    return done, erase_turns(connection, project, batch)


def idle_threads(connection: sa.Connection, project: str, before: int) -> list[str]:
    """Live threads that were last active before that time, as many as one transaction should erase."""
    query = sa.select(threads.c.id).where(
        threads.c.project == project, ~threads.c.erased, threads.c.last_active_at < before
    )
    return list(connection.scalars(query.order_by(threads.c.last_active_at).limit(THREADS_AT_ONCE)))


def count_live(connection: sa.Connection, project: str) -> tuple[int, int]:
    """How many turns and threads erasing the whole project would touch."""
    live_turns = sa.select(sa.func.count()).where(turns.c.project == project, turns.c.status != "erased")
    live_threads = sa.select(sa.func.count()).where(threads.c.project == project, ~threads.c.erased)
    return connection.execute(live_turns).scalar_one(), connection.execute(live_threads).scalar_one()


def erase_item(connection: sa.Connection, project: str, turn_id: str, item_id: str) -> Erased:
    live = (turns.c.project == project) & (turns.c.id == turn_id) & _IS_LIVE
    covering = _lock_with_summaries(connection, project, live)
    if (thread_id := connection.scalar(sa.select(turns.c.thread_id).where(live).with_for_update())) is None:
        return Erased()
    rows = _rows_of(connection, turn_id)
    if all(item.id != item_id for item in input_of(rows) + output_of(rows)):
        return Erased()
    _rewrite(connection, project, rows, lambda items: [item for item in items if item.id != item_id])
    note = {"project": project, "id": item_id, "turn_id": turn_id}
    connection.execute(insert_if_absent(connection.dialect, erased_items), note)
    thread_ids = {thread_id} | _blank_summaries(connection, project, covering)
    _invalidate_cached_chains(connection, project, thread_ids)
    return Erased(1, frozenset(thread_ids))


def erase_summaries(connection: sa.Connection, project: str, turn_id: str) -> None:
    """For a turn that is being saved, so that no other summary covers it yet."""
    _invalidate_cached_chains(connection, project, _blank_summaries(connection, project, {turn_id: {turn_id}}))


def _lock_with_summaries(connection: sa.Connection, project: str, which: sa.ColumnElement[bool]) -> Covering:
    """Gives the summaries that cover these turns. If there are any, all are locked, in the order that saves use."""
    summaries.lock(connection)
    if covering := summaries.covering(connection, project, which):
        every = is_in_project(turns.c.id, project, [*covering, *connection.scalars(sa.select(turns.c.id).where(which))])
        connection.execute(sa.select(turns.c.id).where(every).order_by(turns.c.id).with_for_update())
    return covering


def _blank_summaries(connection: sa.Connection, project: str, covering: Covering) -> set[str]:
    """Gives the threads that held them."""
    if not covering:
        return set()
    live = sa.select(turns.c.id, turns.c.thread_id).where(is_in_project(turns.c.id, project, covering), _IS_LIVE)
    found = connection.execute(live).all()
    summaries.remove(connection, covering)
    for turn in found:
        rows, edit = _rows_of(connection, turn.id), partial(without_summaries, covering=covering[turn.id])
        _rewrite(connection, project, rows, edit)
        summaries.add(connection, summaries.rows_for(project, turn.id, edit(input_of(rows) + output_of(rows))))
    return {turn.thread_id for turn in found}


def _rows_of(connection: sa.Connection, turn_id: str) -> Rows:
    query = sa.select(contents, contents.c.turn_id.label("id")).where(contents.c.turn_id == turn_id)
    return by_turn(connection.execute(query).all())[0]


def _rewrite(connection: sa.Connection, project: str, rows: Rows, edit: Callable[[list[Item]], list[Item]]) -> None:
    """Payload rows are never resized, so the turn's rows are erased and the turn is written again."""
    _forget_payloads(connection, project, [rows[0].id])
    connection.execute(contents.insert(), rewritten_row(rows, edit))


def _erase_where(connection: sa.Connection, project: str, which: sa.ColumnElement[bool]) -> Erased:
    """`which` must pick only turns of that project."""
    covering = _lock_with_summaries(connection, project, which & _IS_LIVE)
    live = turns.select().where(which, _IS_LIVE)
    stub = {"lease_until": None, "instructions_blob": None, "tools_blob": None, "history_digest": None}
    found = connection.execute(live.order_by(turns.c.id).with_for_update()).all()
    for start in range(0, len(found), TURNS_AT_ONCE):
        batch = found[start : start + TURNS_AT_ONCE]
        ids = [turn.id for turn in batch]
        _forget_payloads(connection, project, ids)
        connection.execute(change_status("erased").where(is_in_project(turns.c.id, project, ids)).values(stub))
        _erase_unused_blobs(connection, digests_of(batch))
        summaries.remove(connection, ids)
    thread_ids = {turn.thread_id for turn in found} | _blank_summaries(connection, project, covering)
    _invalidate_cached_chains(connection, project, thread_ids)
    _hide_emptied_threads(connection, project, thread_ids)
    return Erased(len(found), frozenset(thread_ids))


def _hide_emptied_threads(connection: sa.Connection, project: str, thread_ids: set[str]) -> None:
    """The threads must be locked already, so that a turn being added is seen. One added later shows them again."""
    has_turns = sa.exists().where(turns.c.thread_id == threads.c.id, _IS_LIVE)
    these = is_in_project(threads.c.id, project, [each for each in thread_ids if not each.startswith("conv_")])
    connection.execute(threads.update().where(these, ~threads.c.erased, ~has_turns).values(erased=True))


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
