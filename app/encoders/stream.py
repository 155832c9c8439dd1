"""Writes encoded events to whoever is listening, and keeps a quiet stream alive."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from app.protocol.sse import escape_separators

Write = Callable[[bytes], Awaitable[None]]


class Encoder[Event](Protocol):
    def encode(self, events: Sequence[Event]) -> bytes: ...

    def keep_alive(self) -> bytes:
        """A real event that says nothing new: some clients time out while only comments are flowing."""


class EventStream[Event]:
    """`with EventStream(...) as send:`. Nothing is written before the first `send`."""

    def __init__(self, encoder: Encoder[Event], write: Write, keep_alive_seconds: float) -> None:
        self._encoder, self._write, self._keep_alive_seconds = encoder, write, keep_alive_seconds
        self._keeper: asyncio.Task[None] | None = None
        self._writes_begun = self._writes_ended = 0

    def __enter__(self) -> Callable[[Sequence[Event]], Awaitable[None]]:
        return self._send

    def __exit__(self, *exception: object) -> None:
        if self._keeper:
            self._keeper.cancel()

    async def _send(self, events: Sequence[Event]) -> None:
        if frames := self._encoder.encode(events):
            self._keeper = self._keeper or asyncio.create_task(self._keep_alive())
            self._writes_begun += 1
            await self._write(escape_separators(frames))
            self._writes_ended += 1

    async def _keep_alive(self) -> None:
        while True:
            ended_before = self._writes_ended
            await asyncio.sleep(self._keep_alive_seconds)
            if self._writes_begun == ended_before:
                await self._write(escape_separators(self._encoder.keep_alive()))
