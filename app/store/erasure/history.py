"""What has been erased, by id alone, and how to erase it again in a database that was restored from a backup."""

import itertools
import operator
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated, Literal

import sqlalchemy as sa
from msgspec import Meta, Struct

from app.protocol.usage import Caller
from app.store import access_log
from app.store.db.database import Database
from app.store.db.dialects import is_in_project
from app.store.erasure import erase
from app.store.keys import Keys
from app.store.records import Id, Project
from app.store.schema import erased_items, keys, threads, turns

PAGE_ROWS = 5000

Kind = Literal["thread", "turn", "item", "key"]


class Tombstone(Struct, tag="erasure", omit_defaults=True, forbid_unknown_fields=True):
    """Says that something was erased, or that a key was revoked."""

    kind: Kind
    project: Project
    id: Annotated[str, Meta(pattern=r"^[\w-]{1,64}\Z")]
    turn_id: Id | None = None
    """The turn that held an item."""


@dataclass(slots=True)
class Repeated:
    turns: int = 0
    """Erased, or rid of an item."""
    keys: int = 0


# For each kind: the column of its ids, and which rows are tombstones.
_ERASED: dict[Kind, tuple[sa.Column[str], sa.ColumnElement[bool]]] = {
    "thread": (threads.c.id, threads.c.closed),
    "turn": (turns.c.id, turns.c.status == "erased"),
    "item": (erased_items.c.id, sa.true()),
    "key": (keys.c.id, keys.c.revoked_at.is_not(None)),
}


class ErasureHistory:
    def __init__(self, database: Database, eraser: erase.Eraser, keys: Keys) -> None:
        self._database, self._eraser, self._keys = database, eraser, keys

    async def pages(self, project: str | None) -> AsyncIterator[list[Tombstone]]:
        """It only reads, so it works on a database whose disk is full."""
        for kind in _ERASED:
            after = ("", "")
            while page := await self._database.read(_page, kind, project, after):
                after = (page[-1].project, page[-1].id)
                yield page

    async def repeat(self, tombstones: list[Tombstone], actor: str, counts: Repeated) -> None:
        """Adds to `counts` what was still here."""
        for (project, kind), group in itertools.groupby(tombstones, operator.attrgetter("project", "kind")):
            if kind == "key":
                counts.keys += await self._revoke(project, list(group), actor)
            elif erased := await self._erase(Caller(project, actor, "admin"), kind, list(group)):
                await self._database.write(access_log.record, actor, "erase", project, "imported erasures", erased)
                counts.turns += erased

    async def _erase(self, caller: Caller, kind: Kind, tombstones: list[Tombstone]) -> int:
        run = self._eraser.run
        if kind == "item":
            return sum([await run(caller, None, erase.erase_item, each.turn_id or "", each.id) for each in tombstones])
        ids = await self._database.read(_still_here, kind, caller.project, tombstones)
        if kind == "turn":
            return await self._eraser.turns(caller.project, ids)
        batches = (ids[start : start + erase.THREADS_AT_ONCE] for start in range(0, len(ids), erase.THREADS_AT_ONCE))
        return sum([await self._eraser.threads(caller, None, batch) for batch in batches])

    async def _revoke(self, project: str, tombstones: list[Tombstone], actor: str) -> int:
        ids = await self._database.read(_still_here, "key", project, tombstones)
        for key_id in ids:
            await self._keys.revoke(key_id, actor)
        return len(ids)


def _page(connection: sa.Connection, kind: Kind, project: str | None, after: tuple[str, str]) -> list[Tombstone]:
    id_column, is_erased = _ERASED[kind]
    table = id_column.table
    order = table.c["project", "id"]
    query = sa.select(*order, table.c.get("turn_id", sa.null())).where(is_erased, sa.tuple_(*order) > after)
    if project:
        query = query.where(table.c.project == project)
    rows = connection.execute(query.order_by(*order).limit(PAGE_ROWS))
    return [Tombstone(kind, row.project, row.id, row[2]) for row in rows]


def _still_here(connection: sa.Connection, kind: Kind, project: str, tombstones: list[Tombstone]) -> list[str]:
    id_column, is_erased = _ERASED[kind]
    these = is_in_project(id_column, project, [each.id for each in tombstones])
    return list(connection.scalars(sa.select(id_column).where(these, ~is_erased)))
