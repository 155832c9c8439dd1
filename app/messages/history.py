"""Turns Messages' turns and blocks into chat messages.

Nothing here depends on a later turn or on how a turn was spelled, so a resent history goes upstream as the same bytes.
"""

from itertools import groupby
from operator import itemgetter
from typing import Any, Literal

from msgspec import Struct

from app.messages.request import MessagesRequest, read
from app.messages.tools import Tools
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, encode, invalid, unsupported
from app.protocol.reading.limits import MAX_INPUT_ITEMS, check_count
from app.protocol.sealing import Seal

_BILLING_LINE = "x-anthropic-billing-header:"  # Claude Code's; it differs in each conversation
_BETWEEN_TEXTS = {"assistant": "", "tool": "\n"}


class SentTurn(Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[Any]


class _Source(Struct):
    type: Literal["base64", "url", "text", "content", "file"]
    media_type: str = "application/pdf"
    data: str = ""
    url: str = ""
    content: str | list[Any] = ""


class Block(Struct):
    """The members of every kind of block. `_REQUIRED` says which a kind must have."""

    type: str
    text: str = ""
    source: _Source | str | None = None
    title: str | None = None
    context: str = ""
    thinking: str = ""
    signature: str = ""
    data: str = ""
    id: str = ""
    name: str = ""
    input: Json = {}
    tool_use_id: str = ""
    tool_name: str = ""
    content: str | list[Any] | Json = ""
    is_error: bool = False
    caller: Any = None


_REQUIRED = {
    "text": "text",
    "image": "source",
    "document": "source",
    "tool_use": "name",
    "tool_result": "tool_use_id",
    "tool_reference": "tool_name",
}


class HistoryReader:
    def __init__(self, tools: Tools, seal: Seal, adjustments: Adjustments) -> None:
        self._tools, self._seal, self._adjustments = tools, seal, adjustments
        self._messages: list[Json] = []
        self._blocks_read = 0

    def read(self, request: MessagesRequest) -> list[Json]:
        self._add_system(self._blocks(request.system, "system"))
        for index, value in enumerate(request.messages):
            turn = read(value, SentTurn, f"messages[{index}]", self._adjustments)
            add = {"system": self._add_system, "user": self._add_user, "assistant": self._add_assistant}[turn.role]
            add(self._blocks(turn.content, f"messages[{index}].content"))
        return [_joined(message) for message in self._messages]

    def _blocks(self, content: str | list[Any] | Json, path: str) -> list[tuple[str, Block]]:
        if isinstance(content, str):
            return [(path, Block("text", text=content))]
        blocks, self._blocks_read = [], self._blocks_read + len(content)
        check_count(self._blocks_read, MAX_INPUT_ITEMS, "content blocks", "messages")
        for index, value in enumerate(convert(content, list, path)):
            block = read(value, Block, place := f"{path}[{index}]", self._adjustments)
            if (member := _REQUIRED.get(block.type)) and value.get(member) is None:
                raise invalid(f"{place}.{member}", "this field is required")
            blocks.append((place, block))
        return blocks

    def _add_system(self, blocks: list[tuple[str, Block]]) -> None:
        """A late one goes as the user's: many chat templates would move it to the top, and so rewrite the prefix."""
        texts = [self._without_billing_line(_text_of(block, path)) for path, block in blocks]
        if not (text := "\n\n".join(filter(None, texts))):
            return
        if not self._messages or self._messages[-1]["role"] == "system":
            self._add("system", [_text_part(text)])
        else:
            self._adjustments.history("system-message-sent-as-user")
            self._add("user", [_text_part(f"<system-reminder>\n{text}\n</system-reminder>")])

    def _without_billing_line(self, text: str) -> str:
        if not text.startswith(_BILLING_LINE):
            return text
        self._adjustments.history("billing-line-dropped")
        return text.partition("\n")[2]

    def _add_user(self, blocks: list[tuple[str, Block]]) -> None:
        for path, block in blocks:
            if block.type == "tool_result":
                parts = self._parts(self._blocks(block.content, f"{path}.content"))
                self._add_result(block, [_text_part("The tool failed."), *parts] if block.is_error else parts)
        if others := [(path, block) for path, block in blocks if block.type != "tool_result"]:
            self._add("user", self._parts(others))

    def _add_assistant(self, blocks: list[tuple[str, Block]]) -> None:
        for path, block in blocks:
            if block.type == "web_search_tool_result":
                self._add_result(block, [_text_part(search_result_text(block.content))])
            elif block.type in ("tool_use", "server_tool_use"):
                call = {"id": block.id, "function": {"name": block.name, "arguments": block.input}}
                self._add("assistant", []).setdefault("tool_calls", []).append(call)
            elif block.type in ("thinking", "redacted_thinking"):
                self._add("assistant", []).setdefault("reasoning_content", []).append(self._thinking(block))
            else:
                self._add("assistant", [_text_part(_text_of(block, path))])

    def _thinking(self, block: Block) -> str:
        if (thinking := block.thinking or self._seal.open("reasoning", block.signature)) is None:
            self._adjustments.history("unreadable-reasoning-skipped")
        return thinking or ""

    def _add(self, role: str, parts: list[Json]) -> Json:
        """Neighbours with one role merge, since some models refuse them."""
        if not self._messages or self._messages[-1]["role"] != role:
            self._messages.append({"role": role, "content": []})
        self._messages[-1]["content"] += parts
        return self._messages[-1]

    def _add_result(self, block: Block, parts: list[Json]) -> None:
        self._messages.append({"role": "tool", "tool_call_id": block.tool_use_id, "content": parts})

    def _parts(self, blocks: list[tuple[str, Block]]) -> list[Json]:
        parts = []
        for path, block in blocks:
            if block.type == "tool_reference":
                parts.append(_text_part(self._tools.load(block.tool_name)))
            elif block.type == "search_result":
                parts.append(_text_part(f"{block.title}\n{block.source}"))
                parts += self._parts(self._blocks(block.content, f"{path}.content"))
            elif block.type in ("image", "document"):
                parts += [_text_part(text) for text in (block.title, block.context) if text]
                parts += self._attachment(block, f"{path}.source")
            else:
                parts.append(_text_part(_text_of(block, path)))
        return parts

    def _attachment(self, block: Block, path: str) -> list[Json]:
        source = block.source
        if not isinstance(source, _Source):
            raise invalid(path, "expected an object")
        if source.type == "file":
            raise unsupported(path, "a file id", "Send the file's content in base64.")
        if source.type in ("text", "content"):
            return self._parts(self._blocks(source.data or source.content, f"{path}.content"))
        url = source.url or f"data:{source.media_type};base64,{source.data}"
        if block.type == "image":
            return [{"type": "image_url", "image_url": {"url": url}}]
        return [{"type": "file", "file": {"file_url" if source.url else "file_data": url}}]


def _joined(message: Json) -> Json:
    """With neighbouring texts as one."""
    parts: list[Json] = []
    for kind, run in groupby(message["content"], itemgetter("type")):
        if kind != "text":
            parts += run
        elif text := _BETWEEN_TEXTS.get(message["role"], "\n\n").join(filter(None, map(itemgetter("text"), run))):
            parts.append(_text_part(text))
    if "reasoning_content" in message:
        message["reasoning_content"] = "".join(message["reasoning_content"])
    return message | {"content": parts}


def search_result_text(content: object) -> str:
    """What the model reads of a `web_search_tool_result`, the first time and when it is resent."""
    if isinstance(content, list):
        names = {"title": "title", "url": "url", "snippet": "encrypted_content"}
        content = [{name: hit.get(key) for name, key in names.items()} for hit in content if isinstance(hit, dict)]
    return encode(content).decode()


def clear_thinking(messages: list[Json], keep: int | Literal["all", "interleaved"]) -> list[str]:
    """Takes the older thinking out of `messages`, and gives it."""
    thought = [index for index, message in enumerate(messages) if message.get("reasoning_content")]
    if keep == "all":
        return []
    if keep == "interleaved":
        question = max((index for index, message in enumerate(messages) if message["role"] == "user"), default=0)
        keep = sum(index > question for index in thought)
    return [messages[index].pop("reasoning_content") for index in thought[: max(len(thought) - keep, 0)]]


def _text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def _text_of(block: Block, path: str) -> str:
    if block.type != "text":
        raise invalid(f"{path}.type", f"a block of the type {block.type[:40]!r} cannot stand here")
    return block.text
