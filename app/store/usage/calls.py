"""The table `calls`: one row for each upstream request."""

from collections import deque

import sqlalchemy as sa
from msgspec import structs

from app.protocol.usage import Caller, CallRecord, Usage
from app.store.db.database import AnyRow, Database, Outage, Row
from app.store.db.dialects import insert_if_absent
from app.store.db.driver_sql import run_for_each
from app.store.records import StoredCall
from app.store.usage.tables import calls

MAX_WAITING = 100_000  # bounds memory through a long outage

_FIELDS = tuple(name for name in StoredCall.__struct_fields__ if name != "usage")
CALL_COLUMNS = calls.c[*_FIELDS, *Usage.__struct_fields__, "reply_id"]


def call_of(row: AnyRow) -> StoredCall:
    """Builds a call from a row of CALL_COLUMNS."""
    return StoredCall(**dict(zip(_FIELDS, row, strict=False)), usage=Usage(*row[len(_FIELDS) : -1]))


def call_row(project: str, reply_id: str, record: CallRecord) -> Row:
    row = structs.asdict(record)
    usage = row.pop("usage")
    return row | structs.asdict(usage) | {"project": project, "reply_id": reply_id}


def call_rows(caller: Caller, reply_id: str, records: list[CallRecord]) -> list[Row]:
    rows = (call_row(caller.project, reply_id, record) for record in records)
    return [row | {"key_id": caller.key_id, "number": number} for number, row in enumerate(rows)]


def add_calls(connection: sa.Connection, rows: list[Row]) -> None:
    """Skips rows that are there already: after a commit whose outcome is unknown, the same rows are sent again."""
    run_for_each(connection, insert_if_absent(connection.dialect, calls), rows)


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
