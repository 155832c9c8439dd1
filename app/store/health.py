"""Says whether the database can keep an answer, so that none is paid for and then lost."""

import asyncio
import contextlib
import os

import sqlalchemy as sa

from app.errors import StoreError
from app.store import payloads
from app.store.db.database import Database, Outage
from app.store.schema import contents
from app.store.turns.batch_writer import BatchWriter

CHECK_SECONDS = 3
PROBE_BYTES = 3 * 2**20  # more than SQLite's page cache holds, so that the probe reaches the disk
PROBE_PAUSE_SECONDS = 0.25

_ANY_TURN = sa.text("SELECT 1 FROM turns LIMIT 1")


class Health:
    """After a write has failed, only a probe clears the doubt: on a full disk, reads and small writes still work."""

    def __init__(self, database: Database, writer: BatchWriter) -> None:
        self._database, self._writer = database, writer
        self._probing: asyncio.Task[None] | None = None

    @property
    def is_in_doubt(self) -> bool:
        return self._database.is_down or self._database.write_outage is not None or self._writer.is_retrying

    async def check(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CHECK_SECONDS):
                await self._database.look_up(lambda connection: connection.scalar(_ANY_TURN))
                if self.is_in_doubt:
                    if self._probing is None or self._probing.done():
                        self._probing = asyncio.create_task(self._probe())
                    await asyncio.shield(self._probing)  # every waiting call shares one probe
                if not self.is_in_doubt:
                    return
        raise (self._database.write_outage or Outage)()

    async def _probe(self) -> None:
        with contextlib.suppress(StoreError):
            await self._database.write(_write_and_undo)
            self._database.write_outage = None
        if self.is_in_doubt:  # the pause spaces out probes, and gives the writer time for its next try
            await asyncio.sleep(PROBE_PAUSE_SECONDS * 2)


def _write_and_undo(connection: sa.Connection) -> None:
    with connection.begin_nested() as attempt:
        connection.execute(contents.insert(), payloads.stub_row("") | {"input": os.urandom(PROBE_BYTES)})
        attempt.rollback()
