"""What an MCP tool returned, as parts for the model."""

from base64 import b64decode
from contextlib import suppress
from typing import Any

import msgspec
from mcp import types

from app.protocol.codec import encode
from app.protocol.items import Image, Part, Text
from app.tools.function import ToolError
from app.tools.images import as_data_url
from app.tools.mcp.transport import MAX_MESSAGE_VALUES
from app.tools.redaction import Redactor

MAX_BLOCKS = 2000


def first_blocks(content: list[Any]) -> list[Any]:
    """Cuts a result before the SDK validates it, which is slow for each block."""
    if len(content) <= MAX_BLOCKS:
        return content
    return [*content[:MAX_BLOCKS], {"type": "text", "text": f"[Cut: {len(content) - MAX_BLOCKS:,} more parts.]"}]


def parts_of(result: types.CallToolResult, redactor: Redactor) -> list[Part]:
    """Raises ToolError if the tool says that it failed."""
    parts = [_part(block) for block in result.content]
    texts = [block.text for block in result.content if isinstance(block, types.TextContent) and block.text]
    if result.structured_content is not None and not _repeats(texts, result.structured_content):
        parts.append(Text(encode(result.structured_content).decode()))
    parts = [Text(redactor.text(part.text)) if isinstance(part, Text) else part for part in parts]
    if result.is_error:
        words = "\n".join(part.text for part in parts if isinstance(part, Text))
        raise ToolError(words or "The tool failed and gave no reason.")
    return parts


def _repeats(texts: list[str], structured: Any) -> bool:
    """Whether the text already holds the structured content, as the protocol advises, or only sums it up.

    Servers wrap a value that is not an object, as in {"result": [1, 2]}, and write it bare, or a block for each member.
    """
    values = (
        [structured, *structured.values()] if isinstance(structured, dict) and len(structured) == 1 else [structured]
    )
    for value in values:
        if any(_spells(text, value) for text in texts):
            return True
        if isinstance(value, list) and 0 < len(value) == len(texts):
            return all(_spells(text, member) for text, member in zip(texts, value, strict=True))
    return False


def _spells(text: str, value: Any) -> bool:
    if text == value:
        return True
    with suppress(msgspec.DecodeError, RecursionError):
        return sum(map(text.count, ",[{")) <= MAX_MESSAGE_VALUES and msgspec.json.decode(text) == value
    return False


def _part(block: types.ContentBlock) -> Part:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return Text(text)
        case types.ResourceLink():
            return Text(f"[{block.name}]({block.uri}) {block.description or ''}".rstrip())
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return _image_or_note(resource.blob, resource.mime_type)
        case types.ImageContent() | types.AudioContent():
            return _image_or_note(block.data, block.mime_type)
    raise AssertionError(block.type)


def _image_or_note(base64: str, media_type: str | None) -> Part:
    """Anything but a real image would make Sarvam refuse the whole conversation."""
    with suppress(ValueError):
        if url := as_data_url(b64decode(base64)):
            return Image(url)
    return Text(f"[The tool returned {media_type or 'binary'} content, which cannot be shown.]")
