"""Exports each thread and then its turns, in short reads. One long read would keep erased text in SQLite's log."""

from collections import deque
from collections.abc import AsyncIterator

import sqlalchemy as sa
from msgspec import structs

from app.protocol.items import ApprovalRequest, summaries_in, without_summaries
from app.store.audit import reading
from app.store.db.database import Database
from app.store.db.dialects import has_key, is_among
from app.store.records import EventRun, Filters, Record, Share, StoredTurn, Thread, UnstoredCall
from app.store.schema import approvals, events, threads, turns
from app.store.search import queries
from app.store.search.terms import Search
from app.store.usage.calls import CALL_COLUMNS, call_of
from app.store.usage.tables import calls

PAGE_ROWS = 1000
_MATCHING_THREADS_AT_ONCE = 200

CallKey = tuple[str, int]
Pages = AsyncIterator[list[Record]]


async def everything(database: Database, project: str | None) -> Pages:
    for name in [project] if project else await database.read(reading.projects):
        last_id = ""
        while threads := await database.read(_threads_after, name, last_id):
            last_id = threads[-1].id
            async for page in with_turns(database, threads):
                yield page
        position: CallKey | None = ("", 0)
        while position:
            calls, position = await database.read(_unstored_calls_after, name, position)
            yield [*calls]


async def matching(database: Database, filters: Filters) -> Pages:
    search, before = Search(filters), None
    running = await database.read(queries.unindexed_threads, search)  # read first: they may be indexed meanwhile
    async for page in with_turns(database, running):
        yield page
    given = {thread.id for thread in running}
    while True:
        found = await database.read(queries.matching_threads, search, before, _MATCHING_THREADS_AT_ONCE)
        async for page in with_turns(database, [thread for thread, _ in found.entries if thread.id not in given]):
            yield page
        if found.next_cursor is None:
            return
        before = int(found.next_cursor)


async def of_user(database: Database, shares: list[Share], filters: Filters, whole_threads: bool) -> Pages:
    """The turns of these shares that pass the filters, or the whole threads that have one."""
    for start in range(0, len(shares), _MATCHING_THREADS_AT_ONCE):
        batch = shares[start : start + _MATCHING_THREADS_AT_ONCE]
        found = await database.read(reading.threads_by_id, [(share.project, share.thread_id) for share in batch])
        if structs.replace(filters, user=None).has_more_than_project:
            batch = await _narrowed(database, batch, found, Search(filters))
        chosen = [found[share.thread_id] for share in batch]
        if whole_threads:
            pages = with_turns(database, chosen)
        else:
            own = {turn_id for share in batch for turn_id in share.turn_ids}
            ancestors = await database.read(_ancestors, [thread.id for thread in chosen], own)
            chosen = [_as_shared(thread, share) for thread, share in zip(chosen, batch, strict=True)]
            pages = _only(with_turns(database, chosen), own, ancestors)
        async for page in pages:
            yield page


async def _narrowed(database: Database, shares: list[Share], found: dict[str, Thread], search: Search) -> list[Share]:
    passing = {
        turn.id
        async for page in with_turns(database, list(found.values()))
        for turn in page
        if isinstance(turn, StoredTurn) and search.passes(turn, found[turn.thread_id].metadata)
    }
    narrowed = [share._replace(turn_ids=[each for each in share.turn_ids if each in passing]) for share in shares]
    return [share for share in narrowed if share.turn_ids]


def _ancestors(connection: sa.Connection, thread_ids: list[str], turn_ids: set[str]) -> set[str]:
    query = sa.select(turns.c.id, turns.c.parent_id).where(is_among(turns.c.thread_id, thread_ids))
    parents, found = dict(connection.execute(query).all()), set[str]()
    for turn_id in turn_ids:
        while (turn_id := parents[turn_id]) and turn_id not in found:
            found.add(turn_id)
    return found


def _as_shared(thread: Thread, share: Share) -> Thread:
    """A conversation's metadata goes only to its sole user, and its head must be a turn that the export holds."""
    if not thread.is_conversation:
        return thread
    head_id = thread.head_id if thread.head_id in share.turn_ids else max(share.turn_ids, default=None)
    return structs.replace(thread, head_id=head_id, metadata=thread.metadata if share.is_whole else None)


