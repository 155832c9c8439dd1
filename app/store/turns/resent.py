"""Finds the recorded chat turn that a resent history continues, by the digest that the turn left of its history."""

from typing import NamedTuple

import sqlalchemy as sa

from app.store.db.database import Database
from app.store.db.dialects import Now
from app.store.erasure import ordering
from app.store.schema import is_row, row_key, threads, turns

TRIES = 3
SAFELY_ACTIVE_SECONDS = 3600  # retention is counted in days, so a thread this fresh outlasts any call


class EarlierTurn(NamedTuple):
    id: str
    thread_id: str
    history_digest: bytes
    idle_seconds: float


_HIGHEST = (
    sa.select(*turns.c["id", "thread_id", "history_digest"], Now() - threads.c.last_active_at)
    .join_from(turns, threads, (threads.c.project == turns.c.project) & (threads.c.id == turns.c.thread_id))
    .where(turns.c.history_digest.in_(sa.bindparam("digests")), turns.c.history_digest.is_not(None), ~threads.c.closed)
    # Joined to an empty string, so that no planner reads the project's turns in place of the digests'.
    .where(turns.c.project + sa.literal_column("''") == sa.bindparam("project"))
    .order_by(turns.c.history_digest.desc(), turns.c.id.desc())
    .limit(1)
)
_CLAIM = turns.update().where(is_row(turns), turns.c.history_digest.is_not(None)).values(history_digest=None)
_TOUCH = threads.update().where(is_row(threads), ~threads.c.closed).values(last_active_at=sa.cast(Now(), sa.BigInteger))


async def turn_to_continue(
    database: Database, project: str, digests: list[bytes], may_branch: bool
) -> EarlierTurn | None:
    """The newest turn with the highest of the digests. Unless `may_branch`, no later call is given the same turn."""
    for _ in range(TRIES):
        turn = await database.read(_highest, project, digests)
        if turn is None or (may_branch and turn.idle_seconds < SAFELY_ACTIVE_SECONDS):
            return turn
        if await database.write(_hold, project, turn, may_branch):
            return turn
    return None


def _highest(connection: sa.Connection, project: str, digests: list[bytes]) -> EarlierTurn | None:
    row = connection.execute(_HIGHEST, {"project": project, "digests": digests}).first()
    return EarlierTurn._make(row) if row else None


def _hold(connection: sa.Connection, project: str, turn: EarlierTurn, may_branch: bool) -> bool:
    """Keeps the thread from expiring while the call runs. False if another call or an erasure came first."""
    ordering.exclude_marks(connection)
    if not may_branch and not connection.execute(_CLAIM, row_key(project, turn.id)).rowcount:
        return False
    return connection.execute(_TOUCH, row_key(project, turn.thread_id)).rowcount > 0
