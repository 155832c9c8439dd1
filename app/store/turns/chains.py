"""Loads a turn with its ancestors. Finished turns never change except by erasure, so they are cached by thread."""

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from cachetools import LRUCache
from msgspec import structs

from app.errors import StoreError
from app.protocol.items import Reference
from app.protocol.response import Chain, Outcome, Turn
from app.protocol.status import RUNNING
from app.store.db import driver_sql
from app.store.db.database import Database
from app.store.payloads import Rows, by_turn, input_of, outcome_of, output_of, users_of
from app.store.schema import contents, threads, turns
from app.store.turns import references

CACHE_BYTES = 64 * 2**20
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


def _ancestry() -> sa.Select[Any]:
    start = sa.select(*turns.c[_LINK], sa.literal_column("1", sa.Integer).label("distance"))
    path = start.where(_IN_PROJECT, turns.c.id == sa.bindparam("id")).cte("path", recursive=True)
    parents = sa.select(*turns.c[_LINK], path.c.distance + 1).join_from(path, turns, turns.c.id == path.c.parent_id)
    path = path.union_all(parents.where(_IN_PROJECT, path.c.distance < sa.bindparam("depth")))
    return sa.select(*path.c[_LINK], *_PAYLOAD).join_from(path, contents, contents.c.turn_id == path.c.id)


_ANCESTRY = _ancestry()


class StoredChain(Chain):
    users: tuple[str, ...] = ()
    """Those named by the newest turn that names any. A new turn that names none is theirs."""


@dataclass(slots=True)
class _CachedThread:
    erasures: int
    turns: dict[str, Turn] = field(default_factory=dict)
    latest: list[Turn] = field(default_factory=list)
    """The chain that was loaded last, which the next call most often extends."""
    users: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By the id of each turn that names any."""
    memo: dict[type, object] = field(default_factory=dict)
    size: int = 0

    def add(self, turn: Turn, rows: Rows) -> None:
        if turn.status not in RUNNING and turn.id not in self.turns:
            self.turns[turn.id] = turn
            if users := users_of(rows):
                self.users[turn.id] = users
            payload_bytes = sum(len(row.input) + len(row.output) for row in rows)
            self.size += _TURN_OVERHEAD_BYTES + 2 * payload_bytes  # twice, since the memo holds the payloads too

    def users_of_newest(self, path: list[Turn]) -> tuple[str, ...]:
        named = (self.users[turn.id] for turn in reversed(path) if turn.id in self.users)
        return next(named, ()) if self.users else ()


class Chains:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: LRUCache[str, _CachedThread] = LRUCache(CACHE_BYTES, getsizeof=lambda thread: thread.size)

    async def load(self, project: str, turn_id: str) -> Chain | None:
        chain = await self._load_as_stored(project, turn_id)
        if chain and (referring := [item for turn in chain.turns if turn.has_references for item in turn.input]):
            found = await self._database.read(references.find, project, referring)
            chain.turns = [structs.replace(turn, input=references.replaced(turn.input, found)) for turn in chain.turns]
            chain.memo = {}  # the items may be of other threads, whose erasure would not clear this thread's memo
        return chain

    async def _load_as_stored(self, project: str, turn_id: str) -> Chain | None:
        # The newest turn always comes from the database, with the count of erasures that validates the cache.
        found = by_turn(await self._database.look_up(driver_sql.fetch, _HEAD, {"project": project, "id": turn_id}))
        if not found:
            return None
        head_rows = found[0]
        thread_id, erasures = head_rows[0].thread_id, head_rows[0].erasures
        if head_rows[0].erasing:
            return Chain(thread_id, [Turn(turn_id, None, "erased", [], [])])
        thread = self._cache.get(thread_id)
        if thread is None or thread.erasures != erasures:
            thread = _CachedThread(erasures)

        head = thread.turns.get(turn_id) or _turn(head_rows)
        path = [*await self._path_to(head.parent_id, project, thread), head]
        thread.add(head, head_rows)
        if head.status not in RUNNING:
            thread.latest = path
        self.forget(thread_id)
        if thread.size <= CACHE_BYTES:
            self._cache[thread_id] = thread
        outcome = Outcome() if head.status == "erased" else outcome_of(head_rows)
        return StoredChain(thread_id, path, outcome, thread.memo, thread.users_of_newest(path))

    def forget(self, thread_id: str) -> None:
        self._cache.pop(thread_id, None)

    async def _path_to(self, turn_id: str | None, project: str, thread: _CachedThread) -> list[Turn]:
        """That turn and its ancestors, oldest first."""
        if thread.latest and thread.latest[-1].id == turn_id:
            return thread.latest
        path, depth = [], _FEW_ANCESTORS if thread.turns else _ALL_ANCESTORS
        while turn_id:
            if turn_id not in thread.turns:
                for rows in await self._database.read(_ancestors, project, turn_id, depth):
                    thread.add(_turn(rows), rows)
                if turn_id not in thread.turns:
                    raise StoreError(f"The stored history is damaged: {turn_id} is missing.", status=500)
                depth = _ALL_ANCESTORS
            path.append(turn := thread.turns[turn_id])
            turn_id = turn.parent_id
        return path[::-1]


def _ancestors(connection: sa.Connection, project: str, turn_id: str, depth: int) -> list[Rows]:
    return by_turn(connection.execute(_ANCESTRY, {"project": project, "id": turn_id, "depth": depth}).all())


def _turn(rows: Rows) -> Turn:
    first = rows[0]
    if first.status == "erased":
        return Turn(first.id, first.parent_id, "erased", [], [])
    items = input_of(rows)
    return Turn(first.id, first.parent_id, first.status, items, output_of(rows), Reference in map(type, items))
