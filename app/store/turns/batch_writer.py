"""Group commit: one task commits every change that is waiting, so many calls share one sync to disk."""

import asyncio
import time
from collections import deque
from typing import NamedTuple

from app.errors import NotFound, StoreError
from app.store.db.database import Database, Outage
from app.store.turns import writes
from app.store.turns.writes import Change

MAX_BATCH = 500
# A commit costs as much as a dozen of the changes in it. So after a shared commit, wait for more changes.
GATHER_SECONDS = 0.005


class _Waiting(NamedTuple):
    change: Change
    done: asyncio.Future[Exception | None]


class BatchWriter:
    def __init__(self, database: Database) -> None:
        self.running: set[str] = set()
        """The turns last saved as in progress, whose leases this worker must renew."""
        self.last_submitted_at = 0.0
        self._database = database
        self._waiting: deque[_Waiting] = deque()
        self._task: asyncio.Task[None] | None = None

    def submit(self, change: Change) -> asyncio.Future[Exception | None]:
        if change.status == "in_progress" and not change.events:
            self.running.add(change.turn_id)
        elif change.status != "in_progress":
            self.running.discard(change.turn_id)
        self.last_submitted_at = time.monotonic()
        done = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(change, done))
        if self._task is None:
            self._task = asyncio.create_task(self._drain())
        return done

    async def wait_until_idle(self) -> None:
        if self._task:
            await self._task

    async def _drain(self) -> None:
        try:
            while self._waiting:
                batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), MAX_BATCH))]
                await self._commit(batch)
                if 1 < len(batch) < MAX_BATCH:
                    await asyncio.sleep(GATHER_SECONDS)
        finally:
            self._task = None

    async def _commit(self, batch: list[_Waiting]) -> None:
        try:
            refused = await self._database.write(writes.apply, [waiting.change for waiting in batch])
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, Outage):  # find the bad row, so that it fails only its own call
                for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                    await self._commit(half)
                return
            for waiting in batch:
                if waiting.change.new_turn:
                    self.running.discard(waiting.change.turn_id)
                _settle(waiting, error)
        else:
            for waiting in batch:
                change = waiting.change
                _settle(waiting, _refusal(change, refused[change.turn_id]) if change.turn_id in refused else None)


def _refusal(change: Change, status: str | None) -> Exception | None:
    """The error for a change that a turn refused. A deleted turn's work stops, but its client still gets a result."""
    if status != "erased":
        return StoreError("The response was given up while the database was away.")
    return NotFound("The response was deleted while it ran.") if change.status == "in_progress" else None


def _settle(waiting: _Waiting, error: Exception | None) -> None:
    if not waiting.done.cancelled():
        waiting.done.set_result(error)
