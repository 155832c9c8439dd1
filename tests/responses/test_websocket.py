"""WebSocket mode, through the OpenAI SDK and through a bare socket."""

import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from app.simulator import Fault, Reply, ToolCall
from tests.support.gateway import SARVAM_KEY
from tests.support.summaries import PADDING, TRIGGER, above, chain_of, remember, summary_line
from tests.support.talk import MODEL, WEATHER, check_stream, heard, output_for, say
from tests.support.waiting import eventually

ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.steer.failed", "error")


class Socket:
    def __init__(self, gateway, key=SARVAM_KEY):
        url = gateway.base_url.replace("http", "ws") + "/responses"
        self.raw = connect(url, additional_headers={"authorization": f"Bearer {key}"}, proxy=None, legacy=True)

    def send(self, words="hi", after=None, **fields):
        body = {"type": "response.create", "model": MODEL, "input": words, "store": False}
        self.raw.send(json.dumps(body | {"previous_response_id": after} | fields))

    def events(self):
        events = [json.loads(self.raw.recv(10))]
        while events[-1]["type"] not in ENDINGS:
            events.append(json.loads(self.raw.recv(10)))
        return events

    def say(self, *arguments, **fields):
        """The response's id, or the error's code."""
        self.send(*arguments, **fields)
        *_, last = self.events()
        return last["error"]["code"] if "error" in last else last["response"]["id"]

    def close_code(self):
        with pytest.raises(ConnectionClosed) as closed:
            self.raw.recv(10)
        return closed.value.rcvd.code


@pytest.fixture
def key(gateway, project):
    return gateway.new_key(project)


@pytest.fixture
def socket(gateway, key):
    socket = Socket(gateway, key)
    with socket.raw:
        yield socket


@pytest.mark.parametrize("store", [True, False])
def test_the_sdk_warms_up_and_runs_a_tool_loop_with_only_new_items(client, sarvam, store):
    sarvam.script(Reply(calls=[ToolCall("weather", "{}", "call_1")]), Reply("Sunny."))
    with client.responses.connect() as connection:

        def turn(**fields):
            connection.send({"type": "response.create", "model": MODEL, "tools": [WEATHER], "store": store, **fields})
            events = [connection.recv()]
            while events[-1].type not in ENDINGS:
                events.append(connection.recv())
            check_stream([event.to_dict(warnings=False) for event in events])
            return events[-1].response

        warm = turn(input=[{"role": "system", "content": "Be brief."}], generate=False)
        asked = turn(input="Weather?", previous_response_id=warm.id)
        answered = turn(input=[output_for("call_1", "31")], previous_response_id=asked.id)

    assert (warm.output, warm.usage.total_tokens, len(sarvam.calls)) == ([], 0, 2)
    assert (answered.output_text, answered.previous_response_id) == ("Sunny.", asked.id)
    assert heard(sarvam) == ["system: Be brief.", "user: Weather?", "call call_1: weather({})", "output call_1: 31"]
    assert sarvam.calls[0].headers["x-session-affinity"] == sarvam.calls[1].headers["x-session-affinity"]
    assert len(client.get("/responses", cast_to=object)["data"]) == (3 if store else 0)


def test_only_the_connections_own_latest_response_can_be_continued_unstored(gateway, key, socket):
    first = socket.say(generate=False, input=[])
    second = socket.say(after=first)
    fork = socket.say(after=second, stream_id="b")
    refusals = [socket.say(after=first), socket.say(after=fork, store=True), Socket(gateway, key).say(after=second)]

    assert refusals == ["previous_response_not_found"] * 3
    assert socket.say(after=second).startswith("resp_")


def test_a_failed_turn_drops_its_parent_unless_it_was_a_fork(socket):
    parent, orphan = socket.say(), [output_for("call_unknown", "1")]

    assert socket.say(orphan, parent, stream_id="b") == socket.say(orphan, parent) == "invalid_request_error"
    assert socket.say(after=parent) == "previous_response_not_found"


def test_a_retry_still_has_the_unstored_history(socket, sarvam):
    sarvam.script(Reply("A."), Fault(503, headers={"retry-after": "0"}))
    socket.say("two", socket.say("one"))

    assert heard(sarvam) == ["user: one", "assistant: A.", "user: two"]


@pytest.mark.on_both_databases
def test_the_memory_forgets_what_is_erased(gateway, project, client, socket, sarvam):
    sarvam.script(Reply("A."), Reply("B."))
    stored = say(client, "secret")
    unstored = socket.say("two", stored.id)
    client.responses.delete(stored.id)
    socket.say("three", unstored)
    assert heard(sarvam) == ["user: two", "assistant: B.", "user: three"]

    source = say(client, "another secret")
    referring = socket.say([{"type": "item_reference", "id": source.output[0].id}, {"role": "user", "content": "So?"}])
    client.responses.delete(source.id)
    assert socket.say(after=referring) == "previous_response_not_found"

    ashas, ravis = socket.say(after=socket.say(user="asha")), socket.say(user="ravi", stream_id="b")
    auditor = gateway.http(gateway.new_key(project, "audit"))
    auditor.post(f"{gateway.origin}/audit/erase", json={"user": "asha", "dry_run": False}).raise_for_status()
    assert socket.say(after=ashas) == "previous_response_not_found"
    assert socket.say(after=ravis, stream_id="b").startswith("resp_")


