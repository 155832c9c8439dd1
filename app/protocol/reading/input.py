"""Reads a request's `input`, in every form that clients send, into items."""

from collections.abc import Callable
from itertools import takewhile
from typing import Annotated, Any

from msgspec import Meta, Struct

from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, encode, invalid, present_fields, unsupported
from app.protocol.items import (
    Compaction,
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
from app.protocol.reading.call_ids import CALL_IDS_FILLED
from app.protocol.reading.content import read_parts
from app.protocol.reading.limits import MAX_INPUT_ITEMS, ContentSize, check_count
from app.protocol.reading.server_tool_items import SERVER_ITEM_READERS

TRIGGER = "compaction_trigger"

_Name = Annotated[str, Meta(max_length=512)]
_ITEM_FIELDS = ("type", "status")


class _Sent(Struct, kw_only=True):
    id: Annotated[str, Meta(max_length=512)] = ""


class _SentMessage(_Sent):
    role: Role
    content: str | list[Any] = ""


class _SentText(Struct):
    text: str


class _SentReasoning(_Sent):
    content: list[Any] = []
    summary: list[Any] = []
    encrypted_content: str = ""


class _SentCompaction(_Sent):
    encrypted_content: str


class _SentCall(_Sent):
    call_id: _Name = ""
    name: str = ""
    """Whatever the model wrote, which may be nothing."""
    namespace: _Name | None = None
    arguments: str = ""
    input: str = ""


class _SentOutput(_Sent):
    output: str | list[Any]
    call_id: _Name = ""


def read_input(
    value: str | list[Any], param: str = "input", adjustments: Adjustments | None = None, *, may_shorten: bool = False
) -> list[Item]:
    """With `may_shorten`, earlier turns may be of any length, since they can be cut or summarised."""
    adjustments = adjustments or Adjustments()
    items: list[Item]
    if isinstance(value, str):
        items = [Message("user", [Text(value)])]
    else:
        check_count(len(value), MAX_INPUT_ITEMS, "items", param)
        items = [_read_item(item, f"{param}[{index}]", adjustments) for index, item in enumerate(value)]
    ContentSize(param).add_items([*takewhile(_is_clients, reversed(items))] if may_shorten else items)
    return items


def _is_clients(item: Item) -> bool:
    return type(item) is FunctionOutput or (type(item) is Message and item.role != "assistant")


def _read_item(value: object, path: str, adjustments: Adjustments) -> Item:
    fields = present_fields(value, path)
    kind = str(fields.get("type", "item_reference" if fields.keys() == {"id"} else "message"))
    if kind == TRIGGER:
        raise invalid(f"{path}.type", "a compaction trigger has to be the last item of a response's `input`")
    if kind not in _ITEM_READERS:
        raise unsupported(f"{path}.type", f"the item type {kind!r}", f"Send one of: {', '.join(_ITEM_READERS)}.")
    return _ITEM_READERS[kind](fields, path, adjustments)


def _read_message(fields: Json, path: str, adjustments: Adjustments) -> Message:
    if fields.get("tool_calls"):
        raise unsupported(f"{path}.tool_calls", "the chat form of a call", "Send `function_call` items.")
    sent = adjustments.read(fields, _SentMessage, path, also=_ITEM_FIELDS)
    parts = (
        [Text(sent.content)]
        if isinstance(sent.content, str)
        else read_parts(sent.content, f"{path}.content", adjustments)
    )
    if sent.role != "assistant" and "content" not in fields:
        raise invalid(f"{path}.content", "this field is required")
    if sent.role == "assistant" and not all(type(part) is Text for part in parts):
        raise invalid(f"{path}.content", "an assistant message may hold only text")
    return Message(sent.role, list(parts), id=sent.id)


def _read_reasoning(fields: Json, path: str, adjustments: Adjustments) -> Reasoning:
    sent = adjustments.read(fields, _SentReasoning, path, also=_ITEM_FIELDS)
    name, values = ("content", sent.content) if sent.content else ("summary", sent.summary)
    parts = (adjustments.read(part, _SentText, f"{path}.{name}[{n}]", also=("type",)) for n, part in enumerate(values))
    text = "".join(part.text for part in parts)
    return Reasoning(text, "" if sent.content and text else sent.encrypted_content, id=sent.id)


def _read_compaction(fields: Json, path: str, adjustments: Adjustments) -> Compaction:
    sent = adjustments.read(fields, _SentCompaction, path, also=(*_ITEM_FIELDS, "created_by"))
    return Compaction(sealed=sent.encrypted_content, id=sent.id)


def _read_call(fields: Json, path: str, adjustments: Adjustments) -> FunctionCall:
    sent = adjustments.read(fields, _SentCall, path, also=_ITEM_FIELDS)
    is_custom = fields["type"] == "custom_tool_call"
    if not sent.call_id:
        adjustments.history(CALL_IDS_FILLED)
    return FunctionCall(
        id=sent.id,
        call_id=sent.call_id,
        name=sent.name,
        namespace=sent.namespace,
        function=namespaced(sent.namespace, sent.name) if sent.namespace else "",
        arguments=encode({"input": sent.input}).decode() if is_custom else sent.arguments,
        is_custom=is_custom,
    )


def _read_output(fields: Json, path: str, adjustments: Adjustments) -> FunctionOutput:
    sent = adjustments.read(fields, _SentOutput, path, also=_ITEM_FIELDS)
    output = sent.output if isinstance(sent.output, str) else read_parts(sent.output, f"{path}.output", adjustments)
    if not sent.call_id:
        adjustments.history(CALL_IDS_FILLED)
    return FunctionOutput(sent.call_id, output, is_custom=fields["type"] == "custom_tool_call_output", id=sent.id)


def _read_reference(fields: Json, path: str, adjustments: Adjustments) -> Reference:
    adjustments.ignore_unknown(fields, ("type", "id"), path)
    return Reference(id=convert(fields.get("id") or None, _Name, f"{path}.id"))


_ITEM_READERS: dict[str, Callable[[Json, str, Adjustments], Item]] = {
    "message": _read_message,
    "reasoning": _read_reasoning,
    "function_call": _read_call,
    "function_call_output": _read_output,
    "custom_tool_call": _read_call,
    "custom_tool_call_output": _read_output,
    "compaction": _read_compaction,
    "item_reference": _read_reference,
    **SERVER_ITEM_READERS,
}
