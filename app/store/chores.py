"""What the store does between calls: writing usage, renewing leases, indexing, expiring and emptying the log."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

from app.errors import StoreError
from app.store import leases
from app.store.database import Database
from app.store.ledger import Ledger
from app.store.retention import Retention
from app.store.upkeep import Upkeep
from app.store.writer import Writer

TICK_SECONDS = 0.25
INDEX_SECONDS = 0.75
PURGE_SECONDS = 1
RETENTION_SECONDS = 600
IDLE_SECONDS = 1

Chore = Callable[[], Awaitable[bool | None]]
"""Gives True to be run again at once."""

log = logging.getLogger(__name__)


class Chores:
    def __init__(self, database: Database, writer: Writer, ledger: Ledger, upkeep: Upkeep) -> None:
        self._database, self._writer, self._ledger, self._upkeep = database, writer, ledger, upkeep
        self._closing = asyncio.Event()
        self._leases_due = 0.0
        self._log_flushed_at = 0.0
        self._log_flush_owed = True  # the last run may have died just after an erasure

    def owe_log_flush(self) -> None:
        self._log_flush_owed = True

    def close(self) -> None:
        self._closing.set()

    async def tend_until_closed(self, retention: Retention | None) -> None:
        """The last round runs after `close`, when no more writes can come."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._repeat(self._tick, TICK_SECONDS))
            group.create_task(self._repeat(self._upkeep.index_some, INDEX_SECONDS))
            group.create_task(self._repeat(self._then_flush_log(self._upkeep.purge_some), PURGE_SECONDS))
            if retention:
                group.create_task(self._repeat(self._then_flush_log(retention.expire_some), RETENTION_SECONDS))
        await self._writer.wait_until_idle()
        await self._tick()

    async def _repeat(self, chore: Chore, seconds: float) -> None:
        while not self._closing.is_set():
            if not await _attempt(chore):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await self._closing.wait()

    def _then_flush_log(self, chore: Chore) -> Chore:
        """For a chore that erases in steps. The log keeps what the last step overwrote, too."""
        was_busy: bool | None = False

        async def run() -> bool | None:
            nonlocal was_busy
            is_busy = await chore()
            if was_busy and not is_busy:
                self.owe_log_flush()
            was_busy = is_busy
            return is_busy

        return run

    async def _tick(self) -> None:
        for chore in (self._ledger.flush, self._tend_leases, self._flush_log):
            await _attempt(chore)

    async def _tend_leases(self) -> None:
        if time.monotonic() >= self._leases_due:
            self._leases_due = time.monotonic() + leases.RENEW_SECONDS
            await self._database.write(leases.renew_and_reap, list(self._writer.running))

    async def _flush_log(self) -> None:
        """Soon after an erasure, since the log holds the old text; otherwise when writes pause, to give back space."""
        has_grown = self._log_flushed_at < max(self._writer.last_submitted_at, self._upkeep.last_indexed_at)
        if self._log_flush_owed or (has_grown and self._writer.last_submitted_at < time.monotonic() - IDLE_SECONDS):
            self._log_flush_owed, self._log_flushed_at = False, time.monotonic()
            if not await self._database.flush_log():
                self._log_flush_owed = True


async def _attempt(chore: Chore) -> bool | None:
    try:
        return await chore()
    except StoreError:
        pass  # the database has logged why, and the next round tries again
    except Exception:
        log.exception("A background chore of the store failed")
    return False
