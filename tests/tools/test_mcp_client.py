import asyncio
import gc
import logging
import socket
from contextlib import AsyncExitStack, suppress

import pytest
from mcp import MCPError, types
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from app.errors import InvalidRequest
from app.protocol.items import Image, Text
from app.tools.egress import Egress
from app.tools.function import ToolError
from app.tools.mcp import listing as mcp_listing
from app.tools.mcp import servers as mcp
from app.tools.mcp import session as mcp_session
from app.tools.mcp import transport as mcp_transport
from app.tools.mcp.servers import McpServers
from tests.support.mcp_servers import PNG_BASE64, TOOLS, McpServer, text_result, tool
from tests.tools.mcp_client import call, on_both_transports, on_every_kind, unavailable, until

PICTURE = Image(f"data:image/png;base64,{PNG_BASE64}")


async def stall(scope, receive, send):
    while (await receive())["type"] != "http.disconnect":
        pass


@on_every_kind
async def test_one_session_and_one_listing_serve_every_call(server, connect, kind):
    server.page_size = 3
    text = "नमस्ते\u2028a\u2029b\u0085c\r\nd"
    async with connect() as tools:
        assert list(tools) == [tool.name for tool in TOOLS]
        assert [name for name in tools if tools[name].read_only] == ["add"]
        assert tools["add"].parameters == TOOLS[0].input_schema
        assert await call(tools["add"], a=1, b=2) == [Text("3")]
        assert await call(tools["echo"], text=text) == [Text(text)]
        assert await call(tools["picture"]) == [PICTURE]
        assert await call(tools["structured"]) == [Text('{"answer":42}')]
        assert await call(tools["big"], size=2_000_000) == [Text("x" * 2_000_000)]

    assert (server.sessions, server.listings, len(server.calls)) == (1, 1, 5)
    assert server.methods.count("GET") == (kind == "sse")
    await until(lambda: server.methods.count("DELETE") == (kind == "legacy"))


async def use(connection):
    async with connection as tools:
        assert await call(tools["echo"], text="a") == [Text("a")]
        return list(tools)


@on_every_kind
async def test_a_session_serves_the_next_response_only_if_it_holds_no_state(server, connect, kind):
    await use(connect())
    server.tools.append(tool("new", "Added since."))

    assert "new" in await use(connect())
    assert server.sessions == (1 if kind == "current" else 2)


async def test_an_older_server_that_issues_no_session_id_gets_one_handshake(connect):
    with McpServer(legacy=True, stateless=True) as older:
        for _ in range(2):
            await use(connect(older.url))

    assert (older.sessions, older.listings) == (1, 2)


async def test_a_session_is_never_shared(server, connect):
    await use(connect())
    for other in ({"project": "bank"}, {"headers": {"x-user": "b"}}, {"url": f"{server.url}?user=b"}):
        await use(connect(**other))
    assert server.sessions == 4

    async with connect():
        await use(connect())
    assert server.sessions == 5


async def test_a_waiting_session_that_no_longer_works_is_replaced(server, connect):
    async def refuse_once(scope, receive, send):
        server.intercept = None
        await Response(status_code=400)(scope, receive, send)

    await use(connect())
    server.intercept = refuse_once
    await use(connect())

    assert (server.sessions, len(server.calls)) == (2, 2)


async def test_waiting_sessions_are_few_and_do_not_wait_long(server, connect, monkeypatch):
    monkeypatch.setattr(mcp, "MAX_IDLE_SESSIONS", 1)
    for project in ("shop", "bank", "shop"):
        await use(connect(project=project))
    assert server.sessions == 3

    monkeypatch.setattr(mcp, "IDLE_SECONDS", 0.01)
    await use(connect())
    await until(lambda: len(asyncio.all_tasks()) == 1)


async def test_every_kind_of_content(server, connect):
    content = [
        types.TextContent(text="words"),
        types.EmbeddedResource(resource=types.TextResourceContents(uri="file:///a", text="inside")),
        types.ResourceLink(name="b", uri="file:///b"),
        types.EmbeddedResource(resource=types.BlobResourceContents(uri="file:///c", blob=PNG_BASE64)),
        types.AudioContent(data="AAAA", mime_type="audio/wav"),
        types.ImageContent(data="AAAA", mime_type="image/png"),
    ]
    server.results["echo"] = types.CallToolResult(content=content)
    async with connect() as tools:
        assert await call(tools["echo"]) == [
            Text("words"),
            Text("inside"),
            Text("[b](file:///b)"),
            PICTURE,
            Text("[The tool returned audio/wav content, which cannot be shown.]"),
            Text("[The tool returned image/png content, which cannot be shown.]"),
        ]


