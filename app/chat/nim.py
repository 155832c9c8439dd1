"""Stage one: Fireworks' translation of NVIDIA NIM and vLLM fields into its own."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, invalid, present_fields, read_object
from app.protocol.reading.limits import MAX_SCHEMA_BYTES, check_bytes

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
            check_bytes(schema, MAX_SCHEMA_BYTES, "guided_json")
            if isinstance(schema, str):
                schema = read_object(schema.encode(), "`guided_json`", "guided_json")
            return _Derived("guided_json", _schema_format("response", schema))
        if self.guided_grammar is not None:
            return _Derived("guided_grammar", {"type": "grammar", "grammar": self.guided_grammar})
        if self.guided_choice is not None:
            check_bytes(self.guided_choice, MAX_SCHEMA_BYTES, "guided_choice")
            return _Derived("guided_choice", _schema_format("choice", {"type": "string", "enum": self.guided_choice}))
        return None


# The fields that outrank each NIM field.
_OUTRANKED_BY = {
    "chat_template_kwargs": ("reasoning_effort", "thinking"),
    "truncate_prompt_tokens": ("prompt_truncate_len",),
    "guided_json": ("response_format",),
    "guided_grammar": ("response_format", "guided_json"),
    "guided_choice": ("response_format", "guided_json", "guided_grammar"),
}
TRANSLATED = frozenset(_NimFields.__struct_fields__)
_REMOVED = STRIPPED | TRANSLATED


def translate(body: Json, adjustments: Adjustments) -> Translation:
    """Fireworks' own fields always win."""
    fields = present_fields(body, "")
    if fields.get("reasoning_effort") == "auto":
        del fields["reasoning_effort"]
    if not (sent := sorted(name for name in _REMOVED if name in fields)):
        return Translation(fields, {})

    lenient = adjustments.lenient()  # Fireworks lost these too, so strict mode takes them
    in_force = {}
    for name in sent:
        if name in STRIPPED:  # only a regex asked for a different answer
            (adjustments if name == "guided_regex" else lenient).field(name, "dropped")
        elif any(rival in fields for rival in _OUTRANKED_BY[name]):
            lenient.field(name, "ignored")
        else:
            in_force[name] = fields[name]
    for name in sent:
        del fields[name]
    derived = _derived(convert(in_force, _NimFields))
    if kwargs := in_force.get("chat_template_kwargs"):
        lenient.ignore_unknown(kwargs, _TemplateKwargs.__struct_fields__, "chat_template_kwargs")
    fields |= {name: value for name, (_, value) in derived.items() if value is not None}
    return Translation(fields, {name: origin for name, (origin, _) in derived.items()})


def _derived(nim: _NimFields) -> dict[str, _Derived]:
    derived: dict[str, _Derived] = {}
    if nim.truncate_prompt_tokens not in (None, -1):  # vLLM's -1 is "the model's window"
        derived["prompt_truncate_len"] = _Derived("truncate_prompt_tokens", nim.truncate_prompt_tokens)
    # Switching thinking on gives no effort: as on Fireworks, it means the model's default.
    if (kwargs := nim.chat_template_kwargs) and (
        kwargs.effort() is not None or kwargs.enable_thinking or kwargs.thinking
    ):
        derived["reasoning_effort"] = _Derived("chat_template_kwargs", kwargs.effort())
    if response_format := nim.response_format():
        derived["response_format"] = response_format
    return derived


def _schema_format(name: str, schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}
