"""The console's sessions that were signed out of. Each is kept until it would have expired."""

import time

import sqlalchemy as sa

from app.store.audit.tables import ended_sessions
from app.store.db.dialects import insert_if_absent

_CLOCK_SKEW_SECONDS = 3600  # a replica whose clock is behind still takes the cookie for a while


def end(connection: sa.Connection, session_id: str, expires_at: int) -> None:
    long_expired = ended_sessions.c.expires_at < int(time.time()) - _CLOCK_SKEW_SECONDS
    connection.execute(ended_sessions.delete().where(long_expired))
    row = {"id": session_id, "expires_at": expires_at}
    connection.execute(insert_if_absent(connection.dialect, ended_sessions), row)


def has_ended(connection: sa.Connection, session_id: str) -> bool:
    return connection.scalar(sa.select(ended_sessions.c.id).where(ended_sessions.c.id == session_id)) is not None
