"""Saves turns. One task commits every change that is waiting, so that many calls share one sync to disk."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Sequence

from app.errors import NotFound, StoreError
from app.protocol.arrival import arrived_at
from app.protocol.items import Item
from app.protocol.response import Chain, Response
from app.protocol.usage import Caller, CallRecord
from app.store import payloads
from app.store.db.database import Database, Outage
from app.store.erasure.ordering import Origin
from app.store.turns import writes
from app.store.turns.writes import Change
from app.store.usage.calls import call_rows

MAX_BATCH = 500
# A commit costs as much as a dozen of the changes in it. So after a shared commit, wait for more changes.
GATHER_SECONDS = 0.005
# How long an answer that was paid for waits out an outage. No client is kept waiting for a background response.
RETRY_SECONDS = 60
BACKGROUND_RETRY_SECONDS = 900
RETRY_PAUSE_SECONDS = 0.25

Saving = asyncio.Future[Exception | None]
"""Gives None once the write is durable, or the error. The write goes ahead whether or not anyone waits."""
Batch = list[tuple[Change, Saving]]


class BatchWriter:
    def __init__(self, database: Database) -> None:
        self.running: set[str] = set()
        """The turns last saved as in progress, whose leases this worker must renew."""
        self.last_submitted_at = 0.0
        self.is_retrying = False
        self._database = database
        self._waiting: deque[tuple[Change, Saving]] = deque()
        self._task: asyncio.Task[None] | None = None

    def submit(self, change: Change) -> Saving:
        if change.status == "in_progress" and not change.events:
            self.running.add(change.turn_id)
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
                again = await self._commit(batch)
                self.is_retrying = bool(again)
                self._waiting.extendleft(reversed(again))
                if again or 1 < len(batch) < MAX_BATCH:
                    await asyncio.sleep(RETRY_PAUSE_SECONDS if again else GATHER_SECONDS)
        finally:
            self._task = None

    async def _commit(self, batch: Batch) -> Batch:
        """Gives the changes that are to be tried again."""
        try:
            refused = await self._database.write(writes.apply, [change for change, _ in batch])
        except Outage as outage:
            return self._still_worth_trying(batch, outage)
        except Exception as error:
            if len(batch) == 1:
                self._settle(*batch[0], error)
                return []
            first, second = batch[: len(batch) // 2], batch[len(batch) // 2 :]  # so a bad row fails only its own call
            return again + second if (again := await self._commit(first)) else await self._commit(second)
        for change, saving in batch:
            self._settle(
                change, saving, _refusal(change, refused[change.turn_id]) if change.turn_id in refused else None
            )
        return []

    def _still_worth_trying(self, batch: Batch, outage: Outage) -> Batch:
        again, now = [], time.monotonic()
        for change, saving in batch:
            change.is_retry = True
            if now < change.retry_until:
                again.append((change, saving))
            else:
                self._settle(change, saving, outage)
        return again

    def _settle(self, change: Change, saving: Saving, error: Exception | None) -> None:
        if change.status != "in_progress" or (error and change.new_turn):
            self.running.discard(change.turn_id)
        if not saving.cancelled():
            saving.set_result(error)


class NewTurn:
    """Saves one turn when it is finished, and before that too if it is to be seen in progress."""

    def __init__(self, writer: BatchWriter, caller: Caller, chain: Chain, new_input: list[Item]) -> None:
        self._writer, self._caller, self._chain, self._new_input = writer, caller, chain, new_input
        self.history_digest: bytes | None = None
        self.summarized_at: int | None = None
        self._creation: Saving | None = None
        self._saved_items, self._began_at = 0, arrived_at()

    def save(self, response: Response, records: list[CallRecord], approvals: Sequence[str] = ()) -> Saving:
        change = Change(self._caller.project, response.id, self._chain.thread_id, response.status)
        change.calls = call_rows(self._caller, response.id, records)
        change.approvals = approvals
        change.must_be_kept = response.status == "in_progress" and bool(response.output or response.options.background)
        change.set_result(response.output, response.outcome, self._saved_items)
        change.summarized_at = self.summarized_at
        is_first = self._creation is None or _has_failed(self._creation)
        if is_first:
            change.history_digest = self.history_digest
            change.set_request(self._chain.head_id, response.created_at, response.options, self._new_input)
            change.origin = origin_of(change, self._chain, payloads.users_in(response.options), self._began_at)
            change.in_conversation = response.options.conversation is not None
        if not response.options.background:
            change.retry_until = time.monotonic() + RETRY_SECONDS
        elif not is_first:  # a job's first save comes before anything is paid for
            change.retry_until = time.monotonic() + BACKGROUND_RETRY_SECONDS
        saving = self._writer.submit(change)
        if is_first:
            self._creation = saving
        if response.status == "in_progress" and response.output:
            self._skip_once_saved(saving, response.output)
        return saving

    def log_events(self, response_id: str, frames: bytes, next_number: int) -> Saving:
        change = Change(self._caller.project, response_id, self._chain.thread_id, "in_progress")
        change.events = {"turn_id": response_id, "next_number": next_number, "frames": frames}
        change.retry_until = time.monotonic() + BACKGROUND_RETRY_SECONDS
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


def origin_of(change: Change, chain: Chain, users: tuple[str, ...], began_at: float) -> Origin:
    return Origin(change.project, change.thread_id, users or chain.users, began_at)


def _refusal(change: Change, status: str | None) -> Exception | None:
    """The error for a refused change. The caller of an erased turn still gets its answer, unless tools are to run."""
    if status == "closed":
        return writes.thread_gone(change.thread_id)
    if status != "erased":
        return StoreError("The response was given up while the database was away.")
    return NotFound("The response was deleted while it ran.") if change.must_be_kept else None
