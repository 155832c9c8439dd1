"""Finds items by id, for `item_reference`. They are read afresh each time, so an erased one is gone at once."""

from collections.abc import Sequence

import sqlalchemy as sa

from app.protocol.ids import turn_of
from app.protocol.items import FunctionOutput, Item, Reference, ResultItem, shown
from app.store.db.dialects import has_key
from app.store.payloads import by_turn, input_of, output_of
from app.store.records import Record, StoredTurn
from app.store.schema import contents, turns

Found = dict[str, Item | ResultItem]

_PAYLOADS = (
    sa.select(turns.c.id, *contents.c["sequence", "input", "output"])
    .join_from(turns, contents, contents.c.turn_id == turns.c.id)
    .where(has_key(turns.c.id), turns.c.status != "erased")
)


def find(connection: sa.Connection, project: str, items: list[Item]) -> Found:
    ids = list({turn_id for item in items if type(item) is Reference and (turn_id := turn_of(item.id))})
    if not ids:
        return {}
    found: Found = {}
    for rows in by_turn(connection.execute(_PAYLOADS, {"projects": [project] * len(ids), "ids": ids}).all()):
        made_here = [item for item in input_of(rows) + output_of(rows) if turn_of(item.id) == rows[0].id]
        found |= {view.id: view for view in shown(made_here)}
    return found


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
