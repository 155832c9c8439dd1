"""PostgreSQL, through asyncpg."""

import asyncio
import contextlib
import functools

import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from app.store.db.database import Database, Mode, Query, T, run_on

CONNECT_SECONDS = 5
STATEMENT_SECONDS = 30
CLOSE_SECONDS = 2
CONNECTIONS = 8
POOL_WAIT_SECONDS = 10
_READ_ONLY = "25006"


class Postgres(Database):
    # SQLAlchemy does not wrap the errors of connecting.
    errors = (*Database.errors, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

    def __init__(self, url: sa.URL) -> None:
        url = url.set(drivername="postgresql")
        self.description = url.set(query={}).render_as_string()
        # asyncpg reads the URL itself, so options such as `sslmode` work; SQLAlchemy would refuse them.
        connect = functools.partial(asyncpg.connect, url.render_as_string(hide_password=False), timeout=CONNECT_SECONDS)
        new_engine = functools.partial(create_async_engine, "postgresql+asyncpg://", hide_parameters=True)
        self._pooled = new_engine(
            async_creator=functools.partial(connect, command_timeout=STATEMENT_SECONDS),
            pool_size=CONNECTIONS,
            max_overflow=0,
            pool_timeout=POOL_WAIT_SECONDS,
        )
        sa.event.listen(self._pooled.sync_engine, "handle_error", _reconnect_if_read_only)
        self._autocommit = self._pooled.execution_options(isolation_level="AUTOCOMMIT")
        without_timeout = new_engine(async_creator=connect, poolclass=sa.NullPool)
        self._engines = {"write": self._pooled, "migrate": without_timeout}

    async def _run(self, query: Query[T], mode: Mode) -> T:
        return await run_on(self._engines.get(mode, self._autocommit), query)

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self._pooled.dispose()


def _reconnect_if_read_only(failure: sa.engine.ExceptionContext) -> None:
    """After a failover, or a spell in read-only mode, only a new connection can write."""
    if getattr(failure.original_exception, "sqlstate", None) == _READ_ONLY:
        failure.is_disconnect = True
