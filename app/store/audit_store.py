"""The facade through which audits use the store. It checks no permissions. A project of None is every project."""

from collections import Counter
from collections.abc import Callable, Sequence

from app.protocol.response import Chain
from app.protocol.usage import Caller
from app.store import access_log
from app.store.audit import exporting, importing, reading
from app.store.db.database import Database
from app.store.erasure import erase, retention
from app.store.maintenance import Backlog
from app.store.records import (
    Access,
    Action,
    Filters,
    Imported,
    Page,
    Record,
    StoredTurn,
    Thread,
    ThreadStats,
    UnstoredCall,
    UsageRow,
    WholeThread,
)
from app.store.search import queries
from app.store.search.terms import Search
from app.store.turns import references
from app.store.turns.chains import Chains
from app.store.usage import daily_totals

_CHECKPOINT_TRIES = 25
_END_OF_TIME = 2**62


class AuditStore:
    def __init__(self, database: Database, chains: Chains, eraser: erase.Eraser, backlog: Backlog) -> None:
        self._database, self._chains, self._eraser, self._backlog = database, chains, eraser, backlog

    async def projects(self) -> list[str]:
        return await self._database.read(reading.projects)

    async def thread(self, project: str | None, any_id: str) -> Thread | None:
        return await self._database.read(reading.thread, project, any_id)

    async def recent_threads(self, project: str | None, before: tuple[int, str] | None, limit: int) -> Page[Thread]:
        return await self._database.read(reading.recent_threads, project, before, limit)

    async def matching_threads(self, search: Search, before: int | None, limit: int) -> Page[Thread]:
        return await self._database.read(queries.matching_threads, search, before, limit)

    async def matching_turns(self, search: Search, before: int | None, limit: int) -> Page[StoredTurn]:
        return await self._database.read(queries.matching_turns, search, before, limit)

    async def thread_stats(self, thread_ids: set[str]) -> dict[str, ThreadStats]:
        return await self._database.read(reading.stats_by_thread, thread_ids)

    async def turn(self, project: str | None, turn_id: str) -> StoredTurn | None:
        return await self._database.read(reading.turn, project, turn_id)

    async def turns_of(self, thread: Thread) -> list[StoredTurn]:
        return await self._database.read(reading.turns_of_thread, thread.id)

    async def chain(self, turn: StoredTurn) -> Chain | None:
        return await self._chains.load(turn.project, turn.id)

    async def fill_in_references(self, records: Sequence[Record]) -> None:
        await self._database.read(references.fill_in, records)

    async def usage(self, filters: Filters) -> list[UsageRow]:
        return await self._database.read(daily_totals.report, filters)

    async def log(self, actor: str, action: Action, project: str | None, target: str, count: int | None = None) -> None:
        await self._database.write(access_log.record, actor, action, project, target, count)

    async def access_log(self, project: str | None, before: int | None, limit: int) -> Page[Access]:
        return await self._database.read(access_log.page, project, before, limit)

    async def export(self, filters: Filters, thread: Thread | None) -> exporting.Pages:
        """The pages of that thread, or else of every thread with a turn that passes the filters."""
        if thread:
            return exporting.with_turns(self._database, [thread])
        if not filters.has_more_than_project:
            return exporting.everything(self._database, filters.project)
        await self.catch_up()
        return exporting.matching(self._database, filters)

    async def import_batch(self, batch: list[WholeThread], unstored: list[UnstoredCall], actor: str) -> Imported:
        return await self._database.write(importing.add, batch, unstored, actor)

    async def turns_of_user(self, project: str | None, user: str) -> set[tuple[str, str, str]]:
        """The project, thread id and id of each turn that names the user."""
        await self.catch_up()
        return await self._database.read(queries.turns_of_user, project, user)

    async def count_live(self, project: str) -> tuple[int, int]:
        return await self._database.read(erase.count_live, project)

    async def live_turns_by_thread(self, thread_ids: list[str]) -> Counter[str]:
        return await self._database.read(erase.live_turns_by_thread, thread_ids)

    async def erase_turns(self, caller: Caller, target: str, turn_ids: list[str]) -> int:
        return await self._eraser.run(caller, target, erase.erase_turns, turn_ids)

    async def erase_thread(self, caller: Caller, thread_id: str) -> None:
        await self._eraser.run(caller, thread_id, erase.erase_threads, [thread_id])

    async def erase_project(self, caller: Caller, progress: Callable[[int], None]) -> None:
        while batch := await self._database.read(erase.idle_threads, caller.project, _END_OF_TIME):
            progress(await self._eraser.run(caller, "the project", erase.erase_threads, batch))

    async def catch_up(self, on_batch: Callable[[], None] = lambda: None) -> None:
        """Indexes every finished turn, without waiting for a server to do it."""
        await self._backlog.catch_up(on_batch)

    async def purge(self) -> bool:
        """Takes erased text out of the index and of SQLite's log. False if another reader keeps it in the log."""
        await self._backlog.purge()
        for _ in range(_CHECKPOINT_TRIES):
            if await self._database.checkpoint():
                return True
        return False

    async def compact(self) -> tuple[int, int] | None:
        """The bytes of SQLite's file before and after. None on PostgreSQL, which needs no compacting."""
        if not (before := self._database.file_bytes()):
            return None
        await retention.compact(self._database)
        return before, self._database.file_bytes()
