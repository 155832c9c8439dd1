"""Writes the table `calls`: one row for each upstream request."""

from collections import deque

import sqlalchemy as sa
from msgspec import structs
from sqlalchemy.dialects import postgresql, sqlite

from app.protocol.usage import Caller, CallRecord
from app.store.db.database import Database, Outage, Row
from app.store.db.driver_sql import run_for_each
from app.store.schema import calls

MAX_WAITING = 100_000  # bounds memory through a long outage


# After a commit whose outcome is unknown, a call's record may be offered twice.
_ADD_CALLS = {
    "sqlite": sqlite.insert(calls).on_conflict_do_nothing(),
    "postgresql": postgresql.insert(calls).on_conflict_do_nothing(),
}


def call_row(record: CallRecord) -> Row:
    row = structs.asdict(record)
    usage = row.pop("usage")
    return row | structs.asdict(usage)


def call_rows(caller: Caller, reply_id: str, records: list[CallRecord]) -> list[Row]:
    whose = {"project": caller.project, "key_id": caller.key_id, "reply_id": reply_id}
    return [call_row(record) | whose | {"number": number} for number, record in enumerate(records)]


def add_calls(connection: sa.Connection, rows: list[Row]) -> None:
    run_for_each(connection, _ADD_CALLS[connection.dialect.name], rows)


class UsageBuffer:
    """Holds the records of replies that store no turn. No reply waits for them, so they are written in batches."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[Row] = deque(maxlen=MAX_WAITING)

    def add(self, caller: Caller, reply_id: str, records: list[CallRecord]) -> None:
        self._waiting += call_rows(caller, reply_id, records)

    async def flush(self) -> None:
        if not (rows := list(self._waiting)):
            return
        self._waiting.clear()
        try:
            await self._database.write(add_calls, rows)
        except Outage:
            self._waiting.extendleft(reversed(rows))
            raise
