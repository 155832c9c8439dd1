"""While one project sends the largest legal input of each kind, times another project's small calls."""

import asyncio
import base64
import random
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from msgspec import structs

from app.api.bodies import MAX_BODY_BYTES
from app.protocol.codec import MAX_VALUES
from app.protocol.reading.limits import MAX_INPUT_ITEMS, MAX_TEXT_CHARACTERS
from app.protocol.tools import MAX_TOOLS
from app.tools.files.pdf import MAX_PAGES
from bench import launch, report
from bench.cases import PDF_PAGE_BYTES
from bench.client import CHAT, MESSAGES, RESPONSES, Api, Client, Reply, WrongReply, connected, messages, require
from bench.dialogue import call_prompt, new_prompt, pdf_part, prose
from bench.gateway import Gateway

COLUMNS = ["The heavy project sends", "It takes", "Worst small call", "Peak memory"]
STEP_TIMEOUT_SECONDS = 180
PAUSE_SECONDS = 0.005
ROOMY_MODEL, ROOMY_MODEL_BYTES = "deepseekv4.1-flash-1017", 32 * 2**20  # Sarvam takes the largest bodies for this one
HINDI = "भारत की नदियाँ खेतों और शहरों को पानी देती हैं। "
AMBIGUOUS_GRAMMAR = 'root ::= "#" [^.]+ "." piece+\npiece ::= [a-z0-9 ,.]+ | piece piece'

Send = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class Plan:
    divisor: int  # of every size
    drain_seconds: float  # small calls go on meanwhile, since deferred work such as indexing can stall them too


FULL = Plan(divisor=1, drain_seconds=3)
QUICK = Plan(divisor=5000, drain_seconds=0)


def _post(client: Client, api: Api, items: list[Any], **options: Any) -> Send:
    """The body is encoded beforehand and the reply is not parsed, so that this process stays free to time others."""
    body = client.body(api, items, **options)

    async def send() -> None:
        async with client.open("POST", api.path, body) as http:
            async for _ in http.content.iter_any():
                pass

    return send


