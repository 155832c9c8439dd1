"""The access log. The database itself refuses to change or delete its rows."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable

import sqlalchemy as sa

from app.store.audit import owners
from app.store.audit.tables import access_log, access_subjects
from app.store.db.dialects import insert_if_absent, is_among
from app.store.records import Access, Action, LogFilters, Page, Subject
from app.store.schema import keys

_ENTRIES = sa.select(*access_log.c["at", "actor", "action", "project", "target", "count", "threads", "sequence"])


def record(
    connection: sa.Connection,
    actor: str,
    action: Action,
    project: str | None,
    target: str,
    count: int | None = None,
    *,
    users: Iterable[Subject] = (),
    threads: int | None = None,
    attempt: str | None = None,
) -> int | None:
    """Gives the entry's id, or None if that `attempt` has an entry already."""
    row = {"actor": actor, "action": action, "project": project, "target": target, "count": count}
    row |= {"at": int(time.time()), "threads": threads, "attempt": attempt}
    statement = insert_if_absent(connection.dialect, access_log).returning(access_log.c.sequence)
    sequence: int | None = connection.scalar(statement, row)
    if sequence and (subjects := [{"sequence": sequence, **subject._asdict()} for subject in set(users)]):
        connection.execute(access_subjects.insert(), subjects)
    return sequence


def page(connection: sa.Connection, filters: LogFilters, before: int | None, limit: int) -> Page[Access]:
    query = _ENTRIES.where(*_conditions(connection, filters))
    if before is not None:
        query = query.where(access_log.c.sequence < before)
    found = [Access(*row) for row in connection.execute(query.order_by(access_log.c.sequence.desc()).limit(limit + 1))]
    _describe(connection, found[:limit], filters.project)
    return Page(found[:limit], str(found[limit - 1].id) if len(found) > limit else None)


def counts(connection: sa.Connection, filters: LogFilters, most: int) -> Counter[str]:
    """By action, of the newest `most` entries that pass."""
    query = sa.select(access_log.c.action).where(*_conditions(connection, filters))
    action = query.order_by(access_log.c.sequence.desc()).limit(most).subquery().c.action
    return Counter(dict(connection.execute(sa.select(action, sa.func.count()).group_by(action)).all()))


def entry(connection: sa.Connection, project: str | None, entry_id: int) -> Access | None:
    query = _ENTRIES.where(access_log.c.sequence == entry_id)
    found = [Access(*row) for row in connection.execute(query) if project in (None, row.project)]
    _describe(connection, found, project)
    return next(iter(found), None)


def entry_of_attempt(connection: sa.Connection, attempt: str) -> Access | None:
    row = connection.execute(_ENTRIES.where(access_log.c.attempt == attempt)).first()
    return Access(*row) if row else None


def key_labels(connection: sa.Connection, project: str | None) -> dict[str, str]:
    """By id: the project's keys, and the admin keys, which reach every project."""
    query = keys.select().order_by(keys.c.project, keys.c.created_at)
    if project is not None:
        query = query.where((keys.c.project == project) | (keys.c.role == "admin"))
    return {
        key.id: key.label
        or f"{key.role} key{'' if key.role == 'admin' else f' of {key.project}'}, ending in {key.hint}"
        for key in connection.execute(query)
    }


def _conditions(connection: sa.Connection, filters: LogFilters) -> Iterable[sa.ColumnElement[bool]]:
    if filters.project is not None:  # an entry with no project covers every project, so it is shown too
        yield (access_log.c.project == filters.project) | access_log.c.project.is_(None)
    if filters.user is not None:
        hashes = [owners.hasher(connection)(filters.user), b""]
        entries = sa.select(access_subjects.c.sequence).where(access_subjects.c.user_hash.in_(hashes))
        yield access_log.c.sequence.in_(entries.where(_is_visible(filters.project)))
    if len(filters.actions) == 1:
        yield access_log.c.action == filters.actions[0]
    elif filters.actions:  # as an expression, or SQLite would sort every entry with one of these actions
        yield (access_log.c.action + "").in_(filters.actions)
    if filters.actor is not None:
        yield access_log.c.actor == filters.actor
    if filters.since is not None:
        yield access_log.c.at >= filters.since
    if filters.until is not None:
        yield access_log.c.at < filters.until


def _is_visible(project: str | None) -> sa.ColumnElement[bool]:
    return sa.true() if project is None else access_subjects.c.project.in_([project, ""])


def _describe(connection: sa.Connection, entries: list[Access], project: str | None) -> None:
    """Adds what the log does not hold itself: the labels of keys, and the names of users who are still stored."""
    query = sa.select(*access_subjects.c["sequence", "user_hash"]).where(_is_visible(project))
    touched: defaultdict[int, set[bytes]] = defaultdict(set)
    for row in connection.execute(query.where(is_among(access_subjects.c.sequence, [each.id for each in entries]))):
        touched[row.sequence].add(row.user_hash)
    alone = {user_hash for hashes in touched.values() if len(hashes) == 1 for user_hash in hashes if user_hash}
    names = {user_hash: owners.name_of(connection, project, user_hash) for user_hash in alone}
    labels = key_labels(connection, project)
    for each in entries:
        each.actor_label = labels.get(each.actor)
        if (hashes := touched[each.id]) and b"" not in hashes:
            each.users, each.user = len(hashes), names[min(hashes)] if len(hashes) == 1 else None
