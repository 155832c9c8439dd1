"""What the store needs of a database. Queries are plain functions of a connection, so both databases share them."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Concatenate, Literal

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine

from app.errors import StoreError

type Query[T] = Callable[[sa.Connection], T]
Row = dict[str, Any]
AnyRow = sa.Row[*tuple[Any, ...]]
Mode = Literal["look_up", "read", "write", "migrate", "vacuum"]

_LOG_AGAIN_SECONDS = 10

log = logging.getLogger(__name__)


class Outage(StoreError):
    """The database itself is out of reach, as opposed to refusing one statement."""

    problem = "The gateway's database is unavailable. Try again shortly."

    def __init__(self) -> None:
        super().__init__(self.problem)


class DiskFull(Outage):
    problem = "The disk of the gateway's database is full or failing. Nothing can be stored until its operator acts."


class Duplicate(StoreError):
    """A row broke a constraint, such as a key that is taken."""


class Database(ABC):
    description: str
    """Where the data is, without any password."""
    errors: tuple[type[Exception], ...] = (sa.exc.SQLAlchemyError, OSError)
    is_down = False
    """Whether the last operation met an outage."""
    write_outage: type[Outage] | None = None
    """What the last failed write met. `Health` clears it."""
    _last_logged = ("", 0.0)
    is_checkpoint_due = True
    """Set after an erasure, for `Maintenance` to act on. It starts true, as the last run may have died after one."""

    async def look_up[**P, T](
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A read of one thing by its key. It must be quick, since on SQLite it blocks the event loop."""
        return await self._guarded(lambda connection: query(connection, *args, **kwargs), "look_up")

    async def read[**P, T](
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._guarded(lambda connection: query(connection, *args, **kwargs), "read")

    async def write[**P, T](
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `query` in one transaction, and return once that is durable."""
        return await self._guarded(lambda connection: query(connection, *args, **kwargs), "write")

    async def migrate(self, query: Query[None]) -> None:
        """A write with no time limit: a migration may be slow, or may wait for another worker to finish its own."""
        await self._guarded(query, "migrate")

    async def vacuum(self) -> None:
        """Give back unused space. On SQLite, writers wait meanwhile."""
        await self._guarded(lambda connection: connection.exec_driver_sql("VACUUM").close(), "vacuum")

    async def _guarded[T](self, query: Query[T], mode: Mode) -> T:
        try:
            result = await self._run(query, mode)
        except self.errors as error:
            kind = _outage_of(error)
            self._log(error, kind)
            if kind is None:
                refusal = Duplicate if isinstance(error, sa.exc.IntegrityError) else StoreError
                raise refusal("The gateway's database refused the operation.") from error
            self.is_down = True
            if mode == "write":
                self.write_outage = kind
            raise kind from error
        self.is_down = False
        return result

    def _log(self, error: Exception, kind: type[Outage] | None) -> None:
        """An outage fails every try in the same words, which would flood the log."""
        line = f"Database error: {reason(error)}"
        if kind is DiskFull:
            line += f". The disk that holds {self.description} is full or failing. Stored calls are refused meanwhile."
        if not kind or line != self._last_logged[0] or time.monotonic() > self._last_logged[1] + _LOG_AGAIN_SECONDS:
            self._last_logged = line, time.monotonic()
            log.warning(line)

    @abstractmethod
    async def _run[T](self, query: Query[T], mode: Mode) -> T: ...

    async def checkpoint(self) -> bool:
        """Empty SQLite's write-ahead log, whose old pages may hold erased text. False if a reader was in the way."""
        return True

    async def copy_log(self) -> None:  # noqa: B027
        """Copy a long write-ahead log into SQLite's file, without holding up writes."""

    def file_bytes(self) -> int:
        """The size of SQLite's file. 0 for PostgreSQL, which reuses space by itself."""
        return 0

    @abstractmethod
    async def close(self) -> None: ...


async def run_on[T](engine: AsyncEngine, query: Query[T]) -> T:
    async with engine.connect() as connection:
        try:
            result = await connection.run_sync(query)
        except sa.exc.DBAPIError as error:
            if not error.connection_invalidated:
                raise
            # The server restarted while this connection sat idle. Nothing was committed, so go again.
            await connection.rollback()
            result = await connection.run_sync(query)
        await connection.commit()
        return result


def reason(error: BaseException) -> str:
    """The first line of the driver's message. Later lines may quote a row, which must not be logged."""
    cause = getattr(error, "orig", None) or error
    return str(cause).partition("\n")[0] or type(cause).__name__


def _outage_of(error: Exception) -> type[Outage] | None:
    """None if one statement is at fault. The codes are SQLite's error names and PostgreSQL's SQLSTATEs."""
    if not isinstance(error, sa.exc.DBAPIError):
        return Outage
    code = str(getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", ""))
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "53100", "58030")):
        return DiskFull
    if code.startswith(("40", "54")):  # a deadlock, or a value past a limit
        return None
    is_lost = error.connection_invalidated or isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
    return Outage if is_lost or code.startswith(("53", "57", "58")) else None  # out of resources, stopped, or broken
