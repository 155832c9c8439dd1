"""What vLLM, SGLang and their like are reported to send, as the stream helpers of real clients put it together."""

import json
from functools import reduce
from operator import add
from typing import NamedTuple

import httpx
import openai
import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_fireworks import ChatFireworks

from app.simulator import Fault, Reply, ToolCall
from tests.support.talk import DEEPSEEK, HI, MODEL, say

FUNCTIONS = [{"name": name, "parameters": {"type": "object"}} for name in ("depot", "route")]
SCHEMA = {"name": "fare", "schema": {"type": "object"}}
PUNE, GOA = '{"city": "Pune"}', '{"city": "Goa"}'
TWO_CALLS = [ToolCall("depot", PUNE), ToolCall("route", GOA)]
BOTH_READ = [("depot", {"city": "Pune"}), ("route", {"city": "Goa"})]


class Read(NamedTuple):
    text: str
    calls: list[tuple[str, dict]]
    trace: str
    was_cut: bool


def chat_fields(functions, schema):
    tools = {"tools": [{"type": "function", "function": each} for each in functions]} if functions else {}
    return tools | ({"response_format": {"type": "json_schema", "json_schema": schema}} if schema else {})


def was_cut(finish_reason, calls):
    assert finish_reason in ("length", "tool_calls" if calls else "stop")
    return finish_reason == "length"


def read_by_chat_helper(client, functions=(), schema=None, model=DEEPSEEK, **options):
    with client.chat.completions.stream(
        model=model, messages=HI, **chat_fields(functions, schema), **options
    ) as events:
        (choice,) = events.until_done().current_completion_snapshot.choices
    message = choice.message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or ()]
    trace = message.to_dict().get("reasoning_content", "")
    return Read(message.content or "", calls, trace, was_cut(choice.finish_reason, calls))


def read_by_langchain(client, functions=(), schema=None, model=DEEPSEEK, **options):
    llm = ChatFireworks(model=model, base_url=str(client.base_url).rstrip("/"), api_key=client.api_key, max_retries=0)
    message = reduce(add, llm.stream("hi", **chat_fields(functions, schema), **options))
    calls = [(call["name"], call["args"]) for call in message.tool_calls]
    trace = message.additional_kwargs.get("reasoning_content", "")
    return Read(message.text, calls, trace, was_cut(message.response_metadata["finish_reason"], calls))


def read_by_responses_helper(client, functions=(), schema=None, model=DEEPSEEK):
    tools = [{"type": "function", "strict": False} | each for each in functions]
    text = {"format": {"type": "json_schema"} | schema} if schema else openai.omit
    with client.responses.stream(model=model, input="hi", tools=tools, text=text) as events:
        response = list(events)[-1].response
    if response.error:
        raise RuntimeError(response.error.message)
    calls = [(item.name, json.loads(item.arguments)) for item in response.output if item.type == "function_call"]
    trace = "".join(part.text for item in response.output if item.type == "reasoning" for part in item.content)
    return Read(response.output_text, calls, trace, response.status == "incomplete")


CHAT_READERS = [read_by_chat_helper, read_by_langchain]
every_reader = pytest.mark.parametrize("read", [*CHAT_READERS, read_by_responses_helper])
chat_readers = pytest.mark.parametrize("read", CHAT_READERS)


@chat_readers
@pytest.mark.parametrize("quirks", [["name_in_every_chunk"], ["calls_at_one_index"]])
def test_each_call_has_its_name_once_and_stays_apart(client, sarvam, read, quirks):
    sarvam.script(Reply(calls=TWO_CALLS, quirks=quirks))

    assert read(client, FUNCTIONS).calls == BOTH_READ


@every_reader
@pytest.mark.parametrize(
    ("sent", "declared", "given"),
    [("depot</arg_value>", 2, "depot"), ("functions.route:0", 2, "route"), ("", 1, "depot"), ("", 2, "unnamed_tool")],
)
def test_a_name_is_mended_only_where_it_plainly_means_a_tool(client, sarvam, read, sent, declared, given):
    sarvam.script(Reply(calls=[ToolCall(sent, PUNE)]))

    assert read(client, FUNCTIONS[:declared]).calls == [(given, {"city": "Pune"})]


