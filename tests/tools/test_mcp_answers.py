"""What MCP servers send: odd lists, structured results, and answers of any size."""

import asyncio
import json
import random

import pytest
from mcp import MCPError, types

from app.errors import InvalidRequest
from app.protocol.items import Text
from app.tools.function import ToolError
from app.tools.mcp import servers as mcp
from app.tools.mcp import transport as mcp_transport
from app.tools.mcp.results import MAX_BLOCKS, parts_of
from app.tools.redaction import Redactor
from tests.tools.mcp_client import call, on_both_transports, on_every_kind, until


def listed(name, **schema):
    return {"name": name, "inputSchema": schema}


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ({None: ("a", ""), "": ("b", "0"), "0": ("c", None)}, "abc"),
        ({None: ("a", "1"), "1": ("b", "1")}, "ab"),
        ({None: ("a", "1"), "1": ("b", ""), "": ("a", "1")}, "ab"),
        ({None: ("a", "")}, "a"),
    ],
    ids=["empty cursor", "repeat", "empty cursor starts again", "empty cursor is refused"],
)
async def test_a_list_ends_at_no_cursor_or_a_repeated_one(server, connect, pages, names):
    def page(params, result):
        if params.get("cursor") not in pages:
            raise MCPError(types.INVALID_PARAMS, "Invalid cursor")
        name, cursor = pages[params.get("cursor")]
        return result | {"tools": [listed(name, type="object")], "nextCursor": cursor}

    server.rewrite["tools/list"] = page
    async with connect() as tools:
        assert list(tools) == list(names)


@on_every_kind
async def test_a_faulty_tool_is_mended_or_left_out_and_the_others_work(server, connect):
    properties = {"text": {"type": "string"}}
    odd = [
        listed("echo", properties=properties, required=None),
        {"name": "bare", "outputSchema": {"type": "array"}, "icons": 3},
        listed("scalar", type="string"),
        listed("broken", type="object", properties=[]),
        {"description": "No name."},
        None,
    ]
    server.rewrite["tools/list"] = lambda _, result: result | {"tools": [*odd, result["tools"][0]]}
    async with connect() as tools:
        assert list(tools) == ["echo", "bare", "add"]
        assert tools["echo"].parameters == {"properties": properties, "type": "object"}
        assert await call(tools["echo"], text="a") == [Text("a")]
        assert await call(tools["add"], a=1, b=2) == [Text("3")]


@pytest.mark.parametrize(
    ("texts", "structured", "added"),
    [
        (["Found 2 orders."], {"orders": [1, 2]}, ['{"orders":[1,2]}']),
        (["1", "3"], {"result": [1, 2]}, ['{"result":[1,2]}']),
        ([], {"result": []}, ['{"result":[]}']),
        (["Found.", '{\n "b": "\\u0928", "a": 1}'], {"a": 1, "b": "न"}, []),
        (["words"], {"result": "words"}, []),
        (["3"], {"result": 3}, []),
        (["1", '{"a": 1}'], {"result": ["1", {"a": 1}]}, []),
    ],
)
def test_the_model_gets_structured_content_once(texts, structured, added):
    content = [types.TextContent(text=text) for text in texts]
    result = types.CallToolResult(content=content, structured_content=structured)

    assert parts_of(result, Redactor([])) == [Text(text) for text in texts + added]


async def test_structured_content_may_come_alone(server, connect):
    server.rewrite["tools/call"] = lambda _, result: {name: result[name] for name in result if name != "content"}
    async with connect() as tools:
        assert await call(tools["structured"]) == [Text('{"answer":42}')]


async def test_a_result_of_very_many_blocks_is_cut(server, connect):
    server.rewrite["tools/call"] = lambda _, result: result | {"content": result["content"] * (MAX_BLOCKS + 5)}
    async with connect() as tools:
        assert await call(tools["echo"], text="a") == [Text("a")] * MAX_BLOCKS + [Text("[Cut: 5 more parts.]")]


@on_every_kind
async def test_the_values_of_each_answer_are_bounded_but_not_commas_in_its_text(server, connect, monkeypatch):
    monkeypatch.setattr(mcp_transport, "MAX_MESSAGE_VALUES", 1000)
    text = json.dumps([{"a": "\\"}] * 2000)
    async with connect() as tools:
        assert await call(tools["echo"], text=text) == [Text(text)]
        server.results["echo"] = types.CallToolResult(content=[], structured_content={"rows": [0] * 600})
        for _ in range(2):
            await call(tools["echo"])
        server.results["echo"].structured_content["rows"] *= 2
        with pytest.raises(ToolError, match="more than 1,000 JSON values"):
            await call(tools["echo"])


def test_values_are_counted_alike_wherever_chunks_end():
    chance = random.Random(0)
    for _ in range(200):
        texts = ["".join(chance.choices('\\",[{a\n', k=8)) for _ in range(5)]
        data, size, step = (
            b': odd"\ndata: ' + json.dumps(texts).encode(),
            mcp_transport._MessageSize(),
            chance.randint(1, 9),
        )
        for start in range(0, len(data), step):
            size.add(data[start : start + step])
        assert size.values == 5


@on_both_transports
async def test_a_project_reads_one_large_answer_at_a_time_and_holds_up_no_other(server, servers, connect):
    size = 2 * mcp_transport.LARGE_MESSAGE_BYTES
    async with connect() as shop, connect(project="bank") as bank:
        async with servers._large_messages.hold("shop"):
            assert await call(shop["echo"], text="small") == [Text("small")]
            waiting = asyncio.create_task(call(shop["big"], size=size))
            await until(lambda: len(server.calls) == 2)
            await call(bank["big"], size=size)
            assert not waiting.done()
        assert await waiting == await call(shop["big"], size=size) == [Text("x" * size)]


async def test_a_project_with_many_idle_sessions_does_not_push_out_anothers(server, connect, monkeypatch):
    monkeypatch.setattr(mcp, "MAX_IDLE_SESSIONS", 3)
    for project, user in [("bank", "a"), *(("shop", user) for user in "abcd"), ("bank", "a")]:
        async with connect(project=project, headers={"x-user": user}):
            pass

    assert server.sessions == 5


async def test_the_secrets_to_search_answers_for_are_bounded(server, connect):
    with pytest.raises(InvalidRequest, match="at most"):
        async with connect(headers={f"x-{n}": "a" for n in range(101)}):
            pass


def test_the_start_of_a_long_text_shows_no_part_of_a_secret():
    redactor = Redactor(["s3cret" * 9])
    for lead in range(60):
        text = "." * lead + "s3cret" * 900
        assert redactor.start(text, 35) == redactor.text(text)[:35]
