"""Stage two: what each Fireworks field becomes at Sarvam."""

import pytest

from app.simulator import Fault, Raw, Reply
from tests.support.talk import HI, IMAGE, MODEL, VISION_MODEL, WEATHER, adjusted

ALLOWANCE = 16_384
FUNCTION = {name: value for name, value in WEATHER.items() if name != "type"}
TOOLS = {"tools": [{"type": "function", "function": FUNCTION}]}
FORCED = {"type": "function", "function": {"name": "weather"}}
SCHEMA = {"type": "object"}
PICTURE = {"type": "image_url", "image_url": {"url": IMAGE}}
NOTED = {"role": "assistant", "content": "Noted."}
NO_THINKING = {"reasoning_effort": "none", "max_tokens": 2048}
CONSTRAINED = NO_THINKING | {
    "response_format": {"type": "json_schema", "json_schema": {"name": "response", "schema": SCHEMA}}
}
PASSED_ON = {
    "max_tokens": 50,
    "temperature": 0,
    "top_p": 0.5,
    "top_k": 40,
    "frequency_penalty": 1,
    "presence_penalty": -1,
    "repetition_penalty": 1.1,
    "seed": 7,
    "stop": ["END"],
    "user": "asha",
    "prompt_cache_key": "k",
    "logprobs": True,
    "top_logprobs": 2,
    "reasoning_effort": "medium",
    "parallel_tool_calls": False,
    "response_format": {"type": "json_object"},
} | TOOLS
NEUTRAL = {"top_k": 0, "min_p": 0, "typical_p": 1, "echo": False, "logit_bias": {}, "service_tier": "auto", "n": 1}


