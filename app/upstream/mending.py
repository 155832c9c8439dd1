"""Mends a model's slips, on either route, where the call itself shows what was meant."""

import re
from functools import cached_property

import msgspec

from app.protocol import names
from app.protocol.codec import Json, encode

UNNAMED_TOOL = "unnamed_tool"

# A name with a template's leftovers, such as `depot</arg_value>` or `functions.depot:0`.
_NAME_IN_MARKUP = re.compile(r"\s*(?:<[^<>]*>\s*)*(?:functions\.)?([\w-]+)(?::\d+)?\s*(?:<.*)?", re.DOTALL)
_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_RAW_CALL = re.compile(r"^[ \t]*<[|\uff5c]?(?:tool[_\u2581]calls?|DSML)|</tool_call>\Z", re.MULTILINE)


class Expected:
    """What the body of a call asked for."""

    def __init__(self, body: Json) -> None:
        self._body = body
        self.is_json = "response_format" in body or "text" in body  # a plain-text format is never sent

    def tool_name(self, name: str | None) -> str:
        """A declared tool's name if that is plainly meant, and otherwise one that history can hold."""
        if not name:
            return self._tools[0] if len(self._tools) == 1 else UNNAMED_TOOL
        if names.is_valid(name) or name in self._tools:
            return name
        if (bare := _NAME_IN_MARKUP.fullmatch(name)) and bare[1] in self._tools:
            return bare[1]
        return names.distinguished(name)

    @cached_property
    def _tools(self) -> list[str]:
        tools = msgspec.json.decode(encode(self._body.get("tools", [])))
        return [tool.get("function", tool).get("name") for tool in tools]


ANYTHING = Expected({})


class Unfencer:
    """Holds back an answer that opens with a backtick, to take its code fence off if JSON is inside."""

    def __init__(self) -> None:
        self._held: list[str] = []
        self._opening = ""

    @property
    def held(self) -> str:
        return "".join(self._held)

    def feed(self, text: str) -> str:
        """What may be passed on now."""
        self._held.append(text)
        self._opening = self._opening or text.lstrip()[:1]
        return "" if self._opening in ("", "`") else self._take()

    def close(self) -> str:
        return unfenced(self._take())

    def _take(self) -> str:
        text, self._held = self.held, []
        return text


def unfenced(text: str) -> str:
    fenced = _FENCE.fullmatch(text.strip())
    return fenced[1].strip() if fenced and is_json(fenced[1]) else text


def is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError, RecursionError:
        return False
    return True


def is_raw_tool_call(text: str) -> bool:
    """Whether the model wrote a call in its template's markup. Servers parse that only when tools are on offer."""
    return _RAW_CALL.search(text.rstrip()) is not None
