"""The store as the rest of the gateway sees it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from typing import Concatenate

import sqlalchemy as sa
from msgspec import structs

from app.protocol.codec import encode
from app.protocol.items import Item, Reference
from app.protocol.response import Chain, Conversation, Response, Turn
from app.protocol.usage import Caller, CallRecord
from app.store import access, conversations, erasure, jobs, references, responses
from app.store.chains import Chains
from app.store.changes import Change
from app.store.chores import Chores
from app.store.database import Database, Duplicate, Outage, P
from app.store.erasure import Erased
from app.store.keys import Keys
from app.store.ledger import Ledger
from app.store.new_turn import NewTurn
from app.store.opening import open_database
from app.store.retention import DaysKept, Retention
from app.store.upkeep import Upkeep
from app.store.writer import Writer

__all__ = ["Duplicate", "Store", "open_store"]

CHECK_SECONDS = 3
CLOSE_SECONDS = 10

_ANY_TURN = sa.text("SELECT 1 FROM turns LIMIT 1")


class Store:
    def __init__(self, database: Database) -> None:
        self.keys = Keys(database)
        self.ledger = Ledger(database)
        self.database = database
        self.upkeep = Upkeep(database)
        self._chains = Chains(database)
        self._writer = Writer(database)
        self.chores = Chores(database, self._writer, self.ledger, self.upkeep)

    def new_turn(self, caller: Caller, chain: Chain, new_input: list[Item]) -> NewTurn:
        return NewTurn(self._writer, caller, chain, new_input)

    def record_usage(self, caller: Caller, reply_id: str, records: list[CallRecord]) -> None:
        """For a reply that stores no turn. The records are written soon afterwards."""
        self.ledger.add(caller, reply_id, records)

    async def add_turn(self, project: str, chain: Chain, turn: Turn) -> None:
        """Put items straight into a conversation."""
        change = Change(project, turn.id, chain.thread_id, turn.status, in_conversation=True)
        change.create(turn.parent_id, int(time.time()))
        change.set_contents(input=encode(turn.input))
        if error := await self._writer.submit(change):
            raise error

    async def response(self, project: str, response_id: str) -> Response | None:
        return await self.database.look_up(responses.one, project, response_id)

    async def older_responses(self, project: str, cursor: str | None, limit: int) -> list[Response]:
        return await self.database.read(responses.older, project, cursor, limit)

    async def newer_responses(self, project: str, cursor: str, limit: int) -> list[Response]:
        return await self.database.read(responses.newer, project, cursor, limit)

    async def chain(self, project: str, turn_id: str) -> Chain | None:
        chain = await self._chains.load(project, turn_id)
        if chain and (referring := [item for turn in chain.turns if turn.has_references for item in turn.input]):
            found = await self.database.read(references.find, project, referring)
            chain.turns = [structs.replace(turn, input=references.replaced(turn.input, found)) for turn in chain.turns]
            chain.memo = {}  # the items may be of other threads, whose erasure would not clear it
        return chain

    async def resolve(self, project: str, items: list[Item]) -> tuple[list[Item], list[str]]:
        """The items with their references replaced, and the ids that led nowhere."""
        found = await self.database.read(references.find, project, items)
        missing = [item.id for item in items if type(item) is Reference and item.id not in found]
        return references.replaced(items, found), missing

    async def create_conversation(self, project: str, conversation: Conversation) -> None:
        await self.database.write(conversations.create, project, conversation)

    async def conversation(self, project: str, conversation_id: str) -> Conversation | None:
        return await self.database.look_up(conversations.one, project, conversation_id)

    async def update_conversation(self, project: str, conversation: Conversation) -> bool:
        is_found = await self.database.write(conversations.update, project, conversation)
        self.chores.owe_log_flush()
        return is_found

    async def events(self, project: str, response_id: str, first_number: int) -> jobs.EventBatch:
        return await self.database.read(jobs.read_events, project, response_id, first_number)

    async def request_cancel(self, project: str, response_id: str) -> None:
        await self.database.write(jobs.request_cancel, project, response_id)

    async def still_wanted(self, response_ids: list[str]) -> set[str]:
        return await self.database.read(jobs.still_wanted, response_ids)

    async def erase(self, caller: Caller, response_id: str) -> bool:
        erased = await self.erase_as(caller, response_id, erasure.erase_response, response_id)
        return erased.turns > 0

    async def erase_thread(self, caller: Caller, thread_id: str) -> None:
        await self.erase_as(caller, thread_id, erasure.erase_threads, [thread_id])

    async def erase_item(self, caller: Caller, turn_id: str, item_id: str) -> None:
        await self.erase_as(caller, f"an item of {turn_id}", erasure.erase_item, turn_id, item_id)

    async def erase_as(
        self,
        caller: Caller,
        target: str,
        erase: Callable[Concatenate[sa.Connection, str, P], Erased],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Erased:
        """Erases in the caller's project and logs that under `target`, in one transaction."""

        def erase_and_log(connection: sa.Connection) -> Erased:
            erased = erase(connection, caller.project, *args, **kwargs)
            if erased.thread_ids:
                access.record(connection, caller.key_id, "erase", caller.project, target, erased.turns)
            return erased

        erased = await self.database.write(erase_and_log)
        for thread_id in erased.thread_ids:
            self._chains.forget(thread_id)
            self.chores.owe_log_flush()
        return erased

    async def check(self) -> None:
        """Raises Outage unless the database answers promptly."""
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                await self.database.look_up(lambda connection: connection.scalar(_ANY_TURN))
        except TimeoutError:
            raise Outage from None

    async def require_writable(self) -> None:
        """Raises Outage if the database was last seen down and still is. It costs nothing otherwise."""
        if self.database.is_down:
            await self.check()

    @contextlib.asynccontextmanager
    async def maintained(self, days_kept: DaysKept) -> AsyncIterator[None]:
        """Runs a server's background work on the store."""
        chores = asyncio.create_task(self.chores.tend_until_closed(Retention(self.database, days_kept)))
        try:
            yield
        finally:
            self.chores.close()
            with contextlib.suppress(TimeoutError):  # the database hangs
                await asyncio.wait_for(chores, CLOSE_SECONDS)


@contextlib.asynccontextmanager
async def open_store(url: str) -> AsyncIterator[Store]:
    async with open_database(url) as database:
        yield Store(database)
