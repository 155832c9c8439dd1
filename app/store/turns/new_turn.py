"""Saves one turn as it stands: when it is finished, and before that if it is to be seen in progress."""

import asyncio
import itertools
from collections.abc import Sequence

from app.protocol.items import Item
from app.protocol.response import Chain, Response
from app.protocol.usage import Caller, CallRecord
from app.store import payloads
from app.store.turns.batch_writer import BatchWriter
from app.store.turns.writes import Change
from app.store.usage.calls import call_rows

Saving = asyncio.Future[Exception | None]
"""Gives None once the write is durable, or the error. The write goes ahead whether or not anyone waits."""


class NewTurn:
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
