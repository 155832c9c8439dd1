"""A call claims its conversation before it pays for an answer, since only one of two overlapping turns can be kept.

A claim is a lease. It ends with its turn's first save, or runs out when its worker dies.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

import sqlalchemy as sa

from app.errors import ConversationLocked, StoreError
from app.protocol.response import Chain
from app.store.db.database import AnyRow, Database
from app.store.db.dialects import Now, database_time, has_key, is_among
from app.store.schema import is_row, row_key, threads
from app.store.turns.status import LEASE_SECONDS, unless_locked

WAIT_SECONDS = 60
POLL_SECONDS = 0.25

UNCLAIMED = {"claimed_by": None, "claimed_until": None}

_LOCK = sa.select(threads, Now().label("now")).where(is_row(threads)).with_for_update()
_UPDATE = threads.update().where(is_row(threads))


class Claims:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._held: dict[str, tuple[str, str]] = {}  # by turn id: its project and conversation

    @contextlib.asynccontextmanager
    async def held(self, project: str, chain: Chain, turn_id: str) -> AsyncIterator[None]:
        """Waits for another call to end before it refuses: the SDKs send a refused call again for only a second."""
        deadline = time.monotonic() + WAIT_SECONDS
        while not await self._database.write(_claim, project, chain, turn_id):
            if time.monotonic() > deadline:
                raise ConversationLocked
            await asyncio.sleep(POLL_SECONDS)
        self._held[turn_id] = project, chain.thread_id
        try:
            yield
        finally:
            del self._held[turn_id]

    async def release(self, turn_id: str) -> None:
        """For a turn that will never be saved."""
        if key := self._held.get(turn_id):
            statement = _UPDATE.where(threads.c.claimed_by == turn_id).values(UNCLAIMED)
            with contextlib.suppress(StoreError):  # the claim then runs out
                await self._database.write(lambda connection: connection.execute(statement, row_key(*key)).close())

    async def renew(self) -> None:
        if self._held:
            await self._database.write(_renew, dict(self._held))


def is_claimed_by_another(thread: AnyRow, turn_id: str, now: float) -> bool:
    return thread.claimed_by not in (None, turn_id) and thread.claimed_until >= now


def _claim(connection: sa.Connection, project: str, chain: Chain, turn_id: str) -> bool:
    this_thread = row_key(project, chain.thread_id)
    thread = connection.execute(_LOCK, this_thread).one()
    if thread.head_id != chain.head_id or thread.erased:
        raise ConversationLocked
    if is_claimed_by_another(thread, turn_id, thread.now):
        return False
    connection.execute(_UPDATE, this_thread | {"claimed_by": turn_id, "claimed_until": int(thread.now) + LEASE_SECONDS})
    return True


def _renew(connection: sa.Connection, held: dict[str, tuple[str, str]]) -> None:
    ours = has_key(threads.c.id, held.values()) & is_among(threads.c.claimed_by, held)
    until = int(database_time(connection)) + LEASE_SECONDS
    connection.execute(threads.update().where(unless_locked(threads, ours)).values(claimed_until=until))
