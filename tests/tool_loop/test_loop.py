"""Rounds, limits and failures, with a real MCP server."""

import time
from itertools import pairwise

import openai
import pytest

from app.fitting.pairing import INTERRUPTED
from app.simulator import Fault, Reply, ToolCall
from tests.support.talk import MODEL, WEATHER, heard, output_for, say, stream_events
from tests.support.waiting import eventually
from tests.tool_loop.shorthand import call, calling, kinds, offered, outputs, server

USAGE = {
    "input_tokens": 10,
    "output_tokens": 5,
    "input_tokens_details": {"cached_tokens": 2},
    "output_tokens_details": {"reasoning_tokens": 1},
}


@pytest.mark.on_both_databases
def test_three_rounds_are_one_response_with_one_session_and_summed_usage(tool_gateway, client, sarvam, mcp, stream):
    sarvam.script(
        Reply(reasoning="Add.", calls=[ToolCall("a__add", '{"a":1,"b":2}', "c1")], usage=USAGE),
        Reply(calls=[ToolCall("a__fail", "{}", "c2")], usage=USAGE),
        Reply("Three.", usage=USAGE),
    )
    response = say(client, "Sum?", tools=[server(mcp)], stream=stream)
    listing, _, added, failed, _ = response.output

    assert kinds(response) == ["mcp_list_tools", "reasoning", "mcp_call", "mcp_call", "message"]
    assert (len(listing.tools), mcp.sessions, mcp.listings) == (8, 1, 1)
    assert (added.name, added.server_label, added.output, added.status) == ("add", "a", "3", "completed")
    assert (failed.status, failed.error.content, failed.output) == ("failed", "it broke", None)
    usage = response.usage
    assert (usage.input_tokens, usage.output_tokens) == (30, 15)
    assert (usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens) == (6, 3)
    assert [client.responses.retrieve(response.id) for _ in range(2)] == [response] * 2
    assert tool_gateway.database.sql("SELECT sum(input_tokens) FROM calls WHERE reply_id = :id", id=response.id) == [
        (30,)
    ]

    say(client, "And?", response)
    assert heard(sarvam) == [
        "user: Sum?",
        "reasoning: Add.",
        'call c1: a__add({"a":1,"b":2})',
        "output c1: 3",
        "call c2: a__fail({})",
        "output c2: The call failed:\nit broke",
        "assistant: Three.",
        "user: And?",
    ]
    inputs = [received.body["input"] for received in sarvam.calls]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(inputs))


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")  # the SDK has no type for `tool_output`
@pytest.mark.parametrize("transport", ["mcp", "sse"])
def test_the_stream_helper_follows_every_round_on_both_transports(lenient_client, sarvam, mcp, transport):
    sarvam.script(
        calling("a__echo", text="a\u2028नमस्ते"), Reply("Once more.", calls=[call("a__structured")]), Reply("Done.")
    )
    tool = server(mcp, type=transport, server_url=mcp.url if transport == "mcp" else mcp.sse_url)
    with lenient_client.responses.stream(model=MODEL, input="Go", tools=[tool]) as live:
        types, final = [event.type for event in live], live.get_final_response()

    assert [item.output for item in final.output if item.type == "mcp_call"] == ["a\u2028नमस्ते", '{"answer":42}']
    assert final.output[-1].content[0].text == "Done."
    assert types.count("response.mcp_call.completed") == 2
    assert not any("function_call" in kind for kind in types)


def test_calls_of_one_round_run_together(client, sarvam, mcp):
    sarvam.script(Reply(calls=[call("a__sleep", seconds=1.5), call("a__echo", text="quick")]))
    events = stream_events(client, "Go", tools=[server(mcp)])

    assert [e.output_index for e in events if e.type == "response.mcp_call.completed"] == [2, 1]
    assert outputs(sarvam.calls[-1]) == ["slept", "quick"]
    assert [e.type for e in events].count("response.in_progress") > 1  # real events keep a quiet stream alive


