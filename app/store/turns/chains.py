"""Loads a turn with its ancestors. Finished turns never change except by erasure, so they are cached by thread."""

import operator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa
from cachetools import LRUCache, TTLCache

from app.errors import StoreError
from app.protocol.items import Reference
from app.protocol.response import Chain, Outcome, Turn
from app.protocol.status import RUNNING
from app.store.db import driver_sql
from app.store.db.database import Database
from app.store.payloads import Rows, by_turn, input_of, outcome_of, output_of, users_of
from app.store.schema import contents, summaries, threads, turns
from app.store.turns import references

CACHE_BYTES = 64 * 2**20
# A thread too large to share the cache is held apart, and briefly. Each of its calls would take that memory anyway.
LARGE_THREAD_BYTES, LARGE_CACHE_BYTES, LARGE_CACHE_SECONDS = CACHE_BYTES // 4, 512 * 2**20, 300
_TURN_OVERHEAD_BYTES = 1000
# With several workers a cached thread lacks only its last few turns, so those are tried before the whole chain.
_FEW_ANCESTORS, _ALL_ANCESTORS = 16, 2**31 - 1

_LINK = ("id", "parent_id", "status")
_PAYLOAD = contents.c["sequence", "options", "input", "output"]
_IN_PROJECT = turns.c.project == sa.bindparam("project")

_HEAD = (
    sa.select(*turns.c[_LINK], *_PAYLOAD, contents.c.outcome, turns.c.thread_id, *threads.c["erasures", "erasing"])
    .join_from(turns, threads, (threads.c.project == turns.c.project) & (threads.c.id == turns.c.thread_id))
    .join(contents, contents.c.turn_id == turns.c.id)
    .where(_IN_PROJECT, turns.c.id == sa.bindparam("id"))
)


def _ancestry(*, whole: bool) -> sa.Select[Any]:
    """It ends before the turn `known`, and unless `whole`, at a turn with a summary of its own."""
    start = sa.select(*turns.c[_LINK], sa.literal_column("1", sa.Integer).label("distance"))
    path = start.where(_IN_PROJECT, turns.c.id == sa.bindparam("id")).cte("path", recursive=True)
    parents = sa.select(*turns.c[_LINK], path.c.distance + 1).join_from(path, turns, turns.c.id == path.c.parent_id)
    parents = parents.where(_IN_PROJECT, path.c.distance < sa.bindparam("depth"), turns.c.id != sa.bindparam("known"))
    if not whole:
        is_own = (summaries.c.turn_id == path.c.id) & (summaries.c.covered_id == path.c.id)
        own = sa.select(summaries.c.turn_id).where(is_own).correlate(path).scalar_subquery()
        parents = parents.where(own.is_(None))
    path = path.union_all(parents)
    # An outer join fixes the order. Left to choose, SQLite reads all of `contents` and looks each row up in the path.
    return sa.select(*path.c[_LINK], *_PAYLOAD).outerjoin_from(path, contents, contents.c.turn_id == path.c.id)


_ANCESTRY = {whole: _ancestry(whole=whole) for whole in (False, True)}


def size_in_memory(payload_bytes: int) -> int:
    """Of one turn. Its payloads count twice, since the memo holds them too."""
    return _TURN_OVERHEAD_BYTES + 2 * payload_bytes


class _Entry(NamedTuple):
    turn: Turn
    users: tuple[str, ...]
    """Its own, or else those that its summary remembers."""
    has_summary: bool
    size: int

    @classmethod
    def of(cls, rows: Rows) -> _Entry:
        summary = (turn := _turn(rows)).summary
        size = size_in_memory(sum([len(row.input) + len(row.output) for row in rows]))
        return cls(turn, users_of(rows) or tuple(summary.users if summary else ()), summary is not None, size)


class _Path(NamedTuple):
    turns: list[Turn]
    users: tuple[str, ...] = ()
    referring: tuple[int, ...] = ()
    """The places of the turns that hold an `item_reference`."""

    @property
    def head_id(self) -> str:
        return self.turns[-1].id if self.turns else ""

    def followed_by(self, entries: list[_Entry]) -> _Path:
        users = next((entry.users for entry in reversed(entries) if entry.users), self.users)
        later = [entry.turn for entry in entries]
        referring = (place for place, turn in enumerate(later, len(self.turns)) if turn.has_references)
        return _Path(self.turns + later, users, (*self.referring, *referring))


