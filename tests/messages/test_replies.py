"""What Anthropic's SDK gets back, plain and streamed."""

import json
import subprocess
import sys
from pathlib import Path

import anthropic
import pytest

from app.simulator import Fault, Reply, ToolCall
from tests.support.endpoints import Endpoint
from tests.support.gateway import environment
from tests.support.talk import MODEL

WEATHER = {"name": "weather", "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}}}
THINKING = {"type": "enabled", "budget_tokens": 2000}
HIDDEN = {"type": "adaptive", "display": "omitted"}
PUNE = ToolCall("weather", '{"city": "Pune"}', "call_1")


def blocks(message):
    return [block.to_dict(exclude_none=True) for block in message.content]


def after_tool(message):
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": "31 C"}
    said = {"role": "assistant", "content": blocks(message)}
    return [{"role": "user", "content": "hi"}, said, {"role": "user", "content": [result]}]


def test_an_answer_is_one_text_block_with_usage_that_leaves_out_cache_hits(ask, sarvam):
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}
    sarvam.script(Reply("नमस्ते, Asha", reasoning="Unasked.", usage=usage))
    message = ask("hi")

    assert blocks(message) == [{"type": "text", "text": "नमस्ते, Asha"}]
    assert (message.model, message.stop_reason, message.id[:4]) == (MODEL, "end_turn", "msg_")
    assert message.usage.to_dict(exclude_none=True) == {
        "input_tokens": 40,
        "cache_read_input_tokens": 60,
        "cache_creation_input_tokens": 0,
        "output_tokens": 7,
    }


def test_thinking_text_and_parallel_calls_come_in_order(ask, sarvam):
    sarvam.script(Reply("Looking.", reasoning="Two cities.", calls=[PUNE, ToolCall("weather", "{oops", "call_2")]))
    message = ask("hi", tools=[WEATHER], thinking=THINKING)

    assert message.stop_reason == "tool_use"
    assert blocks(message) == [
        {"type": "thinking", "thinking": "Two cities.", "signature": "smriti"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "call_1", "name": "weather", "input": {"city": "Pune"}},
        {"type": "tool_use", "id": "call_2", "name": "weather", "input": {"INVALID_JSON": "{oops"}},
    ]


def test_hidden_reasoning_survives_a_tool_round_and_only_in_its_project(ask, gateway, claude, sarvam):
    sarvam.script(Reply(reasoning="A secret plan.", calls=[PUNE]))
    sarvam.default = Reply("Hot.", reasoning="More.")
    first = ask("hi", tools=[WEATHER], thinking=HIDDEN)
    second = ask(after_tool(first), tools=[WEATHER], thinking=HIDDEN)
    ask(after_tool(first), claude.with_options(api_key=gateway.new_key()), tools=[WEATHER], thinking=HIDDEN)

    assert "secret" not in first.to_json(warnings=False)
    assert blocks(second) == [{"type": "text", "text": "Hot."}]
    assert [call.body["messages"][1].get("reasoning_content") for call in sarvam.calls[1:]] == ["A secret plan.", None]


def test_the_stop_sequence_that_matched_is_named(ask, sarvam):
    sarvam.script(Reply("One. END Two."))
    message = ask("hi", stop_sequences=["FIN", " END"])

    assert (message.content[0].text, message.stop_reason, message.stop_sequence) == ("One.", "stop_sequence", " END")


def test_a_call_that_the_cap_cut_is_left_out(ask, sarvam):
    sarvam.script(Reply("Now.", calls=[ToolCall("weather", json.dumps({"city": "far " * 200}))]))
    message = ask("hi", model="gemma4", tools=[WEATHER], max_tokens=2)

    assert (message.stop_reason, blocks(message)) == ("max_tokens", [{"type": "text", "text": "Now."}])


@pytest.mark.parametrize(
    ("answer", "rest"), [('{"river": "Ganga"}', ' "Ganga"}'), ('"Ganga"}', '"Ganga"}'), ('{"ri', '{"ri')]
)
def test_a_prefill_is_asked_for_and_not_repeated(ask, sarvam, answer, rest):
    sarvam.script(Reply(answer))
    message = ask([{"role": "user", "content": "A river?"}, {"role": "assistant", "content": '{"river":'}])

    assert blocks(message) == [{"type": "text", "text": rest}]
    [sent] = sarvam.calls[0].prompt.turns
    assert (sent.role, sent.text.endswith('carry on from it:\n{"river":')) == ("user", True)


