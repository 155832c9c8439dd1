"""The table of probes: each is one tiny call, and what Smriti expects of it."""

from collections.abc import Iterator
from dataclasses import dataclass

from app.config import Tier
from app.doctor import evidence
from app.doctor.corrections import TIERS, Correction, flag, limit, listed
from app.fitting.effort import fit_effort
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json
from app.protocol.usage import Route
from app.upstream.catalog import Model

ROUTES: tuple[Route, ...] = ("chat", "responses")

_CAP = 16
_STREAM_CAP = 256
_JSON_CAP = 1024  # the answer is read, and it comes after any thinking
_CAP_FIELD: dict[Route, str] = {"chat": "max_tokens", "responses": "max_output_tokens"}
_STOP_COUNTS = {4, 5, 16}

_BLACK_SQUARE = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQAAAACCEkxzAAAAD0lEQVR42mNgGAWjgHwAAAJAAAHgTR1EAAAAAElFTkSuQmCC"
)
_ASK = {"role": "user", "content": "Say OK."}
_ANSWER = {"role": "assistant", "content": "OK."}
_RULE = {"role": "system", "content": "Be brief."}
_PICTURE = _ASK | {
    "content": [{"type": "text", "text": "Say OK."}, {"type": "image_url", "image_url": {"url": _BLACK_SQUARE}}]
}
_THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "content": [{"type": "reasoning_text", "text": "Easy."}]}
_FUNCTION = {"name": "get_time", "arguments": "{}"}
_COLOURS = ["red", "green"]  # not what the prompt asks for, so only the schema can bring one out
_COLOUR = {"type": "string", "enum": _COLOURS}
_PAINT = {"type": "object", "properties": {"colour": _COLOUR}, "required": ["colour"], "additionalProperties": False}
_STRICT = {"name": "paint", "parameters": _PAINT, "strict": True}