@dataclass(slots=True)
class _CachedThread:
    erasures: int
    entries: dict[str, _Entry] = field(default_factory=dict)
    latest: _Path = field(default_factory=lambda: _Path([]))
    """The chain that was loaded last, from its summary on. The next call most often extends it."""
    memo: dict[type, object] = field(default_factory=dict)
    resolved: references.Resolved | None = None
    size: int = 0

    def keep_resolved(self, resolved: references.Resolved) -> None:
        self.size += 2 * (resolved.size - (self.resolved.size if self.resolved else 0))
        self.resolved = resolved

    def add(self, entry: _Entry) -> None:
        if entry.turn.status not in RUNNING and entry.turn.id not in self.entries:
            self.entries[entry.turn.id] = entry
            self.size += entry.size

    def going_on_from(self, path: _Path) -> _CachedThread:
        """At a new summary the older turns are let go. Loads that are under way keep the object that has them."""
        thread, first = self, path.turns[0]
        if first.parent_id and self.latest.turns and self.latest.turns[0] is not first:
            thread = _CachedThread(self.erasures, memo=self.memo)
            for turn in path.turns:
                thread.add(self.entries[turn.id])
        thread.latest = path
        return thread


class Chains:
    def __init__(self, database: Database) -> None:
        self._database, size = database, operator.attrgetter("size")
        self._cache: LRUCache[str, _CachedThread] = LRUCache(CACHE_BYTES, getsizeof=size)
        self._large: TTLCache[str, _CachedThread] = TTLCache(LARGE_CACHE_BYTES, LARGE_CACHE_SECONDS, getsizeof=size)

    async def load(self, project: str, turn_id: str, *, whole: bool = True) -> Chain | None:
        """Unless `whole`, the chain begins at the newest turn that holds a summary."""
        # The newest turn always comes from the database, with the count of erasures that validates the cache.
        found = by_turn(await self._database.look_up(driver_sql.fetch, _HEAD, {"project": project, "id": turn_id}))
        if not found:
            return None
        head_rows = found[0]
        thread_id, erasures = head_rows[0].thread_id, head_rows[0].erasures
        if head_rows[0].erasing:
            return Chain(thread_id, [Turn(turn_id, None, "erased", [], [])])
        thread = self._cache.get(thread_id) or self._large.get(thread_id)
        if thread is None or thread.erasures != erasures:
            thread = _CachedThread(erasures)

        thread.add(head := thread.entries.get(turn_id) or _Entry.of(head_rows))
        path = await self._path_to(head, project, thread, whole)
        if not whole and head.turn.status not in RUNNING:
            thread = thread.going_on_from(path)
        resolved = await self._resolved(project, path, thread)
        self._keep(thread_id, thread)
        outcome = Outcome() if head.turn.status == "erased" else outcome_of(head_rows)
        return Chain(thread_id, resolved, outcome, thread.memo, path.users, erasures)

    def forget(self, thread_id: str) -> None:
        self._cache.pop(thread_id, None)
        self._large.pop(thread_id, None)

    def _keep(self, thread_id: str, thread: _CachedThread) -> None:
        self.forget(thread_id)
        self._large.expire()
        if thread.size <= LARGE_THREAD_BYTES:
            self._cache[thread_id] = thread
        elif thread.size <= LARGE_CACHE_BYTES:
            self._large[thread_id] = thread

    async def _path_to(self, head: _Entry, project: str, thread: _CachedThread, whole: bool) -> _Path:
        known = thread.latest
        if whole and known.turns and known.turns[0].parent_id:
            known = _Path([])
        if (known_id := known.head_id) == head.turn.id:
            return known
        newest_first, depth = [entry := head], _FEW_ANCESTORS if known.turns else _ALL_ANCESTORS
        while (turn_id := entry.turn.parent_id) and (whole or not entry.has_summary):
            if turn_id == known_id:
                return known.followed_by(newest_first[::-1])
            if turn_id not in thread.entries:
                values = {"project": project, "id": turn_id, "depth": depth, "known": known_id}
                for rows in by_turn(await self._database.read(driver_sql.fetch, _ANCESTRY[whole], values)):
                    thread.add(_Entry.of(rows))
                if turn_id not in thread.entries:
                    raise StoreError(f"The stored history is damaged: {turn_id} is missing.", status=500)
                depth = _ALL_ANCESTORS
            newest_first.append(entry := thread.entries[turn_id])
        return _Path([]).followed_by(newest_first[::-1])

    async def _resolved(self, project: str, path: _Path, thread: _CachedThread) -> list[Turn]:
        if not path.referring:
            return path.turns
        turns = path.turns[:]
        referring = [turns[place] for place in path.referring]
        known = thread.resolved if turns[-1].status not in RUNNING else None
        resolved = await self._database.read(references.resolve, project, referring, known)
        if turns[-1].status not in RUNNING:
            thread.keep_resolved(resolved)
        for place in path.referring:
            turns[place] = resolved.turns[turns[place].id]
        return turns


def _turn(rows: Rows) -> Turn:
    first = rows[0]
    if first.status == "erased":
        return Turn(first.id, first.parent_id, "erased", [], [])
    items = input_of(rows)
    return Turn(first.id, first.parent_id, first.status, items, output_of(rows), Reference in map(type, items))
