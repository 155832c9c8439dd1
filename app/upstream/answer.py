"""Reads the answer to a call that Sarvam accepted, whole or as events."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TypeVar

import aiohttp
import msgspec

from app.protocol.codec import decode
from app.protocol.sse import EventReader

T = TypeVar("T")

# Most of a stream's cost is waking up for each token. So a busy worker lets tokens gather between reads, for about
# one screen frame or two. A quiet worker does not, and no stream does at its start.
BUSY_CALLS = 8
GATHER_SECONDS = 0.04
PROMPT_READS = 10


class Answer:
    def __init__(self, response: aiohttp.ClientResponse, open_calls: Callable[[], int]) -> None:
        self._response, self._open_calls = response, open_calls

    async def whole(self, decoder: msgspec.json.Decoder[T]) -> T:
        return decode(await self._response.read(), decoder)

    async def events(self, decoder: msgspec.json.Decoder[T]) -> AsyncIterator[Iterator[T]]:
        """Every event that is ready, at once."""
        reader, content, reads = EventReader(), self._response.content, 0

        def parsed(chunk: bytes) -> Iterator[T]:
            return (decode(data, decoder) for data in reader.feed(chunk) if data and data != b"[DONE]")

        try:
            while chunk := await content.readany():
                yield parsed(chunk)
                reads += 1
                if reads > PROMPT_READS and len(chunk) < 2**15 and self._open_calls() >= BUSY_CALLS:
                    await self._let_gather()
        except aiohttp.ClientPayloadError:
            # aiohttp reports a cut connection ahead of the bytes that came before it, and has no public way to them.
            yield parsed(content._read_nowait(-1))
            raise

    async def _let_gather(self) -> None:
        connection = self._response.connection  # None once the whole answer is in
        if connection and (transport := connection.transport) and transport.is_reading():
            transport.pause_reading()
            try:
                await asyncio.sleep(GATHER_SECONDS)
            finally:
                transport.resume_reading()
