"""The facade through which calls use the store. `Store.audit` is the facade for audits."""

import contextlib
import time
from collections.abc import AsyncIterator

from msgspec import structs

from app.protocol.arrival import arrived_at
from app.protocol.items import Item, Reference
from app.protocol.response import Chain, Conversation, Response, Turn
from app.protocol.sealing import Seal
from app.protocol.usage import Caller, CallRecord
from app.store.audit_store import AuditStore
from app.store.db.connect import open_database
from app.store.db.database import Database, DiskFull, Duplicate, Outage
from app.store.erasure import erase, ordering
from app.store.erasure.history import ErasureHistory, Repeated, Tombstone
from app.store.erasure.retention import DaysKept
from app.store.health import Health
from app.store.keys import Keys
from app.store.maintenance import Backlog, Maintenance
from app.store.turns import background, conversations, references, resent, responses
from app.store.turns.batch_writer import RETRY_PAUSE_SECONDS, RETRY_SECONDS, BatchWriter, NewTurn, Saving, origin_of
from app.store.turns.chains import Chains
from app.store.turns.claims import Claims
from app.store.turns.unstored import UnstoredChain, UnstoredChains
from app.store.turns.writes import Change, thread_gone
from app.store.usage.calls import UsageBuffer
from app.store.usage.quotas import Quotas

__all__ = [
    "RETRY_PAUSE_SECONDS",
    "RETRY_SECONDS",
    "DiskFull",
    "Duplicate",
    "NewTurn",
    "Outage",
    "Repeated",
    "Saving",
    "Store",
    "Tombstone",
    "UnstoredChain",
    "open_store",
]


class Store:
    def __init__(self, database: Database) -> None:
        self._database, self._chains, self._writer = database, Chains(database), BatchWriter(database)
        self._usage, backlog = UsageBuffer(database), Backlog(database)
        self._eraser, self._health = erase.Eraser(database, self._chains), Health(database, self._writer)
        self.claims, self.keys = Claims(database), Keys(database)
        self._maintenance = Maintenance(
            database, self._writer, self._usage, backlog, self._eraser, self.claims, self.keys.activity
        )
        self.description = database.description
        self.unstored = UnstoredChains(database, self._chains)
        self.quotas = Quotas(database)
        self.erasures = ErasureHistory(database, self._eraser, self.keys)
        self.audit = AuditStore(database, self._chains, self._eraser, backlog)

    def new_turn(self, caller: Caller, chain: Chain, new_input: list[Item]) -> NewTurn:
        return NewTurn(self._writer, caller, chain, new_input)

    def record_usage(self, caller: Caller, reply_id: str, records: list[CallRecord]) -> None:
        """For a reply that stores no turn. The records are written soon afterwards."""
        self._usage.add(caller, reply_id, records)

    async def add_turn(self, project: str, chain: Chain, turn: Turn) -> None:
        """Put items straight into a conversation."""
        change = Change(project, turn.id, chain.thread_id, turn.status, in_conversation=True)
        change.set_request(turn.parent_id, int(time.time()), None, turn.input)
        change.origin = origin_of(change, chain, (), arrived_at())
        if error := await self._writer.submit(change):
            raise error

    async def response(self, project: str, response_id: str) -> Response | None:
        return await self._database.look_up(responses.one, project, response_id)

    async def responses_page(
        self, project: str, after: str | None, before: str | None, limit: int
    ) -> tuple[list[Response], bool]:
        """Newest first, and whether there are more. A page of large responses has fewer than `limit`."""
        return await self._database.read(responses.page, project, after, before, limit)

    async def chain(self, project: str, turn_id: str) -> Chain | None:
        """From its newest summary on, which is all that the next turn needs."""
        return await self._chains.load(project, turn_id, whole=False)

    async def require_open(self, project: str, thread_id: str) -> None:
        """Raises NotFound if the thread was erased as a whole, and so takes no more turns."""
        if await self._database.look_up(ordering.closed_among, {(project, thread_id)}):
            raise thread_gone(thread_id)

    async def whole(self, project: str, chain: Chain) -> Chain:
        """With the turns before its summary."""
        parent_id = chain.turns[0].parent_id if chain.turns else None
        older = await self._chains.load(project, parent_id) if parent_id else None
        return structs.replace(chain, turns=older.turns + chain.turns) if older else chain

    async def seal(self, project: str) -> Seal:
        return Seal(await self.keys.secret("seal"), project)

    async def turn_to_continue(
        self, project: str, digests: list[bytes], *, may_branch: bool
    ) -> resent.EarlierTurn | None:
        return await resent.turn_to_continue(self._database, project, digests, may_branch)

    async def resolve(self, project: str, items: list[Item]) -> tuple[list[Item], list[str]]:
        """The items with their references replaced, and the ids that led nowhere."""
        found = await self._database.read(references.find, project, items)
        missing = [item.id for item in items if type(item) is Reference and item.id not in found]
        return references.replaced(items, found), missing

    async def create_conversation(self, project: str, conversation: Conversation) -> None:
        await self._database.write(conversations.create, project, conversation, arrived_at())

    async def conversation(self, project: str, conversation_id: str) -> Conversation | None:
        return await self._database.look_up(conversations.one, project, conversation_id)

    async def update_conversation(self, project: str, conversation: Conversation) -> bool:
        is_found = await self._database.write(conversations.update, project, conversation)
        self._database.is_checkpoint_due = True  # the old metadata was erased
        return is_found

    async def events(self, project: str, response_id: str, first_number: int) -> background.EventBatch:
        return await self._database.read(background.read_events, project, response_id, first_number)

    async def request_cancel(self, project: str, response_id: str) -> None:
        await self._database.write(background.request_cancel, project, response_id)

    async def still_wanted(self, response_ids: list[str]) -> set[str]:
        return await self._database.read(background.still_wanted, response_ids)

    async def erase(self, caller: Caller, response_id: str) -> bool:
        return await self._eraser.run(caller, response_id, erase.erase_response, response_id) > 0

    async def erase_thread(self, caller: Caller, thread_id: str) -> None:
        await self._eraser.threads(caller, thread_id, [thread_id])

    async def erase_item(self, caller: Caller, turn_id: str, item_id: str) -> None:
        await self._eraser.run(caller, f"an item of {turn_id}", erase.erase_item, turn_id, item_id)

    async def check(self) -> None:
        """Raises Outage unless the database answers promptly, and takes writes again if one has failed."""
        await self._health.check()

    async def require_writable(self) -> None:
        """For a call to ask before it spends anything. It costs nothing while the database is well."""
        if self._health.is_in_doubt:
            await self._health.check()

    def maintained(self, days_kept: DaysKept) -> contextlib.AbstractAsyncContextManager[None]:
        """Runs a server's background work on the store."""
        return self._maintenance.running(days_kept)


@contextlib.asynccontextmanager
async def open_store(url: str) -> AsyncIterator[Store]:
    async with open_database(url) as database:
        yield Store(database)