def test_one_name_on_two_servers_and_a_client_function_stay_apart(client, sarvam, mcp, other_mcp, stream):
    only_search = {"allowed_tools": ["search"]}
    functions = [WEATHER | {"name": "search"}, WEATHER | {"name": "b__search"}]
    tools = [server(mcp, **only_search), server(other_mcp, "b", **only_search), *functions]
    sarvam.default = lambda received: Reply(calls=[ToolCall(n, '{"query":"q"}', f"c_{n}") for n in offered(received)])
    first = say(client, "Search", tools=tools, stream=stream)
    sarvam.script(Reply("Done."))
    say(client, [output_for("c_search", "mine"), output_for("c_b__search", "mine too")], first, tools=tools)

    names = offered(sarvam.calls[0])
    assert names == offered(sarvam.calls[1])
    assert (names[:3], names[3][:10], len(sarvam.calls)) == (["search", "b__search", "a__search"], "b__search_", 2)
    assert kinds(first)[2:] == ["function_call", "function_call", "mcp_call", "mcp_call"]
    assert sorted(outputs(sarvam.calls[1])) == ["a found q", "b found q", "mine", "mine too"]


def test_an_awkward_label_still_gives_valid_names_that_hold_the_tools_own(client, sarvam, mcp):
    say(client, "Go", tools=[server(mcp, "दस्तावेज़ " * 9, allowed_tools={"read_only": True})], tool_choice="none")

    assert [("__add_" in name, len(name)) for name in offered(sarvam.calls[0])] == [(True, 64)]


def test_max_tool_calls_is_counted_before_dispatch_and_ends_with_a_round_without_tools(client, sarvam, mcp, stream):
    greedy = Reply(calls=[call("a__echo", text=str(n)) for n in range(3)])
    sarvam.default = lambda received: greedy if offered(received) else Reply("Enough.")
    response = say(client, "Go", tools=[server(mcp)], max_tool_calls=1, stream=stream)

    assert (mcp.calls, response.status) == ([("echo", {"text": "0"})], "completed")
    assert kinds(response) == ["mcp_list_tools", "mcp_call", "message"]
    assert ["limit" in output for output in outputs(sarvam.calls[-1])] == [False, True, True]


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        ("required", "required"),
        ({"type": "mcp", "server_label": "a"}, "required"),
        ({"type": "mcp", "server_label": "a", "name": "echo"}, {"type": "function", "name": "a__echo"}),
    ],
)
def test_a_forced_choice_relaxes_and_the_operators_cap_ends_an_endless_loop(client, sarvam, mcp, choice, sent):
    sarvam.default = lambda received: calling("a__echo", text="x") if offered(received) else Reply("Enough.")
    response = say(client, "Go", tools=[server(mcp)], tool_choice=choice)

    assert [received.body.get("tool_choice") for received in sarvam.calls] == [sent, None, None, None, None]
    assert (len(mcp.calls), response.output_text) == (4, "Enough.")


def test_a_model_that_calls_even_in_the_last_round_ends_incomplete(lenient_client, sarvam, mcp, stream):
    sarvam.default = calling("a__echo", text="x")
    response = say(lenient_client, "Go", tools=[server(mcp)], max_tool_calls=1, stream=stream)

    assert (response.status, response.incomplete_details.reason, len(mcp.calls)) == ("incomplete", "max_tool_calls", 1)


def test_max_output_tokens_is_one_budget(client, sarvam, mcp):
    sarvam.default = Reply(calls=[call("a__fail")], usage={"output_tokens": 10})
    response = say(client, "Go", tools=[server(mcp)], max_output_tokens=30)

    assert [received.body["max_output_tokens"] for received in sarvam.calls] == [30, 20, 10]
    assert response.incomplete_details.reason == "max_output_tokens"


def test_whatever_goes_wrong_with_a_call_is_its_output(client, sarvam, mcp):
    broken = ToolCall("a__echo", '{"text": "cut')
    sarvam.script(Reply(calls=[call("a__sleep", seconds=30), call("a__big", size=150_000), broken, call("invented")]))
    response = say(client, "Go", tools=[server(mcp)])
    slow, big, cut, invented = outputs(sarvam.calls[-1])

    assert (response.status, [name for name, _ in mcp.calls].count("echo")) == ("completed", 0)
    assert "within 2 s" in slow
    assert big == "x" * 100_000 + "\n[Cut: 50,000 more characters.]"
    assert "not a JSON object" in cut
    assert "No tool of that name" in invented
    assert "function_call" not in kinds(response)