async def _only(pages: Pages, turn_ids: set[str], ancestors: set[str]) -> Pages:
    """Keeps these turns. An import needs their ancestors, so each of those leaves a placeholder."""
    shared_threads: set[str] = set()
    async for page in pages:
        for turn in page:
            if isinstance(turn, StoredTurn) and turn.id not in turn_ids:
                shared_threads.add(turn.thread_id)
            elif isinstance(turn, StoredTurn) and turn.thread_id in shared_threads and summaries_in(turn.output):
                turn.output, turn.events = without_summaries(turn.output), []  # it may repeat what others said
        yield [
            each if not isinstance(each, StoredTurn) or each.id in turn_ids else _placeholder(each)
            for each in page
            if not isinstance(each, StoredTurn) or each.id in turn_ids or each.id in ancestors
        ]


def _placeholder(turn: StoredTurn) -> StoredTurn:
    return StoredTurn(turn.project, turn.thread_id, turn.id, turn.parent_id, "erased", turn.created_at, withheld=True)


async def with_turns(database: Database, threads: list[Thread]) -> Pages:
    waiting = deque(sorted(threads, key=lambda thread: thread.id))
    thread_ids, position = [thread.id for thread in waiting], ("", "")
    while turns := await database.read(_turns_after, thread_ids, position):
        position = (turns[-1].thread_id, turns[-1].id)
        page: list[Record] = []
        for turn in turns:
            while waiting and waiting[0].id <= turn.thread_id:
                page.append(waiting.popleft())
            page.append(turn)
        yield page
    yield [*waiting]


def _threads_after(connection: sa.Connection, project: str, thread_id: str) -> list[Thread]:
    return reading.load_threads(connection, (threads.c.project == project) & (threads.c.id > thread_id), PAGE_ROWS // 2)


def _turns_after(connection: sa.Connection, thread_ids: list[str], after: tuple[str, str]) -> list[StoredTurn]:
    """The next turns of these threads, in order of thread and id."""
    order = turns.c["thread_id", "id"]
    unread = [thread_id for thread_id in thread_ids if thread_id >= after[0]]
    query = reading.KEYS_AND_SIZES.where(is_among(turns.c.thread_id, unread), sa.tuple_(*order) > after)
    rows = reading.one_batch(connection.execute(query.order_by(*order).limit(PAGE_ROWS)).all())
    keys = [(row.project, row.id) for row in rows]
    found = reading.load_turns(connection, has_key(turns.c.id, keys), with_blobs=True)
    _add_events(connection, found)
    _add_used_approvals(connection, found)
    return sorted(found, key=lambda turn: turn.thread_id)


def _unstored_calls_after(
    connection: sa.Connection, project: str, after: CallKey
) -> tuple[list[UnstoredCall], CallKey | None]:
    """From the next page of calls, those that stored no turn; and the key at which the page ends, None for the last."""
    order = calls.c["reply_id", "number"]
    unread = (calls.c.project == project) & (sa.tuple_(*order) > after)
    end = connection.execute(sa.select(*order).where(unread).order_by(*order).offset(PAGE_ROWS * 5).limit(1)).first()
    turn = sa.select(turns.c.id).where(turns.c.project == calls.c.project, turns.c.id == calls.c.reply_id)
    query = sa.select(*CALL_COLUMNS).where(unread, turn.scalar_subquery().is_(None)).order_by(*order)
    rows = connection.execute(query.where(sa.tuple_(*order) <= tuple(end)) if end else query)
    found = [UnstoredCall(project, row.reply_id, call_of(row)) for row in rows]
    return found, (end.reply_id, end.number) if end else None


def _add_events(connection: sa.Connection, found: list[StoredTurn]) -> None:
    if in_background := {turn.id: turn for turn in found if turn.options and turn.options.background}:
        query = events.select().where(is_among(events.c.turn_id, in_background)).order_by(events.c.next_number)
        for row in connection.execute(query):
            frames = row.frames.strip(b"\0").decode()  # zeros if one of the turn's items was erased
            in_background[row.turn_id].events.append(EventRun(row.next_number, frames))


def _add_used_approvals(connection: sa.Connection, found: list[StoredTurn]) -> None:
    if asked_in := {item.id: turn for turn in found for item in turn.output if type(item) is ApprovalRequest}:
        keys = [(turn.project, request_id) for request_id, turn in asked_in.items()]
        used = approvals.select().where(has_key(approvals.c.request_id, keys))
        for row in connection.execute(used.order_by(approvals.c.request_id)):
            asked_in[row.request_id].used_approvals.append(row.request_id)
