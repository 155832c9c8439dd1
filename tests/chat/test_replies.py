"""What comes back from the chat route."""

import json
import uuid

import httpx
import openai
import pytest

from app.simulator import Fault, Raw, Reply, ToolCall
from tests.support.talk import DEEPSEEK, HI, sse_data
from tests.support.waiting import eventually

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}}
METRICS = ["prompt-tokens", "cached-prompt-tokens", "server-time-to-first-token", "server-processing-time"]


def complete(client, stream, **options):
    if not stream:
        return client.chat.completions.create(model=DEEPSEEK, messages=HI, **options)
    with client.chat.completions.stream(model=DEEPSEEK, messages=HI, **options) as live:
        return live.get_final_completion()


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def test_a_reply_has_the_text_trace_calls_usage_and_the_clients_model_id(client, sarvam, stream):
    calls = [ToolCall("weather", '{"city": "Pune"}', "c1"), ToolCall("time", "{}", "c2")]
    sarvam.script(Reply("नमस्ते\u2028दुनिया", reasoning="Hm, yes.", calls=calls, usage=USAGE))
    reply = complete(client, stream)
    message = reply.choices[0].message

    assert (reply.model, reply.choices[0].finish_reason) == (DEEPSEEK, "tool_calls")
    assert (message.content, message.reasoning_content) == ("नमस्ते\u2028दुनिया", "Hm, yes.")
    assert [ToolCall(c.function.name, c.function.arguments, c.id) for c in message.tool_calls] == calls
    assert (reply.usage.total_tokens, reply.usage.prompt_tokens_details.cached_tokens) == (15, 4)


def test_usage_comes_unasked_on_the_finishing_chunk(chat, sarvam):
    sarvam.script(Reply("one\u2028two", usage=USAGE))
    chunks = sse_data(chat(stream=True, perf_metrics_in_response=True).text)

    assert [c["choices"][0]["finish_reason"] for c in chunks] == [None] * (len(chunks) - 1) + ["stop"]
    assert [c["usage"] and c["usage"]["total_tokens"] for c in chunks] == [None] * (len(chunks) - 1) + [15]
    assert list(chunks[-1]["perf_metrics"]) == METRICS
    assert len({(c["id"], c["created"], c["model"]) for c in chunks}) == 1


def test_include_usage_gives_openais_last_chunk(chat, sarvam):
    sarvam.script(Reply("one", usage=USAGE))
    *_, finishing, last = sse_data(chat(stream=True, stream_options={"include_usage": True}).text)

    assert (finishing["choices"][0]["finish_reason"], finishing["usage"]) == ("stop", None)
    assert (last["choices"], last["usage"]["total_tokens"]) == ([], 15)


def test_metrics_are_in_headers_always_and_in_the_body_when_asked(chat, sarvam):
    sarvam.default = Reply("one", usage=USAGE, delay=0.1)
    reply = chat(perf_metrics_in_response=True, temperature=0.5, max_tokens=9)
    metrics = reply.json()["perf_metrics"]

    assert {name: json.loads(reply.headers[f"fireworks-{name}"]) for name in METRICS} == metrics
    assert (metrics["prompt-tokens"], metrics["cached-prompt-tokens"]) == (10, 4)
    assert 0.09 < metrics["server-time-to-first-token"] <= metrics["server-processing-time"]
    assert json.loads(reply.headers["fireworks-sampling-options"]) == {"temperature": 0.5, "max_tokens": 9}
    assert "perf_metrics" not in chat().json()


def test_calls_that_share_a_chunk_or_lack_an_index_stay_apart(client, sarvam):
    first, second = ({"id": f"c{n}", "function": {"name": f"f{n}"}} for n in (1, 2))
    rest = {"function": {"arguments": '{"a":1}'}}
    sarvam.script(Raw([chunk(tool_calls=[first, second]), chunk("tool_calls", tool_calls=[rest]), "[DONE]"]))
    calls = complete(client, stream=True).choices[0].message.tool_calls

    assert [(c.id, c.function.name, c.function.arguments) for c in calls] == [
        ("c1", "f1", "{}"),
        ("c2", "f2", '{"a":1}'),
    ]


def test_interleaved_pieces_go_to_the_call_with_their_index(client, sarvam):
    opening = [{"index": n, "id": f"c{n}", "function": {"name": "f"}} for n in range(3)]
    pieces = [(0, '{"a":'), (1, '{"b":'), (0, "1}"), (1, "2}")]
    deltas = [chunk(tool_calls=[{"index": n, "function": {"arguments": piece}}]) for n, piece in pieces]
    sarvam.script(Raw([chunk(tool_calls=opening), *deltas, chunk("tool_calls"), "[DONE]"]))
    calls = complete(client, stream=True).choices[0].message.tool_calls

    assert [(c.id, c.function.arguments) for c in calls] == [("c0", '{"a":1}'), ("c1", '{"b":2}'), ("c2", "{}")]


def test_text_survives_single_bytes_separators_and_half_a_surrogate_pair(http, sarvam):
    text = "नमस्ते வணக்கம் 🙏\u2028\u2029\x85"
    sarvam.script(Raw([chunk("stop", content=f"{text}\ud83d"), "[DONE]"], chunk_size=1))
    body = {"model": DEEPSEEK, "messages": [{"role": "user", "content": "🙏\ud83d"}], "stream": True}
    chunks = sse_data(http.post("/chat/completions", content=json.dumps(body)).text)

    assert "".join(c["choices"][0]["delta"].get("content", "") for c in chunks) == f"{text}\ufffd"
    assert sarvam.calls[0].body["messages"][0]["content"] == "🙏\ufffd"