@on_every_kind
async def test_errors_leave_the_session_usable_and_are_not_retried(server, connect):
    server.results["search"] = MCPError(types.HEADER_MISMATCH, "Send it again")
    async with connect() as tools:
        for name, words in [("fail", "^it broke$"), ("add", "Invalid arguments for add"), ("search", "Send it again")]:
            with pytest.raises(ToolError, match=words):
                await call(tools[name])
        assert await call(tools["echo"], text="fine") == [Text("fine")]

    assert len(server.calls) == 4


async def test_a_tool_cannot_ask_for_input(server, connect):
    server.results["echo"] = types.InputRequiredResult(request_state="again")
    async with connect() as tools:
        with pytest.raises(ToolError, match="asked for input"):
            await call(tools["echo"])

    assert len(server.calls) == 1


@on_every_kind
async def test_calls_overlap_and_a_cancelled_one_stops_on_the_server(server, connect):
    async with connect() as tools:
        calls = [asyncio.create_task(call(tools["sleep"], seconds=30)) for _ in range(4)]
        await until(lambda: len(server.calls) == 4)
        for running in calls:
            running.cancel()
        await until(lambda: len(server.cancelled) == 4)
        assert await call(tools["echo"], text="fine") == [Text("fine")]


@on_every_kind
async def test_a_lost_connection_fails_the_call_in_flight(server, connect):
    async with connect() as tools:
        running = asyncio.create_task(call(tools["sleep"], seconds=30))
        await until(lambda: server.calls)
        server.hang_up()
        with pytest.raises(ToolError, match=r"'docs' at http://127\.0\.0\.1:\d+ failed: the connection was lost"):
            await running

    assert len(server.calls) == 1


@on_every_kind
@pytest.mark.parametrize("status", [404, 500])
async def test_an_http_error_fails_the_call(server, connect, status):
    async with connect() as tools:
        server.intercept = Response(status_code=status)
        for _ in range(2):
            with pytest.raises(ToolError, match=f"HTTP {status}|ended the session"):
                await call(tools["echo"], text="a")


@on_every_kind
async def test_an_answer_is_bounded(connect, monkeypatch):
    monkeypatch.setattr(mcp_transport, "MAX_MESSAGE_BYTES", 2**16)
    async with connect() as tools:
        for _ in range(2):
            await call(tools["big"], size=40_000)
        with pytest.raises(ToolError, match=r"larger than|connection was lost"):
            await call(tools["big"], size=2**16)


@pytest.mark.parametrize(
    ("limit", "reason"), [("MAX_PAGES", "more than 2 pages"), ("MAX_LISTING_BYTES", "larger"), ("MAX_TOOLS", "2 tools")]
)
async def test_a_listing_is_bounded(server, connect, monkeypatch, limit, reason):
    server.page_size = 1
    monkeypatch.setattr(mcp_listing, limit, 2)

    assert reason in await unavailable(connect())


@on_every_kind
async def test_another_task_may_leave_with_a_call_in_flight(server, connect):
    stack = AsyncExitStack()
    tools = await asyncio.create_task(stack.enter_async_context(connect()))
    running = asyncio.create_task(call(tools["sleep"], seconds=30))
    await until(lambda: server.calls)
    await asyncio.create_task(stack.aclose())

    for late in (running, call(tools["echo"], text="a")):
        with pytest.raises(ToolError):
            await late
    await until(lambda: server.cancelled)


@pytest.mark.parametrize("kind", ["legacy"])
async def test_a_server_that_stalls_does_not_hold_up_leaving(server, connect, monkeypatch):
    monkeypatch.setattr(mcp_session, "CLOSE_SECONDS", 0.1)
    async with connect():
        server.intercept = stall

    assert "DELETE" not in server.methods
    await until(lambda: "DELETE" in server.methods)


