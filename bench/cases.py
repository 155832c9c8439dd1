"""The cases of `wide`. Each prepares its input at a size, and returns the checked call that is then timed."""

import base64
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from time import perf_counter
from typing import Any

from bench.client import CHAT, RESPONSES, Chain, Client, Reply, messages, require
from bench.dialogue import new_prompt, pdf_part, prose

PAGE = 20
PDF_PAGE_BYTES = 3000
IMAGE_MODEL = "glm5.3-flash"
INSTRUCTION_BYTES_PER_TOOL = 300
GRAMMAR = 'root ::= "#" [0-9a-f]{8} (" " word)+\nword ::= [a-z]+ [,.]?'

Call = Callable[[], Awaitable[Reply]]


@dataclass
class Setup:
    """Two replicas on one database, and the chains that cases share, since a long one is slow to build."""

    client: Client
    replica: Client
    chains: dict[int, Chain]

    async def chain(self, turns: int) -> Chain:
        chain = self.chains.setdefault(turns, Chain())
        for _ in range(turns - len(chain.ids)):
            await chain.extend(self.client)
        return chain


@dataclass(frozen=True)
class Case:
    prepare: Callable[[Setup, int], Awaitable[Call]]
    usual_size: int
    unit: str
    on_replica: bool = False
    only_once: bool = False


async def warm_turn(setup: Setup, turns: int) -> Call:
    return partial((await setup.chain(turns)).turn, setup.client)


async def cold_turn(setup: Setup, turns: int) -> Call:
    other = Chain()
    for _ in range(2):  # the chain is to be new to the replica, but not the code that loads it
        await other.turn(setup.replica)
    return partial((await setup.chain(turns)).turn, setup.replica)


async def replicas_taking_turns(setup: Setup, turns: int) -> Call:
    chain = await setup.chain(turns)

    async def call() -> Reply:
        await chain.extend(setup.client)
        return await chain.turn(setup.replica)

    return call


async def streamed_turn(setup: Setup, turns: int) -> Call:
    chain = await setup.chain(turns)
    history, link = "".join(chain.texts), {"previous_response_id": chain.ids[-1]}
    return lambda: setup.client.call(RESPONSES, [new_prompt()], history, store=True, stream=True, **link)


async def turn_after_a_reference(setup: Setup, turns: int) -> Call:
    """A branch of the shared chain, whose first turn refers to an item of another thread."""
    client, trunk, prompt = setup.client, await setup.chain(turns), new_prompt()
    other = await Chain().extend(client)
    items = [{"type": "item_reference", "id": other.items[0]["id"]}, *messages([prompt])]
    first = await client.generate(RESPONSES, items, store=True, previous_response_id=trunk.ids[-1])
    return partial(Chain([first.id], [*trunk.texts, other.text, prompt, first.text]).turn, client)


async def input_items(setup: Setup, turns: int) -> Call:
    chain = await setup.chain(turns)

    def is_right(page: Any) -> bool:
        return [item["content"][0]["text"] for item in page["data"]] == chain.texts[-2::-1][:PAGE]

    return partial(_timed, setup.client, "GET", f"responses/{chain.ids[-1]}/input_items?limit={PAGE}", is_right)


async def delete(setup: Setup, turns: int) -> Call:
    """Takes turns off the chain's end."""
    chain = await setup.chain(turns)

    def call() -> Awaitable[Reply]:
        del chain.texts[-2:]
        return _timed(setup.client, "DELETE", f"responses/{chain.ids.pop()}", lambda result: result["deleted"])

    return call


async def live_chains(setup: Setup, count: int) -> Call:
    """Chains of 40 KB take turns, so that each call is on the one that was used longest ago."""
    chains = [Chain() for _ in range(count)]
    for prompts in (20, 20, 1):
        for chain in chains:
            await chain.extend(setup.client, prompts)
    in_turn = cycle(chains)
    return lambda: next(in_turn).turn(setup.client)


async def image_in_history(setup: Setup, kilobytes: int) -> Call:
    """The size is that of the data URL."""
    pixels = b"\x89PNG\r\n\x1a\n" + random.randbytes(750 * kilobytes)
    url, prompt = f"data:image/png;base64,{base64.b64encode(pixels).decode()}", new_prompt()
    parts = [{"type": "input_image", "image_url": url}, {"type": "input_text", "text": prompt}]
    first = await setup.client.generate(RESPONSES, [{"role": "user", "content": parts}], model=IMAGE_MODEL, store=True)
    history, options = f'"{url}"{prompt}{first.text}', {"model": IMAGE_MODEL, "previous_response_id": first.id}
    return lambda: setup.client.call(RESPONSES, [new_prompt()], history, store=True, **options)


