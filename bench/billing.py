"""What a long chain is billed, and how much of its input extends the call before, which Sarvam bills as cached.

The upstream is the simulator, since the gateway needs token counts that follow the history and a window that fills.
"""

import bisect
from dataclasses import dataclass, field
from typing import Any

import msgspec

from app.config import Config
from app.fitting.summarizing import ASK
from app.protocol.usage import Usage
from app.simulator import Reply, Simulator
from app.simulator.steps import Received
from app.simulator.tokens import prompt_tokens, words
from app.upstream.catalog import Catalog
from bench import launch
from bench.client import RESPONSES, connected, messages, require
from bench.dialogue import MODEL, prose
from bench.gateway import DIRECT, Gateway
from bench.report import Rows

MESSAGE_BYTES, SUMMARY_BYTES = 500, 4000
STEP_TIMEOUT_SECONDS = 1800


@dataclass(frozen=True)
class Plan:
    turns: int
    limit: int
    """In tokens: the threshold of compaction, and the window under truncation."""


FULL, QUICK = Plan(turns=2000, limit=32_000), Plan(turns=20, limit=2000)


@dataclass
class PrefixShare:
    """Follows one client's calls. A prompt is its tools, instructions and history, as a model reads them."""

    calls: int = 0
    extending_calls: int = 0
    total_bytes: int = 0
    repeated_bytes: int = 0
    _last: bytes = b""

    def add(self, body: dict[str, Any]) -> float:
        """Gives the share of this call that the one before began with too."""
        parts = [body.get("tools"), body.get("instructions"), *body.get("input", ()), *body.get("messages", ())]
        prompt, last = msgspec.json.Encoder().encode_lines(parts), self._last
        repeated = bisect.bisect(range(1, len(last) + 1), False, key=lambda end: not prompt.startswith(last[:end]))
        self.calls, self.extending_calls = self.calls + 1, self.extending_calls + (0 < repeated == len(last))
        self.total_bytes, self.repeated_bytes = self.total_bytes + len(prompt), self.repeated_bytes + repeated
        self._last = prompt
        return repeated / len(prompt)

    @property
    def of_bytes(self) -> float:
        return self.repeated_bytes / self.total_bytes

    @property
    def of_calls(self) -> float:
        return self.extending_calls / self.calls


@dataclass
class _Bill:
    share: PrefixShare = field(default_factory=PrefixShare)
    usage: Usage = field(default_factory=Usage)

    def answer(self, call: Received) -> Reply:
        assert call.prompt
        text = prose(SUMMARY_BYTES if call.prompt.turns[-1].text.endswith(ASK) else MESSAGE_BYTES)
        tokens = prompt_tokens(call.prompt)
        self.usage += Usage(tokens, round(tokens * self.share.add(call.body)), len(words(text)))
        return Reply(text)


async def measure(plan: Plan) -> Rows:
    quarters = ["Input tokens a turn, second quarter", "Last quarter", "CPU a turn, second quarter", "Last quarter"]
    rows = [["History", "Input tokens", "Rupees", "Bytes that extend", "Calls that extend", *quarters]]
    ways: dict[str, tuple[dict[str, Any], str]] = {
        "Whole": ({}, ""),
        "Truncated": ({"truncation": "auto"}, f'models."{MODEL}".context = {plan.limit}'),
        "Compacted": ({"context_management": [{"type": "compaction", "compact_threshold": plan.limit}]}, ""),
    }
    with Simulator(record=False) as simulator:
        upstream = Gateway(DIRECT, simulator.base_url, pid=None)
        simulator.api_key = upstream.key
        for name, (options, config) in ways.items():
            simulator.default = (bill := _Bill()).answer
            with launch.smriti(upstream, None, config) as smriti:
                rows.append([name, *await _chain(plan.turns, smriti, upstream, options, bill)])
    return rows


async def _chain(turns: int, smriti: Gateway, upstream: Gateway, options: dict[str, Any], bill: _Bill) -> list[str]:
    previous, quarter, marks = None, turns // 4, []
    async with connected(smriti, upstream, STEP_TIMEOUT_SECONDS) as client:
        for _ in range(4):
            for _ in range(quarter):
                said = messages([prose(MESSAGE_BYTES)])
                reply = await client.generate(RESPONSES, said, previous_response_id=previous, **options)
                require(reply.complete and len(reply.text) == MESSAGE_BYTES, "the reply is not the model's answer")
                previous = reply.id
            marks.append((bill.usage.input_tokens, smriti.cpu_seconds()))
    price = Catalog(Config()).by_id(MODEL).price
    assert price
    return [
        f"{bill.usage.input_tokens:,}",
        f"{price.of(bill.usage):,.0f}",
        f"{bill.share.of_bytes:.1%}",
        f"{bill.share.of_calls:.1%}",
        *(f"{(marks[n][0] - marks[n - 1][0]) // quarter:,}" for n in (1, 3)),
        *(f"{1000 * (marks[n][1] - marks[n - 1][1]) / quarter:.1f} ms" for n in (1, 3)),
    ]
