"""API keys. Only a key's hash is stored."""

import hashlib
import re
import secrets
import time

import sqlalchemy as sa
from msgspec import Struct

from app.errors import SetupError
from app.protocol.usage import Caller, KeyRole
from app.store import access_log
from app.store.db.database import Database
from app.store.records import PROJECT_NAME
from app.store.schema import keys
from app.store.secrets import secret_for


class KeyEntry(Struct):
    id: str
    project: str
    role: KeyRole
    hint: str
    created_at: int
    revoked_at: int | None


def digest_of(key: str) -> bytes:
    """Keys are long and random, so a slow password hash would add nothing."""
    return hashlib.sha256(key.encode()).digest()


def new_key() -> str:
    return f"smriti_{secrets.token_hex(24)}"


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._secrets: dict[str, bytes] = {}

    async def secret(self, purpose: str) -> bytes:
        if purpose not in self._secrets:
            self._secrets[purpose] = await self._database.read(secret_for, purpose)
        return self._secrets[purpose]

    async def add(self, key: str, project: str, role: KeyRole, actor: str = "cli") -> str:
        """Returns the key's id."""
        if not re.fullmatch(PROJECT_NAME, project):
            raise SetupError("A project's name is up to 64 letters, digits, dots, dashes and underscores.")
        key_id, digest = f"key_{secrets.token_hex(6)}", digest_of(key)

        def insert(connection: sa.Connection) -> None:
            if known := connection.execute(keys.select().where(keys.c.digest == digest)).first():
                state = "was revoked" if known.revoked_at else "is already in use"
                raise SetupError(f"That key {state}: it is {known.id}, of the project {known.project}.")
            row = {"id": key_id, "project": project, "role": role, "digest": digest, "hint": key[-4:]}
            connection.execute(keys.insert().values(**row, created_at=int(time.time())))
            access_log.record(connection, actor, "add_key", project, f"{key_id} ({role})")

        await self._database.write(insert)
        return key_id

    async def caller_of(self, digest: bytes) -> Caller | None:
        return await self._caller(keys.c.digest == digest)

    async def caller_with_id(self, key_id: str) -> Caller | None:
        return await self._caller(keys.c.id == key_id)

    async def _caller(self, which: sa.ColumnElement[bool]) -> Caller | None:
        query = sa.select(keys.c.project, keys.c.id, keys.c.role).where(which, keys.c.revoked_at.is_(None))
        row = await self._database.read(lambda connection: connection.execute(query).first())
        return Caller(*row) if row else None

    async def digest_by_id(self, key_id: str) -> bytes | None:
        query = sa.select(keys.c.digest).where(keys.c.id == key_id)
        digest: bytes | None = await self._database.read(lambda connection: connection.scalar(query))
        return digest

    async def entries(self) -> list[KeyEntry]:
        query = sa.select(*keys.c[KeyEntry.__struct_fields__]).order_by(keys.c.project, keys.c.created_at)
        return await self._database.read(lambda connection: [KeyEntry(*row) for row in connection.execute(query)])

    async def revoke(self, key_or_id: str, actor: str) -> str:
        """Returns the key's id. Revoking twice changes nothing."""
        statement = (
            keys.update()
            .where((keys.c.id == key_or_id) | (keys.c.digest == digest_of(key_or_id)))
            .values(revoked_at=sa.func.coalesce(keys.c.revoked_at, int(time.time())))
            .returning(keys.c.id, keys.c.project)
        )

        def revoke(connection: sa.Connection) -> str:
            if (key := connection.execute(statement).first()) is None:
                raise SetupError("No such key. `smriti keys list` shows the ids.")
            access_log.record(connection, actor, "revoke_key", key.project, key.id)
            return str(key.id)

        return await self._database.write(revoke)
