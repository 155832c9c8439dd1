"""Stored items as plain text, for CSV, Markdown and the terminal."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from app.protocol.items import (
    Approval,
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
from app.store.records import StoredTurn

# Control characters other than tab and newline, and those that reverse the text around them.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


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
            return [Passage("result", item.output if isinstance(item.output, str) else _text(item.output))]
        case ModelCall():
            call = Passage("call", f"{item.function or getattr(item, 'name', '')}({item.arguments})")
            return [call, Passage("result", _text(item.result))] if isinstance(item, ToolRun) else [call]
        case Approval():
            return [Passage("approved" if item.approve else "declined", item.reason or item.approval_request_id)]
        case Reference():
            return [Passage("reference", item.id)]
    return [Passage("tools", f"{item.server_label}: {', '.join(str(tool.get('name')) for tool in item.tools)}")]


def inert(text: str) -> str:
    """Escapes the characters that a terminal would act on."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def inert_json(text: str) -> str:
    """Like `inert`, but with JSON's own escapes, so that the JSON keeps its meaning."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _text(parts: list[Part]) -> str:
    return "\n".join(part.text if isinstance(part, Text) else f"({part.medium})" for part in parts)