@on_every_kind
async def test_cancellation_at_any_point_leaves_nothing_behind(connect):
    for steps, delay in [(n, 0) for n in range(30)] + [(1, n / 1000) for n in range(1, 16)]:
        task = asyncio.create_task(use(connect()))
        for _ in range(steps):
            await asyncio.sleep(delay)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
    gc.collect()


@on_both_transports
@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Response(status_code=401), "HTTP 401"),
        (JSONResponse({"detail": "Not Found"}, 404), "HTTP 404"),
        (JSONResponse({"detail": "Bad"}, 400), "HTTP 400"),
        (HTMLResponse("<html>"), "did not answer as an MCP server does"),
        (JSONResponse({"hello": "world"}), "did not answer as an MCP server does"),
        (RedirectResponse("/elsewhere"), "redirects"),
        (stall, "timed out"),
    ],
    ids=["401", "404", "400", "html", "json", "redirect loop", "stall"],
)
async def test_a_server_that_cannot_be_used_is_named(server, connect, monkeypatch, answer, reason):
    monkeypatch.setattr(mcp, "OPEN_SECONDS", 0.1 if answer is stall else 5)
    server.intercept = answer
    message = await unavailable(connect())

    assert message.startswith(f"The MCP server 'docs' at {server.origin} is unavailable: ")
    assert reason in message


@pytest.mark.parametrize("kind", ["sse"])
async def test_an_sse_stream_that_breaks_before_it_names_its_endpoint_fails_at_once(server, connect):
    async def cut(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        server.hang_up()
        await stall(scope, receive, send)

    server.intercept = cut
    assert "connection was lost" in await asyncio.wait_for(unavailable(connect()), 5)


@on_both_transports
async def test_a_refused_connection(connect):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        assert "was refused" in await unavailable(connect(f"http://127.0.0.1:{refusing.getsockname()[1]}/mcp"))


async def test_an_unknown_name(connect):
    async def resolve(host):
        raise socket.gaierror

    servers = McpServers(Egress("", resolve))
    assert "could not be resolved" in await unavailable(connect("http://nowhere.test/", servers=servers))


@on_both_transports
async def test_an_unlisted_host_gets_no_connection(server, connect):
    with pytest.raises(InvalidRequest, match="SMRITI_ALLOWED_HOSTS"):
        async with connect(servers=McpServers(Egress(""))):
            pass

    assert server.requests == []


async def test_redirects_are_followed_only_within_the_origin(server, connect):
    await use(connect(server.url + "/"))

    server.intercept = RedirectResponse(f"http://localhost:{server.port}/secret")
    assert (await unavailable(connect())).endswith(f"another origin, http://localhost:{server.port}.")
    assert {request["host"] for request in server.requests} == {f"127.0.0.1:{server.port}"}


@on_every_kind
async def test_secrets_reach_the_server_and_nothing_else(server, connect, kind, caplog):
    caplog.set_level(logging.DEBUG)
    server.token = "secret-token"
    url = (
        f"http://me:secret-pass@127.0.0.1:{server.port}/secret-path-1/{'sse' if kind == 'sse' else 'mcp'}?k=secret%2Fq"
    )
    headers = {"authorization": "Bearer secret-token", "x-key": 'secret"key', "host": "other"}
    echo = f'{url} secret-token secret"key secret-path-1 secret/q'
    server.tools.append(tool("leak", echo))
    server.tools[-1].input_schema["description"] = echo
    server.results = {
        "echo": text_result(echo),
        "fail": text_result(echo, is_error=True),
        "search": MCPError(types.INTERNAL_ERROR, echo),
        "structured": types.CallToolResult(content=[], structured_content={echo: echo}),
    }

    async with connect(url, headers) as tools:
        shown = await asyncio.gather(*(call(tools[name]) for name in server.results), return_exceptions=True)
        shown += [tools["leak"].description, tools["leak"].parameters]
    assert all("[redacted]" in str(each) for each in shown)
    assert {(seen["x-key"], seen["host"]) for seen in server.requests} == {('secret"key', f"127.0.0.1:{server.port}")}

    shown.append(await unavailable(connect(url, {"authorization": "Bearer secret-wrong"})))
    assert "HTTP 401" in shown[-1]
    logged = [record.getMessage() for record in caplog.records if record.threadName == "MainThread"]
    assert "secret" not in str(shown + logged)
