"""Limits on what a request may hold. They are checked on the way in, and never on what is already stored."""

from app.errors import TooLarge
from app.protocol.codec import encode, invalid
from app.protocol.items import Audio, FunctionOutput, Item, Message, Part, Reasoning, Text

KIB, MIB = 2**10, 2**20

MAX_TEXT_CHARACTERS = 8_000_000  # about twice the largest context window
MAX_MEDIA_CHARACTERS = 48 * MIB
MAX_INPUT_ITEMS = 50_000
MAX_PARTS = 10_000
MAX_FILES = 100
MAX_NAME_BYTES = KIB
MAX_METADATA_BYTES = 64 * KIB
MAX_TOOLS_BYTES = 4 * MIB
MAX_SCHEMA_BYTES = MIB


def check_bytes(value: object, limit: int, param: str) -> None:
    """The size is that of the value's JSON."""
    if value and ((isinstance(value, str) and len(value) > limit) or len(encode(value)) > limit):
        raise invalid(param, f"it may be at most {limit // KIB:,} KiB")


def check_count(count: int, limit: int, what: str, param: str) -> None:
    if count > limit:
        raise invalid(param, f"there may be at most {limit:,} {what}")


class ContentSize:
    """Adds up a request's text and media, in characters."""

    def __init__(self, param: str) -> None:
        self._param = param
        self.text = self.media = 0

    def add_items(self, items: list[Item]) -> ContentSize:
        for item in items:
            if type(item) is Message:
                self.add_parts(item.parts)
            elif type(item) is Reasoning:
                self.add_text(item.text)
            elif type(item) is FunctionOutput:
                self.add_parts([Text(item.output)] if isinstance(item.output, str) else item.output)
            else:  # its names and ids are the client's text too
                self._add(len(encode(item)), 0)
        return self

    def add_parts(self, parts: list[Part]) -> None:
        for part in parts:
            if isinstance(part, Text):
                self._add(len(part.text), 0)
            else:
                self._add(0, len(part.data if isinstance(part, Audio) else part.url))

    def add_text(self, text: str) -> None:
        self._add(len(text), 0)

    def _add(self, text: int, media: int) -> None:
        self.text += text
        self.media += media
        if self.text > MAX_TEXT_CHARACTERS:
            problem = f"`{self._param}` has more than {MAX_TEXT_CHARACTERS:,} characters of text."
            raise TooLarge(problem, param=self._param)
        if self.media > MAX_MEDIA_CHARACTERS:
            problem = f"`{self._param}` has more than {MAX_MEDIA_CHARACTERS // MIB} MiB of media."
            raise TooLarge(problem, param=self._param)
