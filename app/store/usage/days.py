"""The days by which usage is summed. The database holds their time zone, so every worker and command agrees on it.

A day is stored as the first second of the same date in UTC.
"""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from app.store.usage.tables import calls, daily_usage, usage_zone

DAY_SECONDS = 86_400

_EPOCH = date(1970, 1, 1)
_LAST_SECOND = 2**37  # a later time is read as this one, since dates end with the year 9999
_ZONE = usage_zone.select()
_HELD_ZONE = _ZONE.with_for_update(read=True)


def zone(connection: sa.Connection, *, hold: bool = False) -> ZoneInfo:
    """With `hold`, it cannot change until the transaction ends."""
    return ZoneInfo(connection.execute(_HELD_ZONE if hold else _ZONE).scalar_one())


def change_zone(connection: sa.Connection, new: ZoneInfo) -> None:
    """Has every call summed again. Reports stay right meanwhile, as they add the calls that are not in the totals."""
    if connection.execute(usage_zone.update().where(usage_zone.c.name != new.key).values(name=new.key)).rowcount:
        connection.execute(daily_usage.delete())
        connection.execute(calls.update().where(calls.c.in_totals).values(in_totals=False))


def day_of(seconds: float, in_zone: ZoneInfo) -> int:
    return (datetime.fromtimestamp(min(max(seconds, 0), _LAST_SECOND), in_zone).date() - _EPOCH).days * DAY_SECONDS


def date_of(day: int) -> date:
    return _EPOCH + timedelta(seconds=day)


def start_of(day: int, in_zone: ZoneInfo) -> float:
    return datetime.combine(date_of(day), time(), in_zone).timestamp()


def first_of_month(day: int) -> int:
    return day - (date_of(day).day - 1) * DAY_SECONDS
