"""Any valid Fireworks or NIM request is accepted by the strict simulator, or refused here with the field's name."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from app.chat import nim
from app.chat.request import DROPPED, REFUSED, ChatRequest
from app.config import Config
from app.simulator import Reply
from app.upstream.catalog import Catalog
from tests.support.talk import IMAGE

MODELS = [name for name, model in Catalog(Config()).models.items() if not model.withdrawn]
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}}
FUNCTION = {"name": "f", "description": "", "parameters": SCHEMA}
GRAMMARS = ['root ::= "yes" | "no"', "root ::= [a-z]+"]

one_of = st.sampled_from
text = st.text(st.characters(codec="utf-8"), max_size=10)
flag, unit, penalty = st.booleans(), st.floats(0, 1), st.floats(-2, 2)
media = one_of(
    [
        {"type": "image_url", "image_url": {"url": IMAGE, "detail": "original"}},
        {"type": "video_url", "video_url": {"url": "data:video/mp4;base64,AAAA", "max_frames": 4}},
    ]
)
text_parts = st.lists(st.fixed_dictionaries({"type": st.just("text"), "text": text}), max_size=2)
arguments = one_of(['{"a": "b"}', {"a": "b"}, "", '{"cut'])


@st.composite
def exchanges(draw):
    """A question, with perhaps a system message, and then calls of which any number were answered."""
    call_ids = draw(st.lists(one_of(["c1", "c2"]), max_size=2))
    calls = [
        {"id": id_, "type": "function", "function": {"name": "f", "arguments": draw(arguments)}} for id_ in call_ids
    ]
    return [
        *(
            {"role": role, "content": draw(text)}
            for role in draw(st.lists(one_of(["system", "developer"]), max_size=1))
        ),
        {"role": "user", "content": draw(st.one_of(text, text, text_parts, st.lists(media, max_size=1)))},
        {"role": "assistant", "content": draw(st.none() | text), "reasoning_content": draw(text), "tool_calls": calls},
        *(
            {"role": "tool", "tool_call_id": id_, "content": draw(text | text_parts | st.lists(media, max_size=1))}
            for id_ in call_ids[: draw(st.integers(0, 2))]
        ),
    ]


FIELDS = {
    "max_tokens": st.integers(1, 30_000),  # one past the window is put to Sarvam on purpose
    "max_completion_tokens": st.integers(1, 5000),
    "min_tokens": st.integers(0, 10),
    "context_length_exceeded_behavior": one_of(["truncate", "error"]),
    "prompt_truncate_len": st.integers(1, 100),
    "truncate_prompt_tokens": st.integers(1, 100),
    "temperature": st.floats(0, 2),
    "top_k": st.integers(0, 100),
    "repetition_penalty": st.floats(0, 2),
    "seed": st.integers(-(2**63), 2**63 - 1),
    "n": st.integers(1, 3),
    "stop": text | st.lists(text, max_size=6),
    "stream_options": st.fixed_dictionaries({"include_usage": flag}),
    "logprobs": flag | st.integers(0, 5),
    "top_logprobs": st.integers(0, 5),
    "tools": st.just([{"type": "function", "function": FUNCTION | {"strict": True}}]),
    "tool_choice": one_of(["auto", "none", "any", "required", {"type": "function", "name": "f"}]),
    "functions": st.just([FUNCTION]),
    "function_call": one_of(["auto", "none", {"name": "f"}]),
    "response_format": one_of(
        [
            {"type": "text"},
            {"type": "json_object"},
            {"type": "json_object", "schema": SCHEMA},
            {"type": "json_schema", "json_schema": {"name": "a name", "schema": SCHEMA, "strict": True}},
            *({"type": "grammar", "grammar": source} for source in GRAMMARS),
        ]
    ),
    "reasoning_effort": one_of(
        ["none", "low", "medium", "high", "xhigh", "max", "adaptive", "auto", True, False, 7000]
    ),
    "thinking": one_of([{"type": "disabled"}, {"type": "enabled", "budget_tokens": 1024, "keep": "all"}]),
    "reasoning_history": one_of(["disabled", "interleaved", "preserved"]),
    "chat_template_kwargs": st.dictionaries(one_of(["enable_thinking", "thinking", "low_effort", "other"]), flag),
    "guided_json": one_of([SCHEMA, '{"type": "object"}']),
    "guided_grammar": one_of(GRAMMARS),
    "guided_choice": st.lists(text, min_size=1, max_size=3),
    **dict.fromkeys(["top_p", "min_p"], unit),
    **dict.fromkeys(["frequency_penalty", "presence_penalty"], penalty),
    **dict.fromkeys(["stream", "store", "perf_metrics_in_response", "parallel_tool_calls"], flag),
    **dict.fromkeys(["prompt_cache_key", "user", "safety_identifier"], text),
}
SET_ASIDE = sorted({*DROPPED, *REFUSED, *nim.STRIPPED})


@st.composite
def requests(draw):
    names = draw(st.lists(one_of(sorted(FIELDS)), max_size=8, unique=True))
    return {
        "model": draw(one_of(MODELS)),
        "messages": [
            message for exchange in draw(st.lists(exchanges(), min_size=1, max_size=3)) for message in exchange
        ],
        **{name: draw(FIELDS[name]) for name in names},
        **draw(st.dictionaries(one_of(SET_ASIDE), flag, max_size=2)),
    }


def test_every_field_is_drawn():
    assert {"model", "messages", *FIELDS} == {*ChatRequest.__struct_fields__, *nim.TRANSLATED}


def test_sarvam_never_has_to_refuse_what_the_gateway_sends(http, sarvam):
    statuses = Counter()

    @settings(max_examples=250)
    @given(requests())
    def check(body):
        sarvam.reset()
        sarvam.provisioned, sarvam.default = set(MODELS), Reply("yes")
        reply = http.post("/chat/completions", json=body)
        statuses[reply.status_code] += 1

        if reply.status_code == 400:
            assert reply.json()["error"]["param"].partition("[")[0] in body
            assert sarvam.calls == []
        else:
            # `min_tokens` is tried on purpose, since no document says whether Sarvam takes it.
            assert {call.status for call in sarvam.calls if "min_tokens" not in call.body} == {200}
            assert reply.status_code == 200

    check()
    assert statuses[200] > statuses[400] > 0
