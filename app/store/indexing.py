"""Keeps the search index in step with the turns.

A turn has no place until it is indexed, and gets one in the transaction that indexes it. So the turns are their own
queue: nothing is lost to a crash or to commits out of order, and the row's lock keeps workers and erasures apart.
"""

import sqlalchemy as sa

from app.store import stored_turns
from app.store.changes import is_row
from app.store.direct import run_for_each
from app.store.lists import has_key, is_among, is_in_project
from app.store.schema import is_unindexed, turns
from app.store.terms import terms_of
from app.store.text_index import text_index

BATCH_TURNS = 500  # on SQLite, replies wait while a batch is written

_PLACES_A_MILLISECOND = 32  # few, since the index stores the gaps between places
_LAST_PLACE = 2**62

IS_READY = is_unindexed & turns.c.lease_until.is_(None)
_NEXT = stored_turns.KEYS_AND_SIZES.where(IS_READY).with_for_update(skip_locked=True, of=turns)
_SET_PLACES = turns.update().where(is_row(turns))


def index_some(connection: sa.Connection, limit: int = BATCH_TURNS) -> bool:
    """True if more turns may be waiting."""
    if not (waiting := connection.execute(_NEXT.order_by(turns.c.created_at).limit(limit)).all()):
        return False
    keys = [(row.project, row.id) for row in stored_turns.one_batch(waiting)]
    batch = stored_turns.load(connection, has_key(turns.c.id, keys))
    terms, index = {turn.id: terms_of(turn) for turn in batch}, text_index(connection)
    index.lock_places(connection)
    places = _free_places(connection, list(terms))
    run_for_each(
        connection,
        _SET_PLACES,
        [{"of_project": turn.project, "with_id": turn.id, "place": places[turn.id]} for turn in batch],
    )
    index.add(connection, {place: terms[turn_id] for turn_id, place in places.items()})
    return len(waiting) == limit or len(keys) < len(waiting)


def unindex(connection: sa.Connection, project: str, turn_ids: list[str]) -> None:
    """Call it with the turns locked, before they are changed. Any that is not then erased is indexed again."""
    indexed = is_in_project(turns.c.id, project, turn_ids) & turns.c.place.is_not(None)
    places = dict(connection.execute(sa.select(turns.c.id, turns.c.place).where(indexed)).all())
    if places:
        entries = {places[turn.id]: terms_of(turn) for turn in stored_turns.load(connection, indexed)}
        text_index(connection).remove(connection, entries)
        connection.execute(turns.update().where(indexed).values(place=None))


def purge_some(connection: sa.Connection) -> bool:
    index = text_index(connection)
    if index.clear_if_worn_out(connection):
        connection.execute(turns.update().where(turns.c.place.is_not(None)).values(place=None))
    return index.purge_some(connection)


def places_between(since: int | None, until: int | None) -> range:
    def first_of(second: int) -> int:
        return min(max(second * 1000 * _PLACES_A_MILLISECOND, 0), _LAST_PLACE)

    return range(first_of(since or 0), _LAST_PLACE if until is None else first_of(until))


def _free_places(connection: sa.Connection, turn_ids: list[str]) -> dict[str, int]:
    """A place is the millisecond in the turn's id, then some of its random digits, or else the next that is free."""
    wanted = {
        turn_id: int(turn_id[-32:-21], 16) * _PLACES_A_MILLISECOND + int(turn_id[-8:], 16) % _PLACES_A_MILLISECOND
        for turn_id in turn_ids
    }
    holders: dict[int, str] = {}
    while wanted:
        taken = set(connection.scalars(sa.select(turns.c.place).where(is_among(turns.c.place, wanted.values()))))
        wanted = {
            turn_id: place + 1
            for turn_id, place in wanted.items()
            if place in taken or holders.setdefault(place, turn_id) != turn_id
        }
    return {turn_id: place for place, turn_id in holders.items()}
