"""Makes the callers of a rate-limited upstream wait together, with projects taking turns."""

import asyncio
import random
import time
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable

MAX_WAITING_PER_PROJECT = 256
FIRST_BACKOFF_SECONDS = 1
MAX_BACKOFF_SECONDS = 8
BURST_CALLS = 5
"""How far a set limit lets calls run ahead of an even pace."""

# After a 429, the pace doubles over this many calls and then rises ever faster, to find out if the limit still holds.
_CALLS_TO_DOUBLE = 30
_CALLS_TO_RECOVER = 75
_CALLS_IN_FIRST_PAUSE = 20
_IDLE_SECONDS = 2


def backoff(failures: int) -> float:
    return float(min(FIRST_BACKOFF_SECONDS * 2**failures, MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1))


class FairQueue(ABC):
    """Only the first caller of each project waits for `_front`, and locks are taken in order, so projects alternate."""

    def __init__(self) -> None:
        self._front = asyncio.Lock()
        self._lines: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._waiting: Counter[str] = Counter()

    async def wait(self, project: str) -> None:
        """Raises QueueFull if too many of the project's calls are waiting."""
        if self._waiting[project] >= MAX_WAITING_PER_PROJECT:
            raise asyncio.QueueFull
        self._waiting[project] += 1
        try:
            async with self._lines[project], self._front:
                await self._take_slot()
        finally:
            self._waiting[project] -= 1

    @abstractmethod
    async def _take_slot(self) -> None: ...


class SetPace(FairQueue):
    """A limit that the operator has set. `book` takes the next interval that no worker has, and says when it starts."""

    def __init__(self, interval: float, book: Callable[[], Awaitable[float]]) -> None:
        super().__init__()
        self._interval, self._book = interval, book
        self._booked_for: float | None = None

    async def _take_slot(self) -> None:
        if self._booked_for is None:  # a caller that hangs up leaves its booking to the next
            self._booked_for = await self._book() - (BURST_CALLS - 1) * self._interval + time.monotonic()
        await asyncio.sleep(self._booked_for - time.monotonic())
        self._booked_for = None


class LearnedPace(FairQueue):
    """A limit that is known only from 429s: a pause, and then the rate that was accepted between the last two."""

    def __init__(self) -> None:
        super().__init__()
        self.ready_at = 0.0
        self._interval = self._refused_at = 0.0
        self._refusals_in_a_row = 0
        self._sent_at: list[float] = []
        """Since the last 429."""

    @property
    def is_over(self) -> bool:
        is_idle = time.monotonic() > self.ready_at + _IDLE_SECONDS
        return (is_idle or len(self._sent_at) >= _CALLS_TO_RECOVER) and not self._waiting.total()

    def refused(self, sent_at: float, retry_after: float | None) -> None:
        if sent_at < self._refused_at:  # it was already under way at the last 429, so it tells nothing new
            return
        now = time.monotonic()
        if (accepted := sum(each <= sent_at for each in self._sent_at) - 1) > 0:
            self._interval, self._refusals_in_a_row = (now - self._refused_at) / accepted, 0
        pause = max(backoff(self._refusals_in_a_row) if retry_after is None else retry_after, self._interval)
        self._interval = min(self._interval or pause / _CALLS_IN_FIRST_PAUSE, _IDLE_SECONDS)
        self._refusals_in_a_row = min(self._refusals_in_a_row + 1, MAX_BACKOFF_SECONDS)
        self._refused_at, self.ready_at, self._sent_at = now, now + pause, []

    async def _take_slot(self) -> None:
        while (wait := self.ready_at - time.monotonic()) > 0:  # noqa: ASYNC110  (a 429 may move `ready_at`)
            await asyncio.sleep(wait)
        self._sent_at.append(now := time.monotonic())
        self.ready_at = now + self._interval * 0.5 ** ((len(self._sent_at) / _CALLS_TO_DOUBLE) ** 2)
