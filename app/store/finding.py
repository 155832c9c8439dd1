"""Finds projects, threads and turns for an audit. A project of None stands for every project."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from app.protocol.codec import Json
from app.store import stored_turns
from app.store.contents import AnyRow
from app.store.indexing import places_between
from app.store.lists import has_key, is_among
from app.store.records import Page, StoredTurn, Thread, is_stored_id
from app.store.schema import contents, daily_usage, is_unindexed, keys, threads, turns
from app.store.terms import Search
from app.store.text_index import text_index

_PLACES_AT_ONCE = 5000  # both databases limit the values in one statement
_TURNS_A_THREAD = 4  # a guess, to size the first read of a page of threads

THREADS = sa.select(*threads.c["project", "id", "created_at", "last_active_at", "erased", "head_id"])


class Match(NamedTuple):
    place: int
    project: str
    thread_id: str
    id: str


def projects(connection: sa.Connection) -> list[str]:
    named = connection.scalars(sa.select(keys.c.project).union(sa.select(daily_usage.c.project)))
    return sorted({*named, *projects_with_threads(connection)})


def projects_with_threads(connection: sa.Connection, only: str | None = None) -> list[str]:
    """Hops from one to the next along the primary key; DISTINCT would read every thread."""
    if only is not None:
        return [only]
    found = [""]
    while following := connection.scalar(
        sa.select(sa.func.min(threads.c.project)).where(threads.c.project > found[-1])
    ):
        found.append(following)
    return found[1:]


def turn(connection: sa.Connection, project: str | None, turn_id: str) -> StoredTurn | None:
    if not is_stored_id(turn_id):
        return None
    which = turns.c.project.in_(projects_with_threads(connection, project)) & (turns.c.id == turn_id)
    return next(iter(stored_turns.load(connection, which, with_blobs=True)), None)


def thread(connection: sa.Connection, project: str | None, any_id: str) -> Thread | None:
    """By its own id, or that of any of its turns."""
    if not is_stored_id(any_id):
        return None
    scope = projects_with_threads(connection, project)
    thread_id = connection.scalar(sa.select(turns.c.thread_id).where(turns.c.project.in_(scope), turns.c.id == any_id))
    query = THREADS.where(threads.c.project.in_(scope), threads.c.id == (thread_id or any_id))
    return next(iter(as_threads(connection, connection.execute(query).all())), None)


def turns_of(connection: sa.Connection, thread_id: str) -> list[StoredTurn]:
    return stored_turns.load(connection, turns.c.thread_id == thread_id, with_blobs=True)


def active_threads(
    connection: sa.Connection, project: str | None, before: tuple[int, str] | None, limit: int
) -> Page[Thread]:
    order = threads.c["last_active_at", "id"]
    query = THREADS.where(~threads.c.erased).order_by(*(column.desc() for column in order)).limit(limit + 1)
    if before:
        query = query.where(sa.tuple_(*order) < before)
    rows = [
        row
        for name in projects_with_threads(connection, project)
        for row in connection.execute(query.where(threads.c.project == name))
    ]
    rows = heapq.nlargest(limit + 1, rows, key=lambda row: (row.last_active_at, row.id))
    cursor = f"{rows[limit - 1].last_active_at}.{rows[limit - 1].id}" if len(rows) > limit else None
    return Page(as_threads(connection, rows[:limit]), cursor)


def matching_turns(connection: sa.Connection, search: Search, before: int | None, limit: int) -> Page[StoredTurn]:
    matches = _matches(connection, search, before, limit + 1)
    shown = matches[:limit]
    found = stored_turns.load(connection, has_key(turns.c.id, [(match.project, match.id) for match in shown]))
    return Page(found[::-1], str(shown[-1].place) if len(matches) > limit else None)


def matching_threads(connection: sa.Connection, search: Search, before: int | None, limit: int) -> Page[Thread]:
    """Each thread is listed once, where its newest matching turn is."""
    newest: list[Match] = []
    seen: set[str] = set()
    for matches in _runs_of_matches(connection, search, before, limit * _TURNS_A_THREAD):
        fresh = {match.thread_id: match for match in reversed(matches) if match.thread_id not in seen}
        listed_earlier = _having_a_match_from(connection, search, list(fresh), before) if before else set()
        newest += sorted((match for match in fresh.values() if match.thread_id not in listed_earlier), reverse=True)
        seen |= fresh.keys()
        if len(newest) > limit:
            break
    order = {match.thread_id: rank for rank, match in enumerate(newest[:limit])}
    query = THREADS.where(has_key(threads.c.id, ((match.project, match.thread_id) for match in newest[:limit])))
    rows = sorted(connection.execute(query), key=lambda row: order[row.id])
    return Page(as_threads(connection, rows), str(newest[limit - 1].place) if len(newest) > limit else None)


def every_match(connection: sa.Connection, search: Search) -> list[Match]:
    return [match for matches in _runs_of_matches(connection, search, None, _PLACES_AT_ONCE) for match in matches]


def unindexed_turns(connection: sa.Connection) -> list[StoredTurn]:
    """Those that are running, or have only just ended."""
    return stored_turns.load(connection, is_unindexed)


def unindexed_threads(connection: sa.Connection, search: Search) -> list[Thread]:
    """Those with a turn that passes the filters, and that the index does not hold yet."""
    owners = {(turn.project, turn.thread_id) for turn in unindexed_turns(connection) if search.passes(turn)}
    query = THREADS.where(has_key(threads.c.id, owners))
    return as_threads(connection, connection.execute(query).all())


def as_threads(connection: sa.Connection, rows: Sequence[AnyRow]) -> list[Thread]:
    """From rows of THREADS."""
    found = [Thread(*row) for row in rows]
    if conversations := {each.id: each for each in found if each.is_conversation and not each.erased}:
        query = sa.select(contents.c.turn_id, contents.c.options).where(is_among(contents.c.turn_id, conversations))
        for conversation_id, metadata in connection.execute(query):
            if metadata.startswith(b"{"):  # earlier versions are blanked
                conversations[conversation_id].metadata = msgspec.json.decode(metadata, type=Json)
    return found


def _matches(connection: sa.Connection, search: Search, before: int | None, limit: int) -> list[Match]:
    within = places_between(search.since, search.until)
    within = range(within.start, within.stop if before is None else min(within.stop, before))
    places = text_index(connection).newest(connection, search.terms, within, limit)
    rows = connection.execute(sa.select(*turns.c[Match._fields]).where(is_among(turns.c.place, places)))
    return sorted((Match(*row) for row in rows), reverse=True)


def _runs_of_matches(connection: sa.Connection, search: Search, before: int | None, size: int) -> Iterator[list[Match]]:
    while matches := _matches(connection, search, before, size):
        yield matches
        before, size = matches[-1].place, min(size * 2, _PLACES_AT_ONCE)


def _having_a_match_from(connection: sa.Connection, search: Search, thread_ids: list[str], place: int) -> set[str]:
    end = places_between(search.since, search.until).stop
    rows = connection.execute(
        sa.select(turns.c.place, turns.c.thread_id).where(is_among(turns.c.thread_id, thread_ids))
    )
    later = {row.place: row.thread_id for row in rows if row.place is not None and place <= row.place < end}
    places, index = list(later), text_index(connection)
    return {
        later[match]
        for start in range(0, len(places), _PLACES_AT_ONCE)
        for match in index.among(connection, search.terms, places[start : start + _PLACES_AT_ONCE])
    }