@pytest.mark.parametrize(
    ("sent", "upstream", "note"),
    [
        ({}, {}, ""),
        (PASSED_ON, PASSED_ON, ""),
        (NEUTRAL | {"stop": [], "tools": [], "logprobs": False, "anything": None}, {}, ""),
        ({"max_completion_tokens": 50}, {"max_tokens": 50}, ""),
        ({"stop": "END"}, {"stop": ["END"]}, ""),
        ({"reasoning_effort": False}, NO_THINKING, ""),
        ({"reasoning_effort": 512}, {"reasoning_effort": "low"}, "reasoning_effort=low"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, NO_THINKING, ""),
        ({"chat_template_kwargs": {"reasoning_budget": 512}}, {"reasoning_effort": "low"}, "chat_template_kwargs=low"),
        ({"thinking": {"type": "disabled"}}, NO_THINKING, ""),
        ({"thinking": {"type": "enabled"}}, {"reasoning_effort": "medium"}, ""),
        ({"thinking": {"type": "enabled", "budget_tokens": 20_000}}, {"reasoning_effort": "high"}, "thinking=high"),
        ({"thinking": {"type": "adaptive"}}, {}, ""),
        (TOOLS | {"tool_choice": {"type": "function"}}, TOOLS | {"tool_choice": "required"}, ""),
        (TOOLS | {"tool_choice": "any"}, TOOLS | {"tool_choice": "required"}, ""),
        (TOOLS | {"tool_choice": {"type": "function", "name": "weather"}}, TOOLS | {"tool_choice": FORCED}, ""),
        ({"functions": [FUNCTION], "function_call": {"name": "weather"}}, TOOLS | {"tool_choice": FORCED}, ""),
        ({"response_format": {"type": "json_object", "schema": SCHEMA}}, CONSTRAINED, ""),
        ({"response_format": {"type": "json_object", "schema": '{"type": "object"}'}}, CONSTRAINED, ""),
        ({"response_format": {"type": "json_schema", "json_schema": SCHEMA}}, CONSTRAINED, ""),
        ({"guided_json": SCHEMA}, CONSTRAINED, ""),
        (
            {"guided_json": SCHEMA, "reasoning_effort": "low"},
            CONSTRAINED | {"reasoning_effort": "low", "max_tokens": 2048 + ALLOWANCE},
            "",
        ),
        ({"logprobs": 0}, {"logprobs": True, "top_logprobs": 0}, ""),
        ({"top_logprobs": 3}, {}, "top_logprobs=dropped"),
        ({"min_p": 0.1}, {}, "min_p=dropped"),
        ({"repetition_penalty": 0}, {}, "repetition_penalty=dropped"),
        ({"store": False}, {}, ""),
        ({"safety_identifier": "asha"}, {"user": "asha"}, ""),
        ({"prompt_cache_max_len": 0}, {}, "prompt_cache_max_len=ignored"),
        ({"raw_output": True}, {}, "raw_output=dropped"),
        ({"bad_words": ["x"]}, {}, "bad_words=dropped"),
        ({"stop_token_ids": [2]}, {}, "stop_token_ids=dropped"),
        ({"messages": [HI[0] | {"name": "asha"}]}, {}, "messages.name=ignored"),
        (
            {
                "messages": [
                    HI[0] | {"content": [{"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}}]}
                ]
            },
            {},
            "messages.content.cache_control=ignored",
        ),
        ({"max_tokens": 50, "max_completion_tokens": 50}, {"max_tokens": 50}, ""),
        ({"thinking": {"type": "enabled"}, "reasoning_effort": "low"}, {"reasoning_effort": "low"}, ""),
        ({"thinking": {"type": "disabled"}, "reasoning_effort": "low"}, NO_THINKING, "reasoning_effort=ignored"),
        (
            {"thinking": {"type": "enabled", "budget_tokens": 20_000}, "reasoning_effort": "low"},
            {"reasoning_effort": "low"},
            "thinking=ignored",
        ),
        ({"tools": TOOLS["tools"] * 2}, TOOLS, "tools=deduplicated"),
        ({"tools": [*TOOLS["tools"], {"type": "web_search"}]}, TOOLS, "tools.web_search=dropped"),
        ({"guided_json": "{oops", "response_format": {"type": "text"}}, {}, "guided_json=ignored"),
        ({"chat_template_kwargs": 7, "reasoning_effort": "none"}, NO_THINKING, "chat_template_kwargs=ignored"),
        ({"chat_template_kwargs": {"enable_thinking": True}}, {}, ""),
        (
            {"model": "gemma4", "chat_template_kwargs": {"enable_thinking": True}},
            {"model": "gemma4", "max_tokens": 2048},
            "chat_template_kwargs.enable_thinking=ignored",
        ),
        ({"typical_p": 0.5}, {}, "typical_p=dropped"),
        ({"service_tier": "priority"}, {}, "service_tier=dropped"),
        ({"model": MODEL, "top_k": 40}, {"model": "glm5.3"}, "top_k=dropped"),
        (
            {"model": "gemma4", "prompt_cache_key": "k"},
            {"model": "gemma4", "max_tokens": 2048},
            "prompt_cache_key=dropped",
        ),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_field_is_honoured_or_adjusted(chat, sarvam, sent, upstream, note):
    reply = chat(**sent)
    plain = {"model": "deepseekv4.1-flash-1017", "messages": HI, "max_tokens": 2048 + ALLOWANCE}

    assert (reply.status_code, adjusted(reply)) == (200, [note])
    assert [call.body for call in sarvam.calls] == [plain | upstream]


def user(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


@pytest.mark.parametrize(
    ("sent", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "messages"),
        ({"messages": [{"role": "tool", "content": "x", "tool_call_id": "c"}]}, "messages"),
        (user({"type": "text"}), "messages[0].content[0].text"),
        (user(PICTURE) | {"model": MODEL}, "messages[0].content[0]"),
        (user({"type": "video_url", "video_url": {"url": "clip.mp4"}}), "messages[0].content[0].video_url.url"),
        ({"max_tokens": 5, "max_completion_tokens": 6}, "max_completion_tokens"),
        ({"max_completion_tokens": 2**21, "context_length_exceeded_behavior": "error"}, "max_completion_tokens"),
        ({"thinking": {"type": "enabled", "budget_tokens": 5}}, "thinking.budget_tokens"),
        ({"n": 129}, "n"),
        ({"logit_bias": {"42": -100}}, "logit_bias"),
        ({"echo": True}, "echo"),
        ({"return_token_ids": True}, "return_token_ids"),
        ({"prompt_token_ids": [1]}, "prompt_token_ids"),
        ({"safe_tokenization": True}, "safe_tokenization"),
        ({"model": MODEL, "messages": [*user(PICTURE)["messages"], NOTED]}, "messages[0].content[0]"),
        ({"tools": [WEATHER, WEATHER | {"description": "Another"}]}, "tools[1].name"),
        ({"model": MODEL, "logprobs": True}, "logprobs"),
        ({"model": MODEL, "stop": list("abcde")}, "stop"),
        ({"function_call": {"name": "missing"}}, "function_call"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
        ({"response_format": {"type": "json_object", "schema": "{oops"}}, "response_format.schema"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"name": "x"}}},
            "response_format.json_schema.schema",
        ),
        ({"guided_grammar": "root ::= missing"}, "guided_grammar"),
        ({"response_format": {"type": "grammar"}}, "response_format.grammar"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_field_that_cannot_work_is_refused_by_name(chat, sarvam, sent, param):
    reply = chat(**sent)

    assert (reply.status_code, reply.json()["error"]["param"], sarvam.calls) == (400, param, [])


@pytest.mark.parametrize(
    ("sent", "blamed", "param"),
    [
        ({"guided_json": SCHEMA}, "response_format.json_schema.schema", "guided_json"),
        ({"functions": [FUNCTION]}, "tools[0]", "functions"),
        (TOOLS, "tools[0]", "tools[0]"),
    ],
)
def test_a_refusal_by_sarvam_names_the_field_that_was_sent(chat, sarvam, sent, blamed, param):
    sarvam.script(Raw({"error": {"message": "No.", "param": blamed}}, 400))

    assert chat(**sent).json()["error"]["param"] == param


def test_min_tokens_is_sent_and_dropped_if_sarvam_refuses_it(chat, sarvam):
    assert adjusted(chat(min_tokens=5)) == ["min_tokens=dropped"]
    assert [call.body.get("min_tokens") for call in sarvam.calls] == [5, None]


def test_strict_mode_refuses_an_effort_that_was_sent_but_not_one_that_a_schema_implies(own_gateway, sarvam):
    sarvam.script(Reply('"yes"', reasoning="think " * 100))
    body = {"model": MODEL, "messages": HI, "guided_choice": ["yes", "no"], "max_tokens": 5}
    with own_gateway(SMRITI_STRICT=1).http() as http:
        refused = http.post("/chat/completions", json=body | {"chat_template_kwargs": {"enable_thinking": False}})
        reply = http.post("/chat/completions", json=body)

    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "chat_template_kwargs")
    assert reply.json()["choices"][0]["message"] == {"role": "assistant", "content": '"yes"'}
    assert adjusted(reply) == ["reasoning_effort=low", f"max_tokens={5 + ALLOWANCE}"]


def call_of(arguments, call_id="c1"):
    return {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": arguments}}


CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "See"}, PICTURE]},
    {"role": "assistant", "content": "A map.", "reasoning_content": "early"},
    {"role": "user", "content": "Weather there?"},
    {"role": "assistant", "content": "", "reasoning_content": "late", "tool_calls": [call_of('{"city":"Goa"}')]},
    {"role": "tool", "tool_call_id": "c1", "content": "wet"},
]


def test_an_ordinary_conversation_reaches_sarvam_unchanged(chat, sarvam):
    chat(messages=CONVERSATION)

    assert sarvam.calls[-1].body["messages"] == CONVERSATION


@pytest.mark.parametrize(
    ("mode", "kept"), [("disabled", []), ("interleaved", ["late"]), ("preserved", ["early", "late"])]
)
def test_reasoning_history_chooses_the_traces_that_are_sent(chat, sarvam, mode, kept):
    chat(messages=CONVERSATION, reasoning_history=mode)

    assert [m["reasoning_content"] for m in sarvam.calls[-1].body["messages"] if "reasoning_content" in m] == kept


def test_looser_forms_of_calls_become_the_plain_one(chat, sarvam):
    chat(
        messages=[
            HI[0] | {"name": "asha"},
            {"role": "assistant", "content": None, "refusal": None, "tool_calls": [call_of({"a": 1}) | {"index": 0}]},
            {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": "hot"}]},
            {"role": "assistant", "function_call": {"name": "weather", "arguments": '{"cut'}},
            {"role": "function", "name": "weather", "content": ""},
        ]
    )

    assert sarvam.calls[-1].body["messages"][1:] == [
        {"role": "assistant", "content": "", "tool_calls": [call_of('{"a":1}')]},
        {"role": "tool", "tool_call_id": "c1", "content": "hot"},
        {"role": "assistant", "content": "", "tool_calls": [call_of("{}", "call_weather")]},
        {"role": "tool", "tool_call_id": "call_weather", "content": "(no output)"},
    ]


@pytest.mark.parametrize(
    ("model", "roles", "note"),
    [(VISION_MODEL, ["tool", "user"], "history=tool-media-moved"), (MODEL, ["tool"], "history=image-omitted")],
)
def test_an_image_from_a_tool_is_moved_or_left_out(chat, sarvam, model, roles, note):
    result = {"role": "tool", "tool_call_id": "c1", "content": [PICTURE]}
    reply = chat(model=model, messages=[*HI, {"role": "assistant", "tool_calls": [call_of("{}")]}, result])
    sent = sarvam.calls[-1].body["messages"][2:]

    assert (reply.status_code, adjusted(reply), [message["role"] for message in sent]) == (200, [note], roles)
    assert (IMAGE in str(sent[0]), IMAGE in str(sent[1:])) == (False, model == VISION_MODEL)


@pytest.mark.parametrize(
    ("model", "roles"), [("qwen38-27b", "system user assistant user"), (MODEL, "user assistant developer user")]
)
def test_a_late_developer_message_moves_only_for_a_model_that_needs_it(chat, sarvam, model, roles):
    chat(model=model, messages=[*HI, NOTED, {"role": "developer", "content": "Be brief."}, *HI])

    assert [message["role"] for message in sarvam.calls[-1].body["messages"]] == roles.split()


def exchange(text):
    return [
        {"role": "user", "content": text},
        {"role": "assistant", "content": "", "tool_calls": [call_of("{}")]},
        {"role": "tool", "tool_call_id": "c1", "content": text},
        {"role": "assistant", "content": "ok"},
    ]


@pytest.mark.parametrize(
    ("word", "limit", "kept"), [("word ", 1, 0), ("word ", 1000, 3), ("சொல் ", 1000, 1), ("word ", 9999, 5)]
)
def test_truncation_drops_whole_oldest_turns_and_counts_indic_text_higher(chat, sarvam, word, limit, kept):
    system, turns = [{"role": "system", "content": "Be brief."}], [exchange(f"{n} {word * 100}") for n in range(5)]
    reply = chat(messages=system + [m for turn in turns for m in turn] + HI, truncate_prompt_tokens=limit)

    assert sarvam.calls[-1].body["messages"] == system + [m for turn in turns[5 - kept :] for m in turn] + HI
    assert ("history=oldest-turns-dropped" in adjusted(reply)) == (kept < 5)
    assert ("history=over-prompt-truncate-len" in adjusted(reply)) == (limit == 1)


def test_a_cap_beyond_the_window_is_lowered_to_what_sarvam_counts(chat, sarvam):
    reply = chat(max_tokens=5_000_000, messages=[{"role": "user", "content": "नमस्ते " * 1000}])

    assert 1_047_000 < sarvam.calls[-1].body["max_tokens"] <= 1_047_576
    assert (reply.status_code, adjusted(reply)) == (200, [f"max_tokens={sarvam.calls[-1].body['max_tokens']}"])


def test_sarvams_overflow_lowers_the_cap_unless_the_client_wants_the_error(chat, sarvam, stream):
    sarvam.windows = {"deepseekv4.1-flash-1017": 300}
    long = {"messages": [{"role": "user", "content": "word " * 200}], "max_tokens": 250, "stream": stream}

    assert chat(**long).status_code == 200
    assert 90 < sarvam.calls[-1].body["max_tokens"] <= 100
    for refused in (chat(**long, context_length_exceeded_behavior="error"), chat(messages=long["messages"] * 2)):
        assert (refused.status_code, refused.json()["error"]["code"]) == (400, "context_length_exceeded")
        assert "prompt is too long" in refused.json()["error"]["message"]


def test_an_overflow_with_no_numbers_is_tried_a_bounded_number_of_times(chat, sarvam):
    sarvam.default = Fault(400, "Over the context window.")

    assert chat(max_tokens=100_000).status_code == 400
    assert [call.body["max_tokens"] for call in sarvam.calls] == [100_000, 25_000, 6250, 1562, 390, 97]
