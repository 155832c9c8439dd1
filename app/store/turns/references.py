"""Finds items by id, for `item_reference`. An erased one is gone at once, on every worker."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import structs

from app.protocol.ids import turn_of
from app.protocol.items import FunctionOutput, Item, Reference, ResultItem, shown
from app.protocol.response import Turn
from app.protocol.status import RUNNING
from app.store.db.dialects import has_key
from app.store.payloads import Rows, by_turn, input_of, output_of
from app.store.records import Record, StoredTurn
from app.store.schema import contents, threads, turns

Found = dict[str, Item | ResultItem]

_NEVER = -1  # a count of erasures that no thread has
_PAYLOADS = (
    sa.select(*turns.c["id", "status", "thread_id"], threads.c.erasures, *contents.c["sequence", "input", "output"])
    .join_from(turns, contents, contents.c.turn_id == turns.c.id)
    .join(threads, (threads.c.project == turns.c.project) & (threads.c.id == turns.c.thread_id))
    .where(has_key(turns.c.id), turns.c.status != "erased")
)
_ERASURES = sa.select(sa.func.coalesce(sa.func.sum(threads.c.erasures), 0)).where(has_key(threads.c.id))


class Resolved(NamedTuple):
    """Turns with their references replaced. They hold until a thread that gave an item has an erasure."""

    turns: dict[str, Turn]
    erasures: dict[str, int]
    """Of those threads, by id. Counts only grow, so their sum tells whether any has changed."""
    size: int = 0


def resolve(connection: sa.Connection, project: str, referring: list[Turn], known: Resolved | None) -> Resolved:
    """Reads only the items that `known` lacks."""
    if not known or connection.scalar(_ERASURES, _keys(project, known.erasures)) != sum(known.erasures.values()):
        known = Resolved({}, {})
    if not (new := [turn for turn in referring if turn.id not in known.turns]):
        return known
    sources = _sources(connection, project, [item for turn in new for item in turn.input])
    found = _items_of(sources)
    resolved = {turn.id: structs.replace(turn, input=replaced(turn.input, found)) for turn in new}
    erasures = {rows[0].thread_id: rows[0].erasures for rows in sources} | known.erasures
    erasures |= {rows[0].thread_id: _NEVER for rows in sources if rows[0].status in RUNNING}  # its items may change
    size = sum(len(row.input) + len(row.output) for rows in sources for row in rows)
    return Resolved(known.turns | resolved, erasures, known.size + size)


def find(connection: sa.Connection, project: str, items: list[Item]) -> Found:
    return _items_of(_sources(connection, project, items))


def _sources(connection: sa.Connection, project: str, items: list[Item]) -> list[Rows]:
    ids = {turn_id for item in items if type(item) is Reference and (turn_id := turn_of(item.id))}
    return by_turn(connection.execute(_PAYLOADS, _keys(project, ids)).all()) if ids else []


def _items_of(sources: list[Rows]) -> Found:
    found: Found = {}
    for rows in sources:
        made_here = [item for item in input_of(rows) + output_of(rows) if turn_of(item.id) == rows[0].id]
        found |= {view.id: view for view in shown(made_here)}
    return found


def _keys(project: str, ids: Collection[str]) -> dict[str, list[str]]:
    return {"projects": [project] * len(ids), "ids": list(ids)}


def replaced(items: list[Item], found: Found) -> list[Item]:
    """The items with references replaced. It drops those not found, and tool results, which come with their calls."""
    resolved = []
    for item in items:
        target = found.get(item.id) if type(item) is Reference else item
        if isinstance(target, FunctionOutput) and target is not item:
            target.call_item_id = ""  # the request may hold this output's call in full, under another id
        if target and not isinstance(target, ResultItem):
            resolved.append(target)
    return resolved


def fill_in(connection: sa.Connection, records: Sequence[Record]) -> None:
    """Replaces the turns' references, for people to read. A reference that leads nowhere stays."""
    for turn in records:
        if isinstance(turn, StoredTurn) and (found := find(connection, turn.project, turn.input)):
            turn.input = [
                each for item in turn.input for each in (replaced([item], found) if item.id in found else [item])
            ]
