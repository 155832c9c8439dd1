import time

import httpx
import pytest

from app.simulator import Fault, Hangup, Raw, Reply, Simulator, Step
from tests.simulator.bodies import Json, chat, events, responses
from tests.support.waiting import eventually


def test_the_script_runs_in_order_and_then_the_default(sim: Simulator, http: httpx.Client) -> None:
    sim.script(Fault(429, headers={"retry-after": "1"}), Fault(503, "busy", code="other"))
    sim.default = lambda call: Raw({"route": call.route})
    limited, busy, echoed = (http.post(**chat(), headers={"X-Mark": "m"}) for _ in range(3))
    assert (limited.json()["error"]["code"], limited.headers["retry-after"]) == ("rate_limit_exceeded_error", "1")
    assert busy.json()["error"] == {"message": "busy", "code": "other", "request_id": sim.calls[1].request_id}
    assert echoed.json() == {"route": "chat"}
    assert [(call.status, call.headers["x-mark"]) for call in sim.calls] == [(429, "m"), (503, "m"), (200, "m")]


@pytest.mark.parametrize("step", [Hangup(), Reply("one two", cut_after=1)])
def test_a_plain_reply_can_be_dropped(sim: Simulator, http: httpx.Client, step: Step) -> None:
    sim.script(step)
    with pytest.raises(httpx.RemoteProtocolError):
        http.post(**responses())
    assert not sim.calls[0].abandoned


@pytest.mark.parametrize("post", [responses(stream=True), chat(stream=True)])
def test_a_stream_can_be_cut(sim: Simulator, http: httpx.Client, post: Json) -> None:
    sim.script(Reply("alpha beta gamma", cut_after=2))
    lines: list[str] = []
    with http.stream("POST", **post) as reply, pytest.raises(httpx.RemoteProtocolError):
        lines.extend(line for line in reply.iter_lines() if line)
    assert '" beta"' in lines[-1]


def test_a_reply_can_fail_midway(sim: Simulator, http: httpx.Client) -> None:
    sim.default = Reply("alpha beta gamma", fail_after=2)
    *_, delta, last = events(http.post(**responses(stream=True)))
    assert (delta["delta"], last["type"]) == (" beta", "response.failed")
    *_, chunk, last = events(http.post(**chat(stream=True)))
    assert (chunk["choices"][0]["delta"], last["error"]["code"]) == ({"content": " beta"}, "model_call_failed")
    assert http.post(**responses()).json()["status"] == "failed"
    assert [call.status for call in sim.calls] == [200, 200, 200]
    assert http.post(**chat()).status_code == 502


@pytest.mark.parametrize(
    ("step", "content", "content_type"),
    [
        (Raw(b"<html>", 502, "text/html"), b"<html>", "text/html"),
        (Raw({"a": "क\ud83d"}), '{"a": "क\\ud83d"}'.encode(), "application/json"),
        (
            Raw([{"type": "t"}, {"a": "क"}, "[DONE]"], chunk_size=1),
            'event: t\ndata: {"type": "t"}\n\ndata: {"a": "क"}\n\ndata: [DONE]\n\n'.encode(),
            "text/event-stream",
        ),
    ],
)
def test_raw_is_verbatim(sim: Simulator, http: httpx.Client, step: Raw, content: bytes, content_type: str) -> None:
    sim.script(step)
    reply = http.post(**responses())
    assert (reply.status_code, reply.content, reply.headers["content-type"]) == (step.status, content, content_type)
    assert (sim.open_calls, sim.calls[0].abandoned) == (0, False)


def test_hanging_up_during_a_delay_is_noticed(sim: Simulator, http: httpx.Client) -> None:
    sim.script(Reply("late", delay=30))
    with pytest.raises(httpx.ReadTimeout):
        http.post(**responses(), timeout=httpx.Timeout(5, read=0.2))
    assert eventually(lambda: sim.open_calls == 0 and [call.abandoned for call in sim.calls] == [True])


def test_hanging_up_during_a_stream_is_noticed(sim: Simulator, http: httpx.Client) -> None:
    sim.script(Reply("slow", pace=30))
    with http.stream("POST", **chat(stream=True)):
        assert (sim.open_calls, sim.calls[0].abandoned) == (1, False)
    assert eventually(lambda: sim.open_calls == 0 and sim.calls[0].abandoned)


def test_stopping_does_not_wait_for_open_calls(http: httpx.Client) -> None:
    with Simulator(record=False) as other:
        other.script(Reply("slow", pace=30))
        started = time.monotonic()
        with http.stream("POST", f"{other.base_url}/responses", json=responses(stream=True)["json"]):
            other.stop()
    assert time.monotonic() - started < 5
    assert (other.calls, other.open_calls) == ([], 0)


def test_a_busy_port_is_reported(sim: Simulator) -> None:
    with pytest.raises(OSError, match="in use"):
        Simulator(port=sim.port).start()
