"""Finds the turns and threads that match a search, newest first."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from app.store.audit import reading
from app.store.db.dialects import is_among
from app.store.records import Page, StoredTurn, Thread
from app.store.schema import is_unindexed, turns
from app.store.search.indexing import doc_ids_between
from app.store.search.matching import DOC_IDS_AT_ONCE, Matcher
from app.store.search.terms import Search, has_phrases

MAX_PHRASE_CHECKS = 400  # turns that one page reads in search of a phrase

_TURNS_A_THREAD = 4  # a guess, to size the first read of a page of threads


class Match(NamedTuple):
    doc_id: int
    project: str
    thread_id: str
    id: str


def matching_turns(connection: sa.Connection, search: Search, before: int | None, limit: int) -> Page[StoredTurn]:
    """A page may be short or empty and still have a next one. A partly indexed turn may lack the words."""
    most = max(limit, MAX_PHRASE_CHECKS) if search.long_phrases else limit
    matches = _matches(connection, Matcher(connection, search), _within(search, before), most + 1)
    found: list[StoredTurn] = []
    read = 0
    while len(found) < limit and (batch := matches[read : min(read + max(limit, read), most)]):
        loaded = reading.turns_by_id(connection, [(match.project, match.id) for match in batch])
        for match in batch:
            read += 1
            if (turn := loaded.get(match.id)) and (not search.long_phrases or has_phrases(turn, search.long_phrases)):
                found.append(turn)
            if len(found) == limit:
                break
    return Page(found, str(matches[read - 1].doc_id) if read < len(matches) else None)


def matching_threads(
    connection: sa.Connection, search: Search, before: int | None, limit: int
) -> Page[tuple[Thread, str]]:
    """Each thread is listed once, where its newest matching turn is, and with that turn's id."""
    matcher, within = Matcher(connection, search), _within(search, before)
    earlier_pages = range(within.stop, _within(search, None).stop)
    newest: list[Match] = []
    seen: set[str] = set()
    for matches in _match_batches(connection, matcher, within, limit * _TURNS_A_THREAD):
        fresh = {match.thread_id: match for match in reversed(matches) if match.thread_id not in seen}
        listed = _having_a_match(connection, matcher, list(fresh), earlier_pages) if earlier_pages else set()
        newest += sorted((match for match in fresh.values() if match.thread_id not in listed), reverse=True)
        seen |= fresh.keys()
        if len(newest) > limit:
            break
    found = reading.threads_by_id(connection, [(match.project, match.thread_id) for match in newest[:limit]])
    entries = [(found[match.thread_id], match.id) for match in newest[:limit]]
    return Page(entries, str(newest[limit - 1].doc_id) if len(newest) > limit else None)


def unindexed_threads(connection: sa.Connection, search: Search) -> list[Thread]:
    """The threads with a turn that passes the filters but is not indexed yet: it is running, or has just ended."""
    waiting = reading.load_turns(connection, is_unindexed)
    found = reading.threads_by_id(connection, {(turn.project, turn.thread_id) for turn in waiting})
    passing = {turn.thread_id for turn in waiting if search.passes(turn, found[turn.thread_id].metadata)}
    return [thread for thread in found.values() if thread.id in passing]


def _within(search: Search, before: int | None) -> range:
    within = doc_ids_between(search.filters.since, search.filters.until)
    return range(within.start, within.stop if before is None else min(within.stop, before))


def _matches(connection: sa.Connection, matcher: Matcher, within: range, limit: int) -> list[Match]:
    doc_ids = matcher.newest(within, limit)
    query = sa.select(*turns.c["doc_id", "project", "thread_id", "id"]).where(is_among(turns.c.doc_id, doc_ids))
    return sorted((Match(*row) for row in connection.execute(query)), reverse=True)


def _match_batches(connection: sa.Connection, matcher: Matcher, within: range, size: int) -> Iterator[list[Match]]:
    while matches := _matches(connection, matcher, within, size):
        yield matches
        within, size = range(within.start, matches[-1].doc_id), min(size * 2, DOC_IDS_AT_ONCE)


def _having_a_match(connection: sa.Connection, matcher: Matcher, thread_ids: list[str], within: range) -> set[str]:
    query = sa.select(turns.c.doc_id, turns.c.thread_id).where(is_among(turns.c.thread_id, thread_ids))
    thread_of = {row.doc_id: row.thread_id for row in connection.execute(query) if (row.doc_id or -1) in within}
    return {thread_of[doc_id] for doc_id in matcher.among(list(thread_of))}
