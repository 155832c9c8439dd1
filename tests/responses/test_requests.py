"""Every request field is honoured, adjusted or refused."""

import json

import pytest

from app.simulator import Raw, Reply
from tests.support.talk import IMAGE, MODEL, VISION_MODEL, WEATHER, adjusted, heard, say

HELLO = {"model": MODEL, "input": "hi"}
SCHEMA = {"type": "object", "properties": {"z": {"const": None}, "a": {"type": "string", "default": None}}}
SCHEMA_FORMAT = {"type": "json_schema", "name": "thing", "schema": SCHEMA, "strict": True}


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def test_every_field_is_echoed_and_only_sarvams_own_are_sent(http, sarvam):
    sent_on = {
        "instructions": "Be brief.",
        "max_output_tokens": 500,
        "temperature": 0.2,
        "top_p": 0.9,
        "presence_penalty": 0.5,
        "frequency_penalty": -0.5,
        "text": {"format": SCHEMA_FORMAT},
    }
    kept_here = {
        "store": True,
        "max_tool_calls": 3,
        "truncation": "auto",
        "metadata": {"ticket": "42"},
        "user": "asha",
        "safety_identifier": "s",
        "prompt_cache_key": "k",
        "background": False,
        "top_logprobs": 0,
    }
    extras = {"reasoning": {"effort": "low", "summary": "auto"}, "include": ["reasoning.encrypted_content"]}
    reply = http.post("/responses", json=HELLO | sent_on | kept_here | extras)
    response, upstream = reply.json(), sarvam.calls[-1].body

    assert response.items() >= (sent_on | kept_here | {"reasoning": extras["reasoning"]}).items()
    assert upstream == sent_on | {"model": "glm5.3", "reasoning": {"effort": "low"}, "input": upstream["input"]}
    assert list(upstream["text"]["format"]["schema"]["properties"]) == ["z", "a"]
    assert "x-smriti-adjusted" not in reply.headers
    assert http.get(f"/responses/{response['id']}").content == reply.content


def test_a_response_has_fireworks_keys_in_fireworks_order(http):
    response = http.post("/responses", json=HELLO).json()

    assert " ".join(list(response)[:26]) == (
        "id object created_at status model output previous_response_id usage error incomplete_details instructions "
        "max_output_tokens max_tool_calls parallel_tool_calls reasoning store temperature text tool_choice tools "
        "top_p top_logprobs truncation user background metadata"
    )
    assert type(response["created_at"]) is type(response["completed_at"]) is int
    assert (response["text"], response["tools"], response["metadata"]) == ({"format": {"type": "text"}}, [], {})


@pytest.mark.parametrize(
    ("fields", "note", "upstream"),
    [
        ({"reasoning_effort": "low"}, "reasoning_effort=ignored", {}),
        ({"service_tier": "priority"}, "service_tier=ignored", {}),
        ({"नया\r\nx": 1}, "%E0%A4%A8%E0%A4%AF%E0%A4%BE%0D%0Ax=ignored", {}),
        ({"text": {"verbosity": "low"}}, "text.verbosity=ignored", {}),
        ({"truncation": "sideways"}, "truncation=disabled", {}),
        ({"tool_choice": "sideways"}, "tool_choice=ignored", {}),
        ({"tools": [WEATHER | {"input_schema": {}}]}, "tools.input_schema=ignored", {"tools": [WEATHER]}),
        ({"tools": [WEATHER, WEATHER]}, "tools=deduplicated", {"tools": [WEATHER]}),
        ({"top_logprobs": 2}, "top_logprobs=ignored", {}),
        ({"include": ["file_search_call.results"]}, "include=ignored", {}),
        ({"top_p": 0}, "top_p=0.000001", {"top_p": 0.000001}),
        ({"reasoning": {"effort": "medium"}}, "reasoning.effort=high", {"reasoning": {"effort": "high"}}),
        (
            {"text": {"format": SCHEMA_FORMAT | {"name": "Page[Item]"}}},
            "text.format.name=renamed",
            {"text": {"format": SCHEMA_FORMAT | {"name": "Page_Item_"}}},
        ),
    ],
)
def test_adjustments_are_named_in_the_header(http, sarvam, fields, note, upstream):
    reply = http.post("/responses", json=HELLO | fields)

    assert (reply.status_code, adjusted(reply)) == (200, [note])
    assert sarvam.calls[-1].body == {"model": "glm5.3", "input": sarvam.calls[-1].body["input"]} | upstream