def test_a_cap_spent_on_thinking_gives_no_text_and_whole_counts(chat, sarvam, stream):
    sarvam.script(
        Reply(
            "late",
            reasoning="one two three",
            usage={"completion_tokens": 2, "completion_tokens_details": {"reasoning_tokens": None}},
        )
    )
    reply = chat(max_tokens=2, stream=stream)
    last = sse_data(reply.text)[-1] if stream else reply.json()

    assert (last["choices"][0]["finish_reason"], "late" in reply.text) == ("length", False)
    assert last["usage"] == {"prompt_tokens": 0, "completion_tokens": 2, "total_tokens": 2} | {
        "prompt_tokens_details": {"cached_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0},
    }


def test_a_reply_with_no_choice_is_an_error(chat, sarvam):
    sarvam.script(Raw({"choices": []}))

    assert chat().status_code == 502


def test_logprobs_come_in_openais_form_or_for_an_integer_the_legacy_one(chat, sarvam):
    sarvam.default = Reply("one two")
    modern = chat(logprobs=True, top_logprobs=1).json()["choices"][0]["logprobs"]["content"]
    legacy = chat(logprobs=1).json()["choices"][0]["logprobs"]
    streamed = [c["choices"][0]["logprobs"] for c in sse_data(chat(logprobs=1, stream=True).text)]

    assert "".join(legacy["tokens"]) == "one two"
    assert [(e["token"], e["logprob"], e["text_offset"]) for e in modern] == list(
        zip(legacy["tokens"], legacy["token_logprobs"], [0, len(legacy["tokens"][0])], strict=True)
    )
    assert [offset for entry in streamed if entry for offset in entry["text_offset"]] == legacy["text_offset"]
    assert [token in top for token, top in zip(legacy["tokens"], legacy["top_logprobs"], strict=True)] == [True, True]


@pytest.mark.on_both_databases
def test_several_choices_count_the_prompt_once_and_record_every_call_without_content(gateway, client, sarvam, stream):
    marker, at_once = uuid.uuid4().hex, []

    def answer(call):
        at_once.append(sarvam.open_calls)
        return Reply(f"{marker} {call.body['seed']}", usage=USAGE, delay=0.05)

    sarvam.default = answer
    reply = complete(client, stream, n=20, seed=0, user=marker)

    assert [(c.index, c.message.content) for c in reply.choices] == [(n, f"{marker} {n}") for n in range(20)]
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (10, 100)
    assert 1 < max(at_once) <= 8
    query = "SELECT input_tokens, route, body_hash FROM calls WHERE reply_id = :id"
    assert eventually(lambda: gateway.database.sql(query, id=reply.id)) == [(10, "chat", None)] * 20
    assert not gateway.database.holds(marker)


def test_one_failed_choice_fails_the_call_and_stops_the_rest(chat, sarvam):
    sarvam.script(Reply("slow", delay=20), Fault(402))

    assert chat(n=2).status_code == 402
    eventually(lambda: sarvam.calls[0].abandoned)


@pytest.mark.parametrize(
    "upstream",
    [Reply("one two three", cut_after=2), Reply("one two three", fail_after=2), Raw([chunk(content="one two")])],
)
def test_a_stream_that_breaks_off_gives_an_error_and_no_clean_end(client, http, sarvam, upstream):
    sarvam.default, heard = upstream, []
    with pytest.raises(openai.APIError, match="Sarvam"):
        heard.extend(
            c.choices[0].delta.content or ""
            for c in client.chat.completions.create(model=DEEPSEEK, messages=HI, stream=True)
        )

    assert "".join(heard).strip() == "one two"
    with pytest.raises(httpx.RemoteProtocolError):
        http.post("/chat/completions", json={"model": DEEPSEEK, "messages": HI, "stream": True})


def test_a_hang_up_stops_sarvam(client, sarvam):
    sarvam.script(Reply("word " * 1000, pace=0.02))
    with client.chat.completions.create(model=DEEPSEEK, messages=HI, stream=True) as chunks:
        next(chunks)

    eventually(lambda: sarvam.calls[0].abandoned)


@pytest.mark.parametrize("size", [1, 100_000])  # the server stops reading after a large body
def test_giving_up_on_a_plain_call_stops_sarvam(client, sarvam, size):
    sarvam.script(Reply("late", delay=20))
    with pytest.raises(openai.APITimeoutError):
        client.chat.completions.create(model=DEEPSEEK, messages=[{"role": "user", "content": "x" * size}], timeout=0.5)

    eventually(lambda: sarvam.calls and sarvam.calls[0].abandoned)


def test_calls_of_one_session_share_an_opaque_affinity(chat, http, sarvam):
    chat(prompt_cache_key="सत्र\n")
    chat(user="सत्र\n")
    http.post("/chat/completions", json={"model": DEEPSEEK, "messages": HI}, headers={"x-session-affinity": "other"})
    first, second, third = (call.headers["x-session-affinity"] for call in sarvam.calls)

    assert first == second != third


def test_streamed_choices_that_race_are_opened_in_order(client, sarvam):
    sarvam.default = lambda call: Reply(str(call.body["seed"]), delay=0 if call.body["seed"] else 0.2)

    assert [choice.message.content for choice in complete(client, stream=True, n=2, seed=0).choices] == ["0", "1"]
