"""Reads the answer to a call that Sarvam accepted, whole or as events, and notes its usage and any failure."""

import asyncio
import contextlib
from collections.abc import AsyncIterable, AsyncIterator
from typing import TypeVar

import httpx
import msgspec

from app.protocol.codec import decode
from app.protocol.sse import EventReader
from app.upstream.call import Call
from app.upstream.faults import Fault
from app.upstream.replies import ChatReply, Reply, StreamEvent

WholeReply = TypeVar("WholeReply", Reply, ChatReply)
Event = TypeVar("Event", StreamEvent, ChatReply)

# A connection is used again only if its body was read to the end, which normally follows the last event at once.
BODY_END_SECONDS = 0.05


class Answer:
    def __init__(self, call: Call, body: AsyncIterable[bytes]) -> None:
        self._call, self._chunks = call, aiter(body)
        self._fault: Fault | None = None
        self._is_over = False

    async def whole(self, decoder: msgspec.json.Decoder[WholeReply]) -> WholeReply:
        reply = decode(b"".join([chunk async for chunk in self._chunks]), decoder)
        self._note(reply)
        return reply

    async def events(self, decoder: msgspec.json.Decoder[Event]) -> AsyncIterator[list[Event]]:
        """The events of each network read, up to the last one.

        Do not wait long between batches: when a connection is cut, aiohttp drops the bytes that are still unread.
        """
        reader = EventReader()
        async for chunk in self._chunks:
            batch: list[Event] = []
            try:
                self._decode_into(batch, reader.feed(chunk), decoder)
            finally:  # what came ahead of an unreadable event is still the client's
                yield batch
            if self._is_over:
                with contextlib.suppress(TimeoutError, httpx.TransportError):
                    async with asyncio.timeout(BODY_END_SECONDS):
                        await anext(self._chunks, None)
                return

    def raise_if_failed(self) -> None:
        if self._fault:
            raise self._fault

    def _decode_into(self, batch: list[Event], frames: list[bytes], decoder: msgspec.json.Decoder[Event]) -> None:
        for data in frames:
            if data == b"[DONE]":
                self._is_over = True
            elif data and not self._is_over:
                batch.append(event := decode(data, decoder))
                if ending := event.ending():
                    self._note(ending)

    def _note(self, reply: Reply | ChatReply) -> None:
        if reply.usage:
            self._call.usage = reply.usage.counted()
        if reply.has_failed:
            self._fault = Fault.in_reply(reply.error)
        self._is_over = reply.has_failed or isinstance(reply, Reply)  # chat's usage may come before its last text
