"""The Conversations API. A conversation is a thread with a pointer to its newest turn."""

import time

from app.errors import ConversationLocked, NotFound
from app.fitting.pairing import Layout
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, invalid
from app.protocol.ids import ItemIds, is_id, new_id
from app.protocol.items import Approval, Item, ResultItem, shown
from app.protocol.response import Chain, Conversation, Turn
from app.protocol.status import RUNNING
from app.protocol.usage import Caller
from app.responses.intake import take_in
from app.responses.paging import ItemsPage
from app.store.store import Store
from app.tools.tool_services import ToolServices


class Conversations:
    def __init__(self, store: Store, services: ToolServices) -> None:
        self._store, self._services = store, services

    async def create(self, caller: Caller, metadata: Json, items: list[Item]) -> Conversation:
        conversation = Conversation(new_id("conv_"), int(time.time()), metadata)
        chain = Chain(conversation.id, [])
        turn, _ = await self._turn_of(caller, chain, items)  # first, so that bad items leave nothing behind
        await self._store.create_conversation(caller.project, conversation)
        if turn.input:
            await self._store.add_turn(caller.project, chain, turn)
        return conversation

    async def get(self, caller: Caller, conversation_id: str) -> Conversation:
        if is_id(conversation_id, "conv_") and (
            found := await self._store.conversation(caller.project, conversation_id)
        ):
            return found
        raise _not_found()

    async def update(self, caller: Caller, conversation_id: str, metadata: Json) -> Conversation:
        conversation = await self.get(caller, conversation_id)
        conversation.metadata = metadata
        if not await self._store.update_conversation(caller.project, conversation):
            raise _not_found()
        return conversation

    async def delete(self, caller: Caller, conversation_id: str) -> None:
        await self.get(caller, conversation_id)
        await self._store.erase_thread(caller, conversation_id)

    async def add_items(self, caller: Caller, conversation_id: str, items: list[Item]) -> list[Item]:
        chain = await self.chain_to_continue(caller, conversation_id)
        turn, added = await self._turn_of(caller, chain, items)
        if added:
            await self._store.add_turn(caller.project, chain, turn)
        return added

    async def items(self, caller: Caller, conversation_id: str, page: ItemsPage) -> Json:
        return page.of((await self._whole_chain(caller, conversation_id)).items())

    async def item(self, caller: Caller, conversation_id: str, item_id: str) -> Item | ResultItem:
        return _find(await self._whole_chain(caller, conversation_id), item_id)[1]

    async def delete_item(self, caller: Caller, conversation_id: str, item_id: str) -> Conversation:
        turn, view = _find(await self._whole_chain(caller, conversation_id), item_id)
        if turn.status in RUNNING:
            raise ConversationLocked
        await self._store.erase_item(caller, turn.id, view.run.id if isinstance(view, ResultItem) else view.id)
        return await self.get(caller, conversation_id)

    async def chain_to_continue(self, caller: Caller, conversation_id: str) -> Chain:
        chain = await self._chain(caller, conversation_id)
        if chain.turns and chain.turns[-1].status in RUNNING:
            raise ConversationLocked
        return chain

    async def _chain(self, caller: Caller, conversation_id: str) -> Chain:
        head_id = (await self.get(caller, conversation_id)).head_id
        chain = await self._store.chain(caller.project, head_id) if head_id else None
        return chain or Chain(conversation_id, [])

    async def _whole_chain(self, caller: Caller, conversation_id: str) -> Chain:
        return await self._store.whole(caller.project, await self._chain(caller, conversation_id))

    async def _turn_of(self, caller: Caller, chain: Chain, items: list[Item]) -> tuple[Turn, list[Item]]:
        """The turn to store, and its items as the client is to see them."""
        if any(isinstance(item, Approval) and item.approve for item in items):
            raise invalid("items", "an approval runs its call, so send it as the `input` of a response")
        ids = ItemIds(turn_id := new_id("resp_", after=chain.head_id))
        await self._services.inline_media(items, "items", caller.project, None, Adjustments())
        new = await take_in(items, "items", chain, ids, caller.project, self._store, Adjustments())
        layout = Layout()
        layout.add_turns(chain.turns)
        linked = layout.add_new(new.items, "items")
        return Turn(turn_id, chain.head_id, "added", new.to_store(linked), []), new.items


def _find(chain: Chain, item_id: str) -> tuple[Turn, Item | ResultItem]:
    for turn in chain.turns:
        for view in shown(turn.input + turn.lasting_output):
            if view.id == item_id:
                return turn, view
    raise NotFound("Item not found", code="item_not_found")


def _not_found() -> NotFound:
    return NotFound("Conversation not found", param="conversation", code="conversation_not_found")
