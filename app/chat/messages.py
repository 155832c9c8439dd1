"""Reads chat messages into the items that Responses uses, so that one set of repairs serves both routes."""

from typing import Any, Literal

from msgspec import Struct

from app.fitting.repair import newest_turn, require_readable
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, encode, invalid, present_fields
from app.protocol.items import FunctionCall, FunctionOutput, Item, Message, Part, Reasoning, Text, Video
from app.protocol.reading.call_ids import CALL_IDS_FILLED, CallIds
from app.protocol.reading.content import media_url, read_part
from app.protocol.reading.limits import MAX_INPUT_ITEMS, MAX_PARTS, ContentSize, check_count
from app.upstream.catalog import Model


class _Function(Struct):
    name: str = ""
    """Whatever the model wrote, which may be nothing."""
    arguments: str | Json | None = None


class _SentMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Any] | None = None
    refusal: str = ""
    reasoning_content: str = ""
    reasoning: Any = None
    tool_calls: list[Json] = []
    tool_call_id: str = ""
    function_call: Json | None = None
    name: str | None = None


_RESULT_FIELDS = ("role", "content", "tool_call_id", "name")
_FIELDS_BY_ROLE = {
    "assistant": (
        "role",
        "content",
        "name",
        "refusal",
        "reasoning_content",
        "reasoning",
        "tool_calls",
        "function_call",
    ),
    "tool": _RESULT_FIELDS,
    "function": _RESULT_FIELDS,
}


def read_messages(values: list[Any], model: Model, adjustments: Adjustments) -> list[Item]:
    check_count(len(values), MAX_INPUT_ITEMS, "messages", "messages")
    items: list[Item] = []
    paths: list[str] = []
    call_ids = CallIds()
    for index, value in enumerate(values):
        path = f"messages[{index}]"
        sent = _read_message(value, path, adjustments)
        for item in _as_items(sent, path, adjustments):
            call_ids.follow(item, sent.name)
            if type(item) is FunctionOutput and not sent.tool_call_id and sent.role == "tool":
                adjustments.history(CALL_IDS_FILLED)
            items.append(item)
            paths.append(path)
    check_count(len(items), 3 * MAX_INPUT_ITEMS, "messages and tool calls", "messages")
    ContentSize("messages").add_items(items)
    require_readable_question(items, model, paths)
    return items


def require_readable_question(items: list[Item], model: Model, paths: list[str] | None = None) -> None:
    for index in newest_turn(items):
        if type(item := items[index]) is Message:
            require_readable(item.parts, model, f"{paths[index]}.content" if paths else "messages")


def _read_message(value: object, path: str, adjustments: Adjustments) -> _SentMessage:
    fields = present_fields(value, path)
    sent = convert(fields, _SentMessage, path)
    if fields.get("annotations") == []:  # the OpenAI SDK adds it to every reply
        del fields["annotations"]
    adjustments.ignore_unknown(fields, _FIELDS_BY_ROLE.get(sent.role, ("role", "content", "name")), path)
    if sent.name and sent.role not in ("tool", "function"):
        adjustments.lenient().field("messages.name", "ignored")  # Fireworks never showed it to the model either
    return sent


def _as_items(sent: _SentMessage, path: str, adjustments: Adjustments) -> list[Item]:
    parts = _read_content(sent, f"{path}.content", adjustments)
    if sent.role == "assistant":
        return _assistant_items(sent, parts, path, adjustments)
    if sent.role == "tool" or sent.role == "function":
        return [FunctionOutput(sent.tool_call_id, parts)]
    return [Message(sent.role, parts)]


def _assistant_items(sent: _SentMessage, parts: list[Part], path: str, adjustments: Adjustments) -> list[Item]:
    if not all(type(part) is Text for part in parts):
        raise invalid(f"{path}.content", "an assistant message may hold only text")
    trace = sent.reasoning_content or (sent.reasoning if isinstance(sent.reasoning, str) else "")
    if sent.reasoning and sent.reasoning != trace:
        adjustments.field("messages.reasoning", "ignored")
    items: list[Item] = [
        Reasoning(trace),
        Message("assistant", [*parts, Text(sent.refusal)] if sent.refusal else parts),
    ]
    for index, call in enumerate(sent.tool_calls):
        at = f"{path}.tool_calls[{index}]"
        adjustments.ignore_unknown(call, ("id", "type", "index", "function"), at)
        if not (call_id := convert(call.get("id") or "", str, f"{at}.id")):
            adjustments.history(CALL_IDS_FILLED)
        items.append(_read_call(call.get("function"), call_id, f"{at}.function", adjustments))
    if sent.function_call:
        items.append(_read_call(sent.function_call, "", f"{path}.function_call", adjustments))
    return items


def _read_call(value: object, call_id: str, path: str, adjustments: Adjustments) -> FunctionCall:
    function = adjustments.read(value, _Function, path)
    arguments = function.arguments or "{}"
    text = arguments if isinstance(arguments, str) else encode(arguments).decode()
    return FunctionCall(call_id=call_id, name=function.name, arguments=text)


def _read_content(sent: _SentMessage, path: str, adjustments: Adjustments) -> list[Part]:
    if isinstance(sent.content, str):
        return [Text(sent.content)]
    if sent.content is None and sent.role in ("system", "developer", "user"):
        raise invalid(path, "this field is required")
    check_count(len(sent.content or ()), MAX_PARTS, "parts", path)
    return [_read_part(value, f"{path}[{index}]", adjustments) for index, value in enumerate(sent.content or ())]


def _read_part(value: object, path: str, adjustments: Adjustments) -> Part:
    if not isinstance(value, dict) or value.get("type") != "video_url":
        return read_part(value, path, adjustments)
    adjustments.ignore_unknown(value, ("type", "video_url"), path)
    video = present_fields(value.get("video_url"), path := f"{path}.video_url")
    adjustments.ignore_unknown(video, ("url",), path)
    return Video(media_url(convert(video.get("url"), str, f"{path}.url"), "video", f"{path}.url"))
