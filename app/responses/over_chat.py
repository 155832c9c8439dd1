"""Runs a round of a response through chat completions, for a model whose `route_for_responses` says so. No I/O."""

from collections.abc import Sequence

from msgspec import convert, structs, to_builtins

from app.fitting.forms import as_chat_messages
from app.protocol.chat import CallPiece, ChoiceDelta
from app.protocol.codec import Json
from app.protocol.items import FunctionCall, Item, Message, Text
from app.upstream.replies import OutputItem, Reply, StreamEvent

_AS_THEY_ARE = ("model", "temperature", "top_p", "presence_penalty", "frequency_penalty", "parallel_tool_calls")


def chat_body(fields: Json, history: list[Item]) -> Json:
    """The chat request that says the same as a Responses body of these fields and this history."""
    instructions = [Message("system", [Text(fields["instructions"])])] if "instructions" in fields else []
    choice = fields.get("tool_choice")
    body = {name: fields.get(name) for name in _AS_THEY_ARE} | {
        "messages": as_chat_messages([*instructions, *map(_by_declared_name, history)]),
        "max_tokens": fields.get("max_output_tokens"),
        "reasoning_effort": fields.get("reasoning", {}).get("effort"),
        "response_format": _response_format(to_builtins(fields["text"]["format"])) if "text" in fields else None,
        "tools": [_nested(to_builtins(tool)) for tool in fields["tools"]] if "tools" in fields else None,
        "tool_choice": _nested(choice) if isinstance(choice, dict) else choice,
    }
    if "top_logprobs" in fields:
        body |= {"logprobs": True, "top_logprobs": fields["top_logprobs"]}
    if "stream" in fields:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return {name: value for name, value in body.items() if value is not None}


def _by_declared_name(item: Item) -> Item:
    return structs.replace(item, name=item.function) if type(item) is FunctionCall and item.function else item


def _nested(flat: Json) -> Json:
    """Chat puts an object's members under the name of its type."""
    members = {name: value for name, value in flat.items() if name != "type" and value is not None}
    return {"type": flat["type"], flat["type"]: members}


def _response_format(text_format: Json) -> Json:
    return _nested(text_format) if text_format["type"] == "json_schema" else {"type": text_format["type"]}


class EventWriter:
    """Turns a chat choice's deltas into the events that the Responses route would have sent."""

    def __init__(self) -> None:
        self._events: list[StreamEvent] = []
        self._writing: OutputItem | None = None
        """The open trace or message."""
        self._count = 0

    def write(self, deltas: Sequence[ChoiceDelta]) -> list[StreamEvent]:
        for delta in deltas:
            if delta.reasoning:
                self._extend("reasoning", "response.reasoning_text.delta", delta.reasoning, None)
            if delta.text or delta.logprobs:
                self._extend("message", "response.output_text.delta", delta.text, to_builtins(delta.logprobs))
            for piece in delta.calls:
                self._extend_call(piece)
        events, self._events = self._events, []
        return events

    def _extend(self, kind: str, event_type: str, text: str, logprobs: list[Json | None] | None) -> None:
        if not (self._writing and self._writing.type == kind):
            self._close()
            self._count += 1
            self._writing = OutputItem(kind, f"item_{self._count}")
        self._events.append(StreamEvent(event_type, self._writing.id, delta=text, logprobs=logprobs))

    def _extend_call(self, piece: CallPiece) -> None:
        self._close()
        item_id = f"call_{piece.index}"
        if piece.name:
            item = OutputItem("function_call", item_id, call_id=piece.id, name=piece.name)
            self._events.append(StreamEvent("response.output_item.added", item=item))
        self._events.append(StreamEvent("response.function_call_arguments.delta", item_id, delta=piece.arguments))

    def _close(self) -> None:
        if self._writing:
            self._events.append(StreamEvent("response.output_item.done", item=self._writing))
            self._writing = None


def final_reply(finish_reason: str) -> Reply:
    if finish_reason in ("length", "content_filter"):
        return convert({"status": "incomplete", "incomplete_details": {"reason": finish_reason}}, Reply)
    return Reply("completed")
