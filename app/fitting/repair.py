"""Mends a paired history so that one model will take it. The stored items are never changed.

An item's repair depends on nothing that comes after it, so earlier turns stay the same from call to call and Sarvam
can bill them as a cached prefix.
"""

import msgspec
from msgspec import Struct, structs

from app.protocol.adjustments import Adjustments
from app.protocol.codec import unsupported
from app.protocol.items import (
    Compaction,
    FunctionCall,
    FunctionOutput,
    Image,
    Item,
    Message,
    ModelCall,
    Part,
    Reasoning,
    Reference,
    Text,
    text_of,
)
from app.upstream.catalog import Model

EMPTY_OUTPUT = "(no output)"
MOVED_MEDIA = "(The result is attached to the next message.)"
MOVED_MEDIA_ID = "(moved media)"
SUMMARY_ID = "(summary)"
UNNAMED_FUNCTION = "unnamed"


class _AnyObject(Struct):
    """Decoding into this checks the JSON and builds none of it."""


_ANY_OBJECT = msgspec.json.Decoder(_AnyObject)


def repaired(history: list[Item], model: Model, adjustments: Adjustments) -> list[Item]:
    """In the result every output is a string, and no message or trace of the assistant is empty."""
    kept: list[Item] = []
    moved: list[Part] = []  # media from tool outputs, which many models take only from the user
    for item in history:
        if moved and type(item) is not FunctionOutput:
            kept.append(Message("user", moved, id=MOVED_MEDIA_ID))
            moved = []
        if type(item) is Message:
            if item.role == "assistant" and not text_of(item.parts):
                continue
            if len(item.parts) != 1 or type(item.parts[0]) is not Text:
                item = Message(item.role, [_readable(part, model, adjustments) for part in item.parts], id=item.id)
        elif type(item) is Reasoning:
            if not (item.text and model.replay_reasoning):
                continue
        elif type(item) is FunctionCall:
            item = _well_formed(item, adjustments)
        elif type(item) is FunctionOutput:
            text, media = _split_output(item.output, model, adjustments)
            item = FunctionOutput(item.call_id, text)
            if media:
                moved += [Text(f"Attached to the output of the call {item.call_id}:"), *media]
        kept.append(item)
    if moved:
        kept.append(Message("user", moved, id=MOVED_MEDIA_ID))
    return with_system_first(kept, adjustments) if model.system_first else kept


def _well_formed(call: FunctionCall, adjustments: Adjustments) -> FunctionCall:
    """Model servers parse past calls, so one cut-off or nameless call would otherwise fail every later turn."""
    if not (call.function or call.name):
        adjustments.history("unnamed-call")
        call = structs.replace(call, name=UNNAMED_FUNCTION)
    try:
        _ANY_OBJECT.decode(call.arguments)
    except msgspec.DecodeError, RecursionError:
        adjustments.history("broken-arguments")
        call = structs.replace(call, arguments="{}")
    return call


def newest_turn(items: list[Item]) -> range:
    """The places of what the client added last. A fault there is refused, and an earlier one is repaired."""
    end = len(items)
    while end and _is_models(items[end - 1]):  # a prefilled answer
        end -= 1
    start = end
    while start and not _is_models(items[start - 1]):
        start -= 1
    return range(start, end)


def _is_models(item: Item) -> bool:
    """A reference counts, since clients use them for what the model said."""
    is_answer = type(item) is Message and item.role == "assistant"
    return is_answer or isinstance(item, (Reasoning, ModelCall, Reference, Compaction))


def require_readable(parts: list[Part], model: Model, param: str) -> None:
    """An answer that ignored the picture in the question would be wrong. Media in older turns is only left out."""
    for place, part in enumerate(parts):
        if not isinstance(part, Text) and part.medium not in model.media:
            way_out = "Remove it, or use a model that reads it."
            raise unsupported(f"{param}[{place}]", f"{part.medium} input on {model.id}", way_out)


def is_system(item: Item) -> bool:
    return type(item) is Message and item.role in ("system", "developer")


def with_system_first(items: list[Item], adjustments: Adjustments) -> list[Item]:
    system = [item for item in items if is_system(item)]
    if all(map(is_system, items[: len(system)])):
        return items
    adjustments.history("system-messages-moved")
    return system + [item for item in items if not is_system(item)]


def _readable(part: Part, model: Model, adjustments: Adjustments) -> Part:
    if isinstance(part, Text):
        return part
    if part.medium not in model.media:
        adjustments.history(f"{part.medium}-omitted")
        return Text(f"({part.medium} omitted: this model cannot read it)")
    if isinstance(part, Image) and part.detail == "original":
        adjustments.history("image-detail-lowered")
        return Image(part.url, "high")
    return part


def _split_output(output: str | list[Part], model: Model, adjustments: Adjustments) -> tuple[str, list[Part]]:
    media: list[Part] = []
    if not isinstance(output, str):
        parts = [_readable(part, model, adjustments) for part in output]
        if media := [part for part in parts if not isinstance(part, Text)]:
            adjustments.history("tool-media-moved")
            parts.append(Text(MOVED_MEDIA))
        output = text_of(parts, "\n")
    return (output if output and not output.isspace() else EMPTY_OUTPUT), media
