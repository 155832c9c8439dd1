"""What the store needs of a database. Queries are plain functions of a connection, so both databases share them."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Concatenate, Literal, ParamSpec, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from app.errors import StoreError

P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[[sa.Connection], T]
Mode = Literal["look_up", "read", "write", "migrate"]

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

    async def look_up(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """A read of one thing by its key: so short that other calls may be left to wait for it."""
        return await self._guarded(lambda connection: query(connection, *args, **kwargs), "look_up")

    async def read(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._guarded(lambda connection: query(connection, *args, **kwargs), "read")

    async def write(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `query` in one transaction, and return once that is durable."""
        return await self._guarded(lambda connection: query(connection, *args, **kwargs), "write")

    async def migrate(self, query: Query[None]) -> None:
        """A write that may take, or wait for another worker's, any length of time."""
        await self._guarded(query, "migrate")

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

    @abstractmethod
    def lock_schema(self, connection: sa.Connection) -> None:
        """Make other workers that are starting wait until this transaction ends."""

    @abstractmethod
    async def flush_log(self) -> bool:
        """Empty the write-ahead log of old page images, if it is ours to empty. False asks for another try."""

    @abstractmethod
    def file_bytes(self) -> int:
        """The size of the file, if it is ours to compact; otherwise 0."""

    @abstractmethod
    async def compact(self) -> None:
        """Give back the space of erased text. Writers wait meanwhile."""

    @abstractmethod
    async def close(self) -> None: ...


def insert_into(dialect: sa.Dialect, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that can say what to do on a conflict."""
    return sqlite.insert(table) if dialect.name == "sqlite" else postgresql.insert(table)


def reason(error: BaseException) -> str:
    """The driver's first line only: later ones may quote a row."""
    cause = getattr(error, "orig", None) or error
    return str(cause).partition("\n")[0] or type(cause).__name__


def _is_outage(error: sa.exc.DBAPIError) -> bool:
    # PostgreSQL's classes 40 and 54, a deadlock and a value past a limit, are the fault of one statement.
    if str(getattr(error.orig, "sqlstate", "")).startswith(("40", "54")):
        return False
    return error.connection_invalidated or isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
