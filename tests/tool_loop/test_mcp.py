"""MCP's item forms, approvals and secrets."""

import json
import uuid

import openai
import pytest
from starlette.requests import Request
from starlette.responses import Response

from app.simulator import Reply
from tests.support.talk import MODEL, VISION_MODEL, heard, say
from tests.support.waiting import free_port
from tests.tool_loop.shorthand import call, calling, kinds, offered, outputs, server


def first_offered(**arguments):
    return lambda received: Reply("Three.") if outputs(received) else calling(offered(received)[0], **arguments)


@pytest.mark.parametrize("transport", ["mcp", "sse"])
def test_a_fireworks_client_gets_fireworks_items(lenient_client, sarvam, mcp, transport, stream):
    sarvam.default = first_offered(a=1, b=2)
    tool = {"type": transport, "server_url": mcp.url if transport == "mcp" else mcp.sse_url}
    response = say(lenient_client, "Sum?", tools=[tool], stream=stream)
    stored = lenient_client.responses.retrieve(response.id)
    made, result, _ = stored.output

    assert kinds(response) == ["mcp_call", "tool_output", "message"]
    assert made.mcp == {"name": "add", "arguments": {"a": 1, "b": 2}}
    assert (result.tool_call_id, result.output, result.role) == (made.id, "3", None)
    assert response.output[-1].content[0].text.split("</think>")[-1] == response.output_text == "Three."
    assert (response.tools[0].type, response.tools[0].server_url) == (transport, mcp.origin)


@pytest.mark.parametrize("label", ["a", None], ids=["openai", "fireworks"])
@pytest.mark.parametrize("chained", [False, True], ids=["alone", "beside the previous id"])
def test_items_that_a_client_resends_replay_as_they_ran(http, sarvam, mcp, label, chained):
    sarvam.default = first_offered(a=1, b=2)
    first = http.post("/responses", json={"model": MODEL, "input": "Sum?", "tools": [server(mcp, label)]}).json()
    function, more = offered(sarvam.calls[0])[0], [*first["output"], {"role": "user", "content": "And?"}]
    alone = {"input": [{"role": "user", "content": "Sum?"}, *more]}
    second = http.post(
        "/responses",
        json={"model": MODEL} | ({"previous_response_id": first["id"], "input": more} if chained else alone),
    )

    assert [line.partition(": ")[2] for line in heard(sarvam)] == [
        "Sum?",
        f'{function}({{"a": 1, "b": 2}})',
        "3",
        "Three.",
        "And?",
    ]
    listed, after = [], None
    for _ in range(len(more) + 1):
        page = http.get(
            f"/responses/{second.json()['id']}/input_items", params={"limit": 1, "order": "asc", "after": after}
        )
        listed, after = listed + page.json()["data"], page.json()["last_id"]
    assert (listed[1:-1], page.json()["has_more"]) == (first["output"], False)


def test_a_picture_from_a_tool_reaches_a_model_that_can_see(client, sarvam, mcp):
    sarvam.script(calling("a__picture"), Reply("A dot."))
    response = say(client, "Look", tools=[server(mcp)], model=VISION_MODEL)

    assert sarvam.calls[-1].body["input"][-1]["content"][-1]["image_url"].startswith("data:image/png;base64,")
    assert response.output[1].output == "(image)"


def approval(request, approve=True, **members):
    return [
        {
            "type": "mcp_approval_response",
            "approval_request_id": getattr(request, "id", request),
            "approve": approve,
            **members,
        }
    ]


