"""One chat completion: runs its choices and frames them as a reply or a stream."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from app.chat.choice import ChoiceWriter
from app.chat.choice_calls import ChoiceCalls
from app.chat.plan import Plan
from app.chat.recording import Tally
from app.protocol.codec import Json, encode
from app.protocol.ids import new_id
from app.protocol.sse import DONE, Emit, data_frame, escape_separators
from app.upstream.call import SAMPLING
from app.upstream.client import broke_off
from app.upstream.replies import ChatChoice

T = TypeVar("T")

CHOICES_AT_ONCE = 8


class Completion:
    def __init__(self, plan: Plan, upstream: ChoiceCalls, tally: Tally) -> None:
        self._plan, self._request, self._upstream = plan, plan.request, upstream
        self._tally = tally
        self._started_at = time.perf_counter()
        self._first_token_at: float | None = None
        self._metrics: Json = {}
        self._has_opened = False
        self._unfinished = plan.request.n
        self._head: Json = {
            "id": new_id("chatcmpl-"),
            "object": "chat.completion.chunk" if plan.request.stream else "chat.completion",
            "created": int(time.time()),
            "model": plan.request.model,
        }

    async def run(self, emit: Emit) -> Json | None:
        """Gives the reply's body, or streams it through `emit`. Cancelling this stops Sarvam."""
        error = None
        try:
            if self._request.stream:
                await self._each_choice(lambda index: self._stream_choice(index, emit))
                return None
            return self._head | {"choices": await self._each_choice(self._whole_choice)} | self._totals()
        except BaseException as cause:
            error = cause
            raise
        finally:
            self._tally.close(self._head, [call.record() for call in self._upstream.calls], error)

    def headers(self) -> dict[str, str]:
        sent = self._upstream.calls[-1].body
        sampling = encode({name: value for name, value in sent.items() if name in SAMPLING or name == "max_tokens"})
        metrics = {f"fireworks-{name}": str(value) for name, value in self._metrics.items()}
        return metrics | {"fireworks-sampling-options": sampling.decode()}

    async def _each_choice(self, make: Callable[[int], Awaitable[T]]) -> list[T]:
        """Sarvam gives one choice a call. The first failure stops the rest."""
        if self._request.n == 1:
            return [await make(0)]
        slots = asyncio.Semaphore(CHOICES_AT_ONCE)

        async def make_in_turn(index: int) -> T:
            async with slots:
                return await make(index)

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(make_in_turn(index)) for index in range(self._request.n)]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [task.result() for task in tasks]

    async def _whole_choice(self, index: int) -> Json:
        choice = await self._upstream.whole(index)
        self._first_token_at = self._first_token_at or time.perf_counter()
        whole = self._writer(index).whole(choice)
        self._tally.hear(whole)
        return whole

    async def _stream_choice(self, index: int, emit: Emit) -> None:
        writer = self._writer(index)

        async def pass_on(choices: Iterable[ChatChoice]) -> None:
            frames = [self._opening()]
            try:
                for choice in choices:
                    if delta := writer.delta(choice):
                        self._tally.hear(delta)
                        frames.append(data_frame(self._head | {"choices": [delta], "usage": None}))
                        self._first_token_at = self._first_token_at or time.perf_counter()
            finally:  # what came ahead of an error in the same read is still the client's
                if data := b"".join(frames):
                    await emit(escape_separators(data))

        if self._plan.grammar:
            await pass_on([await self._upstream.whole(index)])
        else:
            await self._upstream.stream(index, pass_on)
        if writer.finish_reason is None:
            raise broke_off()
        self._unfinished -= 1
        self._tally.hear(last := writer.last())
        await emit(self._ending(last))

    def _opening(self) -> bytes:
        """Every choice is opened at once and in order, since the OpenAI SDK's helper fails if they race."""
        if self._has_opened:
            return b""
        self._has_opened = True
        firsts = [self._writer(index).first() for index in range(self._request.n)]
        return b"".join(data_frame(self._head | {"choices": [first], "usage": None}) for first in firsts)

    def _ending(self, last_delta: Json) -> bytes:
        chunk = self._head | {"choices": [last_delta], "usage": None}
        if self._unfinished:
            return data_frame(chunk)
        totals, options = self._totals(), self._request.stream_options
        if options and options.include_usage:  # OpenAI's form. Unasked, it would break code that reads choices[0]
            usage_chunk: Json = self._head | {"choices": [], "usage": totals.pop("usage")}
            return data_frame(chunk | totals) + data_frame(usage_chunk) + DONE
        return data_frame(chunk | totals) + DONE

    def _totals(self) -> Json:
        usage, now = self._upstream.usage(), time.perf_counter()
        self._metrics = {
            "prompt-tokens": usage.input_tokens,
            "cached-prompt-tokens": usage.cached_tokens,
            "server-time-to-first-token": round((self._first_token_at or now) - self._started_at, 4),
            "server-processing-time": round(now - self._started_at, 4),
        }
        totals: Json = {"usage": usage.wire_for_chat()}
        return totals | {"perf_metrics": self._metrics} if self._request.perf_metrics_in_response else totals

    def _writer(self, index: int) -> ChoiceWriter:
        legacy = not isinstance(self._request.logprobs, bool)
        return ChoiceWriter(index, legacy_logprobs=legacy, withhold_reasoning=self._plan.withhold_reasoning)
