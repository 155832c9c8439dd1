"""Writes exported records back. What the database already has is left as it is, unless the file has it as erased."""

from collections.abc import Iterable
from dataclasses import astuple

import sqlalchemy as sa
from msgspec import structs

from app.protocol.items import without_summaries
from app.protocol.status import RUNNING
from app.store import access_log, payloads
from app.store.db.database import Row
from app.store.db.dialects import insert_if_absent, is_among
from app.store.erasure import erase, ordering, summaries
from app.store.records import Imported, StoredTurn, UnstoredCall, WholeThread
from app.store.schema import approvals, contents, events, threads, turns
from app.store.search import conversation_tags
from app.store.turns.writes import Change, add_payloads
from app.store.usage.calls import add_calls, call_row


def add(connection: sa.Connection, batch: list[WholeThread], unstored: list[UnstoredCall], actor: str = "") -> Imported:
    """The access log names `actor` for any erasure that the file brings."""
    known = _known_ids(connection, [each for whole in batch for each in whole.ids])
    if any(whole.thread.erased and whole.thread.id in known for whole in batch):
        ordering.exclude_saves(connection)
    if known:
        summaries.lock(connection)
    counts = Imported()
    new: list[WholeThread] = []  # written together, which is far quicker
    for exported in batch:
        whole = _without_running(exported)
        counts.running += len(exported.turns) - len(whole.turns)
        if not (whole.turns or whole.thread.is_conversation):
            continue
        if known.isdisjoint(whole.ids):
            new.append(whole)
            known |= whole.ids
            counts.added += len(whole.turns)
        else:
            _add_whole(connection, new)  # first, since this thread may repeat one of them
            new = []
            counts += _merge(connection, whole, known, actor)
    _add_whole(connection, new)
    add_calls(connection, [call_row(each.project, each.reply_id, each.call) for each in unstored])
    return counts


def _without_running(whole: WholeThread) -> WholeThread:
    """The thread as it was before its running turns, and any that follow them, began."""
    left_out = {turn.id: turn.parent_id for turn in whole.turns if turn.status in RUNNING}
    if not left_out:
        return whole
    while more := {t.id: t.parent_id for t in whole.turns if t.parent_id in left_out and t.id not in left_out}:
        left_out |= more
    kept = [turn for turn in whole.turns if turn.id not in left_out]
    head_id = whole.thread.head_id
    while head_id and head_id in left_out:
        head_id = left_out[head_id]
    return WholeThread(structs.replace(whole.thread, head_id=head_id), kept)


def _known_ids(connection: sa.Connection, ids: list[str]) -> set[str]:
    """Every turn and conversation has a row of contents, whatever its project."""
    return set(connection.scalars(sa.select(contents.c.turn_id).where(is_among(contents.c.turn_id, ids))))


def _merge(connection: sa.Connection, whole: WholeThread, known: set[str], actor: str) -> Imported:
    """Brings the file's new turns and erasures into a thread that is already stored. Adds the new ids to `known`."""
    thread = whole.thread
    this = (threads.c.project == thread.project) & (threads.c.id == thread.id)
    here = connection.execute(threads.select().where(this)).first()
    if here is None:
        return Imported(conflicting=len(whole.turns))
    held = dict(connection.execute(sa.select(turns.c.id, turns.c.status).where(turns.c.thread_id == thread.id)).all())
    counts = Imported(erased=_apply_erasures(connection, whole, held, actor) if not here.erased else 0)
    if missing := [turn for turn in whole.turns if turn.id not in held]:
        if any(turn.id in known for turn in missing):
            counts.conflicting = len(missing)
        elif _extend(connection, this, whole):
            _add_turns(connection, _fit_to_erasures(whole, missing, held))
            known.update(turn.id for turn in missing)
            counts.added = len(missing)
    counts.skipped = max(len(whole.turns) - sum(astuple(counts)), 0)
    return counts


