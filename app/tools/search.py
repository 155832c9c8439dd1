"""The `web_search` tool, on SearXNG or Tavily."""

import html
import re
from functools import partial
from urllib.parse import urlencode

import aiohttp
import msgspec
from yarl import URL

from app.config import SearxngConfig, TavilyConfig
from app.errors import InvalidRequest
from app.protocol.codec import Json, decode, encode, invalid
from app.protocol.items import Part, Text
from app.tools.endpoints import Endpoint
from app.tools.function import ServerFunction, StringParameter

MAX_RESULTS = 8
MAX_HITS_READ = 200
MAX_URL_CHARACTERS = 4000
MAX_TITLE_CHARACTERS = 200
MAX_SNIPPET_CHARACTERS = 1000

_QUERY = StringParameter("query", "What to search for, in a few words.")
_DESCRIPTION = f"Search the web. Gives up to {MAX_RESULTS} results, each with a title, a URL and a snippet."
_DOMAIN = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
# Only the tags that engines mark text up with: `vector<int>` in a snippet is not one.
_MARKUP = re.compile(r"</?(?:b|i|em|strong|mark|span)(?: \w+=[^<>]*)?>")


class _Hit(msgspec.Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Reply(msgspec.Struct):
    """Both providers answer in this shape."""

    results: list[_Hit]
    unresponsive_engines: list[object] = []  # SearXNG only


_REPLY = msgspec.json.Decoder(_Reply)


class _Searxng:
    """https://docs.searxng.org/dev/search_api.html"""

    def __init__(self, config: SearxngConfig, http: aiohttp.ClientSession) -> None:
        self._endpoint = Endpoint(http, "SearXNG", _search_url(config.url))

    async def search(self, query: str, domains: list[str]) -> list[_Hit]:
        # SearXNG takes `!g` for an engine, `!!g` for a redirect, `:fr` for a language and `<500` for a time limit.
        words = [word.lstrip("!:<") for word in query.split()]
        sites = " OR ".join(f"site:{domain}" for domain in domains)
        form = urlencode({"q": " ".join(filter(None, [*words, sites])), "format": "json"})
        hints = {
            403: "Its operator must add `json` to `search.formats` in its settings.yml.",
            429: "Its operator must turn off `server.limiter`, or add the gateway to the limiter's `pass_ip`.",
        }
        text = await self._endpoint.post(form.encode(), {"content-type": "application/x-www-form-urlencoded"}, hints)
        reply = _read(text, self._endpoint)
        if reply.unresponsive_engines and not reply.results:
            raise self._endpoint.failure("found nothing, and some of its engines did not answer.")
        return reply.results


class _Tavily:
    """https://docs.tavily.com/api-reference/endpoint/search"""

    MAX_QUERY_CHARACTERS = 400

    def __init__(self, config: TavilyConfig, http: aiohttp.ClientSession) -> None:
        self._endpoint = Endpoint(http, "Tavily", _search_url(config.url), config.api_key)
        self._headers = {"authorization": f"Bearer {config.api_key}", "content-type": "application/json"}

    async def search(self, query: str, domains: list[str]) -> list[_Hit]:
        body = {"query": query[: self.MAX_QUERY_CHARACTERS], "max_results": MAX_RESULTS, "include_domains": domains}
        hints = {401: "It refused the `api_key` under [web_search] in the SMRITI_CONFIG file."}
        return _read(await self._endpoint.post(encode(body), self._headers, hints), self._endpoint).results


class WebSearch:
    def __init__(self, config: SearxngConfig | TavilyConfig | None, http: aiohttp.ClientSession) -> None:
        self._provider: _Searxng | _Tavily | None = None
        if isinstance(config, SearxngConfig):
            self._provider = _Searxng(config, http)
        elif isinstance(config, TavilyConfig):
            self._provider = _Tavily(config, http)

    def function(self, allowed_domains: list[str], param: str) -> ServerFunction:
        if self._provider is None:
            raise InvalidRequest(
                "This gateway has no search provider. Its operator can set one under [web_search] "
                "in the SMRITI_CONFIG file.",
                param=param,
            )
        domains = [_domain(entry, param) for entry in allowed_domains]
        description = (
            f"{_DESCRIPTION} Only these sites are searched: {', '.join(domains)}." if domains else _DESCRIPTION
        )
        run = partial(_search, self._provider, domains)
        return ServerFunction("web_search", description, _QUERY.schema(), run, read_only=True)


async def _search(provider: _Searxng | _Tavily, domains: list[str], arguments: Json, call_id: str) -> list[Part]:
    hits = await provider.search(_QUERY.read(arguments), domains)
    allowed = [hit for hit in hits[:MAX_HITS_READ] if _is_allowed(hit.url or "", domains)]
    results = [
        {
            "title": _plain(hit.title, MAX_TITLE_CHARACTERS),
            "url": hit.url,
            "snippet": _plain(hit.content, MAX_SNIPPET_CHARACTERS),
        }
        for hit in allowed[:MAX_RESULTS]
    ]
    return [Text(encode(results).decode())]


def _search_url(base: str) -> URL:
    url = URL(base)
    return url.with_path(url.path.rstrip("/").removesuffix("/search") + "/search", keep_query=True)


def _read(text: str, endpoint: Endpoint) -> _Reply:
    try:
        return decode(text.encode(), _REPLY)
    except msgspec.DecodeError, RecursionError:
        raise endpoint.failure("answered with something other than search results.") from None


def _host(url: str) -> str:
    """In lower-case ASCII, or empty for anything but a web address."""
    try:
        parsed = URL(url)
    except ValueError:
        return ""
    return (parsed.raw_host or "").rstrip(".") if parsed.scheme in ("http", "https") else ""


def _domain(entry: str, param: str) -> str:
    name = entry.strip().removeprefix("https://").removeprefix("http://").removeprefix("*.").removesuffix("/")
    domain = _host(f"https://{name}")
    if "/" in name or not _DOMAIN.fullmatch(domain):
        raise invalid(param, f"{entry!r} in `allowed_domains` is not a domain such as example.com")
    return domain


def _is_allowed(url: str, domains: list[str]) -> bool:
    host = _host(url) if len(url) <= MAX_URL_CHARACTERS else ""
    return bool(host) and (not domains or any(f".{host}".endswith(f".{domain}") for domain in domains))


def _plain(markup: str | None, limit: int) -> str:
    start = (markup or "")[: 10 * limit]  # leaves room for tags, and bounds the work
    text = " ".join(html.unescape(_MARKUP.sub("", start)).split())
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
