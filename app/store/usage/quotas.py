"""The counters that workers share to enforce budgets and rate limits."""

import asyncio
import time
from collections import defaultdict
from typing import NamedTuple

import sqlalchemy as sa

from app.protocol.usage import Spent
from app.store.db.database import Database
from app.store.db.dialects import database_time, insert_into
from app.store.db.driver_sql import fetch
from app.store.usage import days
from app.store.usage.tables import daily_usage, rate_limits, spending


def _costs_by_day(table: sa.Table) -> sa.Select[int, float]:
    is_wanted = (table.c.project == sa.bindparam("project")) & (table.c.day >= sa.bindparam("since"))
    return (
        sa.select(table.c.day, sa.func.sum(table.c.cost_inr).label("cost_inr")).where(is_wanted).group_by(table.c.day)
    )


_RECORDED = _costs_by_day(daily_usage)
_CHARGED_AND_RECORDED = sa.union_all(_costs_by_day(spending), _RECORDED)


class Charge(NamedTuple):
    project: str
    started_at: float
    cost_inr: float


class Quotas:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[Charge] = []
        self._charging = asyncio.Lock()

    async def spent(self, project: str) -> Spent:
        return await self._database.look_up(spent, project, time.time())

    async def charge(self, project: str, started_at: float, cost_inr: float) -> None:
        """Returns once it is committed. Charges that wait together share a commit."""
        (batch := self._waiting).append(Charge(project, started_at, cost_inr))
        async with self._charging:
            if batch is self._waiting:
                self._waiting = []
                await self._database.write(charge, batch)

    async def book(self, name: str, interval: float, longest_wait: float) -> float:
        """The seconds until the limit's next free interval. It is booked only if that is at most `longest_wait`."""
        return await self._database.write(book, name, interval, longest_wait)


def spent(connection: sa.Connection, project: str, now: float) -> Spent:
    """Each day counts as the larger of its charges and its usage, which has the calls from before the budget too."""
    today = days.day_of(now, days.zone(connection))
    costs: dict[int, float] = {}
    for day, cost in fetch(
        connection, _CHARGED_AND_RECORDED, {"project": project, "since": days.first_of_month(today)}
    ):
        costs[day] = max(cost, costs.get(day, 0))
    return Spent(costs.get(today, 0), sum(costs.values()))


def charge(connection: sa.Connection, charges: list[Charge]) -> None:
    zone, costs = days.zone(connection), defaultdict[tuple[str, int], float](float)
    for each in charges:
        costs[each.project, days.day_of(each.started_at, zone)] += each.cost_inr
    for (project, day), cost_inr in sorted(costs.items()):  # in a fixed order, so that workers cannot deadlock
        _add_to_day(connection, project, day, cost_inr)


def _add_to_day(connection: sa.Connection, project: str, day: int, cost_inr: float) -> None:
    recorded = dict(connection.execute(_RECORDED, {"project": project, "since": day}).all()).get(day, 0.0)
    insert = insert_into(connection.dialect, spending).values(project=project, day=day, cost_inr=recorded + cost_inr)
    total = _larger(spending.c.cost_inr, recorded) + cost_inr
    connection.execute(insert.on_conflict_do_update(index_elements=["project", "day"], set_={"cost_inr": total}))


def book(connection: sa.Connection, name: str, interval: float, longest_wait: float) -> float:
    now = database_time(connection)
    free_at = _larger(rate_limits.c.booked_until, now)
    insert = insert_into(connection.dialect, rate_limits).values(name=name, booked_until=now + interval)
    booking = insert.on_conflict_do_update(
        index_elements=["name"], set_={"booked_until": free_at + interval}, where=free_at <= now + longest_wait
    )
    if (booked_until := connection.scalar(booking.returning(rate_limits.c.booked_until))) is not None:
        return float(booked_until - interval - now)
    return float(connection.execute(sa.select(free_at).where(rate_limits.c.name == name)).scalar_one() - now)


def _larger(column: sa.ColumnElement[float], value: float) -> sa.ColumnElement[float]:
    return sa.case((column > value, column), else_=sa.literal(value, sa.Double))