def test_strict_mode_refuses_adjusted_fields_but_still_repairs_history(own_gateway, sarvam):
    http = own_gateway(SMRITI_STRICT=1, SMRITI_DEFAULT_MAX_OUTPUT_TOKENS=900).http()
    refusal = http.post("/responses", json=HELLO | {"reasoning": {"effort": "none"}})
    assert (refusal.status_code, refusal.json()["error"]["param"], sarvam.calls) == (400, "reasoning.effort", [])

    unanswered = [{"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}]
    assert adjusted(http.post("/responses", json=HELLO | {"input": unanswered})) == ["history=unanswered-call"]
    assert sarvam.calls[-1].body["max_output_tokens"] == 900


def test_no_thinking_on_a_model_that_must_think_hides_the_trace_and_spares_the_cap(client, sarvam, stream):
    sarvam.script(Reply("Yes.", reasoning="think " * 50))
    response = say(client, "hi", reasoning={"effort": "none"}, max_output_tokens=16, stream=stream)

    assert [(item.type, item.content[0].text) for item in response.output] == [("message", "Yes.")]
    assert (response.status, response.max_output_tokens) == ("completed", 16)
    assert sarvam.calls[-1].body.items() >= {"reasoning": {"effort": "low"}, "max_output_tokens": 16 + 16_384}.items()


def test_nulls_are_absent_fields_and_sparse_items_are_filled(http, sarvam):
    nulls = dict.fromkeys(["tools", "metadata", "parallel_tool_calls", "store", "text", "tool_choice", "unknown"])
    said = {"type": "output_text", "text": "Hello"}
    history = [
        {"role": "user", "content": "hi", "type": None},
        {"role": "assistant", "content": [said]},
        {"role": "assistant", "content": [said | {"annotations": None}], "id": None, "status": None},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}], "content": None},
        {"type": "reasoning", "summary": [], "encrypted_content": "opaque"},
        {"role": "user", "content": [{"type": "input_text", "text": "and?"}]},
    ]
    reply = http.post("/responses", json=HELLO | nulls | {"input": history})

    assert (reply.status_code, adjusted(reply), reply.json()["store"]) == (
        200,
        ["history=unreadable-reasoning-skipped"],
        True,
    )
    assert heard(sarvam) == ["user: hi", "assistant: Hello", "assistant: Hello", "reasoning: Hm.", "user: and?"]


def test_audio_goes_to_a_model_that_may_take_it(http, sarvam):
    audio = {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}}
    http.post("/responses", json={"model": "some-new-model", "input": user(audio)})

    assert sarvam.calls[-1].body["input"][0]["content"] == [audio]


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        (None, (5, 0, 0)),  # an estimate
        ({"input_tokens": 7, "output_tokens": 2, "input_tokens_details": {}, "output_tokens_details": {}}, (7, 2, 0)),
        ({"input_tokens": 7.0, "input_tokens_details": {"cached_tokens": 5}, "output_tokens": None}, (7, 0, 5)),
        ({"output_tokens": 2, "output_tokens_details": {"reasoning_tokens": None}}, (0, 2, 0)),
    ],
)
def test_usage_is_always_whole_numbers_under_both_generations_of_names(http, sarvam, usage, counts):
    sarvam.script(Raw({"output": [], "usage": usage}))
    read, written, cached = counts

    assert json.dumps(http.post("/responses", json=HELLO).json()["usage"]) == json.dumps(
        {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
            "prompt_tokens": read,
            "completion_tokens": written,
        }
    )