def _fit_to_erasures(whole: WholeThread, missing: list[StoredTurn], held: dict[str, str]) -> list[StoredTurn]:
    """The file's summaries may repeat a turn that has been erased here."""
    if not any(held.get(turn.id) == "erased" for turn in whole.turns if turn.status != "erased"):
        return missing
    return [structs.replace(turn, output=without_summaries(turn.output)) for turn in missing]


def _apply_erasures(connection: sa.Connection, whole: WholeThread, held: dict[str, str], actor: str) -> int:
    """Erases what the file says is erased. A thread that was continued in this database keeps its newer turns."""
    thread = whole.thread
    gone = [turn.id for turn in whole.turns if turn.status == "erased" and held.get(turn.id, "erased") != "erased"]
    if thread.erased and held.keys() <= whole.ids:
        count = erase.erase_threads(connection, thread.project, [thread.id]).turns
    elif gone:
        count = erase.erase_turns(connection, thread.project, gone).turns
    else:
        return 0
    access_log.record(connection, actor, "erase", thread.project, thread.id, count)
    return count


def _extend(connection: sa.Connection, this: sa.ColumnElement[bool], whole: WholeThread) -> bool:
    """Updates the head and last activity of a thread that is gaining turns. False if the thread is erased."""
    thread, here = whole.thread, connection.execute(threads.select().where(this).with_for_update()).one()
    if here.closed:
        return False
    head_id = here.head_id
    if head_id is None or (head_id in whole.ids and head_id < (thread.head_id or "")):  # no newer turn is stored here
        head_id = thread.head_id
    last_active_at = max(here.last_active_at, thread.last_active_at)
    connection.execute(
        threads.update()
        .where(this)
        .values(head_id=head_id, last_active_at=last_active_at, erased=here.erased and thread.erased)
    )
    return True


def _add_whole(connection: sa.Connection, batch: list[WholeThread]) -> None:
    new = [whole.thread for whole in batch]
    rows = map(_thread_row, batch)
    metadata = [payloads.metadata_row(each.id, each.metadata or {}) for each in new if each.is_conversation]
    _insert(connection, threads.insert(), rows)
    _insert(connection, contents.insert(), metadata)
    conversation_tags.add(connection, {each.id: each.metadata for each in new if each.metadata})
    _add_turns(connection, [turn for whole in batch for turn in whole.turns])


def _thread_row(whole: WholeThread) -> Row:
    """A thread that was exported midway through its erasure still has turns, which `Maintenance` will erase."""
    row = {name: value for name, value in structs.asdict(whole.thread).items() if name != "metadata"}
    has_turns = any(turn.status != "erased" for turn in whole.turns)
    return row | {"closed": whole.thread.erased, "erasing": whole.thread.erased and has_turns}


def _add_turns(connection: sa.Connection, new: list[StoredTurn]) -> None:
    made = [_change(turn) for turn in new]
    _insert(connection, turns.insert(), (change.new_turn for change in made if change.new_turn))
    add_payloads(connection, made)
    add_calls(connection, [call_row(turn.project, turn.id, call) for turn in new for call in turn.calls])
    runs = (
        {"turn_id": turn.id, "next_number": run.next_number, "frames": run.frames.encode()}
        for turn in new
        for run in turn.events
    )
    _insert(connection, events.insert(), runs)
    used = ({"project": turn.project, "request_id": each} for turn in new for each in turn.used_approvals)
    _insert(connection, insert_if_absent(connection.dialect, approvals), used)


def _change(turn: StoredTurn) -> Change:
    change = Change(turn.project, turn.id, turn.thread_id, turn.status)
    change.set_result(turn.output, turn.outcome)
    change.set_request(turn.parent_id, turn.created_at, turn.options, turn.input)
    return change


def _insert(connection: sa.Connection, statement: sa.Executable, rows: Iterable[Row]) -> None:
    if batch := list(rows):
        connection.execute(statement, batch)
