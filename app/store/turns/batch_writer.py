"""Saves turns. One task commits every change that is waiting, so that many calls share one sync to disk."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Sequence

from app.errors import NotFound, StoreError
from app.protocol.items import Item
from app.protocol.response import Chain, Response
from app.protocol.usage import Caller, CallRecord
from app.store import payloads
from app.store.db.database import Database, Outage
from app.store.turns import writes
from app.store.turns.writes import Change
from app.store.usage.calls import call_rows

MAX_BATCH = 500
# A commit costs as much as a dozen of the changes in it. So after a shared commit, wait for more changes.
GATHER_SECONDS = 0.005

Saving = asyncio.Future[Exception | None]
"""Gives None once the write is durable, or the error. The write goes ahead whether or not anyone waits."""


class BatchWriter:
    def __init__(self, database: Database) -> None:
        self.running: set[str] = set()
        """The turns last saved as in progress, whose leases this worker must renew."""
        self.last_submitted_at = 0.0
        self._database = database
        self._waiting: deque[tuple[Change, Saving]] = deque()
        self._task: asyncio.Task[None] | None = None

    def submit(self, change: Change) -> Saving:
        if change.status == "in_progress" and not change.events:
            self.running.add(change.turn_id)
        elif change.status != "in_progress":
            self.running.discard(change.turn_id)
        self.last_submitted_at = time.monotonic()
        saving = asyncio.get_running_loop().create_future()
        self._waiting.append((change, saving))
        if self._task is None:
            self._task = asyncio.create_task(self._drain())
        return saving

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

    async def _commit(self, batch: list[tuple[Change, Saving]]) -> None:
        try:
            refused = await self._database.write(writes.apply, [change for change, _ in batch])
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, Outage):  # find the bad row, so that it fails only its own call
                for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                    await self._commit(half)
                return
            for change, saving in batch:
                if change.new_turn:
                    self.running.discard(change.turn_id)
                _settle(saving, error)
        else:
            for change, saving in batch:
                _settle(saving, _refusal(change, refused[change.turn_id]) if change.turn_id in refused else None)


class NewTurn:
    """Saves one turn when it is finished, and before that too if it is to be seen in progress."""

    def __init__(self, writer: BatchWriter, caller: Caller, chain: Chain, new_input: list[Item]) -> None:
        self._writer, self._caller, self._chain, self._new_input = writer, caller, chain, new_input
        self._creation: Saving | None = None
        self._saved_items = 0

    def save(self, response: Response, records: list[CallRecord], approvals: Sequence[str] = ()) -> Saving:
        change = Change(self._caller.project, response.id, self._chain.thread_id, response.status)
        change.calls = call_rows(self._caller, response.id, records)
        change.approvals = approvals
        change.contents = payloads.result_row(response.id, response.output[self._saved_items :], response.outcome)
        is_first = self._creation is None or _has_failed(self._creation)
        if is_first:
            change.set_request(self._chain.head_id, response.created_at, response.options, self._new_input)
            change.in_conversation = response.options.conversation is not None
        saving = self._writer.submit(change)
        if is_first:
            self._creation = saving
        if response.status == "in_progress" and response.output:
            self._skip_once_saved(saving, response.output)
        return saving

    def log_events(self, response_id: str, frames: bytes, next_number: int) -> Saving:
        change = Change(self._caller.project, response_id, self._chain.thread_id, "in_progress")
        change.events = {"turn_id": response_id, "next_number": next_number, "frames": frames}
        return self._writer.submit(change)

    def _skip_once_saved(self, saving: Saving, output: list[Item]) -> None:
        """Finished items are written once, however many rounds follow."""
        finished = sum(1 for _ in itertools.takewhile(lambda item: item.status != "in_progress", output))

        def advance(saved: Saving) -> None:
            if not saved.cancelled() and saved.result() is None:
                self._saved_items = finished

        saving.add_done_callback(advance)


def _has_failed(saving: Saving) -> bool:
    return saving.done() and not saving.cancelled() and saving.result() is not None


def _refusal(change: Change, status: str | None) -> Exception | None:
    """The error for a refused change. An erased turn stops at its next save, but a finished reply is still sent."""
    if status != "erased":
        return StoreError("The response was given up while the database was away.")
    return NotFound("The response was deleted while it ran.") if change.status == "in_progress" else None


def _settle(saving: Saving, error: Exception | None) -> None:
    if not saving.cancelled():
        saving.set_result(error)
