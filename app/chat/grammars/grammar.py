"""Holds a model to a GBNF grammar, which Sarvam cannot do: ask for it, then check the answer."""

import contextlib
import re
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from app.protocol.codec import Json, encode, invalid
from app.tools.subprocesses import OverLimit, Subprocesses, WorkRefused

MAX_SOURCE_LENGTH = 65_536
CPU_SECONDS = 2

_MATCHER = "app.chat.grammars.matcher"
_CODE_FENCE = re.compile(r"\A```\w*\n(.*?)(?:\n?```)?\Z", re.DOTALL)


class _Compiled(NamedTuple):
    lark: str
    outputs: list[str] | None


_compiled: LRUCache[tuple[str, str], _Compiled] = LRUCache(64)


@dataclass(frozen=True, slots=True)
class Grammar:
    source: str
    lark: str
    outputs: list[str] | None
    """Every text that it allows, if they are few."""
    param: str
    project: str
    subprocesses: Subprocesses

    @property
    def quoted_length(self) -> int:
        """The caller's cap was chosen for bare text, and an enum's answer comes as a JSON string."""
        return max(len(encode(text)) for text in self.outputs) if self.outputs else 0

    def as_schema(self) -> Json | None:
        """A `response_format` that makes Sarvam enforce the grammar, when it has few outputs."""
        if self.outputs is None:
            return None
        schema = {"type": "string", "enum": self.outputs}
        return {"type": "json_schema", "json_schema": {"name": "choice", "schema": schema}}

    def instruction(self) -> str | None:
        """What the prompt must say when Sarvam cannot enforce the grammar."""
        if self.outputs is not None:
            return None
        return (
            "Your whole reply must match the rule `root` of this GBNF grammar, character for character. "
            f"Add no explanation, quotes or code fence.\n\n{self.source.strip()}"
        )

    async def check(self, answer: str, *, was_cut: bool) -> str | None:
        """The answer, without the wrapping that models add, if it matches. One cut by the cap need only begin to."""
        bare = _CODE_FENCE.sub(r"\1", answer.strip())
        readings = list(dict.fromkeys([answer, bare, f"{bare}\n"] if bare else [answer]))
        if self.outputs is not None:
            with contextlib.suppress(msgspec.DecodeError):
                readings.insert(0, msgspec.json.decode(answer, type=str))
            return next((text for text in readings if text in self.outputs), None)
        try:
            function, arguments = f"{_MATCHER}:matches", (self.lark, readings, was_cut)
            found = await self.subprocesses.run(
                self.project, function, *arguments, gives=list[str], cpu_seconds=CPU_SECONDS
            )
        except OverLimit, WorkRefused:
            problem = "the answer could not be checked against it; write long repetition with `*` or `+`"
            raise invalid(self.param, problem) from None
        return found[0] if found else None


async def compile_grammar(source: str | None, param: str, project: str, subprocesses: Subprocesses) -> Grammar:
    if not source or len(source) > MAX_SOURCE_LENGTH:
        raise invalid(param, f"expected a GBNF grammar of at most {MAX_SOURCE_LENGTH:,} characters")
    if not (compiled := _compiled.get((project, source))):
        try:
            compiled = _compiled[project, source] = await subprocesses.run(
                project, f"{_MATCHER}:compile_gbnf", source, gives=_Compiled, cpu_seconds=CPU_SECONDS
            )
        except WorkRefused as refusal:
            raise invalid(param, str(refusal)) from None
        except OverLimit:
            raise invalid(param, "it takes too much time or memory to compile") from None
    return Grammar(source, *compiled, param, project, subprocesses)
