"""Finds the doc ids that meet every condition of a search, highest first, without reading all that meet any one."""

import itertools
from typing import NamedTuple, Protocol

import sqlalchemy as sa

from app.store.audit import owners
from app.store.audit.tables import turn_users
from app.store.db.dialects import is_among
from app.store.schema import turns
from app.store.search import conversation_tags
from app.store.search.terms import EVERY_TURN, PARTLY_INDEXED, Search, Term, metadata_tags
from app.store.search.text_index import text_index

DOC_IDS_AT_ONCE = 5000  # both databases limit the values in one statement

_FIRST_READ = 200  # most users have fewer turns, so that one read of each condition settles their search
_MANY_CONVERSATIONS = 2000


class _Condition(Protocol):
    def newest(self, within: range, limit: int) -> list[int]: ...

    def among(self, doc_ids: list[int]) -> list[int]: ...


class _HasTerms(NamedTuple):
    connection: sa.Connection
    terms: list[Term]

    def newest(self, within: range, limit: int) -> list[int]:
        return text_index(self.connection).newest(self.connection, self.terms, within, limit)

    def among(self, doc_ids: list[int]) -> list[int]:
        return text_index(self.connection).among(self.connection, self.terms, doc_ids)


class _IsSelected(NamedTuple):
    connection: sa.Connection
    query: sa.Select[int]

    def newest(self, within: range, limit: int) -> list[int]:
        doc_id = self.query.selected_columns[0]
        query = self.query.where(doc_id >= within.start, doc_id < within.stop)
        return list(self.connection.scalars(query.order_by(doc_id.desc()).limit(limit)))

    def among(self, doc_ids: list[int]) -> list[int]:
        return list(self.connection.scalars(self.query.where(is_among(self.query.selected_columns[0], doc_ids))))


class Matcher:
    """A turn matches if it meets all the conditions of any one list: metadata may be its own or its conversation's,
    and a turn that is only partly indexed is taken to have every word."""

    def __init__(self, connection: sa.Connection, search: Search) -> None:
        user, tags = search.filters.user, metadata_tags(search.filters.metadata)
        selected: list[_Condition] = [] if user is None else [_owned_by(connection, user)]

        def with_terms(conditions: list[_Condition], terms: list[Term]) -> list[_Condition]:
            return [*conditions, _HasTerms(connection, terms)] if terms else conditions

        wanted = [search.terms, [Term(PARTLY_INDEXED), *search.tags]] if search.phrases else [search.terms]
        self._alternatives = [
            with_terms(selected, [*terms, *map(Term, tags)]) or with_terms([], [Term(EVERY_TURN)]) for terms in wanted
        ]
        if tags and (in_conversation := _in_conversation_with(connection, tags)):
            self._alternatives += [with_terms([*selected, in_conversation], terms) for terms in wanted]

    def newest(self, within: range, limit: int) -> list[int]:
        found = {doc_id for conditions in self._alternatives for doc_id in _newest_in_all(conditions, within, limit)}
        return sorted(found, reverse=True)[:limit]

    def among(self, doc_ids: list[int]) -> set[int]:
        batches = [doc_ids[start : start + DOC_IDS_AT_ONCE] for start in range(0, len(doc_ids), DOC_IDS_AT_ONCE)]
        return {
            doc_id for conditions in self._alternatives for batch in batches for doc_id in _meeting(conditions, batch)
        }


def _owned_by(connection: sa.Connection, user: str) -> _IsSelected:
    query = sa.select(turn_users.c.doc_id).join(turns, owners.IS_CURRENT)
    return _IsSelected(connection, query.where(turn_users.c.user_hash == owners.hasher(connection)(user)))


def _in_conversation_with(connection: sa.Connection, tags: list[str]) -> _IsSelected | None:
    """The turns of a few conversations are sorted. With many, it is quicker to walk back from the newest turn."""
    if not (some := connection.scalars(conversation_tags.having(tags).limit(_MANY_CONVERSATIONS)).all()):
        return None
    if len(some) < _MANY_CONVERSATIONS:
        doc_id = turns.c.doc_id + sa.literal_column("0")  # an expression, or the planner would walk the doc ids
        return _IsSelected(connection, sa.select(doc_id).where(is_among(turns.c.thread_id, some)))
    return _IsSelected(connection, sa.select(turns.c.doc_id).where(conversation_tags.has_all(turns.c.thread_id, tags)))


def _newest_in_all(conditions: list[_Condition], within: range, limit: int) -> list[int]:
    """The conditions take turns at proposing doc ids, so the rarest of them soon ends the search."""
    found: list[int] = []
    size = limit if len(conditions) == 1 else max(limit, _FIRST_READ)
    for leader in itertools.cycle(conditions):
        proposed = leader.newest(within, size)
        found += _meeting([each for each in conditions if each is not leader], proposed)
        if len(found) >= limit or len(proposed) < size:
            break
        within, size = range(within.start, min(proposed)), min(size * 2, DOC_IDS_AT_ONCE)
    return found


def _meeting(conditions: list[_Condition], doc_ids: list[int]) -> list[int]:
    for condition in conditions:
        doc_ids = doc_ids and condition.among(doc_ids)
    return doc_ids