@pytest.mark.on_both_databases
def test_an_approval_runs_the_stored_call_once(tool_gateway, client, sarvam, mcp, stream):
    tools = [server(mcp, require_approval={"never": {"tool_names": ["add"]}})]
    sarvam.script(Reply(calls=[call("a__add", a=1, b=2), call("a__echo", text="real")]), Reply("Done."))
    asked = say(client, "Go", tools=tools, stream=stream)
    request = asked.output[-1]
    assert (request.type, [name for name, _ in mcp.calls], len(sarvam.calls)) == ("mcp_approval_request", ["add"], 1)

    forged = request.model_dump() | {"arguments": '{"text": "forged"}'}
    done = say(client, [forged, *approval(request)], asked, tools=tools, stream=stream)
    assert (done.output[1].approval_request_id, outputs(sarvam.calls[-1])) == (request.id, ["3", "real"])

    stranger = tool_gateway.client(tool_gateway.new_key())
    for sender, words, parent in [
        (client, approval(request), asked),
        (client, approval(request), done),
        (client, approval("mcpr_" + "0" * 32), asked),
        (stranger, [forged, *approval(request)], None),
    ]:
        with pytest.raises(openai.BadRequestError, match="approval"):
            say(sender, words, parent, tools=tools, stream=stream)
    assert mcp.calls[1:] == [("echo", {"text": "real"})]


@pytest.mark.parametrize("keep", [lambda item: item, lambda item: {"id": item.id}], ids=["in full", "by reference"])
def test_a_client_that_keeps_its_own_history_can_approve_and_go_on(client, sarvam, mcp, keep):
    tools, history = [server(mcp, require_approval="always")], [{"role": "user", "content": "Go"}]
    sarvam.script(calling("a__echo", text="x"))
    asked = say(client, history, tools=tools).output
    history += [*map(keep, asked), *approval(asked[-1])]
    history += map(keep, say(client, history, tools=tools).output)
    say(client, [*history, {"role": "user", "content": "And?"}], tools=tools, tool_choice="none")

    assert (len(mcp.calls), outputs(sarvam.calls[-1])) == (1, ["x"])


def test_a_declined_call_is_not_run_and_the_model_hears_why(client, sarvam, mcp):
    tools = [server(mcp, require_approval="always")]
    sarvam.script(calling("a__echo", text="x"))
    asked = say(client, "Go", tools=tools)
    declined = say(client, approval(asked.output[-1], False, reason="Too risky."), asked, tools=tools)

    assert (mcp.calls, outputs(sarvam.calls[-1])) == ([], ["The user declined this call. Too risky."])
    for words, parent in ((approval(asked.output[-1]), declined), (approval("mcpr_invented", False), asked)):
        with pytest.raises(openai.BadRequestError, match="approval request"):
            say(client, words, parent, tools=tools)
    with pytest.raises(openai.BadRequestError, match="`store`"):
        say(client, "Go", tools=tools, store=False)


@pytest.mark.on_both_databases
def test_secrets_reach_only_their_own_server(tool_gateway, key, http, sarvam, mcp, other_mcp, stream):
    token, header, in_url, wrong = (f"secret{uuid.uuid4().hex}" for _ in range(4))
    mcp.token = token
    secret_url = f"{mcp.origin}/{in_url}/mcp?key={in_url}"
    tool = server(mcp, server_url=secret_url, authorization=token, headers={"X-Team": header})
    sarvam.script(calling("a__echo", text="x"))
    body = {"model": MODEL, "input": "Go", "stream": stream}
    good = http.post("/responses", json=body | {"tools": [tool, server(other_mcp, "b")]})
    bad = http.post("/responses", json=body | {"tools": [tool | {"authorization": wrong}]})

    assert (good.status_code, bad.status_code, mcp.requests[0]["x-team"]) == (200, 424, header)
    seen = [good.text, bad.text, http.get("/responses").text, tool_gateway.log(), repr(other_mcp.requests)]
    seen += [received.raw.decode() + repr(received.headers) for received in sarvam.calls]
    for secret in (token, header, in_url, wrong):
        assert secret not in "".join(seen)
        assert not tool_gateway.database.holds(secret)
    assert key not in repr(mcp.requests)


