"""Stage one: Fireworks' translation of NVIDIA NIM and vLLM fields into its own."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, invalid, read_object

STRIPPED = frozenset(
    {
        "guided_regex",
        "guided_decoding_backend",
        "stop_token_ids",
        "include_stop_str_in_output",
        "skip_special_tokens",
        "spaces_between_special_tokens",
        "best_of",
        "use_beam_search",
        "add_generation_prompt",
        "continue_final_message",
        "add_special_tokens",
        "detokenize",
        "allowed_token_ids",
        "bad_words",
        "include_reasoning",
        "nvext",
    }
)


class Translation(NamedTuple):
    fields: Json
    """A Fireworks request, without nulls."""
    origins: dict[str, str]
    """The NIM field behind each one that was derived. Errors and adjustments name that, as it is what was sent."""


class _Derived(NamedTuple):
    origin: str
    value: object


class _TemplateKwargs(Struct):
    enable_thinking: bool | None = None
    thinking: bool | None = None
    reasoning_budget: int | None = None
    low_effort: bool | None = None

    def effort(self) -> str | int | None:
        if self.enable_thinking is False or self.thinking is False:
            return "none"
        if self.reasoning_budget is not None and self.reasoning_budget >= 0:  # NIM's -1 is "no limit"
            return self.reasoning_budget
        return "low" if self.low_effort else None


class _NimFields(Struct):
    chat_template_kwargs: _TemplateKwargs | None = None
    truncate_prompt_tokens: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None
    guided_json: Json | str | None = None
    guided_grammar: str | None = None
    guided_choice: Annotated[list[str], Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        if self.truncate_prompt_tokens == 0:
            raise invalid("truncate_prompt_tokens", "expected at least 1, or -1")

    def response_format(self) -> _Derived | None:
        if (schema := self.guided_json) is not None:
            if isinstance(schema, str):
                schema = read_object(schema.encode(), "`guided_json`", "guided_json")
            return _Derived("guided_json", _schema_format("response", schema))
        if self.guided_grammar is not None:
            return _Derived("guided_grammar", {"type": "grammar", "grammar": self.guided_grammar})
        if self.guided_choice is not None:
            return _Derived("guided_choice", _schema_format("choice", {"type": "string", "enum": self.guided_choice}))
        return None


TRANSLATED = frozenset(_NimFields.__struct_fields__)
_REMOVED = STRIPPED | TRANSLATED


def translate(body: Json, adjustments: Adjustments) -> Translation:
    """Fireworks' own fields always win."""
    fields = {name: value for name, value in body.items() if value is not None and name not in _REMOVED}
    if fields.get("reasoning_effort") == "auto":
        del fields["reasoning_effort"]
    if _REMOVED.isdisjoint(body):
        return Translation(fields, {})

    if body.get("guided_regex") is not None:  # the one stripped field that asked for a different answer
        adjustments.field("guided_regex", "dropped")
    nim = convert(body, _NimFields)
    derived: dict[str, _Derived] = {}
    if nim.truncate_prompt_tokens != -1:  # vLLM's "the model's window"
        derived["prompt_truncate_len"] = _Derived("truncate_prompt_tokens", nim.truncate_prompt_tokens)
    if nim.chat_template_kwargs and "thinking" not in fields:
        derived["reasoning_effort"] = _Derived("chat_template_kwargs", nim.chat_template_kwargs.effort())
    if "response_format" not in fields and (response_format := nim.response_format()):
        derived["response_format"] = response_format
    origins = {}
    for name, (origin, value) in derived.items():
        if value is not None and name not in fields:
            fields[name], origins[name] = value, origin
    return Translation(fields, origins)


def _schema_format(name: str, schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}
