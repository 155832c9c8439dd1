"""The round trip of tools that the client runs."""

import json

import openai
import pydantic
import pytest

from app.fitting.pairing import UNANSWERED
from app.simulator import Reply, ToolCall
from tests.support.talk import IMAGE, MODEL, VISION_MODEL, WEATHER, adjusted, heard, output_for, say

PUNE, GOA = ToolCall("weather", '{"city":"Pune"}', "c1"), ToolCall("weather", '{"city":"Goa"}', "c2")


@pytest.mark.on_both_databases
def test_parallel_calls_replay_with_their_reasoning_in_every_later_turn(client, sarvam, stream):
    sarvam.script(Reply(reasoning="Two cities.", calls=[PUNE, GOA]), Reply("Hot, and wet."))
    first = say(client, "Pune and Goa?", tools=[WEATHER], stream=stream)
    second = say(client, [output_for("c1", "hot"), output_for("c2", "wet")], first, tools=[WEATHER], stream=stream)
    say(client, [{"role": "user", "content": "Thanks"}], second, stream=stream)

    assert [json.loads(call.arguments) for call in first.output[1:]] == [{"city": "Pune"}, {"city": "Goa"}]
    assert heard(sarvam) == [
        "user: Pune and Goa?",
        "reasoning: Two cities.",
        'call c1: weather({"city":"Pune"})',
        'call c2: weather({"city":"Goa"})',
        "output c1: hot",
        "output c2: wet",
        "assistant: Hot, and wet.",
        "user: Thanks",
    ]


def test_the_catalog_can_stop_reasoning_from_being_replayed(own_gateway, sarvam):
    client = own_gateway(config='[models."glm5.3"]\nreplay_reasoning = false').client()
    sarvam.script(Reply(reasoning="Look it up.", calls=[PUNE]))
    say(client, [output_for("c1", "hot")], say(client, "Pune?", tools=[WEATHER]))

    assert heard(sarvam) == ["user: Pune?", 'call c1: weather({"city":"Pune"})', "output c1: hot"]


def test_a_client_may_keep_the_history_itself(client, sarvam):
    sarvam.script(Reply(reasoning="Look it up.", calls=[PUNE]))
    question = {"role": "user", "content": "Pune?"}
    first = say(client, [question], tools=[WEATHER], store=False)
    say(client, [question, *first.output, output_for("c1", "hot")], tools=[WEATHER], store=False)

    assert heard(sarvam)[1:] == ["reasoning: Look it up.", 'call c1: weather({"city":"Pune"})', "output c1: hot"]


def test_a_call_resent_without_its_id_goes_upstream_once(client, sarvam):
    sarvam.script(Reply(calls=[PUNE]))
    first = say(client, "Pune?", tools=[WEATHER])
    say(client, [first.output[0].model_dump(exclude={"id"}), output_for("c1", "hot")], first)

    assert heard(sarvam) == ["user: Pune?", 'call c1: weather({"city":"Pune"})', "output c1: hot"]


NESTED = {"type": "function", "function": {name: WEATHER[name] for name in ("name", "description", "parameters")}}
FORCED = {"type": "function", "name": "weather"}


@pytest.mark.parametrize("tool", [WEATHER, NESTED], ids=["flat", "nested"])
@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        ("auto", None),
        ("none", "none"),
        ("required", "required"),
        ("any", "required"),
        (FORCED, FORCED),
        ({"type": "function", "function": {"name": "weather"}}, FORCED),
    ],
)
def test_definitions_and_choices_reach_sarvam_flat(client, sarvam, tool, choice, sent):
    response = say(client, "Pune?", tools=[tool], tool_choice=choice, parallel_tool_calls=False)

    body = sarvam.calls[-1].body
    assert (body["tools"], body.get("tool_choice"), body["parallel_tool_calls"]) == ([WEATHER], sent, False)
    assert response.tools[0].parameters == WEATHER["parameters"]


def test_the_parse_helper_reads_arguments_and_structured_text(client, sarvam):
    class Forecast(pydantic.BaseModel):
        city: str

    sarvam.script(Reply('{"city": "Goa"}', calls=[ToolCall("Forecast", '{"city": "Pune"}')]))
    tools = [openai.pydantic_function_tool(Forecast)]
    response = client.responses.parse(model=MODEL, input="Forecast", text_format=Forecast, tools=tools)

    assert (response.output_parsed.city, response.output[-1].parsed_arguments.city) == ("Goa", "Pune")
    assert sarvam.calls[-1].body["text"]["format"]["schema"]["required"] == ["city"]


