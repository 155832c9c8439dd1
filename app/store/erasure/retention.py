"""Expires whole threads by their last activity, and gives back the space of the zeros that erasure leaves in SQLite."""

from collections.abc import Callable

import sqlalchemy as sa

from app.store import access_log
from app.store.audit.reading import projects_with_threads
from app.store.db.database import Database
from app.store.db.dialects import database_time
from app.store.erasure import erase, ordering

DaysKept = Callable[[str], int | None]
"""Gives the days for which a project keeps its threads. None keeps them for ever."""

# Writers wait while the file is rewritten, so a larger file is compacted only by `smriti compact`.
LARGEST_COMPACTED_BYTES = 256 * 2**20

_DAY_SECONDS = 86_400


class Retention:
    def __init__(self, database: Database, eraser: erase.Eraser, days_kept: DaysKept) -> None:
        self._database, self._eraser, self._days_kept = database, eraser, days_kept
        self._has_expired_any = False

    async def expire_some(self) -> bool:
        """True if any thread expired, as more may be waiting."""
        if closed := await self._database.write(self._close_idle):
            self._has_expired_any = True
            await self._eraser.finish(*closed)
            return True
        await self._database.write(ordering.drop_old_marks)
        if self._has_expired_any:
            self._has_expired_any, self._database.is_checkpoint_due = False, True
            size = self._database.file_bytes()
            if 0 < size <= LARGEST_COMPACTED_BYTES and await self._database.read(_zeroed_bytes) > size / 10:
                await compact(self._database)
        return False

    def _close_idle(self, connection: sa.Connection) -> tuple[str, list[str]] | None:
        """Gives a project, and the threads of it that were closed."""
        now = int(database_time(connection))
        for project in projects_with_threads(connection):
            days = self._days_kept(project)
            if days is not None and erase.idle_threads(connection, project, before := now - days * _DAY_SECONDS):
                ordering.exclude_saves(connection)  # and then look again: a turn may just have been acknowledged
                if idle := erase.idle_threads(connection, project, before):
                    closed = erase.close_threads(connection, project, idle)
                    access_log.record(connection, "retention", "expire", project, f"idle for {days} days", closed.turns)
                    return project, idle
        return None


async def compact(database: Database) -> None:
    """Emptying rows makes SQLite move others, leaving copies that no erasure would reach. VACUUM drops the copies."""
    await database.write(_empty_zeroed_rows)
    await database.vacuum()
    await database.checkpoint()


def _zeroed_bytes(connection: sa.Connection) -> int:
    return sum(
        connection.scalar(sa.select(sa.func.sum(sa.func.length(table.c[name]))).where(_is_zeroed(table.c[name]))) or 0
        for table, names in erase.PAYLOAD_COLUMNS.items()
        for name in names
    )


def _empty_zeroed_rows(connection: sa.Connection) -> None:
    for table, names in erase.PAYLOAD_COLUMNS.items():
        is_erased = sa.or_(*(_is_zeroed(table.c[name]) for name in names))
        connection.execute(table.update().where(is_erased).values(dict.fromkeys(names, b"")))


def _is_zeroed(payload: sa.ColumnElement[bytes]) -> sa.ColumnElement[bool]:
    return sa.func.substr(payload, 1, 1) == b"\0"
