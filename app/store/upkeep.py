"""The work that follows writes, off the request path: indexing, tallying usage and purging erased words."""

import time

import sqlalchemy as sa

from app.store import indexing, tally
from app.store.database import Database
from app.store.schema import is_untallied, purges

# A purge rewrites the whole index, so a large one is purged less often.
REST_FACTOR = 20
LONGEST_REST_SECONDS = 300

_IS_BEHIND = sa.select(sa.exists().where(indexing.IS_READY) | sa.exists().where(is_untallied))
_OWES_PURGE = sa.select(sa.exists().select_from(purges))


class Upkeep:
    """A `*_some` method does one short step, and says whether more is waiting."""

    def __init__(self, database: Database) -> None:
        self.last_indexed_at = 0.0
        self._database = database
        self._purging_seconds = self._purge_due = 0.0

    async def index_some(self, limit: int = indexing.BATCH_TURNS) -> bool:
        if not await self._holds(_IS_BEHIND):
            return False
        has_more = await self._database.write(_index_and_tally, limit)
        self.last_indexed_at = time.monotonic()
        return has_more

    async def catch_up(self) -> None:
        while await self.index_some():
            pass

    async def purge_some(self) -> bool:
        started = time.monotonic()
        if started < self._purge_due or not await self._holds(_OWES_PURGE):
            return False
        has_more = await self._database.write(indexing.purge_some)
        self._purging_seconds += time.monotonic() - started
        if not has_more:
            self._purge_due = time.monotonic() + min(self._purging_seconds * REST_FACTOR, LONGEST_REST_SECONDS)
            self._purging_seconds = 0
        return has_more

    async def purge(self) -> None:
        while await self._holds(_OWES_PURGE):
            await self._database.write(indexing.purge_some)

    async def _holds(self, question: sa.Select[bool]) -> bool:
        """Asked first, so that an idle gateway takes no write lock."""
        return bool(await self._database.look_up(lambda connection: connection.scalar(question)))


def _index_and_tally(connection: sa.Connection, limit: int) -> bool:
    return indexing.index_some(connection, limit) | tally.tally_some(connection)
