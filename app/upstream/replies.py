"""What Sarvam sends back. Little of it is documented, so every member is optional and unknown ones are skipped."""

from typing import Any

import msgspec
from msgspec import Struct, structs

from app.protocol.chat import TokenOdds
from app.protocol.codec import Json, encode
from app.protocol.usage import Usage

_ENDINGS = {"response.completed": "completed", "response.incomplete": "incomplete", "response.failed": "failed"}


class ErrorBody(Struct):
    message: str | None = None
    code: str | int | None = None
    param: str | None = None


class _TokenDetails(Struct):
    cached_tokens: float | None = None
    reasoning_tokens: float | None = None


class ReplyUsage(Struct):
    """The counts under the names of either route."""

    input_tokens: float | None = None
    output_tokens: float | None = None
    input_tokens_details: _TokenDetails | None = None
    output_tokens_details: _TokenDetails | None = None
    prompt_tokens: float | None = None
    completion_tokens: float | None = None
    prompt_tokens_details: _TokenDetails | None = None
    completion_tokens_details: _TokenDetails | None = None

    def counted(self) -> Usage:
        read = self.input_tokens_details or self.prompt_tokens_details
        written = self.output_tokens_details or self.completion_tokens_details
        return Usage(
            input_tokens=int(self.input_tokens or self.prompt_tokens or 0),
            cached_tokens=int((read and read.cached_tokens) or 0),
            output_tokens=int(self.output_tokens or self.completion_tokens or 0),
            reasoning_tokens=int((written and written.reasoning_tokens) or 0),
        )


class _Part(Struct):
    text: str | None = None
    refusal: str | None = None
    logprobs: list[Json] | None = None


class OutputItem(Struct):
    type: str = "message"
    id: str | None = None
    status: str | None = None
    content: list[_Part] | str | None = None
    summary: list[_Part] | str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | Json | None = None

    @property
    def text(self) -> str:
        """What the deltas of this item add up to: its answer, trace or arguments."""
        if isinstance(self.arguments, dict):
            return encode(self.arguments).decode()
        return self.arguments or _joined(self.content) or _joined(self.summary)

    @property
    def logprobs(self) -> list[Json]:
        parts = self.content if isinstance(self.content, list) else []
        return [entry for part in parts for entry in part.logprobs or ()]


def _joined(parts: list[_Part] | str | None) -> str:
    return parts if isinstance(parts, str) else "".join([part.text or part.refusal or "" for part in parts or ()])


class _IncompleteDetails(Struct):
    reason: str | None = None


class Reply(Struct):
    status: str | None = None
    output: list[OutputItem] | None = None
    usage: ReplyUsage | None = None
    error: ErrorBody | str | None = None
    incomplete_details: _IncompleteDetails | None = None

    @property
    def has_failed(self) -> bool:
        if self.status is None:
            return bool(self.error) or self.output is None
        return bool(self.error) or self.status not in ("completed", "incomplete")


class StreamEvent(Struct):
    type: str = ""
    item_id: str | None = None
    output_index: int | None = None
    delta: Any = None
    text: str | None = None
    arguments: str | None = None
    name: str | None = None
    logprobs: list[Json] | None = None
    item: OutputItem | None = None
    response: Reply | None = None
    # An error comes nested, or flat as on OpenAI.
    error: ErrorBody | str | None = None
    message: str | None = None
    code: str | int | None = None

    def ending(self) -> Reply | None:
        """The final object, if this event ends the stream."""
        if status := _ENDINGS.get(self.type):
            reply = self.response or Reply()
            return reply if reply.status in ("incomplete", "failed") else structs.replace(reply, status=status)
        if self.error or self.type.endswith("error"):
            return Reply("failed", error=self.error or ErrorBody(self.message, self.code))
        return None


class ChatFunction(Struct):
    name: str | None = None
    arguments: str | Json | None = None


class ChatToolCall(Struct):
    index: int | None = None
    id: str | None = None
    function: ChatFunction | None = None


class ChatMessage(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ChatToolCall] | None = None


class _ChatLogprobs(Struct):
    content: list[TokenOdds] | None = None


class ChatChoice(Struct):
    message: ChatMessage | None = None
    delta: ChatMessage | None = None
    logprobs: _ChatLogprobs | None = None
    finish_reason: str | None = None


class ChatReply(Struct):
    """A whole completion, or one chunk of a stream."""

    choices: list[ChatChoice] | None = None
    usage: ReplyUsage | None = None
    error: ErrorBody | str | None = None

    @property
    def has_failed(self) -> bool:
        return bool(self.error)

    def ending(self) -> "ChatReply | None":
        """This chunk, if it has the usage or an error."""
        return self if self.usage or self.error else None


CHAT_REPLY = msgspec.json.Decoder(ChatReply)
REPLY = msgspec.json.Decoder(Reply)
STREAM_EVENT = msgspec.json.Decoder(StreamEvent)
