"""Usage by day. Calls are added to daily totals in batches, so a report reads hundreds of rows and not millions."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from app.protocol.usage import Usage
from app.store.db.dialects import insert_into
from app.store.records import Filters, UsageRow, UsageSum
from app.store.usage import days
from app.store.usage.tables import calls, daily_usage, is_not_in_totals

BATCH_CALLS = 2000

_KEY = ("day", "project", "model", "key_id", "stood_in_for")
_SUMS = ("calls", *Usage.__struct_fields__, "cost_inr", "unpriced_calls", "estimated_calls")

# A call, in the shape of a row of totals, but with its own time for the day.
_CALL_AS_TOTALS: tuple[sa.ColumnElement[Any], ...] = (
    calls.c.started_at,
    *calls.c["project", "model", "key_id"],
    sa.case((calls.c.stand_in, sa.func.coalesce(calls.c.requested_model, "another model")), else_=""),
    sa.literal_column("1"),
    *calls.c[Usage.__struct_fields__],
    sa.func.coalesce(calls.c.cost_inr, 0.0),
    *(sa.case((flag, 1), else_=0) for flag in (calls.c.cost_inr.is_(None), calls.c.estimated)),
)
_NEXT = sa.select(*calls.primary_key).where(is_not_in_totals).limit(BATCH_CALLS).with_for_update(skip_locked=True)
_TAKE = (
    calls.update()
    .where(sa.tuple_(*calls.primary_key).in_(_NEXT.correlate(None)))
    .values(in_totals=True)
    .returning(*_CALL_AS_TOTALS)
)


def add_some(connection: sa.Connection) -> bool:
    """Adds a batch of calls to the totals. True if more calls may be waiting."""
    zone = days.zone(connection, hold=True)
    if taken := connection.execute(_TAKE).all():
        groups: defaultdict[tuple[Any, ...], list[Sequence[Any]]] = defaultdict(list)
        for row in taken:
            groups[days.day_of(row[0], zone), *row[1 : len(_KEY)]].append(row[len(_KEY) :])
        # In a fixed order, so that workers cannot deadlock.
        rows = [(*key, *map(sum, zip(*groups[key], strict=True))) for key in sorted(groups)]
        connection.execute(_add_to_totals(connection.dialect), [dict(zip(_KEY + _SUMS, r, strict=True)) for r in rows])
    return len(taken) == BATCH_CALLS


@functools.lru_cache(maxsize=8)
def _add_to_totals(dialect: sa.Dialect) -> sa.Insert:
    insert = insert_into(dialect, daily_usage)
    sums = {name: daily_usage.c[name] + insert.excluded[name] for name in _SUMS}
    return insert.on_conflict_do_update(index_elements=_KEY, set_=sums)


def report(connection: sa.Connection, filters: Filters, by_key: bool) -> list[UsageRow]:
    """Covers every day that the filters' time touches. One statement reads the totals and the calls not yet in them,
    so that no call is missed or counted twice."""
    zone = days.zone(connection)
    first = None if filters.since is None else days.day_of(filters.since, zone)
    end = None if filters.until is None else days.day_of(filters.until - 1, zone) + days.DAY_SECONDS
    totals = sa.select(sa.true(), *daily_usage.c[_KEY + _SUMS])
    totals = totals.where(*_conditions(daily_usage, daily_usage.c.day, filters, first, end))
    times = (None if day is None else days.start_of(day, zone) for day in (first, end))
    rest = sa.select(sa.false(), *_CALL_AS_TOTALS)
    rest = rest.where(is_not_in_totals, *_conditions(calls, calls.c.started_at, filters, *times))
    return _as_rows(connection.execute(totals.union_all(rest)), zone, by_key)


def _conditions(
    table: sa.Table, time: sa.Column[Any], filters: Filters, start: float | None, end: float | None
) -> Iterable[sa.ColumnElement[bool]]:
    for name, value in (("project", filters.project), ("model", filters.model)):
        if value is not None:
            yield table.c[name] + "" == value  # an expression, or SQLite would read all of a project's calls
    if start is not None:
        yield time >= start
    if end is not None:
        yield time < end


def _as_rows(found: Iterable[Sequence[Any]], zone: ZoneInfo, by_key: bool) -> list[UsageRow]:
    rows: dict[tuple[int, str, str, str], UsageRow] = {}
    for is_total, time, project, model, key_id, stood_in_for, count, *tokens, cost, unpriced, estimated in found:
        day = int(time) if is_total else days.day_of(time, zone)
        if (row := rows.get(key := (day, project, model, key_id if by_key else ""))) is None:
            row = rows[key] = UsageRow(day=days.date_of(day), project=project, model=model, key_id=key[-1] or None)
        row.add(
            UsageSum(count, Usage(*tokens), cost, unpriced, estimated, {stood_in_for: count} if stood_in_for else {})
        )
    return [rows[key] for key in sorted(rows)]
