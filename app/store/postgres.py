"""PostgreSQL, through asyncpg."""

import asyncio
import contextlib
import functools

import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from app.store.database import Database, Mode, Query, T

CONNECT_SECONDS = 5
STATEMENT_SECONDS = 30
CLOSE_SECONDS = 2
CONNECTIONS = 8
POOL_WAIT_SECONDS = 10
_READ_ONLY = "25006"
_SCHEMA_LOCK = int.from_bytes(b"smriti")


class Postgres(Database):
    # SQLAlchemy does not wrap the errors of connecting.
    errors = (*Database.errors, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

    def __init__(self, url: sa.URL) -> None:
        url = url.set(drivername="postgresql")
        self.description = url.set(query={}).render_as_string()
        # asyncpg reads the URL itself, so `sslmode` and its kin work; SQLAlchemy would refuse them.
        connect = functools.partial(asyncpg.connect, url.render_as_string(hide_password=False), timeout=CONNECT_SECONDS)
        new_engine = functools.partial(create_async_engine, "postgresql+asyncpg://", hide_parameters=True)
        self._pooled = new_engine(
            async_creator=functools.partial(connect, command_timeout=STATEMENT_SECONDS),
            pool_size=CONNECTIONS,
            max_overflow=0,
            pool_timeout=POOL_WAIT_SECONDS,
        )
        sa.event.listen(self._pooled.sync_engine, "handle_error", _reconnect_if_read_only)
        autocommit = self._pooled.execution_options(isolation_level="AUTOCOMMIT")
        patient = new_engine(async_creator=connect, poolclass=sa.NullPool)
        self._engines = {"look_up": autocommit, "read": autocommit, "write": self._pooled, "migrate": patient}

    async def _run(self, query: Query[T], mode: Mode) -> T:
        async with self._engines[mode].connect() as connection:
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

    def lock_schema(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.literal(_SCHEMA_LOCK, sa.BigInteger))))

    async def flush_log(self) -> bool:
        return True

    def file_bytes(self) -> int:
        return 0

    async def compact(self) -> None:
        """Erased rows are already empty, and autovacuum reuses their space."""

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self._pooled.dispose()


def _reconnect_if_read_only(failure: sa.engine.ExceptionContext) -> None:
    """After a failover, or a spell in read-only mode, only a new connection can write."""
    if getattr(failure.original_exception, "sqlstate", None) == _READ_ONLY:
        failure.is_disconnect = True
