"""Finds the turns and threads that match a search, newest first."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from app.store.audit import reading
from app.store.db.dialects import has_key, is_among
from app.store.records import Filters, Page, StoredTurn, Thread
from app.store.schema import is_unindexed, threads, turns
from app.store.search.indexing import doc_ids_between
from app.store.search.terms import Search
from app.store.search.text_index import text_index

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
    found = reading.load_turns(connection, has_key(turns.c.id, [(match.project, match.id) for match in shown]))
    return Page(found[::-1], str(shown[-1].doc_id) if len(matches) > limit else None)


def matching_threads(connection: sa.Connection, search: Search, before: int | None, limit: int) -> Page[Thread]:
    """Each thread is listed once, where its newest matching turn is."""
    newest: list[Match] = []
    seen: set[str] = set()
    for matches in _match_batches(connection, search, before, limit * _TURNS_A_THREAD):
        fresh = {match.thread_id: match for match in reversed(matches) if match.thread_id not in seen}
        listed_earlier = _having_a_match_from(connection, search, list(fresh), before) if before else set()
        newest += sorted((match for match in fresh.values() if match.thread_id not in listed_earlier), reverse=True)
        seen |= fresh.keys()
        if len(newest) > limit:
            break
    order = {match.thread_id: rank for rank, match in enumerate(newest[:limit])}
    keys = [(match.project, match.thread_id) for match in newest[:limit]]
    found = sorted(reading.load_threads(connection, has_key(threads.c.id, keys)), key=lambda thread: order[thread.id])
    return Page(found, str(newest[limit - 1].doc_id) if len(newest) > limit else None)


def every_match(connection: sa.Connection, search: Search) -> list[Match]:
    return [match for matches in _match_batches(connection, search, None, _DOC_IDS_AT_ONCE) for match in matches]


def unindexed_threads(connection: sa.Connection, search: Search) -> list[Thread]:
    """The threads with a turn that passes the filters but is not indexed yet: it is running, or has just ended."""
    passing = filter(search.passes, reading.load_turns(connection, is_unindexed))
    owners = {(turn.project, turn.thread_id) for turn in passing}
    return reading.load_threads(connection, has_key(threads.c.id, owners))


def turns_of_user(connection: sa.Connection, project: str | None, user: str) -> set[tuple[str, str, str]]:
    search = Search.of(Filters(project=project, user=user))
    unindexed = reading.load_turns(connection, is_unindexed)  # read first, since a turn may be indexed meanwhile
    found: list[StoredTurn | Match] = [*filter(search.passes, unindexed), *every_match(connection, search)]
    return {(turn.project, turn.thread_id, turn.id) for turn in found}


def _matches(connection: sa.Connection, search: Search, before: int | None, limit: int) -> list[Match]:
    within = doc_ids_between(search.since, search.until)
    within = range(within.start, within.stop if before is None else min(within.stop, before))
    doc_ids = text_index(connection).newest(connection, search.terms, within, limit)
    query = sa.select(*turns.c["doc_id", "project", "thread_id", "id"]).where(is_among(turns.c.doc_id, doc_ids))
    return sorted((Match(*row) for row in connection.execute(query)), reverse=True)


def _match_batches(connection: sa.Connection, search: Search, before: int | None, size: int) -> Iterator[list[Match]]:
    while matches := _matches(connection, search, before, size):
        yield matches
        before, size = matches[-1].doc_id, min(size * 2, _DOC_IDS_AT_ONCE)


def _having_a_match_from(connection: sa.Connection, search: Search, thread_ids: list[str], first: int) -> set[str]:
    """Those of the threads that have a match at doc id `first` or later, and so were on an earlier page."""
    end = doc_ids_between(search.since, search.until).stop
    query = sa.select(turns.c.doc_id, turns.c.thread_id).where(is_among(turns.c.thread_id, thread_ids))
    later = {row.doc_id: row.thread_id for row in connection.execute(query) if first <= (row.doc_id or -1) < end}
    doc_ids, index = list(later), text_index(connection)
    return {
        later[match]
        for start in range(0, len(doc_ids), _DOC_IDS_AT_ONCE)
        for match in index.among(connection, search.terms, doc_ids[start : start + _DOC_IDS_AT_ONCE])
    }
