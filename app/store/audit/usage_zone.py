"""The time zone in which usage is summed by day. The database holds it, so every worker and command agrees on it."""

from zoneinfo import ZoneInfo

import sqlalchemy as sa

from app.store.audit.tables import usage_zone
from app.store.usage.tables import calls, daily_usage


def current(connection: sa.Connection, *, hold: bool = False) -> ZoneInfo:
    """With `hold`, it cannot change until the transaction ends."""
    query = usage_zone.select()
    return ZoneInfo(connection.execute(query.with_for_update(read=True) if hold else query).scalar_one())


def change(connection: sa.Connection, zone: ZoneInfo) -> None:
    """Has every call summed again. Reports stay right meanwhile, as they add the calls that are not in the totals."""
    if connection.execute(usage_zone.update().where(usage_zone.c.name != zone.key).values(name=zone.key)).rowcount:
        connection.execute(daily_usage.delete())
        connection.execute(calls.update().where(calls.c.in_totals).values(in_totals=False))
