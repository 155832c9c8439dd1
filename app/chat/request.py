"""A Fireworks chat request."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, invalid, unsupported
from app.protocol.reading.limits import KIB, MAX_NAME_BYTES, check_bytes
from app.protocol.request import Count, Effort, ModelName, Penalty, Probability, Temperature

MAX_CHOICES = 128

# Fields that Sarvam lacks, each with the values at which it asks for nothing.
DROPPED: dict[str, tuple[object, ...]] = {
    "typical_p": (1,),
    "mirostat_target": (),
    "mirostat_lr": (),
    "sampling_mask": (),
    "ignore_eos": (False,),
    "prediction": (),
    "speculation": (),
    "prompt_cache_isolation_key": (),
    "service_tier": ("auto", "default", "flex"),
    "metadata": ({},),
    "raw_output": (False,),
}
# Without these the answer would be wrong, or less safe than was asked. An empty or false value asks for nothing.
REFUSED = {
    "logit_bias": "Use `response_format` or a grammar to restrict the answer.",
    "echo": "Join the prompt and the answer in your own code.",
    "echo_last": "Join the prompt and the answer in your own code.",
    "prompt_token_ids": "Send the prompt in `messages`.",
    "return_token_ids": "Sarvam does not reveal token ids.",
    "safe_tokenization": "Remove special-token text from untrusted input before you send it.",
}
_SET_ASIDE = frozenset(DROPPED) | frozenset(REFUSED)
_BYTE_LIMITS = {"stop": 64 * KIB} | dict.fromkeys(("user", "safety_identifier", "prompt_cache_key"), MAX_NAME_BYTES)
# Fields that say the same as another, which is the one that Sarvam gets.
_SYNONYMS = {"max_completion_tokens": "max_tokens", "functions": "tools"}


class Thinking(Struct):
    type: Literal["enabled", "disabled", "adaptive"]
    budget_tokens: Annotated[int, Meta(ge=1024)] | None = None
    effort: str | None = None
    keep: Literal["all"] | None = None
    budget_end_str: str | None = None

    def as_effort(self) -> Effort:
        if self.type == "disabled":
            return "none"
        return self.effort or self.budget_tokens or (True if self.type == "enabled" else "adaptive")


class ResponseFormat(Struct):
    type: Literal["text", "json_object", "json_schema", "grammar"]
    schema: Json | str | None = None
    json_schema: Json | str | None = None
    grammar: str | None = None


class StreamOptions(Struct):
    include_usage: bool | None = None


class ChatRequest(Struct):
    model: ModelName
    messages: Annotated[list[Any], Meta(min_length=1)]
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    min_tokens: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    context_length_exceeded_behavior: Literal["truncate", "error"] = "truncate"
    prompt_truncate_len: Count | None = None
    temperature: Temperature | None = None
    top_p: Probability | None = None
    top_k: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None
    min_p: Probability | None = None
    frequency_penalty: Penalty | None = None
    presence_penalty: Penalty | None = None
    repetition_penalty: Annotated[float, Meta(ge=0, le=2)] | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_CHOICES)] = 1
    stop: str | list[str] = []
    stream: bool = False
    stream_options: StreamOptions | None = None
    logprobs: bool | Annotated[int, Meta(ge=0, le=20)] = False
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] | None = None
    perf_metrics_in_response: bool = False
    tools: list[Any] = []
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool = True
    functions: list[Any] = []
    function_call: str | Json | None = None
    response_format: ResponseFormat | None = None
    reasoning_effort: Effort | None = None
    thinking: Thinking | None = None
    reasoning_history: Literal["disabled", "interleaved", "preserved"] = "preserved"
    prompt_cache_key: str | None = None
    user: str | None = None
    safety_identifier: str | None = None
    store: bool | None = None

    def synonyms(self) -> dict[str, str]:
        """Those that were used, by the field that each stands for."""
        used = {twin: name for name, twin in _SYNONYMS.items() if getattr(self, name)}
        return used | {"reasoning_effort": "thinking"} if self.thinking and self.reasoning_effort is None else used

    def effort(self) -> Effort | None:
        return self.thinking.as_effort() if self.thinking and self.reasoning_effort is None else self.reasoning_effort


_KNOWN = _SET_ASIDE.union(ChatRequest.__struct_fields__)
_OBJECTS: dict[str, type[Struct]] = {
    "thinking": Thinking,
    "response_format": ResponseFormat,
    "stream_options": StreamOptions,
}


def read_request(fields: Json, adjustments: Adjustments) -> ChatRequest:
    for name in sorted(_SET_ASIDE & fields.keys()):
        if name in REFUSED and fields[name]:
            raise unsupported(name, "this field", REFUSED[name])
        if name in DROPPED and fields[name] not in DROPPED[name]:
            adjustments.field(name, "dropped")
    request = convert(fields, ChatRequest)
    adjustments.ignore_unknown(fields, _KNOWN)
    for name, shape in _OBJECTS.items():
        if name in fields:
            adjustments.ignore_unknown(fields[name], shape.__struct_fields__, name)
    for name, limit in _BYTE_LIMITS.items():
        check_bytes(fields.get(name), limit, name)
    _reconcile(request, adjustments)
    return request


def report_store(request: ChatRequest, is_recorded: bool, adjustments: Adjustments) -> None:
    """The project's `record_chat` decides what is stored, whatever the request asks."""
    if request.store not in (None, is_recorded):
        adjustments.field("store", "ignored")


def _reconcile(request: ChatRequest, adjustments: Adjustments) -> None:
    """Settles the pairs of fields that speak of one thing."""
    for name, twin in _SYNONYMS.items():
        if (value := getattr(request, name)) and getattr(request, twin) not in (value, None, []):
            raise invalid(name, f"it differs from `{twin}`; send one of them")
    if request.tool_choice and request.function_call not in (None, request.tool_choice):
        adjustments.field("function_call", "ignored")
    if request.user and request.safety_identifier not in (None, request.user):
        adjustments.field("safety_identifier", "ignored")
    request.user = request.user or request.safety_identifier
    if (thinking := request.thinking) and request.reasoning_effort not in (None, thinking.as_effort()):
        if thinking.type == "disabled":
            adjustments.field("reasoning_effort", "ignored")
            request.reasoning_effort = None
        elif thinking.effort or thinking.budget_tokens or request.reasoning_effort in ("none", False):
            adjustments.field("thinking", "ignored")
    elif thinking and thinking.budget_tokens and (thinking.effort or thinking.type == "disabled"):
        adjustments.field("thinking.budget_tokens", "ignored")
