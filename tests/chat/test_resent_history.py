"""History as real clients send it back, on both routes."""

import pytest

from app.simulator import Reply, ToolCall
from tests.support.talk import HI, IMAGE, MODEL, WEATHER, adjusted, heard, output_for, say

NOTED = {"role": "assistant", "content": "Noted."}
TOOLS = [{"type": "function", "function": {"name": "weather", "strict": True, "parameters": WEATHER["parameters"]}}]


def calling(*names, **members):
    calls = [{"type": "function", "function": {"name": name, "arguments": "{}"}} | members for name in names]
    return {"role": "assistant", "content": "", "tool_calls": calls}


def result(text, **members):
    return {"role": "tool", "content": text} | members


def pairs(sarvam):
    """Each result that Sarvam got, with the name of the function that it answers."""
    messages = sarvam.calls[-1].body["messages"]
    names = {call["id"]: call["function"]["name"] for each in messages for call in each.get("tool_calls", ())}
    return [(names[each["tool_call_id"]], each["content"]) for each in messages if each["role"] == "tool"]


@pytest.mark.parametrize(
    ("messages", "paired"),
    [
        ([calling("a", id="c1"), result("1")], [("a", "1")]),
        ([calling("a", "b", id=""), result("1", tool_call_id=""), result("2")], [("a", "1"), ("b", "2")]),
        ([calling("a", "b"), result("2", name="b"), result("1", name="a")], [("b", "2"), ("a", "1")]),
        ([calling("a", "a"), result("1"), result("2")], [("a", "1"), ("a", "2")]),
    ],
)
def test_calls_and_results_without_ids_are_paired(chat, sarvam, messages, paired):
    reply = chat(messages=[*HI, *messages])

    assert (pairs(sarvam), adjusted(reply)) == (paired, ["history=call-ids-filled"])


def test_an_output_without_an_id_answers_the_chains_call_for_good(client, http, sarvam):
    sarvam.script(Reply(calls=[ToolCall("weather", call_id="c1")]))
    first = say(client, "Go", tools=[WEATHER])
    body = {"model": MODEL, "previous_response_id": first.id, "input": [output_for(None, "hot")]}
    reply = http.post("/responses", json=body)
    say(client, "Thanks", reply.json()["id"])

    assert (heard(sarvam)[1:3], adjusted(reply)) == (
        ["call c1: weather({})", "output c1: hot"],
        ["history=call-ids-filled"],
    )


@pytest.mark.parametrize("later", [[NOTED, *HI], HI])
def test_history_that_starts_at_a_result_loses_only_that(chat, http, sarvam, later):
    reply = chat(messages=[result("old", tool_call_id="gone"), *later])
    assert (sarvam.calls[-1].body["messages"], adjusted(reply)) == (later, ["history=orphan-output"])

    reply = http.post("/responses", json={"model": MODEL, "input": [output_for("gone", "old"), *later]})
    assert (len(heard(sarvam)), adjusted(reply)) == (len(later), ["history=orphan-output"])


def test_a_stray_result_in_the_newest_turn_is_refused(chat, http):
    stray = {"model": MODEL, "input": [*HI, NOTED, output_for("gone", "new"), *HI]}

    assert chat(messages=[*HI, NOTED, result("new", tool_call_id="gone"), *HI]).status_code == 400
    assert http.post("/responses", json=stray).status_code == 400


@pytest.mark.parametrize(("path", "field"), [("/chat/completions", "messages"), ("/responses", "input")])
def test_an_old_image_becomes_a_note_for_a_model_that_reads_none(http, sarvam, path, field):
    shown = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": IMAGE}}]}
    reply = http.post(path, json={"model": MODEL, field: [shown, NOTED, *HI]})

    assert (adjusted(reply), "image omitted" in str(sarvam.calls[-1].body)) == (["history=image-omitted"], True)


def test_the_sdks_parsed_message_is_taken_back(client, sarvam):
    sarvam.script(Reply("Looking.", reasoning="Hm.", calls=[ToolCall("weather", '{"city":"Goa"}', "c1")]))
    message = client.chat.completions.parse(model=MODEL, messages=HI, tools=TOOLS).choices[0].message
    for resent in (message, message.model_dump()):
        client.chat.completions.create(model=MODEL, messages=[*HI, resent, result("wet", tool_call_id="c1")])

        assert (pairs(sarvam), sarvam.calls[-1].body["messages"][1]["reasoning_content"]) == (
            [("weather", "wet")],
            "Hm.",
        )


def test_a_trace_under_its_other_name_and_a_refusal_are_kept(chat, sarvam):
    reply = chat(messages=[*HI, {"role": "assistant", "content": None, "refusal": "No.", "reasoning": "Hm."}, *HI])

    assert sarvam.calls[-1].body["messages"][1] == {"role": "assistant", "content": "No.", "reasoning_content": "Hm."}
    assert adjusted(reply) == [""]


@pytest.mark.parametrize("name", ["", "depot</arg_value>", "x" * 600], ids=["empty", "marked up", "long"])
def test_any_call_that_the_gateway_gave_is_taken_back(chat, http, sarvam, name):
    sarvam.default = Reply(calls=[ToolCall(name, '{"cut', "c1")])
    message = chat().json()["choices"][0]["message"]
    output = http.post("/responses", json={"model": MODEL, "input": HI}).json()["output"]
    resent = {"model": MODEL, "input": [*HI, *output, output_for(output[-1]["call_id"], "1")]}

    assert chat(messages=[*HI, message, result("1", tool_call_id=message["tool_calls"][0]["id"])]).is_success
    assert pairs(sarvam)[0][0] != ""
    assert http.post("/responses", json=resent).is_success
    assert sarvam.calls[-1].body["input"][-2]["name"] != ""


def test_a_tool_whose_name_sarvam_refuses_keeps_it_for_the_client(client, chat, sarvam, stream):
    function = {"type": "function", "function": {"name": "uber.ride"}}
    request = {"tools": [function], "tool_choice": function, "messages": [*HI, calling("uber.ride"), result("1")]}
    sarvam.default = lambda call: Reply(calls=[ToolCall(call.prompt.functions[0].name)])
    reply = client.chat.completions.create(model=MODEL, stream=stream, **request)
    said = [chunk.choices[0].delta for chunk in reply] if stream else [reply.choices[0].message]

    assert "".join(call.function.name or "" for each in said for call in each.tool_calls or ()) == "uber.ride"
    assert "uber.ride" not in str(sarvam.calls[0].body)
    assert "tools.name=renamed" in adjusted(chat(**request))
