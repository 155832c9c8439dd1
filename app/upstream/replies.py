"""What Sarvam sends back. Little of it is documented, so every member is optional and unknown ones are skipped."""

from typing import Any

import msgspec
from msgspec import Struct, structs

from app.protocol.chat import TokenOdds
from app.protocol.codec import Json, encode
from app.protocol.usage import Usage

MAX_TOKENS = 10**9
UNLIKELY = -9999.0
"""OpenAI's logprob for a token that is too unlikely to have one."""

_ENDINGS = {"response.completed": "completed", "response.incomplete": "incomplete", "response.failed": "failed"}
# Finish reasons that mean the server gave up partway: vLLM's and SGLang's, GLM's, and DeepSeek's.
_ABORTS = frozenset({"abort", "aborted", "cancelled", "error", "network_error", "insufficient_system_resource"})


class ErrorBody(Struct):
    message: str | None = None
    code: str | int | None = None
    param: str | None = None
    type: str | None = None


class MayFail(Struct, kw_only=True):
    """Anything that may carry an error, nested or flat."""

    error: ErrorBody | str | None = None
    error_message: str | None = None
    message: Any = None
    code: str | int | None = None
    param: str | None = None

    @property
    def failure(self) -> ErrorBody | None:
        if isinstance(self.error, ErrorBody):
            return self.error
        message = self.error or self.error_message or self.message
        return ErrorBody(message, self.code, self.param) if message and isinstance(message, str) else None


def _abort(reason: str) -> ErrorBody:
    return ErrorBody(f"The model's server stopped partway through the answer ({reason}).", "upstream_aborted")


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
    total_tokens: float | None = None

    def counted(self) -> Usage:
        """Empty if a count cannot be true."""
        read = self.input_tokens_details or self.prompt_tokens_details
        written = self.output_tokens_details or self.completion_tokens_details
        output = self.output_tokens or self.completion_tokens or 0
        prompt = self.input_tokens or self.prompt_tokens or max((self.total_tokens or 0) - output, 0)
        cached, reasoning = (read and read.cached_tokens) or 0, (written and written.reasoning_tokens) or 0
        counts = (prompt, min(cached, prompt), output, reasoning)
        return Usage(*map(int, counts)) if min(counts) >= 0 and max(counts) <= MAX_TOKENS else Usage()


class _Part(Struct):
    text: str | None = None
    refusal: str | None = None
    logprobs: list[Json | None] | None = None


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
    def logprobs(self) -> list[Json | None]:
        parts = self.content if isinstance(self.content, list) else []
        return [entry for part in parts for entry in part.logprobs or ()]


def _joined(parts: list[_Part] | str | None) -> str:
    return parts if isinstance(parts, str) else "".join([part.text or part.refusal or "" for part in parts or ()])


class _IncompleteDetails(Struct):
    reason: str | None = None


class Reply(MayFail):
    status: str | None = None
    output: list[OutputItem] | None = None
    usage: ReplyUsage | None = None
    incomplete_details: _IncompleteDetails | None = None

    @property
    def failure(self) -> ErrorBody | None:
        if reported := super().failure:
            return reported
        if (reason := (self.incomplete_details and self.incomplete_details.reason) or self.status) in _ABORTS:
            return _abort(str(reason))
        is_whole = self.status in ("completed", "incomplete") if self.status else self.output is not None
        return None if is_whole else ErrorBody()

    @property
    def written(self) -> str:
        return "".join([item.text for item in self.output or ()])


class StreamEvent(MayFail):
    type: str = ""
    item_id: str | None = None
    output_index: int | None = None
    delta: Any = None
    text: str | None = None
    arguments: str | None = None
    name: str | None = None
    logprobs: list[Json | None] | None = None
    item: OutputItem | None = None
    response: Reply | None = None

    @property
    def written(self) -> str:
        return self.delta if type(self.delta) is str else ""

    def ending(self) -> Reply | None:
        """The final object, if this event ends the stream."""
        if status := _ENDINGS.get(self.type):
            reply = self.response or Reply()
            is_kept = reply.status in ("incomplete", "failed") or reply.status in _ABORTS
            return reply if is_kept else structs.replace(reply, status=status)
        if self.error or self.error_message or self.type.endswith(("error", "Error")):
            return Reply(status="failed", error=self.failure)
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
    reasoning: Any = None
    tool_calls: list[ChatToolCall] | None = None

    @property
    def trace(self) -> str:
        return self.reasoning_content or (self.reasoning if type(self.reasoning) is str else "")


class _Odds(Struct):
    token: str | None = None
    logprob: float | None = None
    bytes: list[int] | None = None
    top_logprobs: list[_Odds | None] | None = None


def _token_odds(entries: list[_Odds | None] | None) -> list[TokenOdds]:
    return [
        TokenOdds(e.token or "", UNLIKELY if e.logprob is None else e.logprob, e.bytes, _token_odds(e.top_logprobs))
        for e in entries or ()
        if e
    ]


class _ChatLogprobs(Struct):
    content: list[_Odds | None] | None = None

    @property
    def tokens(self) -> list[TokenOdds]:
        return _token_odds(self.content)


class ChatChoice(Struct):
    message: ChatMessage | None = None
    delta: ChatMessage | None = None
    logprobs: _ChatLogprobs | None = None
    finish_reason: str | None = None
    # The stop string or token id that ended it, under vLLM's name and SGLang's.
    stop_reason: Any = None
    matched_stop: Any = None


class ChatReply(MayFail):
    """A whole completion, or one chunk of a stream."""

    choices: list[ChatChoice] | None = None
    usage: ReplyUsage | None = None

    @property
    def finish_reason(self) -> str | None:
        return self.choices[0].finish_reason if self.choices else None

    @property
    def failure(self) -> ErrorBody | None:
        reason = self.finish_reason
        return super().failure or (_abort(reason) if reason and reason.lower() in _ABORTS else None)

    @property
    def written(self) -> str:
        if not (self.choices and (said := self.choices[0].delta or self.choices[0].message)):
            return ""
        text = (said.content or "") + said.trace
        for call in said.tool_calls or ():
            text += f"{call.function.name or ''}{call.function.arguments or ''}" if call.function else ""
        return text

    def ending(self) -> ChatReply | None:
        """This chunk, unless it is only a piece of the answer."""
        is_piece = self.choices and not (self.usage or self.error or self.choices[0].finish_reason)
        return None if is_piece else self


CHAT_REPLY = msgspec.json.Decoder(ChatReply)
REPLY = msgspec.json.Decoder(Reply)
STREAM_EVENT = msgspec.json.Decoder(StreamEvent)
