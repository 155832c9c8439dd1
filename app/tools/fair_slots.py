"""A limit on work at once that one project cannot use up."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

HoldSlot = Callable[[], AbstractAsyncContextManager[None]]
"""`FairSlots.hold`, bound to a project."""


class FairSlots:
    """While fewer than `shared` slots are held, any project gets one. The rest, up to `total`, are for projects that
    hold none. A freed slot goes to the waiting project that holds the fewest, and equals take turns.
    """

    def __init__(self, shared: int, total: int) -> None:
        self._shared, self._total = shared, total
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, list[asyncio.Event]] = {}

    @asynccontextmanager
    async def hold(self, project: str) -> AsyncIterator[None]:
        granted = asyncio.Event()
        self._waiting.setdefault(project, []).append(granted)
        self._grant()
        try:
            await granted.wait()
            yield
        finally:
            if granted.is_set():
                self._held -= Counter([project])
            else:
                self._leave_queue(project, granted)
            self._grant()

    def _grant(self) -> None:
        while self._waiting:
            project = min(self._waiting, key=self._held.__getitem__)
            if self._held.total() >= (self._shared if self._held[project] else self._total):
                return
            queue = self._waiting[project] = self._waiting.pop(project)  # moves the project behind its equals
            self._held[project] += 1
            queue[0].set()
            self._leave_queue(project, queue[0])

    def _leave_queue(self, project: str, waiter: asyncio.Event) -> None:
        self._waiting[project].remove(waiter)
        if not self._waiting[project]:
            del self._waiting[project]