def test_a_call_cut_off_by_the_cap_is_not_run(client, sarvam, mcp, stream):
    sarvam.script(calling("a__echo", text="a long argument of many words"))
    response = say(client, "Go", tools=[server(mcp)], max_output_tokens=1, stream=stream)

    assert (response.status, response.output[-1].status, mcp.calls) == ("incomplete", "incomplete", [])
    assert say(client, "Go on", response).status == "completed"


@pytest.mark.on_both_databases
@pytest.mark.parametrize("status", [429, 503])
def test_a_failure_in_round_three_keeps_the_first_two_and_no_tool_runs_twice(tool_gateway, key, sarvam, mcp, status):
    client = tool_gateway.client(key, max_retries=2)
    sarvam.script(calling("a__echo", text="1"), calling("a__echo", text="2"))
    sarvam.default = Fault(status, headers={"retry-after": "0"})
    with pytest.raises(openai.APIStatusError) as failure:
        say(client, "Go", tools=[server(mcp)])
    stored = client.responses.retrieve(failure.value.response.headers["x-smriti-response-id"])

    assert (failure.value.status_code, stored.status, len(mcp.calls)) == (status, "failed", 2)
    assert [item.output for item in stored.output[1:]] == ["1", "2"]


@pytest.mark.on_both_databases
def test_a_call_is_on_record_before_it_runs_and_a_hang_up_stops_it(client, http, sarvam, mcp, other_mcp):
    sarvam.script(calling("a__sleep", seconds=30))
    events = client.responses.create(model=MODEL, input="Go", tools=[server(mcp), server(other_mcp, "b")], stream=True)
    response_id = next(events).response.id
    eventually(lambda: mcp.calls)
    running = client.responses.retrieve(response_id).output[-1]
    events.close()

    assert (running.status, running.arguments) == ("in_progress", '{"seconds": 30}')
    eventually(lambda: client.responses.retrieve(response_id).status == "cancelled")
    assert client.responses.retrieve(response_id).output[-1].status == "incomplete"
    eventually(lambda: mcp.cancelled and mcp.connections + other_mcp.connections == 0)
    say(client, "And?", response_id)
    assert outputs(sarvam.calls[-1]) == [INTERRUPTED]


@pytest.mark.on_both_databases
def test_a_result_and_its_tokens_are_stored_before_the_model_is_asked_again(tool_gateway, client, sarvam, mcp):
    sarvam.script(calling("a__echo", text="paid"), Reply("late", delay=20))
    job = say(client, "Pay", tools=[server(mcp)], background=True)
    eventually(lambda: len(sarvam.calls) == 2)

    assert client.responses.retrieve(job.id).output[-1].output == "paid"
    assert len(tool_gateway.database.sql("SELECT 1 FROM calls WHERE reply_id = :id", id=job.id)) == 1
    client.responses.cancel(job.id)


def test_an_erasure_reaches_the_next_round_and_deleting_the_response_ends_the_loop(client, sarvam, mcp):
    parent = say(client, "private")
    sarvam.default = calling("a__sleep", seconds=0.5)
    events = client.responses.create(
        model=MODEL, input="Go", tools=[server(mcp)], previous_response_id=parent.id, stream=True
    )
    for calls, doomed in ((1, parent.id), (2, next(events).response.id)):
        eventually(lambda calls=calls: len(mcp.calls) == calls)
        client.responses.delete(doomed)

    assert (list(events)[-1].type, len(mcp.calls)) == ("response.failed", 2)
    assert [b"private" in received.raw for received in sarvam.calls] == [True, True, False]


def test_a_keep_alive_during_a_slow_commit_does_not_reopen_a_finished_job(tool_gateway, client, sarvam):
    sarvam.script(Reply("one two three", pace=0.05))
    events = client.responses.create(model=MODEL, input="Go", background=True, stream=True)
    next(events)
    with tool_gateway.database.writes_blocked():
        time.sleep(1.5)

    assert list(events)[-1].type == "response.completed"


def test_many_rounds_store_each_result_once(tool_gateway, client, sarvam, mcp):
    sarvam.script(*[calling("a__big", size=50_000)] * 4)
    response = say(client, "Go", tools=[server(mcp)])
    [(stored,)] = tool_gateway.database.sql(
        "SELECT sum(length(output)) FROM contents WHERE turn_id = :id", id=response.id
    )

    assert 200_000 < stored < 210_000
