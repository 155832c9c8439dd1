"""Sarvam's errors, retried or translated."""

import time

import openai
import pytest

from app.simulator import Fault, Hangup, Raw, Reply, Simulator
from tests.support.gateway import SARVAM_KEY
from tests.support.talk import MODEL, adjusted, say
from tests.support.waiting import free_port

HELLO = {"model": MODEL, "input": "hi"}
AT_ONCE = {"retry-after": "0"}


def test_passing_faults_are_retried(client, sarvam, stream):
    sarvam.script(*(Fault(status, headers=AT_ONCE) for status in (429, 502, 503)), Reply("At last."))

    assert say(client, "hi", stream=stream).output_text == "At last."
    assert len({call.raw for call in sarvam.calls}) == 1


def test_a_retry_waits_as_told_or_else_backs_off(client, sarvam):
    sarvam.script(Fault(500), Fault(429, headers={"retry-after": "0.3"}))
    started = time.monotonic()
    say(client, "hi")

    assert time.monotonic() - started >= 0.5 + 0.3


@pytest.mark.parametrize(
    ("step", "calls", "status", "headers"),
    [
        (Fault(503, headers=AT_ONCE), 4, 503, {}),
        (Fault(429, headers={"retry-after": "120"}), 1, 429, {"retry-after": "120"}),
        (Fault(429, headers={"retry-after": "120.4"}), 1, 429, {"retry-after": "121"}),
        (Fault(402), 1, 402, {"x-should-retry": "false"}),
        (Fault(429, code="seat_budget_exhausted_error"), 1, 429, {"x-should-retry": "false"}),
        (Fault(403, code="invalid_api_key_error"), 1, 502, {"x-should-retry": "false"}),
        (Fault(403, code="forbidden_error"), 1, 403, {}),
        (Fault(400), 1, 400, {}),
        (Fault(422, "prompt_tokens (9) + max_tokens (1) = 10 exceeds the model context window of 8"), 1, 400, {}),
        (Raw(b"<html>Gateway Timeout \xff</html>", 504), 1, 504, {}),
        (Fault(307, headers={"location": "/v2/responses"}), 1, 502, {}),
        (Fault(404, "Not Found"), 1, 502, {"x-should-retry": "false"}),
        (Hangup(), 1, 502, {}),
    ],
    ids=repr,
)
def test_an_error_before_any_output_is_a_plain_http_error(http, sarvam, stream, step, calls, status, headers):
    sarvam.default = step
    reply = http.post("/responses", json=HELLO | {"stream": stream})

    assert (reply.status_code, len(sarvam.calls)) == (status, calls)
    assert dict(reply.headers).items() >= headers.items()
    assert set(reply.json()["error"]) == {"message", "type", "code", "param"}
    stored = [(entry["id"], entry["status"]) for entry in http.get("/responses").json()["data"]]
    assert stored == ([(reply.headers["x-smriti-response-id"], "failed")] if status >= 500 else [])


@pytest.mark.parametrize(
    "step", [Reply("one two", fail_after=1), Reply("one two", cut_after=1), Raw(b"<html>"), Raw({})]
)
def test_a_plain_answer_that_failed_is_never_a_success(client, sarvam, step):
    sarvam.script(step)
    with pytest.raises(openai.InternalServerError) as failure:
        say(client, "hi")

    assert client.responses.retrieve(failure.value.response.headers["x-smriti-response-id"]).status == "failed"


def test_a_rejected_sarvam_key_is_the_operators_fault_and_never_echoed(client, sarvam):
    sarvam.script(Fault(403, f"Bad key {SARVAM_KEY}"), Fault(400, f"Odd request from {SARVAM_KEY}"))
    with pytest.raises(openai.InternalServerError, match="SARVAM_API_KEY"):
        say(client, "hi")
    with pytest.raises(openai.BadRequestError, match=r"Odd request from \[key\]"):
        say(client, "hi")


def test_sarvam_gets_its_own_key_and_none_of_the_clients_headers(http, key, sarvam):
    http.post("/responses", json=HELLO, headers={"x-private": "mine", "cookie": "a=b"})
    headers = sarvam.calls[-1].headers

    assert headers["authorization"] == f"Bearer {SARVAM_KEY}"
    assert not {"x-private", "cookie"} & set(headers)
    assert key not in str(headers)


def test_a_call_that_was_never_sent_is_tried_again(own_gateway):
    port = free_port()
    gateway = own_gateway(SARVAM_BASE_URL=f"http://127.0.0.1:{port}/v2/", SMRITI_UPSTREAM_RETRIES=1)
    started = time.monotonic()

    assert gateway.http().post("/responses", json=HELLO).json()["error"]["code"] == "upstream_unreachable"
    assert time.monotonic() - started >= 0.5
    with Simulator(api_key=SARVAM_KEY, port=port):
        assert gateway.http().post("/responses", json=HELLO).status_code == 200


def test_a_knob_that_sarvam_refuses_is_dropped_from_that_call_alone(http, sarvam):
    sarvam.unsupported = {"presence_penalty", "instructions"}
    knob = HELLO | {"presence_penalty": 1}

    assert adjusted(http.post("/responses", json=knob)) == ["presence_penalty=dropped"]
    assert http.post("/responses", json=HELLO | {"instructions": "These matter."}).status_code == 400
    sarvam.unsupported = set()
    assert "x-smriti-adjusted" not in http.post("/responses", json=knob).headers
    assert sarvam.calls[-1].body["presence_penalty"] == 1


@pytest.mark.parametrize(
    ("message", "dropped"),
    [
        (
            "Unsupported parameter(s): 'top_p', presence_penalty. Use temperature instead.",
            ["presence_penalty", "top_p"],
        ),
        ("Unsupported parameter: 'temperature' is not supported when reasoning is enabled", ["temperature"]),
    ],
)
def test_only_the_fields_that_sarvam_names_as_unsupported_are_dropped(http, sarvam, message, dropped):
    sarvam.script(Fault(400, message))
    knobs = {"temperature": 0, "top_p": 1, "presence_penalty": 1, "reasoning": {"effort": "high"}}
    reply = http.post("/responses", json=HELLO | knobs)

    assert adjusted(reply) == [f"{name}=dropped" for name in dropped]
    assert sarvam.calls[-1].body == {name: value for name, value in sarvam.calls[0].body.items() if name not in dropped}


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_proxy_that_refuses_the_tunnel_means_that_sarvam_was_not_reached(own_gateway, sarvam, scheme):
    proxy = sarvam.base_url.removesuffix("/v2").replace("http://", scheme)  # it knows no CONNECT
    behind_it = sarvam.base_url.replace("http://127.0.0.1", "https://127.0.0.2")
    gateway = own_gateway(SARVAM_BASE_URL=behind_it, https_proxy=proxy, no_proxy="", SMRITI_UPSTREAM_RETRIES=0)

    with gateway.http() as http:
        reply = http.post("/responses", json={"model": "glm5.3", "input": "hi"})

    assert reply.json()["error"]["code"] == "upstream_unreachable"
    assert "ClientHttpProxyError" in gateway.log()
