"""Orders erasures against calls. An erasure covers every call that began before it, on whichever worker.

A call has no row until its first save, so an erasure cannot find it by looking. Instead:

1. The erasure commits a mark: what it erases, and when by the database's clock. Only then does it look for turns.
2. A call's first save reads the marks made since the call began. If one covers the call, no content is written.
3. Saves share a lock that a mark takes alone. So each save either sees the mark, or is seen by the erasure.

A later save finds its turn's row erased, and is refused. Erasing one response or item needs no mark, as its row exists.
A worker measures only how long ago a call began, so it does not matter what time its own clock shows.
"""

import hmac
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

import sqlalchemy as sa

from app.store.db import driver_sql
from app.store.db.dialects import Now, database_time, has_key, take_lock
from app.store.schema import erasure_marks as marks
from app.store.schema import threads
from app.store.secrets import secret_for

MARK_SECONDS = 2 * 86_400  # far longer than any call takes to reach its first save

Cover = Literal["erased", "closed"]
"""`erased`: the call's user or project was erased. `closed`: its thread was erased or expired."""

_LOCK = b"erasure"
_MARGIN_SECONDS = 5
_CLOCK_READINGS = 3
_NOW_AND_LAST_MARK = sa.select(Now().label("now"), sa.select(sa.func.max(marks.c.at)).label("last_mark_at"))


class Origin(NamedTuple):
    """Whose a call is, and when it began."""

    project: str
    thread_id: str
    users: tuple[str, ...]
    """Its own, or else those of its nearest ancestor that has any."""
    began_at: float
    """By `time.monotonic`."""


def exclude_saves(connection: sa.Connection) -> None:
    """Waits for the saves under way, and holds back others. Call it before locking any row, or it may deadlock."""
    take_lock(connection, _LOCK)


def exclude_marks(connection: sa.Connection) -> None:
    """The other side of `exclude_saves`."""
    take_lock(connection, _LOCK, shared=True)


def mark(
    connection: sa.Connection, kind: Literal["user", "project", "threads"], project: str | None, user: str | None = None
) -> None:
    """A mark of the kind `threads` says that some threads were closed. Their own rows say which."""
    user_hash = None if user is None else _hash(secret_for(connection, "erasure marks"), user)
    exclude_saves(connection)
    connection.execute(marks.insert().values(at=Now(), kind=kind, project=project, user_hash=user_hash))


def drop_old_marks(connection: sa.Connection) -> None:
    connection.execute(marks.delete().where(marks.c.at < Now() - sa.literal_column(str(MARK_SECONDS))))


def begin_save(connection: sa.Connection, origins: Sequence[Origin]) -> tuple[float, dict[Origin, Cover]]:
    """The first step of a transaction that saves calls. Gives the database's time, and the calls that are covered."""
    if origins:
        exclude_marks(connection)
    now, last_mark_at = driver_sql.fetch(connection, _NOW_AND_LAST_MARK, {})[0]
    if origins and last_mark_at:
        earliest = now - time.monotonic() + min(origin.began_at for origin in origins) - _MARGIN_SECONDS
        if last_mark_at > earliest:
            return now, _covered(connection, origins, earliest)
    return now, {}


def closed_among(connection: sa.Connection, thread_keys: set[tuple[str, str]]) -> set[str]:
    """The ids of the closed threads. A key is a project and an id."""
    return set(connection.scalars(sa.select(threads.c.id).where(has_key(threads.c.id, thread_keys), threads.c.closed)))


def _covered(connection: sa.Connection, origins: Sequence[Origin], earliest: float) -> dict[Origin, Cover]:
    closed = closed_among(connection, {(origin.project, origin.thread_id) for origin in origins})
    covered: dict[Origin, Cover] = {origin: "closed" for origin in origins if origin.thread_id in closed}
    recent = sa.select(*marks.c["project", "user_hash", "at"]).where(marks.c.at > earliest, marks.c.kind != "threads")
    if latest := {(row.project, row.user_hash): row.at for row in connection.execute(recent.order_by(marks.c.at))}:
        secret, offset = secret_for(connection, "erasure marks"), _clock_offset(connection)
        for origin in origins:
            hashes = [_hash(secret, user) for user in origin.users]
            subjects = [(project, each) for project in (origin.project, None) for each in (None, *hashes)]
            if any(latest.get(subject, 0) >= origin.began_at + offset for subject in subjects):
                covered[origin] = "erased"
    return covered


def _clock_offset(connection: sa.Connection) -> float:
    """The database's clock less `time.monotonic`. A slow reading errs low, so that no earlier call escapes a mark."""
    return max(database_time(connection) - time.monotonic() for _ in range(_CLOCK_READINGS))


def _hash(secret: bytes, user: str) -> bytes:
    return hmac.digest(secret, ascii(user).encode(), "sha256")
