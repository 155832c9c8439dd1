"""Lays a chat completion out as a stored turn, for a project that records its chat.

A client resends its whole history, so the turn joins the thread that holds that history, and owns only what is new.
People who name no user cannot be told apart. Their threads never branch, so none can hold two people's words.
"""

import itertools
from dataclasses import dataclass

from app.chat.history_digests import HistoryDigests
from app.fitting.repair import is_system
from app.protocol.chat import Choice
from app.protocol.ids import ItemIds
from app.protocol.items import FunctionCall, Item, Message, Reasoning, Text, text_of
from app.protocol.offload import offloaded
from app.protocol.response import Chain, Turn
from app.store.store import Store


@dataclass(slots=True)
class Recording:
    instructions: str | None
    new_input: list[Item]
    chain: Chain | None
    """Holds just the id of the turn that this one continues."""
    digests: HistoryDigests


async def begin_recording(store: Store, project: str, user: str | None, items: list[Item]) -> Recording:
    instructions, history = _without_instructions(items)
    digests = await offloaded(HistoryDigests, await store.keys.secret("history digests"), project, user, history)
    earlier = await store.turn_to_continue(project, list(digests.lengths), may_branch=bool(user))
    if earlier is None:
        return Recording(instructions, history, None, digests)
    chain = Chain(earlier.thread_id, [Turn(earlier.id, None, "completed", [], [])])
    return Recording(instructions, history[digests.lengths[earlier.history_digest] :], chain, digests)


def _without_instructions(items: list[Item]) -> tuple[str | None, list[Item]]:
    """Opening system messages are not history: apps put the time, or what they looked up, in them for each call."""
    opening = [item for item in itertools.takewhile(is_system, items[:-1]) if type(item) is Message]
    parts = [part for message in opening for part in message.parts]
    if not all(type(part) is Text for part in parts):
        return None, items
    return text_of(parts, "\n\n") or None, items[len(opening) :]


def answer_items(choice: Choice, prefill: str) -> list[Item]:
    said = choice.joined()
    calls = [FunctionCall(call_id=call.id or "", name=call.name or "", arguments=call.arguments) for call in said.calls]
    return [Reasoning(said.reasoning), Message("assistant", [Text(prefill + said.text)]), *calls]


def as_stored(items: list[Item], ids: ItemIds) -> list[Item]:
    kept = [item for item in items if not _is_empty(item)]
    for item in kept:
        item.id = ids.mint(item.id_prefix)
    return kept


def _is_empty(item: Item) -> bool:
    return item == Reasoning("") or (isinstance(item, Message) and item.parts in ([], [Text("")]))