def test_a_stream_that_is_cut_raises(claude, sarvam):
    sarvam.script(Reply("one two three", cut_after=2))

    with pytest.raises(anthropic.APIStatusError, match="api_error"):
        list(
            claude.messages.create(
                model=MODEL, max_tokens=99, messages=[{"role": "user", "content": "hi"}], stream=True
            )
        )


@pytest.mark.parametrize(
    ("fault", "raised", "kind", "opening"),
    [
        (Fault(429, headers={"retry-after": "100"}), anthropic.RateLimitError, "rate_limit_error", ""),
        (
            Fault(400, "This model's maximum context length is 8 tokens."),
            anthropic.BadRequestError,
            "invalid_request_error",
            "prompt is too long",
        ),
    ],
    ids=["rate", "overflow"],
)
def test_upstream_faults_have_anthropics_shape(ask, sarvam, fault, raised, kind, opening):
    sarvam.default = fault
    with pytest.raises(raised) as failure:
        ask("hi")

    assert (failure.value.body["type"], failure.value.body["error"]["type"]) == ("error", kind)
    assert failure.value.body["error"]["message"].startswith(opening)
    assert failure.value.request_id.startswith("req_")


def test_an_older_sdk_works_too(gateway, key, sarvam):
    sarvam.script(Reply(reasoning="Look.", calls=[PUNE]), Reply("Hot."), Reply("one two three", cut_after=2))
    variables = {"ANTHROPIC_BASE_URL": f"{gateway.origin}/inference", "ANTHROPIC_API_KEY": key}
    command = [sys.executable, Path(__file__).with_name("older_sdk.py")]
    printed = subprocess.check_output(command, env=environment(PYTHONPATH=f"{sys.prefix}/older", **variables))

    assert printed.split() == [b"True", b"True", b"0.75.0"]


def test_web_search_uses_the_operators_provider_and_a_silence_is_filled_with_pings(own_gateway, sarvam):
    hits = [{"url": f"https://{host}/", "title": "Rivers", "content": "The Ganga."} for host in ("a.in", "x.spam.in")]
    tool = {"type": "web_search_20250305", "name": "web_search", "max_uses": 1, "blocked_domains": ["spam.in"]}
    options = {"model": MODEL, "max_tokens": 4000, "tools": [tool]}
    history = [{"role": "user", "content": "Perform a web search for the query: rivers"}]
    sarvam.script(Reply(calls=[ToolCall("web_search", '{"query": "rivers"}', "call_1")]), Reply("Ganga.", delay=0.2))
    with Endpoint() as provider:
        provider.reply({"results": hits})
        config = f'[web_search]\nprovider = "searxng"\nurl = "{provider.url}"'
        gateway = own_gateway(config=config, SMRITI_KEEP_ALIVE_SECONDS=0.03)
        client = anthropic.Anthropic(base_url=gateway.origin, api_key=gateway.new_key())
        with client.messages.with_streaming_response.create(messages=history, stream=True, **options) as raw:
            lines = list(raw.iter_lines())
        sarvam.script(Reply(calls=[ToolCall("web_search", '{"query": "rivers"}', "call_1")]), Reply("Ganga."))
        message = client.messages.create(messages=history, **options)
        history += [{"role": "assistant", "content": blocks(message)}, {"role": "user", "content": "More?"}]
        client.messages.create(messages=history, **options)

    found = {"type": "web_search_result", "url": "https://a.in/", "title": "Rivers", "encrypted_content": "The Ganga."}
    assert "event: ping" in lines
    assert blocks(message) == [
        {"type": "server_tool_use", "id": "call_1", "name": "web_search", "input": {"query": "rivers"}},
        {"type": "web_search_tool_result", "tool_use_id": "call_1", "content": [found]},
        {"type": "text", "text": "Ganga."},
    ]
    assert (message.stop_reason, message.usage.server_tool_use.web_search_requests) == ("end_turn", 1)
    after_search, resent = (call.body for call in sarvam.calls[3:5])
    assert "tools" not in after_search
    assert resent["messages"][:3] == after_search["messages"]


def test_the_manuals_example_runs(gateway, key, sarvam, capsys):
    sarvam.script(Reply("The Kaveri."))
    program = (Path(__file__).parents[2] / "docs/messages.md").read_text("utf-8").split("```")[1].removeprefix("python")
    exec(program.replace("http://127.0.0.1:8000", gateway.origin).replace("YOUR_KEY", key))

    assert capsys.readouterr().out == "The Kaveri.\n"