def test_lanes_run_together_and_each_keeps_its_order(socket, sarvam):
    sarvam.script(Reply("slow", delay=0.5))
    socket.send("1", stream_id="a", metadata={"n": "1"})
    eventually(lambda: sarvam.calls)
    socket.send("2", stream_id="a", metadata={"n": "2"})
    socket.send("3", stream_id="b", metadata={"n": "3"})

    endings = [socket.events()[-1] for _ in range(3)]

    assert [(end["stream_id"], end["response"]["metadata"]["n"]) for end in endings] == [
        *zip("baa", "312", strict=True)
    ]


def test_a_bad_message_gets_an_error_and_the_connection_goes_on(socket):
    socket.raw.send("{not json")
    [unreadable] = socket.events()
    socket.send(temperature=9, stream_id="a")
    [refused] = socket.events()
    mistakes = [{"type": "session.update"}, {"stream_id": "two words"}, {"background": True}, {"generate": "no"}]

    assert (unreadable["status"], "stream_id" in unreadable) == (400, False)
    assert (refused["stream_id"], refused["error"]["param"]) == ("a", "temperature")
    assert [socket.say(**fields) for fields in mistakes].count("invalid_request_error") == 3
    assert socket.say(type="response.steer", after="resp_1") == "steering_not_supported"
    lanes = [socket.say(generate=False, stream_id=str(number)) for number in range(32)]
    assert (lanes[-2][:5], lanes[-1]) == ("resp_", "websocket_stream_limit_reached")


def test_each_turn_is_reported_and_counted(gateway, project, socket):
    socket.send(colour="red")
    headers = socket.events()[-1]["headers"]
    viewer = gateway.http(gateway.new_key(project, "viewer"))

    assert headers["x-smriti-adjusted"] == "colour=ignored"
    eventually(lambda: [row["calls"] for row in viewer.get(f"{gateway.origin}/audit/usage").json()["data"]] == [1])
    [report] = viewer.get(f"{gateway.origin}/audit/report").json()["data"]
    assert [finding["subject"] for finding in report["findings"]] == ["colour"]


def test_closing_the_socket_stops_its_calls(socket, client, sarvam):
    sarvam.script(Reply("word " * 500, pace=0.02))
    socket.send(store=True)
    response_id = json.loads(socket.raw.recv(10))["response"]["id"]
    socket.raw.close()

    eventually(lambda: sarvam.calls[0].abandoned)
    eventually(lambda: client.responses.retrieve(response_id).status == "cancelled")


def test_a_wrong_key_cannot_connect_and_a_revoked_one_is_turned_out(gateway, project, socket):
    with pytest.raises(InvalidStatus) as refusal:
        Socket(gateway, "wrong")
    gateway.database.sql("UPDATE keys SET revoked_at = 1 WHERE project = :project", project=project)

    assert json.loads(refusal.value.response.body)["error"]["code"] == "invalid_api_key"
    eventually(lambda: socket.say(generate=False) == "invalid_api_key", seconds=5)
    assert socket.close_code() == 1008


def test_a_stopping_gateway_ends_open_turns_and_then_asks_clients_to_reconnect(own_gateway, sarvam):
    gateway = own_gateway(SMRITI_DRAIN_SECONDS=1)
    idle, short, long = Socket(gateway), Socket(gateway), Socket(gateway)
    sarvam.script(Reply("word " * 500, pace=0.02), Reply("Whole.", delay=0.4))
    long.send()
    eventually(lambda: sarvam.calls)
    short.send()
    eventually(lambda: len(sarvam.calls) == 2)
    gateway.process.terminate()

    assert [short.events()[-1]["type"], long.events()[-1]["type"]] == ["response.completed", "response.failed"]
    assert [socket.close_code() for socket in (idle, short, long)] == [1012] * 3
    gateway.process.wait(10)
    assert "traceback" not in gateway.log()


def test_an_unstored_chain_goes_on_from_its_summary_until_a_turn_that_it_covers_is_deleted(socket, client, sarvam):
    sarvam.default = remember
    covered, base = chain_of(client, "a", "b")
    last = socket.say("d", socket.say(f"#c{PADDING}", base.id, **above(500)))
    assert heard(sarvam) == [summary_line("#a #b"), f"user: #c{PADDING}", "assistant: ok", "user: d"]
    last = socket.say("e", socket.say([TRIGGER], last))
    assert heard(sarvam) == [summary_line("#a #b #c"), "user: e"]

    client.responses.delete(covered.id)
    assert socket.say("f", last) == "previous_response_not_found"