REFUSED = [
    ({"model": None}, 422, "model"),
    ({"model": "a\0b"}, 422, "model"),
    ({"input": None}, 422, "input"),
    ({"input": 7}, 422, "input"),
    ({"temperature": 3}, 422, "temperature"),
    ({"temperature": "nan"}, 422, "temperature"),
    ({"max_output_tokens": 0}, 422, "max_output_tokens"),
    ({"max_output_tokens": 10**30}, 422, "max_output_tokens"),
    ({"metadata": {str(n): "" for n in range(17)}}, 422, "metadata"),
    ({"stream": "maybe"}, 422, "stream"),
    ({"input": []}, 400, "input"),
    ({"input": ["hi"]}, 400, "input[0]"),
    ({"input": [{"role": "tool", "content": "x"}]}, 400, "input[0].role"),
    ({"input": [{"role": "user"}]}, 400, "input[0].content"),
    ({"input": [{"type": ["message"]}]}, 400, "input[0].type"),
    ({"input": [{"type": "compaction", "id": "c"}]}, 400, "input[0].encrypted_content"),
    ({"input": [{"type": "compaction_trigger"}, {"role": "user", "content": "hi"}]}, 400, "input[0].type"),
    ({"context_management": [{"type": "forgetting"}]}, 400, "context_management[0].type"),
    ({"input": [{"type": "function_call_output", "output": "x"}]}, 400, "input"),
    ({"input": [{"type": "function_call_output", "call_id": "c", "content": "x"}]}, 400, "input[0].output"),
    ({"input": [{"role": "user", "content": "x"}] * 50_001}, 400, "input"),
    ({"input": user({"type": "input_text", "text": 5})}, 400, "input[0].content[0].text"),
    ({"input": user({"type": "input_file", "file_id": "f"})}, 400, "input[0].content[0]"),
    ({"input": user({"type": "input_image", "image_url": IMAGE})}, 400, "input[0].content[0]"),
    (
        {"model": VISION_MODEL, "input": user({"type": "input_image", "image_url": "file:///cat.png"})},
        400,
        "input[0].content[0].image_url",
    ),
    ({"reasoning": {"effort": "enormous"}}, 400, "reasoning.effort"),
    ({"reasoning": {"effort": -1}}, 400, "reasoning.effort"),
    ({"text": {"format": {"type": "json_schema", "name": "x"}}}, 400, "text.format.schema"),
    ({"text": {"format": {"type": "grammar"}}}, 400, "text.format.type"),
    ({"tools": [WEATHER, WEATHER | {"description": "Another"}]}, 400, "tools[1].name"),
    ({"tools": [WEATHER | {"name": "two words"}]}, 400, "tools[0].name"),
    ({"tools": [{"type": "file_search"}]}, 400, "tools[0].type"),
    ({"tool_choice": "required"}, 400, "tool_choice"),
    ({"tools": [WEATHER], "tool_choice": {"type": "function", "name": "other"}}, 400, "tool_choice"),
    ({"include": ["message.output_text.logprobs"]}, 400, "include"),
    ({"background": True, "store": False}, 400, "background"),
    ({"conversation": "conv_1", "previous_response_id": "resp_1"}, 400, "conversation"),
    ({"prompt": {"id": "p"}}, 400, "prompt"),
]


@pytest.mark.parametrize(("fields", "status", "param"), REFUSED, ids=[param for _, _, param in REFUSED])
def test_bad_input_is_refused_by_name_and_stores_nothing(http, sarvam, fields, status, param):
    reply = http.post("/responses", json=HELLO | fields)
    body = reply.json()

    assert (reply.status_code, body["error"]["param"]) == (status, param)
    assert f"`{param}`" in body["error"]["message"]
    assert body["request_id"] == reply.headers["x-request-id"]
    assert (sarvam.calls, http.get("/responses").json()["data"]) == ([], [])


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (b"", "not valid JSON"),
        (b'{"model":', "not valid JSON"),
        (b'{"input": "\xff"}', "not valid JSON"),
        (b'{"temperature": 1e999}', "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (json.dumps(HELLO | {"metadata": nested(150)}).encode(), "nested"),
        (b"[" * 100_000, "nested"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_body_that_is_not_a_request_is_400(http, body, complaint):
    reply = http.post("/responses", content=body)

    assert reply.status_code == 400
    assert complaint in reply.json()["error"]["message"]


def test_a_byte_order_mark_and_curls_content_type_are_fine(http):
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert http.post("/responses", content=json.dumps(HELLO).encode("utf-8-sig"), headers=form).status_code == 200


def test_a_body_over_sarvams_limit_or_ours_is_413(http, sarvam):
    assert http.post("/responses", json=HELLO | {"input": "x" * 11 * 2**20}).status_code == 413
    assert "48 MiB" in http.post("/responses", content=(b" " * 2**20 for _ in range(49))).json()["detail"]
    assert sarvam.calls == []