_STRICT_TOOL: dict[Route, Json] = {
    "chat": {"tools": [{"type": "function", "function": _STRICT}]},
    "responses": {"tools": [{"type": "function", **_STRICT}]},
}
_PROMPT: dict[Route, Json] = {"chat": {"messages": [_ASK]}, "responses": {"input": [_ASK]}}
_PAST_CALL: dict[Route, Json] = {
    "chat": {
        "messages": [
            _ASK,
            {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": _FUNCTION}]},
            {"role": "tool", "tool_call_id": "call_1", "content": "noon"},
        ]
    },
    "responses": {
        "input": [
            _ASK,
            {"type": "function_call", "call_id": "call_1", **_FUNCTION},
            {"type": "function_call_output", "call_id": "call_1", "output": "noon"},
        ]
    },
}
# The features that a model may lack, on the routes where the gateway sends them.
_FEATURES: dict[Route, dict[str, Json]] = {
    "chat": {
        "logprobs": {"logprobs": True, "top_logprobs": 1},
        "top_k": {"top_k": 40},
        "min_p": {"min_p": 0.05},
        "prompt_cache_key": {"prompt_cache_key": "smriti-doctor"},
        "developer_role": {"messages": [_RULE | {"role": "developer"}, _ASK]},
    },
    "responses": {"logprobs": {"include": ["message.output_text.logprobs"], "top_logprobs": 1}},
}


@dataclass(frozen=True)
class Probe:
    route: Route
    name: str
    fields: Json
    expected: bool | None = True
    """None when either result will do."""
    correction: Correction | None = None
    read_answer: evidence.ReadAnswer = evidence.accepted
    read_error: evidence.ReadError = evidence.refusal
    cap: int = _CAP
    gates: tuple[Route, ...] = ()
    """The routes to give up on unless this holds: if a bare call fails, no other refusal can be laid to its field."""

    def body(self, model: Model) -> Json:
        return {"model": model.id, _CAP_FIELD[self.route]: self.cap} | _PROMPT[self.route] | self.fields


def probes_for(model: Model, *, needed: bool) -> list[Probe]:
    """A model that is not needed may well be one that the account has not had provisioned."""
    unlist = flag("withdrawn", when=False) if model.context else None  # a mistyped id needs no entry
    return [
        Probe(
            "chat",
            "served to this account",
            {},
            needed or None,
            unlist,
            read_error=evidence.model_refusal,
            gates=ROUTES,
        ),
        *_route_probes(model, "chat"),
        *_stop_probes(model),
        *_json_probes(model),
        Probe("chat", "image input", {"messages": [_PICTURE]}, "image" in model.media, listed("media", "image")),
        Probe(
            "chat",
            "late system message",
            {"messages": [_ASK, _ANSWER, _RULE, _ASK]},
            not model.system_first,
            flag("system_first", when=False),
        ),
        Probe("chat", "min_tokens", {"min_tokens": 1}, expected=None),
        Probe(
            "chat",
            "stream carries usage",
            {"stream": True, "stream_options": {"include_usage": True}},
            read_answer=evidence.carried_usage,
        ),
        Probe("responses", "served on this route", {}, read_error=evidence.route_refusal, gates=("responses",)),
        *_route_probes(model, "responses"),
        Probe(
            "responses",
            "replayed reasoning",
            {"input": [_ASK, _THOUGHT, _ANSWER, _ASK]},
            model.replay_reasoning,
            flag("replay_reasoning"),
        ),
        Probe("responses", "stream understood", {"stream": True}, read_answer=evidence.assembled, cap=_STREAM_CAP),
    ]


def stand_in_probe(model: Model) -> Probe:
    """The call that a request with no effort of its own becomes."""
    thinking = fit_effort(None, model, "chat", "reasoning_effort", Adjustments())
    return Probe(
        "chat",
        f"stands in, with effort {model.effort or model.default_effort}",
        {"reasoning_effort": thinking.tier} if thinking.tier else {},
        read_answer=evidence.accepted if thinking.active else evidence.did_not_think,
    )


def _route_probes(model: Model, route: Route) -> Iterator[Probe]:
    rules = model.rules(route)
    never_thinks = model.default_effort == "none" and not rules.efforts  # Sarvam may take an effort and ignore it
    for tier in TIERS:
        yield Probe(
            route,
            f"effort {tier}",
            {"reasoning_effort": tier} if route == "chat" else {"reasoning": {"effort": tier}},
            None if never_thinks else tier in rules.efforts,
            listed(f"{route}.efforts", tier),
            read_answer=evidence.did_not_think if tier == "none" else evidence.accepted,
        )
    for feature, fields in _FEATURES[route].items():
        yield Probe(route, feature, fields, feature not in rules.lacks, listed(f"{route}.lacks", feature, when=False))
    yield Probe(route, "strict function", _STRICT_TOOL[route])
    yield Probe(route, "past calls without tools", _PAST_CALL[route])
    if model.context:
        # The prompt and the cap share the window, so a short prompt is enough to overflow it.
        fields = {_CAP_FIELD[route]: model.context, "stream": True}
        yield Probe(route, "overflow recognised", fields, read_answer=evidence.hang_up, read_error=evidence.overflow)


def _json_probes(model: Model) -> Iterator[Probe]:
    least = fit_effort("none", model, "chat", "reasoning_effort", Adjustments(strict=False)).tier
    fields = _constrained(_COLOUR, least)  # as the gateway sends a choice among strings
    yield Probe("chat", "string enum obeyed", fields, read_answer=evidence.answered(*_COLOURS), cap=_JSON_CAP)
    thinking = [tier for tier in TIERS if tier != "none" and tier in model.chat.efforts]
    if thinking and least == "none":  # the key changes nothing for a model that cannot stop thinking
        yield Probe(
            "chat",
            "JSON while thinking",
            _constrained(_PAINT, thinking[0]),
            model.thinks_with_json,
            flag("thinks_with_json"),
            evidence.answered(*({"colour": colour} for colour in _COLOURS)),
            evidence.inconclusive,
            _JSON_CAP,
        )


def _constrained(schema: Json, tier: Tier | None) -> Json:
    wanted = {"type": "json_schema", "json_schema": {"name": "choice", "schema": schema}}
    return {"response_format": wanted} | ({"reasoning_effort": tier} if tier else {})


def _stop_probes(model: Model) -> Iterator[Probe]:
    most = model.max_stop_strings or max(_STOP_COUNTS)
    for count in sorted({*_STOP_COUNTS, most}):
        fields = {"stop": [f"<stop{number}>" for number in range(count)]}
        yield Probe("chat", f"{count} stop strings", fields, count <= most, limit("max_stop_strings", count))
