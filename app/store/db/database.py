"""What the store needs of a database. Queries are plain functions of a connection, so both databases share them."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine

from app.errors import StoreError

P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[[sa.Connection], T]
Row = dict[str, Any]
AnyRow = sa.Row[*tuple[Any, ...]]
Mode = Literal["look_up", "read", "write", "migrate", "vacuum"]

log = logging.getLogger(__name__)


class Outage(StoreError):
    """The database itself is out of reach, as opposed to refusing one statement."""

    def __init__(self) -> None:
        super().__init__("The gateway's database is unavailable. Try again shortly.")


class Duplicate(StoreError):
    """A row broke a constraint, such as a key that is taken."""


class Database(ABC):
    description: str
    """Where the data is, without any password."""
    errors: tuple[type[Exception], ...] = (sa.exc.SQLAlchemyError, OSError)
    is_down = False
    """Whether the last operation met an outage."""
    is_checkpoint_due = True
    """Set after an erasure, for `Maintenance` to act on. It starts true, as the last run may have died after one."""

    async def look_up(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """A read of one thing by its key. It must be quick, since on SQLite it blocks the event loop."""
        return await self._guarded(lambda connection: query(connection, *args, **kwargs), "look_up")

    async def read(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._guarded(lambda connection: query(connection, *args, **kwargs), "read")

    async def write(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `query` in one transaction, and return once that is durable."""
        return await self._guarded(lambda connection: query(connection, *args, **kwargs), "write")

    async def migrate(self, query: Query[None]) -> None:
        """A write with no time limit: a migration may be slow, or may wait for another worker to finish its own."""
        await self._guarded(query, "migrate")

    async def vacuum(self) -> None:
        """Give back unused space. On SQLite, writers wait meanwhile."""
        await self._guarded(lambda connection: connection.exec_driver_sql("VACUUM").close(), "vacuum")

    async def _guarded(self, query: Query[T], mode: Mode) -> T:
        try:
            result = await self._run(query, mode)
        except self.errors as error:
            log.warning("Database error: %s", reason(error))
            if isinstance(error, sa.exc.DBAPIError) and not _is_outage(error):
                refusal = Duplicate if isinstance(error, sa.exc.IntegrityError) else StoreError
                raise refusal("The gateway's database refused the operation.") from error
            self.is_down = True
            raise Outage from error
        self.is_down = False
        return result

    @abstractmethod
    async def _run(self, query: Query[T], mode: Mode) -> T: ...

    async def checkpoint(self) -> bool:
        """Empty SQLite's write-ahead log, whose old pages may hold erased text. False if a reader was in the way."""
        return True

    def file_bytes(self) -> int:
        """The size of SQLite's file. 0 for PostgreSQL, which reuses space by itself."""
        return 0

    @abstractmethod
    async def close(self) -> None: ...


async def run_on(engine: AsyncEngine, query: Query[T]) -> T:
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


def _is_outage(error: sa.exc.DBAPIError) -> bool:
    # PostgreSQL's classes 40 and 54, a deadlock and a value past a limit, are the fault of one statement.
    if str(getattr(error.orig, "sqlstate", "")).startswith(("40", "54")):
        return False
    return error.connection_invalidated or isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
