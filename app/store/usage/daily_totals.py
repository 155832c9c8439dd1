"""Usage by day. Calls are added to daily totals in batches, so a report reads hundreds of rows and not millions."""

import functools
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any

import sqlalchemy as sa

from app.protocol.usage import Usage
from app.store.db.dialects import insert_into
from app.store.records import Filters, UsageRow
from app.store.usage.tables import calls, daily_usage, is_not_in_totals

BATCH_CALLS = 2000

_DAY_SECONDS = 86_400
_KEY = ("day", "project", "model")
_SUMS = ("calls", *Usage.__struct_fields__, "cost_inr", "unpriced_calls", "estimated_calls", "stand_in_calls")

# A call, in the shape of a row of totals.
_CALL_AS_TOTALS: tuple[sa.ColumnElement[Any], ...] = (
    calls.c.started_at,
    *calls.c["project", "model"],
    sa.literal_column("1"),
    *calls.c[Usage.__struct_fields__],
    sa.func.coalesce(calls.c.cost_inr, 0.0),
    *(sa.case((flag, 1), else_=0) for flag in (calls.c.cost_inr.is_(None), calls.c.estimated, calls.c.stand_in)),
)
_NEXT = sa.select(*calls.primary_key).where(is_not_in_totals).limit(BATCH_CALLS).with_for_update(skip_locked=True)
_TAKE = (
    calls.update()
    .where(sa.tuple_(*calls.primary_key).in_(_NEXT.correlate(None)))
    .values(in_totals=True)
    .returning(*_CALL_AS_TOTALS)
)

Totals = dict[tuple[int, str, str], list[Any]]


def add_some(connection: sa.Connection) -> bool:
    """Adds a batch of calls to the totals. True if more calls may be waiting."""
    if taken := connection.execute(_TAKE).all():
        # In a fixed order, so that workers cannot deadlock.
        rows = [dict(zip(_KEY + _SUMS, (*key, *row), strict=True)) for key, row in sorted(_summed(taken).items())]
        connection.execute(_add_to_totals(connection.dialect), rows)
    return len(taken) == BATCH_CALLS


@functools.lru_cache(maxsize=8)
def _add_to_totals(dialect: sa.Dialect) -> sa.Insert:
    insert = insert_into(dialect, daily_usage)
    sums = {name: daily_usage.c[name] + insert.excluded[name] for name in _SUMS}
    return insert.on_conflict_do_update(index_elements=_KEY, set_=sums)


def report(connection: sa.Connection, filters: Filters) -> list[UsageRow]:
    """Covers every day that the filters' time touches. One statement reads the totals and the calls not yet in them,
    so that no call is missed or counted twice."""
    totals = sa.select(*daily_usage.c[_KEY + _SUMS]).where(*_conditions(daily_usage, daily_usage.c.day, filters))
    rest = sa.select(*_CALL_AS_TOTALS).where(is_not_in_totals, *_conditions(calls, calls.c.started_at, filters))
    return [
        UsageRow(
            date(1970, 1, 1) + timedelta(seconds=day),
            project,
            model,
            count,
            Usage(*tokens),
            cost,
            unpriced,
            estimated,
            stand_ins,
        )
        for (day, project, model), (count, *tokens, cost, unpriced, estimated, stand_ins) in sorted(
            _summed(connection.execute(totals.union_all(rest))).items()
        )
    ]


def _conditions(table: sa.Table, time: sa.Column[Any], filters: Filters) -> Iterable[sa.ColumnElement[bool]]:
    for name, value in (("project", filters.project), ("model", filters.model)):
        if value is not None:
            yield table.c[name] + "" == value  # an expression, or SQLite would read all of a project's calls
    if filters.since is not None:
        yield time >= day_of(filters.since)
    if filters.until is not None:
        yield time < day_of(filters.until - 1) + _DAY_SECONDS


def _summed(rows: Iterable[Sequence[Any]]) -> Totals:
    groups: dict[tuple[int, str, str], list[list[Any]]] = {}
    for time, project, model, *amounts in rows:
        groups.setdefault((day_of(time), project, model), []).append(amounts)
    return {key: [sum(column) for column in zip(*group, strict=True)] for key, group in groups.items()}


def day_of(time: float) -> int:
    return int(time // _DAY_SECONDS) * _DAY_SECONDS
