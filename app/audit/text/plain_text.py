"""Stored items as plain text, for CSV, Markdown and the terminal."""

from typing import NamedTuple

from app.audit.text.printable import unescape_letters
from app.protocol.items import (
    Approval,
    Compaction,
    FunctionOutput,
    Item,
    Message,
    ModelCall,
    Part,
    Reasoning,
    Reference,
    Text,
    ToolRun,
)
from app.store.records import StoredCall, StoredTurn


class Passage(NamedTuple):
    speaker: str
    text: str


def passages_of_turn(turn: StoredTurn) -> list[Passage]:
    instructions, error = turn.options and turn.options.instructions, turn.outcome.error
    return [
        *([Passage("instructions", instructions)] if instructions else []),
        *(passage for item in turn.input + turn.output for passage in passages_of(item)),
        *([Passage("error", error.message)] if error else []),
    ]


def passages_of(item: Item) -> list[Passage]:
    match item:
        case Message():
            return [Passage(item.role, _text(item.parts))]
        case Reasoning():
            return [Passage("reasoning", item.text)]
        case FunctionOutput():
            output = item.output if isinstance(item.output, str) else _text(item.output)
            return [Passage("result", f"[{item.call_id}] {unescape_letters(output)}")]
        case ModelCall():
            call = f"{item.function or getattr(item, 'name', '')}({unescape_letters(item.arguments)})"
            if isinstance(item, ToolRun):
                return [Passage("call", call), Passage("result", unescape_letters(_text(item.result)))]
            return [Passage("call", f"[{item.call_id}] {call}")]  # the id pairs it with a result in a later turn
        case Approval():
            return [Passage("approved" if item.approve else "declined", item.reason or item.approval_request_id)]
        case Compaction():
            return [Passage("summary", item.text or "(erased, or never finished)")]
        case Reference():
            return [Passage("reference", item.id)]
    return [Passage("tools", f"{item.server_label}: {', '.join(str(tool.get('name')) for tool in item.tools)}")]


def model_of(call: StoredCall) -> str:
    return f"{call.model}, standing in for {call.requested_model or 'another model'}" if call.stand_in else call.model


def _text(parts: list[Part]) -> str:
    return "\n".join(part.text if isinstance(part, Text) else f"({part.medium})" for part in parts)
