"""What the store does between calls: writing usage, renewing leases, indexing, expiring and checkpointing."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import sqlalchemy as sa

from app.errors import StoreError
from app.store.audit.tables import purges
from app.store.db.database import Database, DiskFull
from app.store.erasure.erase import Eraser
from app.store.erasure.retention import DaysKept, Retention
from app.store.key_activity import FLUSH_SECONDS, KeyActivity
from app.store.search import indexing
from app.store.turns.batch_writer import BatchWriter
from app.store.turns.claims import Claims
from app.store.turns.status import RENEW_SECONDS, Overdue, renew_and_expire_leases
from app.store.usage import daily_totals
from app.store.usage.calls import UsageBuffer
from app.store.usage.tables import is_not_in_totals

TICK_SECONDS = 0.25
INDEX_SECONDS = 0.75
PURGE_SECONDS = 1
RETENTION_SECONDS = 600
RESUME_SECONDS = 10
IDLE_SECONDS = 1
CLOSE_SECONDS = 10
# A purge rewrites the whole index, so the next one waits this many times as long as the last one took.
REST_FACTOR = 20
LONGEST_REST_SECONDS = 300

_IS_BEHIND = sa.select(sa.exists().where(indexing.IS_READY) | sa.exists().where(is_not_in_totals))
_NEEDS_PURGE = sa.select(sa.exists().select_from(purges))

Job = Callable[[], Awaitable[bool | None]]
"""Returns True if it has more to do, and is then run again at once."""

log = logging.getLogger(__name__)


class Backlog:
    """The work that follows writes: indexing turns, totalling usage, and purging erased words from the index.

    A `*_some` method does one short step, and says whether more is waiting.
    """

    def __init__(self, database: Database) -> None:
        self.last_indexed_at = 0.0
        self._database = database
        self._purging_seconds = self._purge_due = 0.0

    async def index_some(self, limit: int = indexing.BATCH_TURNS) -> bool:
        if not await self._has_work(_IS_BEHIND):
            return False
        has_more = await self._database.write(_index_and_total, limit)
        self.last_indexed_at = time.monotonic()
        return has_more

    async def catch_up(self, on_batch: Callable[[], None] = lambda: None) -> None:
        with contextlib.suppress(DiskFull):  # an export must still work, and it reads unindexed turns too
            while await self.index_some():
                on_batch()

    async def purge_some(self) -> bool:
        started = time.monotonic()
        if started < self._purge_due or not await self._has_work(_NEEDS_PURGE):
            return False
        has_more = await self._database.write(indexing.purge_some)
        self._purging_seconds += time.monotonic() - started
        if not has_more:
            self._purge_due = time.monotonic() + min(self._purging_seconds * REST_FACTOR, LONGEST_REST_SECONDS)
            self._purging_seconds = 0
            self._database.is_checkpoint_due = True
        return has_more

    async def purge(self) -> None:
        while await self._has_work(_NEEDS_PURGE):
            await self._database.write(indexing.purge_some)

    async def _has_work(self, question: sa.Select[bool]) -> bool:
        """Looks for work with a read, so that an idle gateway takes no write lock."""
        return bool(await self._database.look_up(lambda connection: connection.scalar(question)))


def _index_and_total(connection: sa.Connection, limit: int) -> bool:
    return indexing.index_some(connection, limit) | daily_totals.add_some(connection)


class Maintenance:
    def __init__(
        self,
        database: Database,
        writer: BatchWriter,
        usage: UsageBuffer,
        backlog: Backlog,
        eraser: Eraser,
        claims: Claims,
        activity: KeyActivity,
    ) -> None:
        self._eraser, self._claims, self._activity = eraser, claims, activity
        self._database, self._writer, self._usage, self._backlog = database, writer, usage, backlog
        self._closing = asyncio.Event()
        self._checkpointed_at = 0.0
        self._overdue: Overdue = {}

    @contextlib.asynccontextmanager
    async def running(self, days_kept: DaysKept) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run_until_closed(Retention(self._database, self._eraser, days_kept)))
        try:
            yield
        finally:
            self._closing.set()
            with contextlib.suppress(TimeoutError):  # a hung database must not stop the server from exiting
                await asyncio.wait_for(task, CLOSE_SECONDS)

    async def _run_until_closed(self, retention: Retention) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._repeat(self._tick, TICK_SECONDS))
            group.create_task(self._repeat(self._renew_leases, RENEW_SECONDS))
            group.create_task(self._repeat(self._claims.renew, RENEW_SECONDS))
            group.create_task(self._record_key_activity())
            group.create_task(self._repeat(self._eraser.resume, RESUME_SECONDS))
            group.create_task(self._repeat(self._backlog.index_some, INDEX_SECONDS))
            group.create_task(self._repeat(self._backlog.purge_some, PURGE_SECONDS))
            group.create_task(self._repeat(retention.expire_some, RETENTION_SECONDS))
        await self._writer.wait_until_idle()
        await self._tick()  # once more, now that no more writes can come

    async def _record_key_activity(self) -> None:
        await self._repeat(self._activity.flush, FLUSH_SECONDS)
        await _attempt(self._activity.flush)  # the last counts do not wait for a slow job to end

    async def _repeat(self, job: Job, seconds: float) -> None:
        while not self._closing.is_set():
            if not await _attempt(job):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await self._closing.wait()

    async def _tick(self) -> None:
        for job in (self._usage.flush, self._checkpoint):
            await _attempt(job)

    async def _renew_leases(self) -> None:
        self._overdue = await self._database.write(renew_and_expire_leases, list(self._writer.running), self._overdue)

    async def _checkpoint(self) -> None:
        """Empties SQLite's log after an erasure, to drop the old text, and when writes pause, to give back space."""
        has_grown = self._checkpointed_at < max(self._writer.last_submitted_at, self._backlog.last_indexed_at)
        is_idle = self._writer.last_submitted_at < time.monotonic() - IDLE_SECONDS
        if self._database.is_checkpoint_due or (has_grown and is_idle):
            self._database.is_checkpoint_due, self._checkpointed_at = False, time.monotonic()
            if not await self._database.checkpoint():
                self._database.is_checkpoint_due = True
        elif has_grown:
            await self._database.copy_log()


async def _attempt(job: Job) -> bool | None:
    try:
        return await job()
    except StoreError:
        pass  # the database has logged why, and the next round tries again
    except Exception:
        log.exception("A background job of the store failed")
    return False
