"""Reads chat messages into the items that Responses uses, so that one set of repairs serves both routes."""

from typing import Any, Literal

from msgspec import Struct

from app.fitting.repair import require_readable
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, encode, invalid, present_fields
from app.protocol.content import media_url
from app.protocol.input import MAX_INPUT_ITEMS
from app.protocol.items import FunctionCall, FunctionOutput, Image, Item, Message, Part, Reasoning, Text, Video
from app.upstream.catalog import Model


class _Function(Struct):
    name: str
    arguments: str | Json | None = None

    def as_call(self, call_id: str) -> FunctionCall:
        arguments = self.arguments or "{}"
        text = arguments if isinstance(arguments, str) else encode(arguments).decode()
        return FunctionCall(call_id=call_id, name=self.name, arguments=text)


class _ToolCall(Struct):
    function: _Function
    id: str | None = None


class _SentMessage(Struct, forbid_unknown_fields=True):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Any] | None = None
    reasoning_content: str = ""
    tool_calls: list[_ToolCall] = []
    tool_call_id: str | None = None
    function_call: _Function | None = None
    name: str | None = None  # Fireworks takes it and never shows it to the model


class _ImageLink(Struct):
    url: str
    detail: Literal["auto", "low", "high", "original"] | None = None


class _SentPart(Struct, forbid_unknown_fields=True):
    type: Literal["text", "image_url", "video_url"]
    text: str | None = None
    image_url: _ImageLink | str | None = None
    video_url: Json | None = None


def read_messages(values: list[Any], model: Model, adjustments: Adjustments) -> list[Item]:
    if len(values) > MAX_INPUT_ITEMS:
        raise invalid("messages", f"a request may hold at most {MAX_INPUT_ITEMS:,} messages")
    items: list[Item] = []
    for index, value in enumerate(values):
        path = f"messages[{index}]"
        sent = convert(present_fields(value, path), _SentMessage, path)
        parts = _read_content(sent, f"{path}.content", adjustments)
        if sent.role == "assistant":
            items += _assistant_items(sent, parts, path)
        elif sent.role == "tool" or sent.role == "function":
            items.append(FunctionOutput(sent.tool_call_id or _stand_in_id(sent.name, f"{path}.tool_call_id"), parts))
        else:
            require_readable(parts, model, f"{path}.content")
            as_system = sent.role == "developer" and "developer_role" in model.chat.lacks
            items.append(Message("system" if as_system else sent.role, parts))
    return items


def _assistant_items(sent: _SentMessage, parts: list[Part], path: str) -> list[Item]:
    if not all(isinstance(part, Text) for part in parts):
        raise invalid(f"{path}.content", "an assistant message may hold only text")
    calls = [*sent.tool_calls, _ToolCall(sent.function_call)] if sent.function_call else sent.tool_calls
    return [
        Reasoning(sent.reasoning_content),
        Message("assistant", parts),
        *(call.function.as_call(call.id or _stand_in_id(call.function.name, f"{path}.tool_calls")) for call in calls),
    ]


def _stand_in_id(function_name: str | None, param: str) -> str:
    """The legacy form of a call has no id: its result names the function instead."""
    if not function_name:
        raise invalid(param, "this field is required")
    return f"call_{function_name}"


def _read_content(sent: _SentMessage, path: str, adjustments: Adjustments) -> list[Part]:
    if isinstance(sent.content, str):
        return [Text(sent.content)]
    if sent.content is None and sent.role in ("system", "developer", "user"):
        raise invalid(path, "this field is required")
    return [_read_part(value, f"{path}[{index}]", adjustments) for index, value in enumerate(sent.content or ())]


def _read_part(value: object, path: str, adjustments: Adjustments) -> Part:
    part = convert(present_fields(value, path), _SentPart, path)
    path = f"{path}.{part.type}"
    if part.type == "text" and part.text is not None:
        return Text(part.text)
    if part.type == "image_url" and part.image_url is not None:
        link = _ImageLink(part.image_url) if isinstance(part.image_url, str) else part.image_url
        return Image(media_url(link.url, "image", f"{path}.url"), link.detail or "auto")
    if part.type == "video_url" and part.video_url is not None:
        for sampling_option in sorted(present_fields(part.video_url, path).keys() - {"url"}):
            adjustments.field(f"video_url.{sampling_option}", "dropped")
        return Video(media_url(convert(part.video_url.get("url"), str, f"{path}.url"), "video", f"{path}.url"))
    raise invalid(path, "this field is required")
