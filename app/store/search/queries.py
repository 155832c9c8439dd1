"""Finds the turns and threads that match a search, newest first."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from app.store.db.sql_arrays import has_key, is_among
from app.store.records import Filters, Page, StoredTurn, Thread
from app.store.schema import is_unindexed, threads, turns
from app.store.search.indexing import doc_ids_between
from app.store.search.terms import Search
from app.store.search.text_index import text_index
from app.store.turns import stored_turns
from app.store.turns.threads import THREADS, as_threads

_DOC_IDS_AT_ONCE = 5000  # both databases limit the values in one statement
_TURNS_A_THREAD = 4  # a guess, to size the first read of a page of threads


class Match(NamedTuple):
    doc_id: int
    project: str
    thread_id: str
    id: str


def matching_turns(connection: sa.Connection, search: Search, before: int | None, limit: int) -> Page[StoredTurn]:
    matches = _matches(connection, search, before, limit + 1)
    shown = matches[:limit]
    found = stored_turns.load(connection, has_key(turns.c.id, [(match.project, match.id) for match in shown]))
    return Page(found[::-1], str(shown[-1].doc_id) if len(matches) > limit else None)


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
    return Page(as_threads(connection, rows), str(newest[limit - 1].doc_id) if len(newest) > limit else None)


def every_match(connection: sa.Connection, search: Search) -> list[Match]:
    return [match for matches in _runs_of_matches(connection, search, None, _DOC_IDS_AT_ONCE) for match in matches]


def unindexed_threads(connection: sa.Connection, search: Search) -> list[Thread]:
    """The threads with a turn that passes the filters but is not indexed yet: it is running, or has just ended."""
    owners = {
        (turn.project, turn.thread_id) for turn in stored_turns.load(connection, is_unindexed) if search.passes(turn)
    }
    return as_threads(connection, connection.execute(THREADS.where(has_key(threads.c.id, owners))).all())


def turns_of_user(connection: sa.Connection, project: str | None, user: str) -> set[tuple[str, str, str]]:
    """The project, thread id and id of each turn that names the user."""
    search = Search.of(Filters(project=project, user=user))
    unindexed = stored_turns.load(connection, is_unindexed)  # read first, since a turn may be indexed meanwhile
    found: list[StoredTurn | Match] = [*filter(search.passes, unindexed), *every_match(connection, search)]
    return {(turn.project, turn.thread_id, turn.id) for turn in found}


def _matches(connection: sa.Connection, search: Search, before: int | None, limit: int) -> list[Match]:
    within = doc_ids_between(search.since, search.until)
    within = range(within.start, within.stop if before is None else min(within.stop, before))
    doc_ids = text_index(connection).newest(connection, search.terms, within, limit)
    rows = connection.execute(sa.select(*turns.c[Match._fields]).where(is_among(turns.c.doc_id, doc_ids)))
    return sorted((Match(*row) for row in rows), reverse=True)


def _runs_of_matches(connection: sa.Connection, search: Search, before: int | None, size: int) -> Iterator[list[Match]]:
    while matches := _matches(connection, search, before, size):
        yield matches
        before, size = matches[-1].doc_id, min(size * 2, _DOC_IDS_AT_ONCE)


def _having_a_match_from(connection: sa.Connection, search: Search, thread_ids: list[str], first: int) -> set[str]:
    end = doc_ids_between(search.since, search.until).stop
    query = sa.select(turns.c.doc_id, turns.c.thread_id).where(is_among(turns.c.thread_id, thread_ids))
    later = {
        doc_id: thread_id
        for doc_id, thread_id in connection.execute(query)
        if doc_id is not None and first <= doc_id < end
    }
    doc_ids, index = list(later), text_index(connection)
    return {
        later[match]
        for start in range(0, len(doc_ids), _DOC_IDS_AT_ONCE)
        for match in index.among(connection, search.terms, doc_ids[start : start + _DOC_IDS_AT_ONCE])
    }
