"""Makes one call, times it and checks the reply, so that a wrong answer can never pass for a fast one."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any
from urllib.parse import urljoin

import aiohttp
import msgspec

from bench.dialogue import answer, new_prompt, with_lookups
from bench.gateway import Gateway

MAX_EVENT_BYTES = 2**24

Hook = Callable[[], Awaitable[object]]


class WrongReply(Exception):
    pass


def require(condition: object, problem: str) -> None:
    if not condition:
        raise WrongReply(problem)


def messages(texts: list[str]) -> list[dict[str, str]]:
    return [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]


@dataclass(frozen=True)
class Api:
    """Where an API takes its messages and where its replies keep their text."""

    path: str
    messages_field: str
    text_of_reply: Callable[[Any], str]
    text_of_event: Callable[[Any], str]
    is_complete: Callable[[Any], bool]  # of a plain reply or an event


RESPONSES = Api(
    "responses",
    "input",
    text_of_reply=lambda reply: "".join(
        part["text"] for item in reply["output"] if item["type"] == "message" for part in item["content"]
    ),
    text_of_event=lambda event: event["delta"] if event["type"] == "response.output_text.delta" else "",
    is_complete=lambda data: data.get("response", data).get("status") == "completed",
)
CHAT = Api(
    "chat/completions",
    "messages",
    text_of_reply=lambda reply: reply["choices"][0]["message"]["content"],
    text_of_event=lambda event: "".join(choice["delta"].get("content") or "" for choice in event["choices"]),
    is_complete=lambda data: any(choice.get("finish_reason") == "stop" for choice in data["choices"]),
)
MESSAGES = Api(
    "messages",
    "messages",
    text_of_reply=lambda reply: "".join(block["text"] for block in reply["content"] if block["type"] == "text"),
    text_of_event=lambda event: event.get("delta", {}).get("text", ""),
    is_complete=lambda data: data.get("delta", data).get("stop_reason") == "end_turn",
)


@dataclass
class Reply:
    id: str | None = None
    text: str = ""
    complete: bool = False
    seconds: float = 0
    started: float = 0
    items: list[Any] = field(default_factory=list)
    arrivals: list[tuple[float, int]] = field(default_factory=list)
    """When each delta of a stream came, and its length."""

    def checked(self, conversation: str) -> Reply:
        require(self.complete, "the reply did not complete")
        expected = "".join(answer(conversation.encode()))
        require(self.text == expected, "the text is wrong: part of the history or of the answer was lost")
        return self


@dataclass(frozen=True)
class Sample:
    replies: list[Reply]
    cpu_seconds: float


@dataclass(frozen=True)
class Client:
    gateway: Gateway
    session: aiohttp.ClientSession
    mock_url: str

    async def call(self, api: Api, texts: list[str], remembered: str = "", **options: Any) -> Reply:
        """Send alternating user and assistant texts, which the gateway should put after the `remembered` ones."""
        reply = await self.generate(api, messages(texts), **options)
        conversation = "".join([remembered, *texts])
        return reply.checked(with_lookups(conversation) if "tools" in options else conversation)

    async def generate(self, api: Api, items: list[Any], at_first_token: Hook | None = None, **options: Any) -> Reply:
        """The reply is not yet checked. A stream is not read while `at_first_token` runs."""
        body, started = self.body(api, items, **options), perf_counter()
        async with self.open("POST", api.path, body) as http:
            streamed = options.get("stream")
            reply = await (_read_stream(api, http, at_first_token) if streamed else _read_plain(api, http))
        reply.started, reply.seconds = started, perf_counter() - started
        return reply

    def body(self, api: Api, items: list[Any], **options: Any) -> bytes:
        return msgspec.json.encode({"model": self.gateway.model, api.messages_field: items, **options})

    def mcp_server(self) -> dict[str, str]:
        return {
            "type": "mcp",
            "server_label": "bench",
            "server_url": f"{self.mock_url}/mcp",
            "require_approval": "never",
        }

    async def sample(self, calls: Callable[[], Awaitable[list[Reply]]], drain_seconds: float) -> Sample:
        """Pauses on both sides, which charges the calls with their own deferred work and with no earlier call's."""
        pause = drain_seconds if self.gateway.pid else 0
        await asyncio.sleep(pause)
        cpu_before = self.gateway.cpu_seconds()
        replies = await calls()
        await asyncio.sleep(pause)
        return Sample(replies, self.gateway.cpu_seconds() - cpu_before)

    async def request(self, method: str, path: str, body: Any = None, status: int = 200) -> Any:
        async with self.open(method, path, body and msgspec.json.encode(body), status) as http:
            return msgspec.json.decode(await http.read())

    @asynccontextmanager
    async def open(
        self, method: str, path: str, body: bytes | None, status: int = 200
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"authorization": f"Bearer {self.gateway.key}", "content-type": "application/json"}
        url = urljoin(f"{self.gateway.url.rstrip('/')}/", path)
        async with self.session.request(method, url, data=body, headers=headers, allow_redirects=False) as http:
            if http.status != status:
                raise WrongReply(f"HTTP {http.status}: {await http.text()}")
            yield http


