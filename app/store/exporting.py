"""Reads everything out in short pages: one long read would pin SQLite's log, and with it erased text."""

import sqlalchemy as sa

from app.protocol.items import ApprovalRequest
from app.store import stored_turns
from app.store.finding import THREADS, as_threads
from app.store.lists import has_key, is_among
from app.store.records import EventRun, StoredTurn, Thread, UnstoredCall
from app.store.schema import approvals, calls, events, threads, turns

PAGE_ROWS = 1000

CallKey = tuple[str, int]


def threads_after(connection: sa.Connection, project: str, thread_id: str) -> list[Thread]:
    query = THREADS.where(threads.c.project == project, threads.c.id > thread_id).order_by(threads.c.id)
    return as_threads(connection, connection.execute(query.limit(PAGE_ROWS // 2)).all())


def turns_after(connection: sa.Connection, thread_ids: list[str], after: tuple[str, str]) -> list[StoredTurn]:
    """The next turns of these threads, in order of thread and id."""
    order = turns.c["thread_id", "id"]
    unread = [thread_id for thread_id in thread_ids if thread_id >= after[0]]
    query = stored_turns.KEYS_AND_SIZES.where(is_among(turns.c.thread_id, unread), sa.tuple_(*order) > after)
    rows = stored_turns.one_batch(connection.execute(query.order_by(*order).limit(PAGE_ROWS)).all())
    found = stored_turns.load(connection, has_key(turns.c.id, [(row.project, row.id) for row in rows]), with_blobs=True)
    _add_events(connection, found)
    _add_used_approvals(connection, found)
    return sorted(found, key=lambda turn: turn.thread_id)


def unstored_calls_after(
    connection: sa.Connection, project: str, after: CallKey
) -> tuple[list[UnstoredCall], CallKey | None]:
    """Those among the next page of calls that left no turn, and where that page ends unless it is the last."""
    order = calls.c["reply_id", "number"]
    unread = (calls.c.project == project) & (sa.tuple_(*order) > after)
    end = connection.execute(sa.select(*order).where(unread).order_by(*order).offset(PAGE_ROWS * 5).limit(1)).first()
    turn = sa.select(turns.c.id).where(turns.c.project == calls.c.project, turns.c.id == calls.c.reply_id)
    query = sa.select(*stored_turns.CALL_COLUMNS).where(unread, turn.scalar_subquery().is_(None)).order_by(*order)
    rows = connection.execute(query.where(sa.tuple_(*order) <= tuple(end)) if end else query)
    found = [UnstoredCall(project, row.reply_id, stored_turns.call_of(row)) for row in rows]
    return found, (end.reply_id, end.number) if end else None


def _add_events(connection: sa.Connection, found: list[StoredTurn]) -> None:
    if in_background := {turn.id: turn for turn in found if turn.options and turn.options.background}:
        query = events.select().where(is_among(events.c.turn_id, in_background)).order_by(events.c.next_number)
        for row in connection.execute(query):
            frames = row.frames.strip(b"\0").decode()  # blank if one of the turn's items was erased
            in_background[row.turn_id].events.append(EventRun(row.next_number, frames))


def _add_used_approvals(connection: sa.Connection, found: list[StoredTurn]) -> None:
    if asked_in := {item.id: turn for turn in found for item in turn.output if type(item) is ApprovalRequest}:
        keys = [(turn.project, request_id) for request_id, turn in asked_in.items()]
        used = approvals.select().where(has_key(approvals.c.request_id, keys))
        for row in connection.execute(used.order_by(approvals.c.request_id)):
            asked_in[row.request_id].used_approvals.append(row.request_id)
