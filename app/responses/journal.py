"""Decides what is remembered of one response: all of it, or with `store: false` only its token counts."""

from msgspec import structs

from app.errors import ApiError, StoreError
from app.protocol.codec import invalid
from app.protocol.items import Item
from app.protocol.response import Chain, Failure, Outcome, Response
from app.protocol.usage import Caller, CallRecord
from app.store.database import Duplicate
from app.store.store import Store
from app.upstream.call import Call


class Journal:
    def __init__(self, store: Store, caller: Caller, chain: Chain, response: Response, new_input: list[Item]) -> None:
        self.calls: list[Call] = []
        self.has_checkpoint = self.is_stored = False
        self.approvals_to_claim: list[str] = []
        """Claimed by the next checkpoint, so that an approval is spent only if its call is about to run."""
        self._events_logged = 0
        self._store, self._caller, self._response, self._head_id = store, caller, response, chain.head_id
        self._turn = store.new_turn(caller, chain, new_input) if response.options.store else None

    async def checkpoint(self) -> None:
        """Store the response as in progress, so that every worker can find, refuse or erase it meanwhile."""
        claims, self.approvals_to_claim = self.approvals_to_claim, []
        if self._turn and (error := await self._turn.save(self._response, self._records(), claims)):
            if claims and isinstance(error, Duplicate):
                raise invalid("input", "this approval has been used, and a call is run only once")
            raise error
        self.has_checkpoint = True

    async def earlier_turns(self) -> Chain:
        """As they stand now: one may have been erased since the response began."""
        chain = await self._store.chain(self._caller.project, self._head_id) if self._head_id else None
        return chain or Chain(self._response.id, [])

    def log_events(self, frames: bytes) -> None:
        """Nothing waits for these: a stream that is read from the store ends with what the store says."""
        if self._turn and frames:
            self._events_logged += frames.count(b"\n\n")
            self._turn.log_events(self._response.id, frames, self._events_logged)

    async def commit(self) -> None:
        """Returns once the finished response is durable."""
        if self._turn is None:
            self.count_only()
        elif error := await self._turn.save(self._response, self._records()):
            # The output may be what the database refused. The failure and the tokens spent are still worth a try.
            failure = Failure.of(error if isinstance(error, ApiError) else StoreError("It could not be stored."))
            outcome = Outcome(self._response.outcome.usage, error=failure)
            bare = structs.replace(self._response, status="failed", output=[], outcome=outcome)
            self.is_stored = await self._turn.save(bare, self._records()) is None
            if not self.is_stored:
                self.count_only()
            raise error
        else:
            self.is_stored = True

    def commit_later(self) -> None:
        """For a response that nobody is waiting for."""
        if self._turn is None:
            self.count_only()
        else:
            self._turn.save(self._response, self._records())

    def count_only(self) -> None:
        records = [structs.replace(record, body_hash=None) for record in self._records()]
        self._store.ledger.add(self._caller, self._response.id, records)

    def _records(self) -> list[CallRecord]:
        return [call.record() for call in self.calls if call.ended_at]  # a record is written once
