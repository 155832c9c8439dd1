"""API keys. Only a key's hash is stored."""

import hashlib
import re
import secrets
import time
from typing import Literal

import sqlalchemy as sa
from msgspec import Struct

from app.errors import SetupError
from app.protocol.usage import Caller, KeyRole
from app.store import access_log
from app.store.db.database import Database
from app.store.key_activity import OTHER, Activity, KeyActivity, key_activity
from app.store.records import PROJECT_NAME
from app.store.refusals import Refusal
from app.store.schema import keys
from app.store.secrets import secret_for

__all__ = ["OTHER", "Activity", "KeyActivity", "KeyEntry", "Keys", "Refusal", "digest_of", "new_key"]

MAX_LABEL = 100


class KeyEntry(Struct):
    id: str
    project: str
    role: KeyRole
    hint: str
    created_at: int
    revoked_at: int | None
    label: str
    expires_at: int | None
    last_used_at: int | None = None

    @property
    def caller(self) -> Caller:
        return Caller(self.project, self.id, self.role)

    @property
    def state(self) -> Literal["active", "expired", "revoked"]:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= time.time() else "active"


_ENTRIES = sa.select(*keys.c[KeyEntry.__struct_fields__[:-1]])


def digest_of(key: str) -> bytes:
    """Keys are long and random, so a slow password hash would add nothing."""
    return hashlib.sha256(key.encode()).digest()


def new_key() -> str:
    return f"smriti_{secrets.token_hex(24)}"


class Keys:
    def __init__(self, database: Database) -> None:
        self.activity = KeyActivity(database)
        self._database = database
        self._secrets: dict[str, bytes] = {}

    async def secret(self, purpose: str) -> bytes:
        if purpose not in self._secrets:
            self._secrets[purpose] = await self._database.read(secret_for, purpose)
        return self._secrets[purpose]

    async def add(
        self, key: str, project: str, role: KeyRole, actor: str = "cli", label: str = "", expires_at: int | None = None
    ) -> str:
        """Returns the key's id."""
        if not re.fullmatch(PROJECT_NAME, project):
            raise SetupError("A project's name is up to 64 letters, digits, dots, dashes and underscores.")
        if len(label) > MAX_LABEL or not label.replace("\u200c", "").replace("\u200d", "").isprintable():
            raise SetupError(f"A key's label is one line of up to {MAX_LABEL} characters.")
        if expires_at is not None and expires_at <= time.time():
            raise SetupError("A key's expiry must be in the future.")
        key_id, digest = f"key_{secrets.token_hex(6)}", digest_of(key)

        def insert(connection: sa.Connection) -> None:
            if known := connection.execute(keys.select().where(keys.c.digest == digest)).first():
                state = "was revoked" if known.revoked_at else "is already in use"
                raise SetupError(f"That key {state}: it is {known.id}, of the project {known.project}.")
            row = {"id": key_id, "project": project, "role": role, "digest": digest, "hint": key[-4:]}
            connection.execute(
                keys.insert().values(**row, label=label, created_at=int(time.time()), expires_at=expires_at)
            )
            access_log.record(connection, actor, "add_key", project, f"{key_id} ({role})")

        await self._database.write(insert)
        return key_id

    async def by_digest(self, digest: bytes) -> KeyEntry | None:
        return await self._entry(keys.c.digest == digest)

    async def by_id(self, key_id: str) -> KeyEntry | None:
        return await self._entry(keys.c.id == key_id)

    async def _entry(self, which: sa.ColumnElement[bool]) -> KeyEntry | None:
        row = await self._database.read(lambda connection: connection.execute(_ENTRIES.where(which)).first())
        return KeyEntry(*row) if row else None

    async def entries(self) -> list[KeyEntry]:
        await self.activity.flush()
        is_own = (key_activity.c.project == keys.c.project) & (key_activity.c.key_id == keys.c.id)
        last_use = sa.select(sa.func.max(key_activity.c.last_seen_at)).where(is_own, key_activity.c.kind != "refused")
        query = _ENTRIES.add_columns(last_use.scalar_subquery().label("last_used_at"))
        query = query.order_by(keys.c.project, keys.c.created_at)
        return await self._database.read(
            lambda connection: [KeyEntry(**row) for row in connection.execute(query).mappings()]
        )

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
