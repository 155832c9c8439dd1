"""Reduces the many kinds of item to the few forms that a transcript draws."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, assert_never

from app.protocol import items
from app.protocol.items import Item, Part, Text
from app.store.records import StoredTurn


@dataclass(slots=True)
class Block:
    form: Literal["speech", "folded", "summary", "tool"]
    speaker: str
    parts: Sequence[Part] = ()
    title: str = ""
    arguments: str = ""
    failed: bool = False
    turn_id: str = ""
    number: int = 0
    """Counts the calls that wait for the client, along the path. A result has its call's number."""
    call: Block | None = None
    """What a result or an approval answers."""
    answered_in: str = ""
    """The turn that holds a call's result."""


def blocks_of(path: Sequence[StoredTurn]) -> dict[str, list[Block]]:
    """By turn id."""
    narrator = _Narrator()
    return {turn.id: list(narrator.blocks(turn)) for turn in path}


class _Narrator:
    """Reads the turns of one path in order, since what a turn shows depends on those before it."""

    def __init__(self) -> None:
        self._instructions: str | None = None
        self._calls: dict[str, Block] = {}
        self._numbers = itertools.count(1)

    def blocks(self, turn: StoredTurn) -> Iterator[Block]:
        if turn.options and turn.options.instructions != self._instructions:
            self._instructions = turn.options.instructions
            yield Block("folded", "Instructions", [Text(self._instructions or "None from this turn on.")])
        for item in (*turn.input, *turn.output):
            if not (isinstance(item, items.Reasoning) and not item.text):
                block = self._block(item)
                block.turn_id = turn.id
                if block.call:
                    block.call.answered_in = turn.id
                yield block

    def _waiting(self, speaker: str, title: str, call: items.ModelCall) -> Block:
        block = Block("tool", speaker, title=title, arguments=call.arguments, number=next(self._numbers))
        self._calls[call.id] = self._calls[call.call_id] = block
        return block

    def _answer(self, speaker: str, parts: Sequence[Part], call_id: str) -> Block:
        if call := self._calls.get(call_id):
            return Block("tool", speaker, parts, call.title, number=call.number, call=call)
        return Block("tool", speaker, parts, call_id)

    def _block(self, item: Item) -> Block:
        match item:
            case items.Message():
                return Block("speech", item.role.capitalize(), item.parts)
            case items.Reasoning():
                return Block("folded", "Reasoning", [Text(item.text)])
            case items.FunctionCall():
                return self._waiting("Tool call", item.name, item)
            case items.FunctionOutput():
                parts = [Text(item.output)] if isinstance(item.output, str) else item.output
                return self._answer("Tool result", parts, item.call_item_id or item.call_id)
            case items.PythonCall():
                return Block("tool", "Tool run", item.result, "python", item.argument("code"), item.failed)
            case items.ToolRun():
                return Block("tool", "Tool run", item.result, _name_of(item), item.arguments, item.failed)
            case items.ApprovalRequest():
                return self._waiting("Asks to run", _name_of(item), item)
            case items.Approval():
                reason = [Text(item.reason)] if item.reason else []
                return self._answer("Approved" if item.approve else "Declined", reason, item.approval_request_id)
            case items.ToolListing():
                names = ", ".join(str(tool.get("name")) for tool in item.tools)
                return Block("folded", "Tools", [Text(f"{item.server_label}: {names}")])
            case items.Compaction():
                return Block("summary", "Summary", [Text(item.text)])
            case items.Reference():
                return Block("tool", "Refers to", title=item.id)
            case _:
                assert_never(item)


def _name_of(call: items.ModelCall) -> str:
    match call:
        case items.McpCall() | items.ApprovalRequest():
            return f"{call.server_label} / {call.name}"
        case items.SearchCall():
            return "web_search"
        case _:
            return call.function
