"""SQLite. Reads go through aiosqlite, and writes and look-ups through `sqlite3`.

aiosqlite switches to its own thread for each statement. A write transaction runs whole on the writer's thread instead,
with one switch. A look-up runs on the event loop: no writer blocks it, and a switch would cost more than the read.
"""

import asyncio
import contextlib
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from app.store.db.database import Database, Mode, Query, run_on

BUSY_SECONDS = 15
CHECKPOINT_WAIT_MS = 200
READERS = 4
LONG_LOG_BYTES = 4 * 2**20
# A commit that takes the log past this copies it too, while other writes wait. A server copies it sooner, beside them.
LONGEST_LOG_PAGES = 16_000


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self.description = str(path)
        self._path = path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)  # the log files take this mode too
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.NullPool, hide_parameters=True)
        self._connections: dict[int, sa.Connection] = {}  # one for each thread; a pool costs more than a look-up
        self._readers = create_async_engine(
            sa.URL.create("sqlite+aiosqlite", database=str(path)),
            connect_args={"timeout": BUSY_SECONDS},
            isolation_level="AUTOCOMMIT",
            pool_size=READERS,
            max_overflow=0,
            hide_parameters=True,
        )
        self._writer = ThreadPoolExecutor(1, "sqlite-writer")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        _enter_wal_mode(connection)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA wal_autocheckpoint = {LONGEST_LOG_PAGES}")
        return connection

    async def _run[T](self, query: Query[T], mode: Mode) -> T:
        if mode == "read":
            return await run_on(self._readers, query)
        if mode == "look_up":
            return self._run_here(query, mode)
        return await asyncio.get_running_loop().run_in_executor(self._writer, self._run_here, query, mode)

    def _run_here[T](self, query: Query[T], mode: Mode) -> T:
        if (thread := threading.get_ident()) not in self._connections:
            self._connections[thread] = self._engine.connect()
        connection = self._connections[thread]
        try:
            if mode == "look_up":  # most go straight to the driver, and so need no transaction of SQLAlchemy's
                try:
                    return query(connection)
                finally:
                    connection.rollback()
            with connection.begin():
                if mode in ("write", "migrate"):  # lock first: a transaction that asks midway fails instead of waiting
                    connection.connection.execute("BEGIN IMMEDIATE")
                return query(connection)
        except sqlite3.Error as error:  # from a statement that went straight to the driver
            raise sa.exc.DBAPIError.instance(None, None, error, sqlite3.Error) from None

    async def checkpoint(self) -> bool:
        def truncate_log() -> bool:
            # Writers queue behind a checkpoint that waits for a reader, so the checkpoint gives up early.
            with contextlib.suppress(sqlite3.Error), contextlib.closing(self._connect()) as connection:
                connection.execute(f"PRAGMA busy_timeout = {CHECKPOINT_WAIT_MS}")
                return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            return False

        return await asyncio.get_running_loop().run_in_executor(self._writer, truncate_log)

    async def copy_log(self) -> None:
        def copy_if_long() -> None:
            with contextlib.suppress(OSError, sqlite3.Error):
                if Path(f"{self._path}-wal").stat().st_size > LONG_LOG_BYTES:
                    with contextlib.closing(self._connect()) as connection:
                        connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

        await asyncio.to_thread(copy_if_long)

    def file_bytes(self) -> int:
        return self._path.stat().st_size

    async def close(self) -> None:
        await self._readers.dispose()
        await asyncio.to_thread(self._writer.shutdown)
        for connection in self._connections.values():
            connection.close()


def _enter_wal_mode(connection: sqlite3.Connection) -> None:
    """When two processes switch a new file to WAL mode at once, one is refused without the usual wait."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