async def new_pdf(setup: Setup, count: int) -> Call:
    async def call() -> Reply:
        pages = [prose(PDF_PAGE_BYTES) for _ in range(count)]
        reply = await setup.client.generate(RESPONSES, [{"role": "user", "content": [pdf_part(pages)]}], store=True)
        return reply.checked("".join(pages))

    return call


async def many_tools(setup: Setup, count: int) -> Call:
    instructions, descriptions = prose(INSTRUCTION_BYTES_PER_TOOL * count), [prose(200) for _ in range(count)]
    properties = {name: {"type": "string", "description": f"The {name} to use."} for name in ("path", "query", "mode")}
    schema = {"type": "object", "properties": properties, "required": ["path"]}
    tools = [
        {"type": "function", "name": f"tool_{number}", "description": description, "parameters": schema}
        for number, description in enumerate(descriptions)
    ]
    preamble = "".join([instructions, *descriptions])
    return lambda: setup.client.call(
        RESPONSES, [new_prompt()], preamble, store=True, instructions=instructions, tools=tools
    )


async def resent_history(setup: Setup, items: int) -> Call:
    history = _history(items)
    return lambda: setup.client.call(RESPONSES, [*history, new_prompt()], store=True)


async def conversation_turn(setup: Setup, items: int) -> Call:
    history, conversation = (
        _history(items),
        (await setup.client.request("POST", "conversations", {"metadata": {}}))["id"],
    )
    for start in range(0, items, PAGE):
        added = {"items": messages(history[start : start + PAGE])}
        await setup.client.request("POST", f"conversations/{conversation}/items", added)

    async def call() -> Reply:
        prompt = new_prompt()
        reply = await setup.client.call(RESPONSES, [prompt], "".join(history), conversation=conversation)
        history.extend([prompt, reply.text])
        return reply

    return call


async def background_job(setup: Setup, deltas: int) -> Call:
    """Followed as a stream, since polling would add its own cost."""
    return lambda: setup.client.call(RESPONSES, [new_prompt(deltas, gap_ms=0)], background=True, stream=True)


async def chat_history(setup: Setup, items: int) -> Call:
    history = _history(items)
    return lambda: setup.client.call(CHAT, [*history, new_prompt()])


async def chat_grammar(setup: Setup, words: int) -> Call:
    response_format = {"type": "grammar", "grammar": GRAMMAR}
    return lambda: setup.client.call(CHAT, [new_prompt(words, gap_ms=0)], response_format=response_format)


CASES = {
    "Turn in a chain": Case(warm_turn, 200, "turns"),
    "Turn in a chain, streamed": Case(streamed_turn, 200, "turns"),
    "Turn in a chain, new to the replica": Case(cold_turn, 200, "turns", on_replica=True, only_once=True),
    "Turn in a chain, two replicas in turn": Case(replicas_taking_turns, 200, "turns", on_replica=True),
    "Turn in a chain with an item reference": Case(turn_after_a_reference, 200, "turns"),
    "input_items of the last turn": Case(input_items, 200, "turns"),
    "DELETE the last turn": Case(delete, 200, "turns"),
    "Turn in one of many live chains": Case(live_chains, 100, "chains"),
    "Turn after an image": Case(image_in_history, 800, "KB"),
    "Turn in a conversation": Case(conversation_turn, 200, "items"),
    "A new PDF": Case(new_pdf, 10, "pages"),
    "Tools, with 300 B of instructions each": Case(many_tools, 10, "tools"),
    "History resent and stored": Case(resent_history, 40, "items"),
    "Background job, streamed": Case(background_job, 200, "deltas"),
    "Chat with a history": Case(chat_history, 40, "messages"),
    "Chat with a grammar": Case(chat_grammar, 100, "words"),
}


def _history(items: int) -> list[str]:
    return [new_prompt() for _ in range(items)]


async def _timed(client: Client, method: str, path: str, is_right: Callable[[Any], bool]) -> Reply:
    started = perf_counter()
    data = await client.request(method, path)
    seconds = perf_counter() - started
    require(is_right(data), f"{method} gave the wrong content")
    return Reply(seconds=seconds)
