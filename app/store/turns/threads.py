"""Finds projects and threads for an audit. A project of None stands for every project."""

import heapq
from collections.abc import Sequence

import sqlalchemy as sa

from app.store.db.database import AnyRow
from app.store.db.sql_arrays import is_among
from app.store.payloads import metadata_of
from app.store.records import Page, Thread, is_stored_id
from app.store.schema import contents, daily_usage, keys, threads, turns

THREADS = sa.select(*threads.c["project", "id", "created_at", "last_active_at", "erased", "head_id"])


def projects(connection: sa.Connection) -> list[str]:
    named = connection.scalars(sa.select(keys.c.project).union(sa.select(daily_usage.c.project)))
    return sorted({*named, *projects_with_threads(connection)})


def projects_with_threads(connection: sa.Connection, only: str | None = None) -> list[str]:
    """Hops from one project to the next along the primary key; DISTINCT would read every thread."""
    if only is not None:
        return [only]
    found = [""]
    while following := connection.scalar(
        sa.select(sa.func.min(threads.c.project)).where(threads.c.project > found[-1])
    ):
        found.append(following)
    return found[1:]


def one(connection: sa.Connection, project: str | None, any_id: str) -> Thread | None:
    """Finds a thread by its own id, or that of any of its turns."""
    if not is_stored_id(any_id):
        return None
    scope = projects_with_threads(connection, project)
    thread_id = connection.scalar(sa.select(turns.c.thread_id).where(turns.c.project.in_(scope), turns.c.id == any_id))
    query = THREADS.where(threads.c.project.in_(scope), threads.c.id == (thread_id or any_id))
    return next(iter(as_threads(connection, connection.execute(query).all())), None)


def recently_active(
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


def as_threads(connection: sa.Connection, rows: Sequence[AnyRow]) -> list[Thread]:
    """Builds threads from rows of THREADS."""
    found = [Thread(*row) for row in rows]
    if conversations := {each.id: each for each in found if each.is_conversation and not each.erased}:
        query = sa.select(contents.c.turn_id, contents.c.options).where(is_among(contents.c.turn_id, conversations))
        for row in connection.execute(query):
            if (metadata := metadata_of(row)) is not None:
                conversations[row.turn_id].metadata = metadata
    return found