@dataclass
class Chain:
    ids: list[str | None] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=lambda: {"store": True})

    async def extend(self, client: Client, prompts: int = 1) -> Reply:
        """The reply is unchecked, which keeps building quick. Any later check covers every turn before it."""
        new = [new_prompt() for _ in range(prompts)]
        link: dict[str, Any] = {"previous_response_id": self.ids[-1]} if self.ids else {}
        reply = await client.generate(RESPONSES, messages(new), **self.options, **link)
        self.ids.append(reply.id)
        self.texts += [*new, reply.text]
        return reply

    async def turn(self, client: Client) -> Reply:
        return (await self.extend(client)).checked("".join(self.texts[:-1]))


@asynccontextmanager
async def socket_client(client: Client) -> AsyncIterator[Client]:
    """A client whose Responses calls are turns on one WebSocket."""
    headers = {"authorization": f"Bearer {client.gateway.key}"}
    async with client.session.ws_connect(f"{client.gateway.url}/responses", headers=headers) as socket:
        yield _SocketClient(client.gateway, client.session, client.mock_url, socket)


@dataclass(frozen=True)
class _SocketClient(Client):
    socket: aiohttp.ClientWebSocketResponse

    async def generate(self, api: Api, items: list[Any], at_first_token: Hook | None = None, **options: Any) -> Reply:
        await self.socket.send_str(self.body(api, items, type="response.create", **options).decode())
        reply = Reply()
        while not reply.complete:
            event = msgspec.json.decode(await self.socket.receive_str())
            require(event["type"] not in ("error", "response.failed"), str(event))
            _take_event(api, event, reply)
        return reply


@asynccontextmanager
async def connected(gateway: Gateway, mock: Gateway, seconds: float) -> AsyncIterator[Client]:
    """A client for one step of a benchmark, which may last `seconds`."""
    async with asyncio.timeout(seconds), aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield Client(gateway, session, mock.url)


async def _read_plain(api: Api, http: aiohttp.ClientResponse) -> Reply:
    data = msgspec.json.decode(await http.read())
    return Reply(data["id"], api.text_of_reply(data), api.is_complete(data), items=data.get("output", []))


async def _read_stream(api: Api, http: aiohttp.ClientResponse, at_first_token: Hook | None) -> Reply:
    reply = Reply()
    while line := await http.content.readline(max_line_length=MAX_EVENT_BYTES):
        if line.startswith(b"data:") and not line.rstrip().endswith(b"[DONE]"):
            _take_event(api, msgspec.json.decode(line.removeprefix(b"data:")), reply)
            if at_first_token and reply.arrivals:
                at_first_token, hook = None, at_first_token
                await hook()
    return reply


def _take_event(api: Api, event: Any, reply: Reply) -> None:
    reply.complete |= api.is_complete(event)
    reply.id = event.get("response", {}).get("id", reply.id)
    if delta := api.text_of_event(event):
        reply.text += delta
        reply.arrivals.append((perf_counter(), len(delta)))
