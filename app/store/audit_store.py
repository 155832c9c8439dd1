"""The facade through which audits use the store. It checks no permissions. A project of None is every project."""

import asyncio
import functools
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from zoneinfo import ZoneInfo

from app.protocol.response import Chain
from app.protocol.usage import Caller
from app.store import access_log, refusals
from app.store.audit import exporting, importing, owners, reading, sessions
from app.store.db.database import Database, DiskFull
from app.store.erasure import erase, retention
from app.store.maintenance import Backlog
from app.store.records import (
    Access,
    Action,
    Filters,
    Imported,
    LogFilters,
    Owner,
    Page,
    Record,
    Share,
    StoredTurn,
    Subject,
    Thread,
    ThreadStats,
    UnstoredCall,
    UsageRow,
    WholeThread,
)
from app.store.search import indexing, queries
from app.store.search.terms import Search, has_words
from app.store.turns import references
from app.store.turns.chains import Chains
from app.store.usage import calls, daily_totals, days

_CHECKPOINT_TRIES = 25
_THREADS_AT_ONCE = 500

log = logging.getLogger(__name__)


class AuditStore:
    def __init__(self, database: Database, chains: Chains, eraser: erase.Eraser, backlog: Backlog) -> None:
        self._database, self._chains, self._eraser, self._backlog = database, chains, eraser, backlog

    async def projects(self) -> list[str]:
        return await self._database.read(reading.projects)

    async def thread(self, project: str | None, any_id: str) -> Thread | None:
        return await self._database.read(reading.thread, project, any_id)

    async def recent_threads(self, project: str | None, before: tuple[int, str] | None, limit: int) -> Page[Thread]:
        return await self._database.read(reading.recent_threads, project, before, limit)

    async def matching_threads(self, search: Search, before: int | None, limit: int) -> Page[tuple[Thread, str]]:
        return await self._database.read(queries.matching_threads, search, before, limit)

    async def matching_turns(self, search: Search, before: int | None, limit: int) -> Page[StoredTurn]:
        page = await self._database.read(queries.matching_turns, search, before, limit)
        found = await asyncio.to_thread(lambda: [turn for turn in page.entries if has_words(turn, search.words)])
        return Page(found, page.next_cursor)

    async def thread_stats(self, thread_ids: set[str]) -> dict[str, ThreadStats]:
        return await self._database.read(reading.stats_by_thread, thread_ids)

    async def turn(self, project: str | None, turn_id: str) -> StoredTurn | None:
        return await self._database.read(reading.turn, project, turn_id)

    async def turns_by_id(self, keys: Iterable[tuple[str, str]]) -> dict[str, StoredTurn]:
        return await self._database.read(reading.turns_by_id, list(keys))

    async def threads_by_id(self, keys: Iterable[tuple[str, str]]) -> dict[str, Thread]:
        return await self._database.read(reading.threads_by_id, list(keys))

    async def live_turn_ids(self, thread: Thread) -> list[str]:
        return await self._database.read(reading.live_turn_ids, thread.id)

    async def turns_of(self, thread: Thread) -> list[StoredTurn]:
        return await self._database.read(reading.turns_of_thread, thread.id)

    async def chain(self, turn: StoredTurn) -> Chain | None:
        return await self._chains.load(turn.project, turn.id)

    async def fill_in_references(self, records: Sequence[Record]) -> None:
        await self._database.read(references.fill_in, records)

    async def usage(self, filters: Filters, by_key: bool) -> list[UsageRow]:
        return await self._database.read(daily_totals.report, filters, by_key)

    async def refusals_by_id(self, project: str | None, any_id: str) -> list[refusals.Refusal]:
        return await self._database.read(refusals.find, project, any_id)

    async def calls_by_id(self, project: str | None, any_id: str) -> list[UnstoredCall]:
        """By a reply id, a request id or the client's own request id."""
        return await self._database.read(calls.find, project, any_id)

    async def usage_zone(self) -> ZoneInfo:
        return await self._database.read(days.zone)

    async def count_days_in(self, zone: ZoneInfo) -> None:
        if await self.usage_zone() != zone:
            await self._database.migrate(lambda connection: days.change_zone(connection, zone))

    async def owners(self, thread_ids: Collection[str]) -> dict[str, Owner]:
        """By turn id, for the live turns of these threads that have one."""
        return await self._database.read(owners.of_turns, thread_ids)

    async def subject(self, project: str | None, user: str) -> Subject:
        return Subject(project or "", (await self._database.read(owners.hasher))(user))

    async def knows_user(self, project: str | None, user: str) -> bool:
        return await self._database.read(owners.name_of, project, (await self.subject(project, user)).user_hash) == user

    async def shares_of_user(self, project: str | None, user: str) -> list[Share]:
        """All that is the user's, indexed or not, the newest thread first."""
        found: set[str] = set()
        position: owners.Position | None = (0, "")
        while position:  # before the index is asked, since a turn may be indexed meanwhile
            more, position = await self._database.read(owners.unindexed_threads, user, position)
            found |= more
        thread_ids = list(found | await self._database.read(owners.indexed_threads, user))
        shares: list[Share] = []
        for start in range(0, len(thread_ids), _THREADS_AT_ONCE):
            shares += await self._database.read(
                owners.shares, project, user, thread_ids[start : start + _THREADS_AT_ONCE]
            )
        return sorted(shares, key=lambda share: share.thread_id[-32:], reverse=True)

    async def log(
        self,
        actor: str,
        action: Action,
        project: str | None,
        target: str,
        count: int | None = None,
        users: Iterable[Subject] = (),
    ) -> None:
        try:
            await self._database.write(access_log.record, actor, action, project, target, count, users=users)
        except DiskFull:  # reads and exports must go on, so the process's log stands in
            facts = {"actor": actor, "action": action, "project": project, "target": target, "count": count}
            log.warning("access", extra={"facts": facts})

    async def log_erasure(self, entry: Access, users: Iterable[Subject], attempt: str | None) -> int | None:
        """Gives the entry's id, or None if that `attempt` has an entry already."""
        record = functools.partial(access_log.record, users=users, threads=entry.threads, attempt=attempt)
        return await self._database.write(record, entry.actor, "erase", entry.project, entry.target, entry.count)

    async def access_log(self, filters: LogFilters, before: int | None, limit: int) -> Page[Access]:
        return await self._database.read(access_log.page, filters, before, limit)

    async def access_counts(self, filters: LogFilters, most: int) -> Counter[str]:
        return await self._database.read(access_log.counts, filters, most)

    async def access_entry(self, project: str | None, entry_id: int) -> Access | None:
        return await self._database.read(access_log.entry, project, entry_id)

    async def entry_of_attempt(self, attempt: str) -> Access | None:
        return await self._database.read(access_log.entry_of_attempt, attempt)

    async def key_labels(self, project: str | None) -> dict[str, str]:
        return await self._database.read(access_log.key_labels, project)

    async def end_session(self, session_id: str, expires_at: int) -> None:
        await self._database.write(sessions.end, session_id, expires_at)

    async def has_session_ended(self, session_id: str) -> bool:
        return await self._database.look_up(sessions.has_ended, session_id)

    async def export(self, filters: Filters, thread: Thread | None, whole_threads: bool) -> exporting.Pages:
        """The pages of that thread, of a user's turns, or else of each thread with a turn that passes the filters."""
        if thread:
            return exporting.with_turns(self._database, [thread])
        if filters.user is not None:
            shares = await self.shares_of_user(filters.project, filters.user)
            return exporting.of_user(self._database, shares[::-1], filters, whole_threads)
        if not filters.has_more_than_project:
            return exporting.everything(self._database, filters.project)
        await self.catch_up()
        return exporting.matching(self._database, filters)

    async def import_batch(self, batch: list[WholeThread], unstored: list[UnstoredCall], actor: str) -> Imported:
        return await self._database.write(importing.add, batch, unstored, actor)

    async def count_live(self, project: str) -> tuple[int, int]:
        return await self._database.read(erase.count_live, project)

    async def cover_user(self, project: str | None, user: str) -> None:
        """Keeps the user's calls in flight from being stored. Look for their turns only after this returns."""
        await self._eraser.cover_user(project, user)

    async def erase_turns(self, project: str, turn_ids: list[str], progress: Callable[[int], None]) -> None:
        """Like the two below, it logs nothing: an auditor's erasure has one entry, from `log_erasure`."""
        await self._eraser.turns(project, turn_ids, progress)

    async def erase_threads(self, caller: Caller, thread_ids: list[str], progress: Callable[[int], None]) -> None:
        for start in range(0, len(thread_ids), erase.THREADS_AT_ONCE):
            await self._eraser.threads(caller, None, thread_ids[start : start + erase.THREADS_AT_ONCE], progress)

    async def erase_project(self, caller: Caller, progress: Callable[[int], None]) -> None:
        await self._eraser.project(caller, None, progress)

    async def count_unindexed(self, most: int) -> int:
        return await self._database.read(indexing.count_waiting, most)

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
