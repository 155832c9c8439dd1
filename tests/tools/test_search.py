"""The `web_search` tool, against stand-ins that answer as the providers document."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qsl

import aiohttp
import pytest

from app.config import SearxngConfig, TavilyConfig
from app.errors import InvalidRequest, SetupError
from app.settings import Settings
from app.tools.function import ToolError
from app.tools.search import WebSearch
from tests.support.endpoints import Endpoint

KEY = "tvly-not-a-real-key"
MANUAL = (Path(__file__).parents[2] / "docs/tools.md").read_text("utf-8")


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        endpoint.reply({"results": []})
        yield endpoint


@pytest.fixture
def searxng(endpoint):
    return SearxngConfig(url=f"{endpoint.url}/searx/")


@pytest.fixture
def tavily(endpoint):
    return TavilyConfig(url=endpoint.url, api_key=KEY)


@pytest.fixture(params=["searxng", "tavily"])
def provider(request):
    return request.getfixturevalue(request.param)


async def search(config, query="monsoon", domains=()):
    async with aiohttp.ClientSession() as http:
        [part] = await WebSearch(config, http).function(list(domains), "tools[0]").run({"query": query}, "call_1")
    return json.loads(part.text)


def hits(*urls):
    return {"results": [{"title": "A page", "url": url, "content": "Text", "score": 1} for url in urls]}


def read_config(tmp_path, text):
    (tmp_path / "smriti.toml").write_text(text)
    return Settings(config=tmp_path / "smriti.toml", _env_file=None).read_config()


async def test_searxng_is_asked_for_json_and_given_no_commands(endpoint, searxng):
    await search(searxng, "!!g मानसून c++ ! <500 :fr", ["imd.gov.in", "pib.gov.in"])

    [request] = endpoint.requests
    assert (request.method, request.path) == ("POST", "/searx/search")
    assert dict(parse_qsl(request.body.decode())) == {
        "q": "g मानसून c++ 500 fr site:imd.gov.in OR site:pib.gov.in",
        "format": "json",
    }


async def test_tavily_is_asked_within_its_limits(endpoint, tavily):
    await search(tavily, "a" * 500, ["imd.gov.in"])

    [request] = endpoint.requests
    assert (request.method, request.path, request.headers["authorization"]) == ("POST", "/search", f"Bearer {KEY}")
    assert request.json() == {"query": "a" * 400, "max_results": 8, "include_domains": ["imd.gov.in"]}


async def test_results_are_few_short_and_plain(endpoint, provider):
    marked_up = {"title": "R&amp;D", "url": "https://a.test", "content": '<span class="x">vector</span><int>\n is'}
    bare = {"url": "https://b.test", "content": None}
    long = {"title": "t", "url": "https://c.test", "content": "क" * 5000}
    endpoint.reply({"results": [{"url": None}, marked_up, bare, *[long] * 20]})

    results = await search(provider)

    assert results[:2] == [
        {"title": "R&D", "url": "https://a.test", "snippet": "vector<int> is"},
        {"title": "", "url": "https://b.test", "snippet": ""},
    ]
    assert [len(result["snippet"]) for result in results[2:]] == [1000] * 6


async def test_allowed_domains_hold_whatever_the_provider_returns(endpoint, provider):
    allowed = ["https://example.com/a", "http://News.Example.com.:8080/", "https://उदाहरण.भारत/"]
    others = [
        "https://notexample.com",
        "https://example.com.other.test",
        "https://example.com@other.test",
        "https://other.test\\@example.com",
        "https://other.test/example.com",
        "ftp://example.com",
        "https://[",
    ]
    endpoint.reply(hits(*others * 2, *allowed))

    results = await search(provider, domains=["https://Example.com/", "उदाहरण.भारत"])

    assert [result["url"] for result in results] == allowed


@pytest.mark.parametrize("domain", ["", "example.com/docs", "a.com OR b.com"])
async def test_an_allowed_domain_must_be_a_domain(searxng, domain):
    with pytest.raises(InvalidRequest, match="not a domain"):
        await search(searxng, domains=[domain])


async def test_finding_nothing_is_no_error(provider):
    assert await search(provider) == []


async def test_finding_nothing_while_engines_are_down_is_an_error(endpoint, searxng):
    endpoint.reply({"results": [], "unresponsive_engines": [["brave", "timeout"]]})

    with pytest.raises(ToolError, match="engines did not answer"):
        await search(searxng)


@pytest.mark.parametrize(("status", "setting"), [(403, "search.formats"), (429, "server.limiter")])
async def test_a_refusal_by_searxng_says_what_to_change(endpoint, searxng, status, setting):
    endpoint.reply("<h1>No</h1>", status)

    with pytest.raises(ToolError, match=f"{status}.*{setting}"):
        await search(searxng)


@pytest.mark.parametrize(("status", "expected"), [(401, "`api_key`"), (432, "usage limit")])
async def test_tavily_errors_are_explained_without_the_key(endpoint, tavily, caplog, status, expected):
    endpoint.reply({"detail": {"error": f"{KEY} is over its usage limit."}}, status)

    with pytest.raises(ToolError, match=f"{status}.*{expected}") as raised:
        await search(tavily)
    assert KEY not in f"{raised.value} {caplog.text} {tavily!r}"


@pytest.mark.parametrize("body", ["", "<html>", {}, {"results": "none"}, b"\xff"])
async def test_a_reply_that_is_not_results_is_an_error(endpoint, provider, body):
    endpoint.reply(body)

    with pytest.raises(ToolError, match="other than search results"):
        await search(provider)


async def test_an_empty_query_is_not_sent(endpoint, provider):
    with pytest.raises(ToolError, match="`query`"):
        await search(provider, " ")
    assert endpoint.requests == []


async def test_without_a_provider_the_error_names_the_setting():
    with pytest.raises(InvalidRequest, match=r"\[web_search\] in the SMRITI_CONFIG") as raised:
        await search(None)
    assert raised.value.param == "tools[0]"


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ('provider = "other"', "provider"),
        ('provider = "searxng"', "url"),
        ('provider = "searxng"\nurl = "127.0.0.1:8888"', "url"),
        ('provider = "tavily"', "api_key"),
        (f'provider = "tavily"\napi_key = "{KEY} "', "api_key"),
    ],
)
def test_a_mistake_in_the_config_is_one_line_without_the_key(tmp_path, table, named):
    with pytest.raises(SetupError, match=named) as raised:
        read_config(tmp_path, f"[web_search]\n{table}")
    assert KEY not in str(raised.value)
    assert "\n" not in str(raised.value)


async def test_the_work_on_a_reply_is_bounded(endpoint, tavily):
    endpoint.reply(hits(f"https://a.test/{'x' * 200_000}", "https://b.test", *[""] * 200, "https://late.test"))

    assert [result["url"] for result in await search(tavily)] == ["https://b.test"]


def test_the_examples_of_the_manual_load(tmp_path):
    examples = re.findall(r"```toml\n(\[web_search\].*?)```", MANUAL, re.DOTALL)

    assert [type(read_config(tmp_path, text).web_search) for text in examples] == [SearxngConfig, TavilyConfig]
