"""The console's sessions. They are stored, so that signing out ends one on every worker."""

import time

import sqlalchemy as sa

from app.store.audit.tables import console_sessions as sessions


def begin(connection: sa.Connection, digest: bytes, key_id: str, seconds: int) -> None:
    now = int(time.time())
    connection.execute(sessions.delete().where(sessions.c.expires_at <= now))
    connection.execute(sessions.insert().values(digest=digest, key_id=key_id, expires_at=now + seconds))


def key_id_of(connection: sa.Connection, digest: bytes) -> str | None:
    is_open = (sessions.c.digest == digest) & (sessions.c.expires_at > int(time.time()))
    key_id: str | None = connection.scalar(sa.select(sessions.c.key_id).where(is_open))
    return key_id


def end(connection: sa.Connection, digest: bytes) -> None:
    connection.execute(sessions.delete().where(sessions.c.digest == digest))