async def hindi(api: Api, client: Client, size: int, **options: Any) -> Send:
    return _post(client, api, messages([HINDI * (size // len(HINDI))]), model=ROOMY_MODEL, **options)


async def image(client: Client, size: int) -> Send:
    pixels = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.randbytes(size * 3 // 4)).decode()
    part = {"type": "input_image", "image_url": f"data:image/png;base64,{pixels}"}
    return _post(client, RESPONSES, [{"role": "user", "content": [part]}], model=ROOMY_MODEL)


async def pdf(client: Client, pages: int) -> Send:
    part = pdf_part([prose(PDF_PAGE_BYTES) for _ in range(pages)])
    return _post(client, RESPONSES, [{"role": "user", "content": [part]}])


async def unknown_fields(client: Client, count: int) -> Send:
    return _post(client, RESPONSES, messages(["Hello"]), **{f"field_{number}": 0 for number in range(count)})


async def items(client: Client, count: int) -> Send:
    return _post(client, RESPONSES, messages([prose(80) for _ in range(count)]))


async def tools(client: Client, count: int) -> Send:
    fields = range(MAX_VALUES // MAX_TOOLS // 2 - 4)  # each counts as two values, and the tool itself as a few
    schema = {"type": "object", "properties": {f"field_{number}": {"type": "string"} for number in fields}}
    declared = [{"type": "function", "name": f"tool_{number}", "parameters": schema} for number in range(count)]
    return _post(client, RESPONSES, messages(["Hello"]), tools=declared)


async def grammar(client: Client, words: int) -> Send:
    response_format = {"type": "grammar", "grammar": AMBIGUOUS_GRAMMAR}
    return _post(client, CHAT, messages([new_prompt(words, gap_ms=0)]), response_format=response_format, n=8)


async def busy_python(client: Client, steps: int) -> Send:
    return lambda: asyncio.gather(*(_python(client, f"sum(n % 7 for n in range({steps}))") for _ in range(8)))


async def mcp_answer(client: Client, size: int) -> Send:
    await _use_tool(client, client.mcp_server(), call_prompt("lookup", "size", "1"))  # loads the MCP client
    return partial(_use_tool, client, client.mcp_server(), call_prompt("lookup", "size", str(size)))


async def erasure(client: Client, turns: int) -> Send:
    """The turns all branch from the first, which makes a thread that is quick to build."""
    root, tickets = await client.call(RESPONSES, [new_prompt()]), iter(range(turns - 1))

    async def branch() -> None:
        for _ in tickets:
            await client.generate(RESPONSES, messages([new_prompt()]), previous_response_id=root.id)

    await asyncio.gather(*(branch() for _ in range(32)))
    return partial(client.request, "POST", "/audit/erase", {"project": "heavy", "thread": root.id, "dry_run": False})


async def _python(client: Client, code: str = "1 + 1") -> Reply:
    return await _use_tool(client, {"type": "code_interpreter"}, call_prompt("python", "code", code))


async def _use_tool(client: Client, tool: dict[str, str], prompt: str) -> Reply:
    reply = await client.generate(RESPONSES, messages([prompt]), tools=[tool])
    statuses = [item["status"] for item in reply.items if item["type"].endswith("_call")]
    require(reply.complete and statuses == ["completed"], "the tool call did not complete")
    return reply


async def _create(client: Client) -> Reply:
    return await client.call(RESPONSES, [new_prompt()], store=True)


@dataclass(frozen=True)
class Kind:
    title: str
    prepare: Callable[[Client, int], Awaitable[Send]]
    size: int
    small_call: Callable[[Client], Awaitable[Reply]] = _create
    refusal: str | None = None
    """The words of an error that is a right answer too."""


KINDS = [
    Kind("{:,} characters of Hindi", partial(hindi, RESPONSES), MAX_TEXT_CHARACTERS),
    Kind("{:,} characters of Hindi, as chat", partial(hindi, CHAT), MAX_TEXT_CHARACTERS),
    Kind("{:,} characters of Hindi, as Messages", partial(hindi, MESSAGES, max_tokens=1024), MAX_TEXT_CHARACTERS),
    Kind("A PDF of {:,} pages", pdf, MAX_PAGES),
    Kind("An image of {:,} bytes", image, ROOMY_MODEL_BYTES - 2**20),
    Kind("An image of {:,} bytes, too large to send on", image, MAX_BODY_BYTES - 2**20, refusal="Sarvam takes at most"),
    Kind("{:,} unknown fields", unknown_fields, MAX_VALUES - 100),
    Kind("{:,} input items", items, MAX_INPUT_ITEMS),
    Kind("{:,} tools", tools, MAX_TOOLS),
    Kind("An ambiguous grammar, for 8 choices of {:,} words", grammar, 1000, refusal="could not be checked"),
    Kind("8 Python calls of {:,} steps, beside small Python calls", busy_python, 2_000_000, _python),
    Kind("A call for an MCP answer of {:,} bytes", mcp_answer, 31 * 2**20),
    Kind("The erasure of a thread of {:,} turns", erasure, 20_000),
]


async def measure(only: str, plan: Plan, direct: Gateway, smriti: Gateway, database_url: str) -> report.Rows:
    key = launch.command("keys", "create", "--project=heavy", "--role=admin", SMRITI_DATABASE_URL=database_url).strip()
    rows = [COLUMNS]
    for kind in KINDS:
        size = max(kind.size // plan.divisor, 2)
        if only.lower() not in (title := kind.title.format(size)).lower():
            continue
        print(title, file=sys.stderr)
        try:
            async with connected(smriti, direct, STEP_TIMEOUT_SECONDS) as client:
                send = await kind.prepare(replace(client, gateway=structs.replace(smriti, key=key)), size)
                rows.append(
                    [
                        title,
                        *await _beside(
                            partial(_send, send, kind.refusal), partial(kind.small_call, client), smriti, plan
                        ),
                    ]
                )
        except Exception as error:  # the other kinds are still measured
            rows.append([title, report.failed(error)])
    return rows


async def _send(send: Send, refusal: str | None) -> None:
    try:
        await send()
    except WrongReply as error:
        if refusal is None or refusal not in str(error):
            raise


async def _beside(send: Send, small_call: Callable[[], Awaitable[Reply]], smriti: Gateway, plan: Plan) -> list[str]:
    clock, done = asyncio.get_running_loop().time, asyncio.Event()
    waits, memory = list[float](), list[int]()

    async def call_meanwhile() -> None:
        while not done.is_set():
            waits.append((await small_call()).seconds)
            await asyncio.sleep(PAUSE_SECONDS)

    async def watch_memory() -> None:
        while not done.is_set():
            memory.append(smriti.resident_bytes())
            await asyncio.sleep(PAUSE_SECONDS)

    await small_call()  # warms up
    async with asyncio.TaskGroup() as group:
        group.create_task(call_meanwhile())
        group.create_task(watch_memory())
        started = clock()
        await send()
        seconds = clock() - started
        await asyncio.sleep(plan.drain_seconds)
        done.set()
    return [f"{seconds:.2f} s", f"{1000 * max(waits):.0f} ms", report.megabytes(max(memory))]