@pytest.mark.parametrize("broken", ['{"city": "Pu', "[]", "null"])
def test_broken_arguments_are_kept_but_never_sent_upstream(client, sarvam, broken):
    sarvam.script(Reply(calls=[ToolCall("weather", broken, "c1")]))
    first = say(client, "Pune?", tools=[WEATHER])
    say(client, "Never mind", say(client, [output_for("c1", "bad JSON")], first))

    assert heard(sarvam)[1] == "call c1: weather({})"
    assert client.responses.retrieve(first.id).output[0].arguments == broken


def test_an_unanswered_call_gets_a_placeholder_and_may_be_answered_later(client, http, sarvam):
    sarvam.script(Reply(calls=[PUNE, GOA]), Reply("ok"))
    first = say(client, "Both?", tools=[WEATHER])
    half = [{"role": "user", "content": "Skip Goa"}, output_for("c1", "hot")]
    reply = http.post("/responses", json={"model": MODEL, "input": half, "previous_response_id": first.id})

    assert adjusted(reply) == ["history=unanswered-call"]
    assert heard(sarvam)[3:] == ["output c1: hot", f"output c2: {UNANSWERED}", "user: Skip Goa"]
    say(client, [output_for("c2", "wet")], reply.json()["id"])
    assert heard(sarvam)[3:] == ["output c1: hot", "output c2: wet", "user: Skip Goa", "assistant: ok"]


def test_a_reused_call_id_pairs_with_its_own_output(client, sarvam):
    sarvam.script(Reply(calls=[ToolCall("weather", call_id="c")]), Reply(calls=[ToolCall("weather", '{"n":2}', "c")]))
    ignored = say(client, "one", tools=[WEATHER])
    say(client, [output_for("c", "second")], say(client, "two", ignored, tools=[WEATHER]))

    assert [line for line in heard(sarvam) if line.startswith("output")] == [
        f"output c: {UNANSWERED}",
        "output c: second",
    ]


def test_an_output_with_no_waiting_call_is_refused(client, sarvam):
    sarvam.script(Reply(calls=[PUNE]))
    answered = say(client, [output_for("c1", "hot")], say(client, "Pune?", tools=[WEATHER]))

    for call_id in ("c1", "invented"):
        with pytest.raises(openai.BadRequestError, match=call_id):
            say(client, [output_for(call_id, "again")], answered)
    assert len(sarvam.calls) == 2


def test_an_empty_output_is_spelled_out(client, sarvam):
    sarvam.script(Reply(calls=[PUNE]))
    say(client, [output_for("c1", " ")], say(client, "Pune?", tools=[WEATHER]))

    assert heard(sarvam)[-1] == "output c1: (no output)"


@pytest.mark.parametrize(("model", "repair"), [(VISION_MODEL, "tool-media-moved"), (MODEL, "image-omitted")])
def test_an_image_from_a_tool_moves_to_a_user_message_or_is_left_out(client, http, sarvam, model, repair):
    sarvam.script(Reply(calls=[PUNE, GOA]))
    picture = {"type": "input_image", "image_url": IMAGE, "detail": "auto"}
    outputs = [output_for("c1", [{"type": "input_text", "text": "A map"}, picture]), output_for("c2", "wet")]
    second = say(client, outputs, say(client, "Maps?", tools=[WEATHER], model=model), model=model)
    reply = http.post("/responses", json={"model": model, "input": "More", "previous_response_id": second.id})

    sent = sarvam.calls[-1].body["input"]
    assert (reply.status_code, adjusted(reply)) == (200, [f"history={repair}"])
    assert sent[3]["output"].startswith("A map\n(")
    assert sent[4]["output"] == "wet"
    assert (picture in sent[5]["content"]) == (model == VISION_MODEL)


def test_a_withheld_trace_is_replayed_with_its_call_but_never_shown(client, http, sarvam, stream):
    sarvam.script(Reply(reasoning="Private.", calls=[PUNE]))
    first = say(client, "Pune?", tools=[WEATHER], reasoning={"effort": "none"}, stream=stream)
    second = say(client, [output_for("c1", "hot")], first, reasoning={"effort": "none"})

    assert heard(sarvam)[1:3] == ["reasoning: Private.", 'call c1: weather({"city":"Pune"})']
    assert "Private." not in http.get("/responses").text + http.get(f"/responses/{second.id}/input_items").text


@pytest.mark.parametrize(("model", "note"), [("sarvam-105b", "parallel_tool_calls=ignored"), (MODEL, None)])
def test_a_model_that_may_make_several_calls_anyway_is_reported(http, model, note):
    reply = http.post(
        "/responses", json={"model": model, "input": "hi", "tools": [WEATHER], "parallel_tool_calls": False}
    )

    assert (reply.status_code, reply.headers.get("x-smriti-adjusted")) == (200, note)
