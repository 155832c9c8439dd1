"""What a call must pass before it is sent: its project's budget and rate, and the pace of its upstream."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

from app.config import SARVAM, BudgetConfig, Config
from app.errors import ApiError, RateLimited, StoreError, UpstreamError
from app.metrics import Standing
from app.protocol.usage import Spent
from app.upstream.call import Call
from app.upstream.faults import NO_RETRY
from app.upstream.pacing import FairQueue, LearnedPace, SetPace

LONGEST_WAIT_SECONDS = 30


class Quotas(Protocol):
    """Counters that every worker shares. The store has them."""

    async def spent(self, project: str) -> Spent: ...

    async def charge(self, project: str, started_at: float, cost_inr: float) -> None: ...

    async def book(self, name: str, interval: float, longest_wait: float) -> float: ...


class OverBudget(ApiError):
    status = 402
    code = "budget_exceeded"


class Limits:
    """With no arguments, nothing is limited until an upstream answers 429."""

    def __init__(self, config: Callable[[], Config] | None = None, quotas: Quotas | None = None) -> None:
        unlimited = Config()
        self._config, self._shared = config or (lambda: unlimited), quotas
        self._set_paces: dict[tuple[str, int], SetPace] = {}
        self._learned_paces: dict[str, LearnedPace] = {}
        """By model, since one may be at capacity while its fallback is not."""

    @property
    def _quotas(self) -> Quotas:
        assert self._shared, "a config with limits needs the store's counters"
        return self._shared

    async def admit(self, project: str, call: Call, *, is_first_of_reply: bool) -> None:
        """Returns when the next try may be sent. Only a reply that has not begun is refused for its project's rate."""
        config = self._config()
        own = config.projects.get(project)
        if budget := own and own.budget_inr:
            await self.check_budget(project)
        if own and own.requests_per_minute and not call.tries:
            await self._keep_rate(project, own.requests_per_minute, 0 if is_first_of_reply else LONGEST_WAIT_SECONDS)
        if config.upstreams or self._learned_paces:
            await self._take_turn(project, call, config)
            if budget:  # others may have spent it meanwhile
                await self.check_budget(project)

    def note_429(self, call: Call, sent_at: float, retry_after: float | None) -> None:
        """`sent_at` is by the monotonic clock."""
        self._learned_paces = {model: pace for model, pace in self._learned_paces.items() if not pace.is_over}
        self._learned_paces.setdefault(call.model.id, LearnedPace()).refused(sent_at, retry_after)

    async def charge(self, project: str, call: Call) -> None:
        if (own := self._config().projects.get(project)) and own.budget_inr and (cost := call.cost_inr):
            with contextlib.suppress(StoreError):  # the answer is paid for, and its record will count it later
                await asyncio.shield(self._quotas.charge(project, call.started_at, cost))

    async def standings(self) -> list[Standing]:
        """Of every budget. Empty while the database is out of reach, so that the other metrics still come."""
        found = []
        with contextlib.suppress(StoreError):
            for project, own in self._config().projects.items():
                found += await self._standings(project, own.budget_inr) if own.budget_inr else []
        return found

    async def _standings(self, project: str, budget: BudgetConfig) -> list[Standing]:
        spent = await self._quotas.spent(project)
        periods = (("month", spent.month, budget.month), ("day", spent.day, budget.day))
        return [Standing(project, period, cost, limit) for period, cost, limit in periods if limit is not None]

    async def check_budget(self, project: str) -> None:
        if not (budget := self._config().project(project).budget_inr):
            return
        for _, period, spent, limit in await self._standings(project, budget):
            if spent >= limit:
                raise OverBudget(
                    f"The project {project!r} has spent its budget of ₹{limit:,.2f} for this {period}. "
                    f"Wait for the next {period}, or ask the operator to raise `budget_inr`.",
                    headers=NO_RETRY,
                )

    async def _keep_rate(self, project: str, per_minute: int, patience: float) -> None:
        """A token bucket: a project may book up to a minute ahead."""
        interval = 60 / per_minute
        ahead = 60 - interval + 0.001  # a margin for rounding
        wait = await self._quotas.book(f"project {project}", interval, ahead + patience) - ahead
        if wait > patience:
            problem = f"The project {project!r} is over its `requests_per_minute` of {per_minute:,} model calls."
            raise RateLimited(problem, headers={"retry-after": str(math.ceil(wait))})
        if wait > 0:
            await asyncio.sleep(wait)

    async def _take_turn(self, project: str, call: Call, config: Config) -> None:
        try:
            async with asyncio.timeout(call.started_at + LONGEST_WAIT_SECONDS - time.time()):
                if pace := self._set_pace(call.model.upstream or SARVAM, config):
                    await pace.wait(project)
                if pace := self._learned_pace(call.model.id):
                    await pace.wait(project)
        except TimeoutError, asyncio.QueueFull:
            raise UpstreamError(
                f"{call.model.provider} is at its rate limit, and too many calls are waiting for it.",
                status=429,
                code=RateLimited.code,
                headers={"retry-after": self.retry_after(call)},
            ) from None

    def retry_after(self, call: Call) -> str:
        pace = self._learned_paces.get(call.model.id)
        return str(max(math.ceil(pace.ready_at - time.monotonic()), 1) if pace else 1)

    def _set_pace(self, name: str, config: Config) -> FairQueue | None:
        if not (per_minute := (upstream := config.upstreams.get(name)) and upstream.requests_per_minute):
            return None
        if (name, per_minute) not in self._set_paces:
            book = partial(self._quotas.book, f"upstream {name}", 60 / per_minute, math.inf)
            self._set_paces[name, per_minute] = SetPace(60 / per_minute, book)
        return self._set_paces[name, per_minute]

    def _learned_pace(self, model_id: str) -> FairQueue | None:
        if (pace := self._learned_paces.get(model_id)) and pace.is_over:
            del self._learned_paces[model_id]
            return None
        return pace
