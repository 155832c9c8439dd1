"""The cases of `wide`. Each prepares its input at a size, and returns the checked call that is then timed."""

import base64
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

from bench.client import CHAT, RESPONSES, Client, Reply, messages, require
from bench.dialogue import new_prompt, prose

PAGE = 20
IMAGE_MODEL = "glm5.3-flash"
INSTRUCTION_BYTES_PER_TOOL = 300
GRAMMAR = 'root ::= "#" [0-9a-f]{8} (" " word)+\nword ::= [a-z]+ [,.]?'

Call = Callable[[], Awaitable[Reply]]


@dataclass
class Chain:
    ids: list[str | None] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)

    async def extend(self, client: Client) -> Reply:
        """The reply is unchecked, which keeps building quick. Any later check covers every turn before it."""
        prompt = new_prompt()
        link: dict[str, Any] = {"previous_response_id": self.ids[-1]} if self.ids else {}
        reply = await client.generate(RESPONSES, messages([prompt]), store=True, **link)
        self.ids.append(reply.id)
        self.texts += [prompt, reply.text]
        return reply

    async def turn(self, client: Client) -> Reply:
        return (await self.extend(client)).checked("".join(self.texts[:-1]))


async def warm_turn(client: Client, chain: Chain) -> Call:
    return partial(chain.turn, client)


async def streamed_turn(client: Client, chain: Chain) -> Call:
    history, link = "".join(chain.texts), {"previous_response_id": chain.ids[-1]}
    return lambda: client.call(RESPONSES, [new_prompt()], history, store=True, stream=True, **link)


async def input_items(client: Client, chain: Chain) -> Call:
    def is_right(page: Any) -> bool:
        return [item["content"][0]["text"] for item in page["data"]] == chain.texts[-2::-1][:PAGE]

    return partial(_timed, client, "GET", f"responses/{chain.ids[-1]}/input_items?limit={PAGE}", is_right)


async def retrieve(client: Client, chain: Chain) -> Call:
    path = f"responses/{chain.ids[-1]}"
    return partial(_timed, client, "GET", path, lambda response: RESPONSES.text_of_reply(response) == chain.texts[-1])


async def list_page(client: Client, chain: Chain) -> Call:
    def is_right(page: Any) -> bool:
        return [response["id"] for response in page["data"]][: len(chain.ids)] == chain.ids[::-1][:PAGE]

    return partial(_timed, client, "GET", f"responses?limit={PAGE}", is_right)


async def delete(client: Client, chain: Chain) -> Call:
    """Takes turns off the chain's end. The runner then checks that they are gone, which is not timed."""

    def call() -> Awaitable[Reply]:
        del chain.texts[-2:]
        return _timed(client, "DELETE", f"responses/{chain.ids.pop()}", lambda result: result["deleted"])

    return call


async def image_in_history(client: Client, kilobytes: int) -> Call:
    """The size is that of the data URL."""
    pixels = b"\x89PNG\r\n\x1a\n" + random.randbytes(750 * kilobytes)
    url, prompt = f"data:image/png;base64,{base64.b64encode(pixels).decode()}", new_prompt()
    parts = [{"type": "input_image", "image_url": url}, {"type": "input_text", "text": prompt}]
    first = await client.generate(RESPONSES, [{"role": "user", "content": parts}], model=IMAGE_MODEL, store=True)
    history, options = f'"{url}"{prompt}{first.text}', {"model": IMAGE_MODEL, "previous_response_id": first.id}
    return lambda: client.call(RESPONSES, [new_prompt()], history, store=True, **options)


async def many_tools(client: Client, count: int) -> Call:
    instructions, descriptions = prose(INSTRUCTION_BYTES_PER_TOOL * count), [prose(200) for _ in range(count)]
    properties = {name: {"type": "string", "description": f"The {name} to use."} for name in ("path", "query", "mode")}
    schema = {"type": "object", "properties": properties, "required": ["path"]}
    tools = [
        {"type": "function", "name": f"tool_{number}", "description": description, "parameters": schema}
        for number, description in enumerate(descriptions)
    ]
    preamble = "".join([instructions, *descriptions])
    return lambda: client.call(RESPONSES, [new_prompt()], preamble, store=True, instructions=instructions, tools=tools)


async def resent_history(client: Client, items: int) -> Call:
    history = _history(items)
    return lambda: client.call(RESPONSES, [*history, new_prompt()], store=True)


async def conversation_turn(client: Client, items: int) -> Call:
    history, conversation = _history(items), (await client.request("POST", "conversations", {"metadata": {}}))["id"]
    for start in range(0, items, PAGE):
        added = {"items": messages(history[start : start + PAGE])}
        await client.request("POST", f"conversations/{conversation}/items", added)

    async def call() -> Reply:
        prompt = new_prompt()
        reply = await client.call(RESPONSES, [prompt], "".join(history), conversation=conversation)
        history.extend([prompt, reply.text])
        return reply

    return call


async def background_job(client: Client, deltas: int) -> Call:
    """Followed as a stream, since polling would add its own cost."""
    return lambda: client.call(RESPONSES, [new_prompt(deltas, gap_ms=0)], background=True, stream=True)


async def chat_history(client: Client, items: int) -> Call:
    history = _history(items)
    return lambda: client.call(CHAT, [*history, new_prompt()])


async def chat_grammar(client: Client, words: int) -> Call:
    response_format = {"type": "grammar", "grammar": GRAMMAR}
    return lambda: client.call(CHAT, [new_prompt(words, gap_ms=0)], response_format=response_format)


def _history(items: int) -> list[str]:
    return [new_prompt() for _ in range(items)]


async def _timed(client: Client, method: str, path: str, is_right: Callable[[Any], bool]) -> Reply:
    started = perf_counter()
    data = await client.request(method, path)
    seconds = perf_counter() - started
    require(is_right(data), f"{method} gave the wrong content")
    return Reply(seconds=seconds)
