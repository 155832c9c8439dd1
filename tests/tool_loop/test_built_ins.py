"""Python, web search, hosted functions and linked images, inside a response."""

import json
from urllib.parse import parse_qs

import openai
import pytest

from app.simulator import Reply, ToolCall
from tests.support.mcp_servers import PNG, PNG_BASE64
from tests.support.talk import MODEL, VISION_MODEL, WEATHER, heard, say
from tests.tool_loop.shorthand import calling, kinds, offered, outputs

INTERPRETER = {"type": "code_interpreter", "container": {"type": "auto"}}
HIT = {"title": "Monsoon", "url": "https://example.org/rain", "snippet": "It rains."}


def test_python_keeps_its_state_within_a_response_and_no_longer(client, sarvam, stream):
    sarvam.script(calling("python", code="x = 6 * 7"), calling("python", code="print(x)"), Reply("42"))
    first = say(client, "Compute", tools=[INTERPRETER], stream=stream)
    sarvam.script(calling("python", code="x"))
    second = say(client, "Again", first, tools=[INTERPRETER], stream=stream)

    assert kinds(first) == ["code_interpreter_call", "code_interpreter_call", "message"]
    assert (first.output[1].code, first.output[1].outputs[0].logs.strip()) == ("print(x)", "42")
    assert second.output[0].status == "failed"
    assert "NameError" in outputs(sarvam.calls[-1])[-1]


def test_fireworks_python_type_can_be_forced_and_yields_its_name_to_a_client_function(lenient_client, sarvam):
    tools = [{"type": "python"}, WEATHER | {"name": "python"}]
    sarvam.default = lambda received: Reply("2") if outputs(received) else calling(offered(received)[1], code="1 + 1")
    say(lenient_client, "Compute", tools=tools, tool_choice={"type": "python"})

    assert offered(sarvam.calls[0])[0] == "python"
    assert sarvam.calls[0].body["tool_choice"]["name"] == offered(sarvam.calls[0])[1]
    assert outputs(sarvam.calls[1]) == ["2"]


def test_a_search_shows_its_query_and_sources(client, sarvam, endpoint, stream):
    endpoint.reply({"results": [{"title": HIT["title"], "url": HIT["url"], "content": HIT["snippet"]}]})
    sarvam.script(calling("web_search", query="मानसून"))
    search = say(client, "Rain?", tools=[{"type": "web_search"}], stream=stream).output[0]

    assert (search.action.query, search.action.sources[0].url) == ("मानसून", HIT["url"])
    assert parse_qs(endpoint.requests[0].body.decode())["q"] == ["मानसून"]
    assert json.loads(outputs(sarvam.calls[-1])[0]) == [HIT]


def test_resent_python_and_search_items_replay_with_their_results(client, sarvam, endpoint):
    endpoint.reply({"results": [{"title": HIT["title"], "url": HIT["url"], "content": HIT["snippet"]}]})
    sarvam.script(calling("python", code="1 + 1"), calling("web_search", query="rain"), Reply("Done."))
    first = say(client, "Go", tools=[INTERPRETER, {"type": "web_search"}], store=False)
    as_run = outputs(sarvam.calls[-1])
    say(client, [*first.output, {"role": "user", "content": "And?"}], store=False)

    assert outputs(sarvam.calls[-1]) == as_run


def test_options_that_have_no_effect_are_reported(http):
    tools = [
        {"type": "web_search", "search_context_size": "low", "filters": {"blocked_domains": ["example.com"]}},
        INTERPRETER | {"allowed_callers": ["direct"]},
    ]
    adjusted = http.post("/responses", json={"model": MODEL, "input": "Go", "tools": tools}).headers[
        "x-smriti-adjusted"
    ]

    for name in ("search_context_size", "filters.blocked_domains", "allowed_callers"):
        assert f"tools.{name}" in adjusted


def test_a_forced_search_with_no_provider_names_the_setting(gateway):
    with pytest.raises(openai.BadRequestError, match=r"\[web_search\]"):
        say(gateway.client(), "Rain?", tools=[{"type": "web_search"}], tool_choice="required")


def test_a_hosted_function_is_called_for_its_own_project_only(tool_gateway, client, sarvam, endpoint, stream):
    endpoint.reply("Sunny")
    asks = Reply(calls=[ToolCall("weather", '{"city":"Pune"}', "call_0")])
    sarvam.script(asks, asks, Reply("Sunny."), asks)
    shop = tool_gateway.client(tool_gateway.new_key("shop"))
    hosted = say(shop, "Pune?", tools=[WEATHER], stream=stream)
    handed_back = say(client, "Pune?", tools=[WEATHER], stream=stream)

    assert kinds(hosted) == ["function_call", "function_call_output"] * 2 + ["message"]
    assert (kinds(handed_back), hosted.output[1].output) == (["function_call"], "Sunny")
    assert endpoint.requests[0].json()["arguments"] == {"city": "Pune"}
    keys = [request.headers["idempotency-key"] for request in endpoint.requests]
    assert keys == [hosted.output[0].call_id, hosted.output[2].call_id]
    assert keys[0] != keys[1]
    say(shop, [*hosted.output, {"role": "user", "content": "And?"}], hosted)
    assert len(heard(sarvam)) == 7


@pytest.mark.on_both_databases
def test_a_linked_image_is_inlined_on_both_routes_and_a_chain_outlives_the_link(client, sarvam, endpoint):
    endpoint.reply(PNG)
    inline, link = f"data:image/png;base64,{PNG_BASE64}", f"{endpoint.url}/cat.png"
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": link}}]}]
    client.chat.completions.create(model=VISION_MODEL, messages=messages)
    assert sarvam.calls[-1].body["messages"][0]["content"][0]["image_url"] == {"url": inline}

    question = [{"role": "user", "content": [{"type": "input_image", "image_url": link}]}]
    first = say(client, question, model=VISION_MODEL)
    endpoint.reply("Gone", 404)
    say(client, "And?", first, model=VISION_MODEL)
    assert sarvam.calls[-1].body["input"][0]["content"][0]["image_url"] == inline
    with pytest.raises(openai.BadRequestError, match="404"):
        say(client, question, model=VISION_MODEL)
    with pytest.raises(openai.BadRequestError, match="image input"):
        say(client, question, model=MODEL)
