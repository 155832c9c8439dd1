"""The routes under `/conversations`."""

from typing import Any

from fastapi import APIRouter, Response
from msgspec import Struct

from app.api.exchange import ApiExchange
from app.api.reference.notation import described, page, record, ref, schema, word
from app.api.reference.requests import with_items
from app.api.replies import JsonReply
from app.protocol.codec import convert
from app.protocol.items import shown
from app.protocol.offload import offloaded
from app.protocol.reading.input import read_input
from app.protocol.request import Metadata, read_metadata
from app.protocol.response import list_page
from app.responses.paging import ItemsPage

router = APIRouter(prefix="/conversations", tags=["Conversations"])

_CONVERSATION = ref("Conversation")
_DELETED = record(id=str, object=word("conversation.deleted"), deleted=bool)


class _Creation(Struct):
    items: list[Any] | None = None
    metadata: Metadata | None = None


class _Update(Struct):
    metadata: Metadata | None


class _Addition(Struct):
    items: list[Any]


@router.post("", openapi_extra=described(_CONVERSATION, with_items(_Creation), needs_body=False))
async def create(exchange: ApiExchange) -> Response:
    """Create a conversation."""
    sent = exchange.adjustments.read(await exchange.body(if_empty={}), _Creation, "")
    items = await offloaded(read_input, sent.items or [], "items", exchange.adjustments)
    made = await exchange.services.conversations.create(exchange.caller, read_metadata(sent.metadata), items)
    return JsonReply(made.wire())


@router.get("/{conversation_id}", openapi_extra=described(_CONVERSATION))
async def retrieve(conversation_id: str, exchange: ApiExchange) -> Response:
    """Read a conversation."""
    return JsonReply((await exchange.services.conversations.get(exchange.caller, conversation_id)).wire())


@router.post("/{conversation_id}", openapi_extra=described(_CONVERSATION, schema(_Update)))
async def update(conversation_id: str, exchange: ApiExchange) -> Response:
    """Replace its metadata."""
    body = await exchange.body()
    metadata = read_metadata(convert(body, _Update).metadata)
    exchange.adjustments.ignore_unknown(body, ("metadata",))
    return JsonReply((await exchange.services.conversations.update(exchange.caller, conversation_id, metadata)).wire())


@router.delete("/{conversation_id}", openapi_extra=described(_DELETED))
async def delete(conversation_id: str, exchange: ApiExchange) -> Response:
    """Erase it, with all its turns."""
    await exchange.services.conversations.delete(exchange.caller, conversation_id)
    return JsonReply({"id": conversation_id, "object": "conversation.deleted", "deleted": True})


@router.post("/{conversation_id}/items", openapi_extra=described(page("Item"), with_items(_Addition)))
async def add_items(conversation_id: str, exchange: ApiExchange) -> Response:
    """Add items."""
    sent = exchange.adjustments.read(await exchange.body(), _Addition, "")
    items = await offloaded(read_input, sent.items, "items", exchange.adjustments)
    added = await exchange.services.conversations.add_items(exchange.caller, conversation_id, items)
    return JsonReply(list_page([view.wire() for view in shown(added)], has_more=False))


@router.get("/{conversation_id}/items", openapi_extra=described(page("Item"), query=ItemsPage))
async def list_items(conversation_id: str, exchange: ApiExchange) -> Response:
    """List its items."""
    wanted = exchange.query(ItemsPage)
    return JsonReply(await exchange.services.conversations.items(exchange.caller, conversation_id, wanted))


@router.get("/{conversation_id}/items/{item_id}", openapi_extra=described(ref("Item")))
async def retrieve_item(conversation_id: str, item_id: str, exchange: ApiExchange) -> Response:
    """Read an item."""
    return JsonReply((await exchange.services.conversations.item(exchange.caller, conversation_id, item_id)).wire())


@router.delete("/{conversation_id}/items/{item_id}", openapi_extra=described(_CONVERSATION))
async def delete_item(conversation_id: str, item_id: str, exchange: ApiExchange) -> Response:
    """Erase an item."""
    conversation = await exchange.services.conversations.delete_item(exchange.caller, conversation_id, item_id)
    return JsonReply(conversation.wire())
