"""Usage records of calls that store nothing else. No reply waits for them, so they are written in batches."""

from collections import deque

from app.protocol.usage import Caller, CallRecord
from app.store.changes import add_calls, call_rows
from app.store.database import Database, Outage
from app.store.direct import Row

MAX_WAITING = 100_000  # bounds memory through a long outage


class Ledger:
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
