"""The options of a Messages request, and the chat fields that mean the same."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, invalid
from app.protocol.reading.limits import MAX_INPUT_ITEMS
from app.protocol.request import Count, ModelName

SENT_AS = {"stop": "stop_sequences", "user": "metadata.user_id", "response_format": "output_config.format"}
"""The Messages name of each chat field that has another."""

_HONOURED_ANYWAY = ("type", "cache_control")  # Sarvam caches every prefix, unasked


class Thinking(Struct):
    type: str
    budget_tokens: Annotated[int, Meta(ge=1024)] | None = None
    display: str | None = None


class _Format(Struct):
    type: Literal["json_schema"]
    schema: Json


class _OutputConfig(Struct):
    effort: str | None = None
    format: _Format | None = None


class _Metadata(Struct):
    user_id: str | None = None


class ToolChoice(Struct):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class _Turns(Struct):
    value: Annotated[int, Meta(ge=1)]


class _Edit(Struct):
    type: str
    keep: Any = None


class _ContextManagement(Struct):
    edits: list[_Edit] = []


class MessagesRequest(Struct):
    model: ModelName
    messages: Annotated[list[Any], Meta(min_length=1, max_length=MAX_INPUT_ITEMS)]
    max_tokens: Count | None = None
    system: str | list[Any] = ""
    stream: bool = False
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    stop_sequences: list[str] = []
    tools: list[Any] = []
    tool_choice: ToolChoice = field(default_factory=ToolChoice)
    thinking: Thinking | None = None
    output_config: _OutputConfig = field(default_factory=_OutputConfig)
    output_format: _Format | None = None
    context_management: _ContextManagement | None = None
    metadata: _Metadata = field(default_factory=_Metadata)
    service_tier: str | None = None

    @property
    def shows_thinking(self) -> bool:
        return bool(self.thinking and self.thinking.type != "disabled" and self.thinking.display != "omitted")

    @property
    def effort_param(self) -> str:
        return "output_config.effort" if self.output_config.effort else "thinking"

    def chat_options(self, adjustments: Adjustments) -> Json:
        wanted = self.output_config.format or self.output_format
        if self.output_format not in (None, wanted):
            adjustments.field("output_format", "ignored")
        return {
            "model": self.model,
            "max_tokens": self.max_tokens,
            "stream": self.stream,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "top_k": self.top_k,
            "stop": self.stop_sequences,
            "reasoning_effort": self._effort(adjustments),
            "response_format": wanted and {"type": "json_schema", "schema": wanted.schema},
            "user": self.metadata.user_id,
            "service_tier": None if self.service_tier == "standard_only" else self.service_tier,
        }

    def thinking_to_keep(self, adjustments: Adjustments) -> int | Literal["all", "interleaved"]:
        """A number counts the newest assistant turns whose thinking is sent again."""
        kept: int | Literal["all", "interleaved"] = "all"
        for index, edit in enumerate(self.context_management.edits if self.context_management else ()):
            path = f"context_management.edits[{index}]"
            if not edit.type.startswith("clear_thinking_"):
                adjustments.field(path, "ignored")
            elif edit.keep in ("all", "interleaved"):
                kept = edit.keep
            elif edit.keep in (None, "none", {"type": "all"}):
                kept = 1 if edit.keep is None else 0 if edit.keep == "none" else "all"
            else:
                kept = convert(edit.keep, _Turns, f"{path}.keep").value
        return kept

    def _effort(self, adjustments: Adjustments) -> str | int:
        """As on Anthropic's own API, a request that asks for no thinking gets none."""
        thinking, effort = self.thinking, self.output_config.effort
        if thinking is None:
            return effort or "none"
        if thinking.type == "enabled" and thinking.budget_tokens is None:
            raise invalid("thinking.budget_tokens", "this field is required")
        is_off = thinking.type == "disabled"
        # Fireworks settled these pairs in the same way, so strict mode takes them.
        if thinking.budget_tokens and (effort or is_off):
            adjustments.lenient().field("thinking.budget_tokens", "ignored")
        if effort and is_off:
            adjustments.lenient().field("output_config.effort", "ignored")
        return "none" if is_off else effort or thinking.budget_tokens or "adaptive"


def read[S: Struct](value: object, shape: type[S], path: str, adjustments: Adjustments) -> S:
    """Fields that `shape` and its inner objects lack are ignored and reported."""
    parsed = adjustments.read(value, shape, path, also=_HONOURED_ANYWAY)
    _report_inner_unknowns(value, parsed, path, adjustments)
    return parsed


def _report_inner_unknowns(value: Any, parsed: Struct, path: str, adjustments: Adjustments) -> None:
    for name in value:
        if name not in parsed.__struct_fields__:
            continue
        sent, taken = value[name], getattr(parsed, name)
        is_edits = type(parsed) is _ContextManagement and sent
        for member, inner in zip(sent, taken, strict=True) if is_edits else [(sent, taken)]:
            if member and isinstance(inner, Struct):
                place = f"{path}.{name}".removeprefix(".")
                adjustments.ignore_unknown(member, inner.__struct_fields__, place)
                _report_inner_unknowns(member, inner, place, adjustments)
