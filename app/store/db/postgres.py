"""PostgreSQL, through asyncpg."""

import asyncio
import contextlib
import functools
import ssl
from typing import Any

import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from app.errors import SetupError
from app.store.db.database import Database, Mode, Query, run_on
from app.store.db.postgres_url import read_url

STATEMENT_SECONDS = 30
CLOSE_SECONDS = 2
CONNECTIONS = 8
POOL_WAIT_SECONDS = 10
_READ_ONLY = "25006"
_NO_SUCH_TABLE = "42P01"
_RESTORE_SEARCH_PATH = sa.text(
    "SELECT set_config(name, reset_val, false) FROM pg_settings WHERE name = 'search_path' AND setting = ''"
)
# A pooler gives each transaction any of its connections, so no statement can be prepared once and kept.
_UNPREPARED = {
    "statement_cache_size": 0,
    "prepared_statement_cache_size": 0,
    "prepared_statement_name_func": lambda: "",
}


class Postgres(Database):
    # SQLAlchemy does not wrap the errors of connecting.
    errors = (*Database.errors, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

    def __init__(self, url: str) -> None:
        self._address = read_url(url)
        self.description = self._address.description
        self._is_behind_pooler: bool | None = None
        new_engine = functools.partial(create_async_engine, "postgresql+asyncpg://", hide_parameters=True)
        self._pooled = new_engine(
            connect_args={"command_timeout": STATEMENT_SECONDS},
            pool_size=CONNECTIONS,
            max_overflow=0,
            pool_timeout=POOL_WAIT_SECONDS,
        )
        sa.event.listen(self._pooled.sync_engine, "handle_error", _reconnect_if_read_only)
        self._autocommit = self._pooled.execution_options(isolation_level="AUTOCOMMIT")
        without_timeout = new_engine(poolclass=sa.NullPool)
        self._engines = {"write": self._pooled, "migrate": without_timeout}
        for engine in self._engines.values():
            sa.event.listen(engine.sync_engine, "do_connect", self._add_arguments)

    async def _run[T](self, query: Query[T], mode: Mode) -> T:
        if self._is_behind_pooler is None:
            self._is_behind_pooler = await self._detect_pooler()
        if self._is_behind_pooler and mode == "migrate":
            query = _with_search_path(query)
        try:
            return await run_on(self._engines.get(mode, self._autocommit), query)
        except sa.exc.DBAPIError as error:
            if not (self._is_behind_pooler and getattr(error.orig, "sqlstate", None) == _NO_SUCH_TABLE):
                raise
        return await run_on(self._engines.get(mode, self._pooled), _with_search_path(query))

    async def _detect_pooler(self) -> bool:
        """A pooler greets its client with a process id of its own making."""
        try:
            connection = await asyncpg.connect(**self._address.arguments, statement_cache_size=0)
        except ssl.SSLCertVerificationError as error:
            problem = f"its certificate was refused ({error.verify_message}). {self._address.hint}"
            raise SetupError(f"Cannot open the database {self.description}: {problem}".strip()) from None
        try:
            process_id = await connection.fetchval("SELECT pg_backend_pid()", timeout=STATEMENT_SECONDS)
            return bool(process_id != connection.get_server_pid())
        finally:
            await connection.close(timeout=CLOSE_SECONDS)

    def _add_arguments(self, _dialect: object, _record: object, _positional: object, named: dict[str, Any]) -> None:
        named.update(self._address.arguments, **(_UNPREPARED if self._is_behind_pooler else {}))

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self._pooled.dispose()


def _with_search_path[T](query: Query[T]) -> Query[T]:
    """`pg_dump` and `pg_restore` empty their connection's search path, and a pooler passes that connection on."""

    def restore_and_run(connection: sa.Connection) -> T:
        connection.execute(_RESTORE_SEARCH_PATH)
        return query(connection)

    return restore_and_run


def _reconnect_if_read_only(failure: sa.engine.ExceptionContext) -> None:
    """After a failover, or a spell in read-only mode, only a new connection can write."""
    if getattr(failure.original_exception, "sqlstate", None) == _READ_ONLY:
        failure.is_disconnect = True
