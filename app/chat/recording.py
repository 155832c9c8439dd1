"""Lays a chat completion out as a stored turn, for a project that records its chat."""

from app.protocol.chat import Choice
from app.protocol.ids import ItemIds
from app.protocol.items import FunctionCall, Item, Message, Reasoning, Text


def answer_items(choices: list[Choice]) -> list[Item]:
    items: list[Item] = []
    for said in map(Choice.joined, choices):
        items += [Reasoning(said.reasoning), Message("assistant", [Text(said.text)])]
        items += [FunctionCall(call_id=c.id or "", name=c.name or "", arguments=c.arguments) for c in said.calls]
    return items


def as_stored(items: list[Item], ids: ItemIds) -> list[Item]:
    kept = [item for item in items if not _is_empty(item)]
    for item in kept:
        item.id = ids.mint(item.id_prefix)
    return kept


def _is_empty(item: Item) -> bool:
    return item == Reasoning("") or (isinstance(item, Message) and item.parts in ([], [Text("")]))