@pytest.mark.parametrize("name", ["", "no such <tool>"])
def test_a_message_with_a_broken_name_is_taken_back(client, sarvam, name):
    sarvam.script(Reply(calls=[ToolCall(name, PUNE, "c1")]), Reply("Done."))
    fields = {"model": DEEPSEEK, **chat_fields(FUNCTIONS, None)}
    message = client.chat.completions.create(messages=HI, **fields).choices[0].message
    history = [*HI, message, {"role": "tool", "tool_call_id": "c1", "content": "?"}]

    assert message.tool_calls[0].function.name not in ("depot", "route")
    assert client.chat.completions.create(messages=history, **fields).choices[0].message.content == "Done."


@every_reader
def test_an_aborted_answer_is_an_error(client, sarvam, read):
    sarvam.script(Reply("Pay Rs 4", finish_reason="abort"))
    # LangChain steps over an error event, so it learns only from the broken connection.
    with pytest.raises((openai.APIError, RuntimeError, httpx.RemoteProtocolError), match=r"partway|incomplete chunked"):
        read(client)


@chat_readers
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply("Yes.", finish_reason="eos_token"), Read("Yes.", [], "", False)),
        (Reply("Yes", finish_reason="max_tokens"), Read("Yes", [], "", True)),
        (Reply(calls=TWO_CALLS, finish_reason="stop"), Read("", BOTH_READ, "", False)),
        (Reply(calls=TWO_CALLS, finish_reason=""), Read("", BOTH_READ, "", False)),
    ],
)
def test_a_finish_reason_is_the_nearest_standard_one(client, sarvam, read, reply, expected):
    sarvam.script(reply)

    assert read(client, FUNCTIONS) == expected


@chat_readers
def test_a_trace_under_another_name_and_a_null_logprob_are_read(client, sarvam, read):
    sarvam.script(Reply("Yes.", "Let me see.", quirks=["trace_as_reasoning", "null_logprobs"]))

    assert read(client, logprobs=True) == Read("Yes.", [], "Let me see.", False)


def test_a_null_logprob_is_read_on_responses(client, sarvam, stream):
    sarvam.script(Reply("Yes.", quirks=["null_logprobs"]))
    response = say(client, "hi", model=DEEPSEEK, stream=stream, include=["message.output_text.logprobs"])

    assert [entry.logprob for entry in response.output[-1].content[0].logprobs] == [-9999]


@every_reader
@pytest.mark.parametrize(
    "fault",
    [
        Fault(400, "Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens)."),
        Fault(400, "This model's maximum context length is 8192 tokens.", after_200=True, flat=True),
    ],
)
def test_an_overflow_is_recognised_in_the_words_of_both_servers(client, sarvam, read, fault):
    sarvam.default = fault
    with pytest.raises(ContextOverflowError if read is read_by_langchain else openai.BadRequestError, match="too long"):
        read(client)


@every_reader
@pytest.mark.parametrize(
    ("sent", "given"), [('```json\n{"fare": 40}\n```', '{"fare": 40}'), ("```json\n{oops\n```", "```json\n{oops\n```")]
)
def test_json_loses_its_fence_if_it_then_parses(client, sarvam, read, sent, given):
    sarvam.default = Reply(sent)

    assert (read(client, schema=SCHEMA).text, read(client).text) == (given, sent)


def test_a_raw_call_in_the_last_round_is_no_answer(gateway, key, sarvam, stream):
    sarvam.script(Reply(calls=[ToolCall("python", '{"code": "1"}')]), Reply("<tool_call>python</tool_call>"))
    with gateway.client(key, _strict_response_validation=False) as client:  # the SDK lacks Fireworks' tool types
        response = say(client, "count", tools=[{"type": "python"}], max_tool_calls=1, stream=stream)

    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_tool_calls")


def test_a_stream_is_kept_alive_while_its_trace_is_withheld(own_gateway, sarvam):
    sarvam.default = Reply("Yes.", "one two three four", pace=0.03)
    with own_gateway(SMRITI_KEEP_ALIVE_SECONDS=0.02).client() as client:
        answers = {read(client, model=MODEL, reasoning_effort="none").text for read in CHAT_READERS}
        chunks = client.chat.completions.create(model=MODEL, messages=HI, reasoning_effort="none", stream=True)
        deltas = [chunk.choices[0].delta.to_dict() for chunk in chunks]

    assert answers == {"Yes."}
    assert deltas[:2] == [{"role": "assistant"}, {}]
