"""The database's own secret. Each use of it gets a different key, so one that leaks gives away no other."""

import hmac

import sqlalchemy as sa

from app.store.schema import metadata

_secret = sa.Table("secret", metadata, sa.Column("value", sa.LargeBinary, primary_key=True))


def secret_for(connection: sa.Connection, purpose: str) -> bytes:
    return hmac.digest(connection.execute(_secret.select()).scalar_one(), purpose.encode(), "sha256")
