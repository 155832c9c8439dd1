"""SQLite. A whole transaction runs on a thread in one hop, which costs far less than a hop for each statement."""

import asyncio
import contextlib
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sqlalchemy as sa

from app.store.blanks import drop_blanks
from app.store.database import Database, Mode, Query, T

BUSY_SECONDS = 15
CHECKPOINT_WAIT_MS = 200
READERS = 4


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self.description = str(path)
        self._path = path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)  # the log files take this mode too
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.NullPool, hide_parameters=True)
        self._connections: dict[int, sa.Connection] = {}  # by thread: a pool's lending costs more than a small query
        self._readers = ThreadPoolExecutor(READERS, "sqlite-reader")
        self._writer = ThreadPoolExecutor(1, "sqlite-writer")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        _enter_wal_mode(connection)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        return connection

    async def _run(self, query: Query[T], mode: Mode) -> T:
        if mode == "look_up":  # no writer blocks a reader, and the hop would cost more than the read
            return self._run_here(query, mode)
        threads = self._readers if mode == "read" else self._writer
        return await asyncio.get_running_loop().run_in_executor(threads, self._run_here, query, mode)

    def _run_here(self, query: Query[T], mode: Mode) -> T:
        if (thread := threading.get_ident()) not in self._connections:
            self._connections[thread] = self._engine.connect()
        connection = self._connections[thread]
        try:
            with connection.begin():
                if mode in ("write", "migrate"):  # lock first: a transaction that asks midway fails instead of waiting
                    connection.connection.execute("BEGIN IMMEDIATE")
                return query(connection)
        except sqlite3.Error as error:  # from a statement that went straight to the driver
            raise sa.exc.DBAPIError.instance(None, None, error, sqlite3.Error) from None

    def lock_schema(self, connection: sa.Connection) -> None:
        """A write transaction already holds the only lock there is."""

    async def flush_log(self) -> bool:
        def checkpoint() -> bool:
            # Writers queue behind a checkpoint that waits for a reader, so it gives up early.
            with contextlib.suppress(sqlite3.Error), contextlib.closing(self._connect()) as connection:
                connection.execute(f"PRAGMA busy_timeout = {CHECKPOINT_WAIT_MS}")
                return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            return False

        return await asyncio.get_running_loop().run_in_executor(self._writer, checkpoint)

    def file_bytes(self) -> int:
        return self._path.stat().st_size

    async def compact(self) -> None:
        """Shrinking rows leaves stale copies of their neighbours, out of erasure's reach. VACUUM then drops those."""
        await self.write(drop_blanks)
        await self.read(lambda connection: connection.exec_driver_sql("VACUUM").close())  # outside any transaction
        await self.flush_log()

    async def close(self) -> None:
        for executor in (self._readers, self._writer):
            await asyncio.to_thread(executor.shutdown)
        for connection in self._connections.values():
            connection.close()


def _enter_wal_mode(connection: sqlite3.Connection) -> None:
    """When two processes switch a new file at once, one is refused without the usual wait."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
