"""Reads a request's `input`, in every form that clients send, into items."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct

from app.protocol.codec import Json, convert, encode, invalid, present_fields, unsupported
from app.protocol.content import read_parts
from app.protocol.items import (
    FunctionCall,
    FunctionOutput,
    Item,
    Message,
    Reasoning,
    Reference,
    Role,
    Text,
)
from app.protocol.names import namespaced
from app.protocol.server_tool_items import SERVER_ITEM_READERS

MAX_INPUT_ITEMS = 50_000

_Name = Annotated[str, Meta(min_length=1, max_length=512)]


class _Sent(Struct, kw_only=True):
    id: Annotated[str, Meta(max_length=512)] = ""


class _SentMessage(_Sent):
    role: Role
    content: str | list[Any] = ""


class _SentText(Struct):
    text: str


class _SentReasoning(_Sent):
    content: list[_SentText] = []
    summary: list[_SentText] = []


class _SentCall(_Sent):
    call_id: _Name
    name: _Name
    namespace: _Name | None = None
    arguments: str = ""
    input: str = ""


class _SentOutput(_Sent):
    call_id: _Name
    output: str | list[Any]


def read_input(value: str | list[Any], param: str = "input") -> list[Item]:
    if isinstance(value, str):
        return [Message("user", [Text(value)])]
    if len(value) > MAX_INPUT_ITEMS:
        raise invalid(param, f"a request may hold at most {MAX_INPUT_ITEMS:,} items")
    return [_read_item(item, f"{param}[{index}]") for index, item in enumerate(value)]


def _read_item(value: object, path: str) -> Item:
    fields = present_fields(value, path)
    kind = str(fields.get("type", "item_reference" if fields.keys() == {"id"} else "message"))
    if kind.startswith("compaction"):
        raise unsupported(f"{path}.type", "compaction", 'Send `truncation: "auto"` to drop old turns.')
    if kind not in _ITEM_READERS:
        raise unsupported(f"{path}.type", f"the item type {kind!r}", f"Send one of: {', '.join(_ITEM_READERS)}.")
    return _ITEM_READERS[kind](fields, path)


def _read_message(fields: Json, path: str) -> Message:
    if fields.get("tool_calls"):
        raise unsupported(f"{path}.tool_calls", "the chat form of a call", "Send `function_call` items.")
    sent = convert(fields, _SentMessage, path)
    parts = [Text(sent.content)] if isinstance(sent.content, str) else read_parts(sent.content, f"{path}.content")
    if sent.role != "assistant" and "content" not in fields:
        raise invalid(f"{path}.content", "this field is required")
    if sent.role == "assistant" and not all(isinstance(part, Text) for part in parts):
        raise invalid(f"{path}.content", "an assistant message may hold only text")
    return Message(sent.role, list(parts), id=sent.id)


def _read_reasoning(fields: Json, path: str) -> Reasoning:
    sent = convert(fields, _SentReasoning, path)
    return Reasoning("".join(part.text for part in sent.content or sent.summary), id=sent.id)


def _read_call(fields: Json, path: str) -> FunctionCall:
    sent = convert(fields, _SentCall, path)
    is_custom = fields["type"] == "custom_tool_call"
    return FunctionCall(
        id=sent.id,
        call_id=sent.call_id,
        name=sent.name,
        namespace=sent.namespace,
        function=namespaced(sent.namespace, sent.name) if sent.namespace else "",
        arguments=encode({"input": sent.input}).decode() if is_custom else sent.arguments,
        is_custom=is_custom,
    )


def _read_output(fields: Json, path: str) -> FunctionOutput:
    sent = convert(fields, _SentOutput, path)
    output = sent.output if isinstance(sent.output, str) else read_parts(sent.output, f"{path}.output")
    return FunctionOutput(sent.call_id, output, is_custom=fields["type"] == "custom_tool_call_output", id=sent.id)


def _read_reference(fields: Json, path: str) -> Reference:
    return Reference(id=convert(fields.get("id") or None, str, f"{path}.id"))


_ITEM_READERS: dict[str, Callable[[Json, str], Item]] = {
    "message": _read_message,
    "reasoning": _read_reasoning,
    "function_call": _read_call,
    "function_call_output": _read_output,
    "custom_tool_call": _read_call,
    "custom_tool_call_output": _read_output,
    "item_reference": _read_reference,
    **SERVER_ITEM_READERS,
}
