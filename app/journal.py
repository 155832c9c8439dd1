"""Keeps what is remembered of one reply: the whole turn if it is stored, and otherwise only its token counts."""

import asyncio

from msgspec import structs

from app.errors import ApiError, StoreError
from app.protocol.codec import invalid
from app.protocol.items import Compaction, Item, Reference
from app.protocol.response import Chain, Response
from app.store.store import Duplicate, Outage, Saving, Store, UnstoredChain
from app.upstream.meter import Meter

EVENT_BATCH_SECONDS = 0.1  # so that a background stream costs few commits


class Journal:
    def __init__(self, store: Store, meter: Meter, response: Response, chain: Chain, new_input: list[Item]) -> None:
        self.has_checkpoint = self.is_stored = False
        self.approvals_to_claim: list[str] = []
        """Claimed by the next checkpoint, so that an approval is spent only if its call is about to run."""
        self.unstored_parent: UnstoredChain | None = None
        self._store, self._meter, self._response, self._head_id = store, meter, response, chain.head_id
        self._turn = store.new_turn(meter.caller, chain, new_input) if response.options.store else None
        self._references: list[Item] = [item for item in new_input if type(item) is Reference]
        self._frames: list[bytes] = []
        self._events_logged = 0
        self._erasures_at: dict[str, int] = {}  # by the text of each summary that the response wrote
        self._next_batch: asyncio.TimerHandle | None = None

    async def checkpoint(self) -> None:
        """Stores the response as in progress, so that every worker can find, refuse or erase it meanwhile."""
        claims, self.approvals_to_claim = self.approvals_to_claim, []
        if self._turn and (error := await self._turn.save(self._response, self._meter.records(), claims)):
            if claims and isinstance(error, Duplicate):
                raise invalid("input", "this approval has been used, and a call is run only once")
            raise error
        self.has_checkpoint = True

    async def earlier_turns(self) -> Chain:
        """As they stand now: one may have been erased since the response began."""
        if self.unstored_parent:
            erased = Chain(self._response.id, [], erasures=-1)  # a count that no summary so far was written at
            return await self._store.unstored.load(self.unstored_parent) or erased
        chain = await self._store.chain(self._meter.caller.project, self._head_id) if self._head_id else None
        if self._turn and chain and chain.turns[-1].status == "erased":  # or a call is paid for and then refused
            await self._store.require_open(self._meter.caller.project, chain.thread_id)
        return chain or Chain(self._response.id, [])

    async def erased_references(self) -> set[str]:
        """The ids of the items that the input refers to, and that have been erased since the response began."""
        if not self._references:
            return set()
        _, missing = await self._store.resolve(self._meter.caller.project, self._references)
        return set(missing)

    def note_summary(self, summary: Compaction, chain: Chain) -> None:
        """It was written from this chain, and is not kept or sent on if the thread has had an erasure since."""
        self._erasures_at[summary.text] = chain.erasures
        if self._turn and self._turn.summarized_at is None:
            self._turn.summarized_at = chain.erasures

    def output_as_of(self, chain: Chain) -> list[Item] | None:
        """The response's output so far, without a summary that may repeat what has been erased."""
        output = self._response.output
        stale = {text for text, erasures in self._erasures_at.items() if erasures != chain.erasures}
        if stale:
            output = [item for item in output if not (type(item) is Compaction and item.text in stale)]
        return output or None

    async def log_events(self, frames: bytes) -> None:
        """Keeps a background response's stream. Nothing waits for these writes: the stored response is the record."""
        self._frames.append(frames)
        if not self._next_batch:
            self._write_events()

    async def commit(self, ended: Response) -> None:
        """Returns once the response is durable."""
        self._write_events()
        if self._turn is None:
            self.count_only()
        elif error := await self._turn.save(ended, self._meter.records()):
            if not isinstance(error, Outage):  # it may be the output that was refused, so the failure is worth a try
                failed = self._response.failed(
                    error if isinstance(error, ApiError) else StoreError("It was not stored.")
                )
                self.is_stored = (
                    await self._turn.save(structs.replace(failed, output=[]), self._meter.records()) is None
                )
            if not self.is_stored:
                self.count_only()
            raise error
        else:
            self.is_stored = True

    def commit_later(self, ended: Response, history_digest: bytes | None = None) -> Saving | None:
        """For a response that does not depend on being stored. A recorded chat is found again by `history_digest`."""
        self._write_events()
        if self._turn is None:
            self.count_only()
            return None
        self._turn.history_digest = history_digest
        saving = self._turn.save(ended, self._meter.records())
        saving.add_done_callback(lambda saved: self.count_only() if saved.result() else None)
        return saving

    def count_only(self) -> None:
        records = [structs.replace(record, body_hash=None) for record in self._meter.records()]
        self._store.record_usage(self._meter.caller, self._response.id, records)

    def _write_events(self) -> None:
        frames, self._frames, self._next_batch = b"".join(self._frames), [], None
        if self._turn and frames:
            self._events_logged += frames.count(b"\n\n")
            self._turn.log_events(self._response.id, frames, self._events_logged)
            self._next_batch = asyncio.get_running_loop().call_later(EVENT_BATCH_SECONDS, self._write_events)