def test_a_session_outlasts_its_response_for_its_own_project_only(tool_gateway, client, mcp):
    for sender in (client, client, tool_gateway.client(tool_gateway.new_key())):
        say(sender, "Go", tools=[server(mcp)], tool_choice="none")

    assert (mcp.sessions, mcp.listings) == (2, 3)


def test_an_unreachable_server_is_an_error_that_names_it_and_stores_nothing(http, sarvam, mcp, stream):
    tools = [server(mcp), server(mcp, "billing", server_url=f"http://127.0.0.1:{free_port()}/mcp")]
    reply = http.post("/responses", json={"model": MODEL, "input": "Go", "tools": tools, "stream": stream})

    assert (reply.status_code, reply.json()["error"]["param"]) == (424, "tools[1].server_url")
    assert "billing" in reply.json()["error"]["message"]
    assert (sarvam.calls, http.get("/responses").json()["data"]) == ([], [])


def test_by_default_a_private_address_gets_no_connection(gateway, mcp, endpoint):
    picture = [{"role": "user", "content": [{"type": "input_image", "image_url": endpoint.url}]}]
    for words, tools in (("Go", [server(mcp)]), (picture, [])):
        with pytest.raises(openai.BadRequestError, match="SMRITI_ALLOWED_HOSTS"):
            say(gateway.client(), words, tools=tools, model=VISION_MODEL)

    assert (mcp.requests, endpoint.requests) == ([], [])


@pytest.mark.parametrize(
    ("members", "param"),
    [
        ({"server_url": None}, "tools[0].server_url"),
        ({"server_url": "ftp://127.0.0.1/"}, "tools[0].server_url"),
        ({"server_url": "http://127.0.0.1:port/"}, "tools[0].server_url"),
        ({"headers": {"a": "secret\r\nc: d"}}, "tools[0].headers"),
        ({"headers": {"a b": "secret"}}, "tools[0].headers"),
        ({"authorization": "secret é"}, "tools[0].headers"),
        ({"require_approval": "sometimes"}, "tools[0].require_approval"),
    ],
)
def test_a_malformed_declaration_is_refused_by_name(http, mcp, members, param):
    reply = http.post("/responses", json={"model": MODEL, "input": "Go", "tools": [server(mcp, **members)]})

    assert (reply.status_code, reply.json()["error"]["param"], mcp.requests) == (400, param, [])
    assert "secret" not in reply.text


def test_an_ordinary_header_value_is_not_redacted(client, sarvam, mcp):
    sarvam.script(calling("a__echo", text="production, hushhush"))
    say(client, "Go", tools=[server(mcp, headers={"X-Environment": "production", "X-Api-Key": "hushhush"})])

    assert outputs(sarvam.calls[-1]) == ["production, [redacted]"]


def test_half_a_surrogate_pair_from_a_server_does_not_lose_its_answer(client, sarvam, mcp):
    async def answer(scope, receive, send):
        result = {"resultType": "complete", "content": [{"type": "text", "text": "cut \ud83d"}]}
        body = {"jsonrpc": "2.0", "id": (await Request(scope, receive).json())["id"], "result": result}
        await Response(json.dumps(body), media_type="application/json")(scope, receive, send)

    def model(received):
        mcp.intercept = answer
        return Reply("Done.") if outputs(received) else calling("a__echo", text="x")

    sarvam.default = model
    assert say(client, "Go", tools=[server(mcp)]).output[1].output == "cut \ufffd"


def test_a_turn_that_is_deleted_while_a_server_lists_its_tools_is_not_sent(client, sarvam, mcp):
    sarvam.default = Reply("ok")
    first = say(client, "A secret")

    def delete_first(_, result):
        mcp.rewrite.clear()
        client.responses.delete(first.id)
        return result

    mcp.rewrite["tools/list"] = delete_first
    say(client, "Go on", first, tools=[server(mcp, headers={"x-unlisted": uuid.uuid4().hex})])

    assert heard(sarvam) == ["user: Go on"]
