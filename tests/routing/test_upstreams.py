"""Chat and Responses on an OpenAI-compatible server that the operator names."""

from contextlib import aclosing

import pytest

from app.config import AliasConfig, Config, UpstreamConfig
from app.errors import UpstreamError
from app.settings import Settings
from app.simulator import Fault, Reply, ToolCall
from app.upstream.call import Call
from app.upstream.catalog import Catalog
from app.upstream.client import Upstream
from app.upstream.replies import CHAT_REPLY
from tests.routing.conftest import OWN_KEY
from tests.support.gateway import SARVAM_KEY
from tests.support.talk import HI, WEATHER, heard, output_for, say

TUNED = "accounts/acme/models/tuned"
PLAIN = "accounts/acme/models/plain"


def test_a_chain_changes_upstream_midway_and_each_gets_only_its_own_key(client, sarvam, own, stream):
    sarvam.script(Reply("Hello.", "Greet."), Reply("Good."))
    own.script(
        Reply("Looking.", "Need it.", [ToolCall("weather", '{"city":"Goa"}', "c1"), ToolCall("weather", "{}", "c2")])
    )
    first = say(client, "hi")
    second = say(client, "weather?", first, model=TUNED, tools=[WEATHER], instructions="Be brief.", stream=stream)
    say(client, [output_for("c1", "sunny"), output_for("c2", "wet")], second)

    assert (second.model, own.calls[0].route, own.calls[0].body["model"]) == (TUNED, "chat", "glm5.3-flash")
    assert own.calls[0].body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": "Hello.", "reasoning_content": "Greet."},
        {"role": "user", "content": "weather?"},
    ]
    assert heard(sarvam)[4:] == [
        "reasoning: Need it.",
        "assistant: Looking.",
        'call c1: weather({"city":"Goa"})',
        "call c2: weather({})",
        "output c1: sunny",
        "output c2: wet",
    ]
    assert SARVAM_KEY not in str(own.calls[0].headers)
    assert OWN_KEY not in str([call.headers for call in sarvam.calls])


def test_a_call_is_metered_under_the_upstreams_name_at_the_operators_price(gateway, client, own):
    response = say(client, "hi", model=TUNED)
    rows = gateway.database.sql("SELECT model, cost_inr FROM calls WHERE reply_id = :id", id=response.id)

    assert [*map(tuple, rows)] == [("own/glm5.3-flash", response.usage.input_tokens)]


def test_the_options_of_a_response_reach_a_chat_server(client, own):
    schema = {"type": "object", "properties": {}}
    options = {
        "text": {"format": {"type": "json_schema", "name": "a", "schema": schema}},
        "reasoning": {"effort": "low"},
    }
    choice = {"type": "function", "name": "weather"}
    say(client, "hi", model=TUNED, tools=[WEATHER], tool_choice=choice, max_output_tokens=99, temperature=0, **options)

    assert own.calls[0].body == {
        "model": "glm5.3-flash",
        "messages": HI,
        "max_tokens": 99,
        "temperature": 0,
        "reasoning_effort": "low",
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
        "tools": [{"type": "function", "function": {name: WEATHER[name] for name in WEATHER if name != "type"}}],
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
    }


def test_an_answer_that_meets_the_cap_is_incomplete(client, own, stream):
    own.script(Reply("word " * 50))
    response = say(client, "hi", model=TUNED, max_output_tokens=16, stream=stream)

    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_a_stream_that_is_cut_fails_and_names_the_upstream(client, own):
    own.script(Reply("one two three four", cut_after=2))
    response = say(client, "hi", model=TUNED, stream=True)

    assert response.status == "failed"
    assert "'own'" in response.error.message


def test_a_server_with_no_key_gets_none(http, plain):
    plain.reply({"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]})
    reply = http.post("/chat/completions", json={"model": PLAIN, "messages": HI}).json()
    (sent,) = plain.requests

    assert (reply["model"], reply["choices"][0]["message"]["content"]) == (PLAIN, "Hello.")
    assert (sent.path, sent.json()["model"]) == ("/v1/chat/completions", "org/tiny")
    assert "authorization" not in map(str.lower, sent.headers)


@pytest.mark.parametrize("status", [400, 401, 404, 413, 500])
def test_its_errors_neither_blame_sarvam_nor_show_its_key(http, own, status):
    own.script(Fault(status, f"No such model for {OWN_KEY}."))
    message = http.post("/chat/completions", json={"model": TUNED, "messages": HI}).json()["error"]["message"]

    assert "'own'" in message
    assert "sarvam" not in message.lower()
    assert OWN_KEY not in message


def test_a_client_reaches_an_upstream_only_through_an_alias(http, own):
    assert http.post("/chat/completions", json={"model": "own/glm5.3-flash", "messages": HI}).status_code == 404
    assert own.calls == []


async def test_a_new_catalog_rotates_an_upstreams_key_or_takes_the_upstream_away(plain, sarvam, monkeypatch):
    async def send():
        await upstream.send(Call("chat", model, "tuned", {}), lambda answer: answer.whole(CHAT_REPLY))

    plain.reply({"choices": []})
    config = Config({"tuned": AliasConfig("m", upstream="own")}, {"own": UpstreamConfig(plain.url, "OWN_KEY")})
    settings = Settings(SARVAM_API_KEY=SARVAM_KEY, SARVAM_BASE_URL=sarvam.base_url, _env_file=None)
    model = Catalog(config).resolve("tuned")
    async with aclosing(Upstream(settings, Catalog(config))) as upstream:
        for key in ("old", "new"):
            monkeypatch.setenv("OWN_KEY", key)
            upstream.catalog = Catalog(config)
            await send()
        upstream.catalog = Catalog(Config())
        with pytest.raises(UpstreamError, match="taken out"):
            await send()

    assert [request.headers["authorization"] for request in plain.requests] == ["Bearer old", "Bearer new"]
