"""Writes the changes to many turns with a few statements.

Every transaction locks turns, then blobs, then threads, each in a fixed order, so workers cannot deadlock.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from app.errors import ConversationLocked, NotFound
from app.protocol.items import Item
from app.protocol.request import Options
from app.protocol.status import TurnStatus, next_status
from app.store import payloads
from app.store.db.database import Row
from app.store.db.dialects import has_key
from app.store.db.driver_sql import run_for_each
from app.store.schema import approvals, blobs, contents, events, is_row, row_key, threads, turns
from app.store.turns.status import lease_end
from app.store.usage.calls import add_calls

Refused = dict[str, TurnStatus | None]
"""The turns that took no change, because they had been erased or given up as failed, each with its status."""


@dataclass(slots=True)
class Change:
    """The rows that one save of one turn writes."""

    project: str
    turn_id: str
    thread_id: str
    status: TurnStatus
    new_turn: Row | None = None
    """None when the turn was saved before, as in progress."""
    in_conversation: bool = False
    contents: Row | None = None
    events: Row | None = None
    approvals: Sequence[str] = ()
    blobs: dict[bytes, bytes] = field(default_factory=dict)
    calls: list[Row] = field(default_factory=list)

    def set_request(self, parent_id: str | None, created_at: int, options: Options | None, items: list[Item]) -> None:
        """Makes this the change that creates the turn."""
        options, digests, self.blobs = payloads.split_off_blobs(self.project, options)
        self.contents = (self.contents or payloads.result_row(self.turn_id)) | payloads.request_columns(options, items)
        self.new_turn = {
            "project": self.project,
            "id": self.turn_id,
            "thread_id": self.thread_id,
            "parent_id": parent_id,
            "status": self.status,
            "created_at": created_at,
            "lease_until": lease_end(self.status),
            **digests,
        }


_ADD_TURNS, _ADD_CONTENTS, _ADD_BLOBS = turns.insert(), contents.insert(), blobs.insert()
_ADD_THREADS, _ADD_EVENTS = threads.insert(), events.insert()
_UPDATE_TURNS, _UPDATE_THREADS = turns.update().where(is_row(turns)), threads.update().where(is_row(threads))
# A turn that was under way when its thread was erased opens the thread again, so that it is listed and can expire.
_TOUCH_THREADS = _UPDATE_THREADS.values(erased=threads.c.erased & threads.c.id.like(sa.literal_column("'conv%'")))
_LOCK_TURNS = sa.select(turns.c.id, turns.c.status).where(has_key(turns.c.id)).order_by(turns.c.id).with_for_update()
# The shared lock keeps an erasure from taking a blob that this transaction is about to rely on.
_HOLD_BLOBS = (
    sa.select(blobs.c.digest)
    .where(blobs.c.digest.in_(sa.bindparam("digests")))
    .order_by(blobs.c.sequence)
    .with_for_update(read=True)
)


def apply(connection: sa.Connection, changes: list[Change]) -> Refused:
    run_for_each(connection, _ADD_TURNS, [change.new_turn for change in changes if change.new_turn])
    refused = _advance_turns(connection, [change for change in changes if not change.new_turn])
    kept = [change for change in changes if change.turn_id not in refused]
    add_payloads(connection, kept)
    run_for_each(connection, _ADD_EVENTS, [change.events for change in kept if change.events])
    _touch_threads(connection, [change for change in kept if change.new_turn])
    for change in kept:
        if change.in_conversation and change.new_turn:
            _join_conversation(connection, change, change.new_turn["parent_id"])
    rows = [row for change in changes for row in change.calls]
    add_calls(connection, [row | {"body_hash": None} if row["reply_id"] in refused else row for row in rows])
    if claims := sorted((change.project, request_id) for change in kept for request_id in change.approvals):
        connection.execute(approvals.insert(), [{"project": project, "request_id": id_} for project, id_ in claims])
    return refused


def _advance_turns(connection: sa.Connection, changes: list[Change]) -> Refused:
    if not changes:
        return {}
    wanted = {"projects": [change.project for change in changes], "ids": [change.turn_id for change in changes]}
    statuses = {row.id: row.status for row in connection.execute(_LOCK_TURNS, wanted)}
    refused: Refused = {}
    rows = []
    for change in changes:
        current = statuses.get(change.turn_id)
        if not (status := current and next_status(current, change.status)):
            refused[change.turn_id] = current
        elif not change.events:
            rows.append(row_key(change.project, change.turn_id) | {"status": status, "lease_until": lease_end(status)})
    run_for_each(connection, _UPDATE_TURNS, rows)
    return refused


def _join_conversation(connection: sa.Connection, change: Change, parent_id: str | None) -> None:
    """Makes the turn the head, if the head is still its parent: of two turns made at once, only one can be."""
    this_thread = row_key(change.project, change.thread_id)
    thread = connection.execute(threads.select().where(is_row(threads)), this_thread).one()  # _touch_threads locked it
    if thread.erased:
        raise NotFound("The conversation has been deleted.", param="conversation", code="conversation_not_found")
    if change.status in ("failed", "cancelled"):  # the client never had the turn's id, and will send its input again
        return
    if thread.head_id != parent_id:
        raise ConversationLocked
    connection.execute(_UPDATE_THREADS, this_thread | {"head_id": change.turn_id})


def add_payloads(connection: sa.Connection, changes: list[Change]) -> None:
    run_for_each(connection, _ADD_CONTENTS, [change.contents for change in changes if change.contents])
    if bodies := {digest: body for change in changes for digest, body in change.blobs.items()}:
        absent = bodies.keys() - set(connection.scalars(_HOLD_BLOBS, {"digests": list(bodies)}))
        run_for_each(connection, _ADD_BLOBS, [{"digest": digest, "body": bodies[digest]} for digest in absent])


def _touch_threads(connection: sa.Connection, changes: list[Change]) -> None:
    """Creates the thread of each first turn, and marks the threads of the other turns as active now."""
    now = int(time.time())
    times = {"created_at": now, "last_active_at": now}
    begun = [change for change in changes if change.thread_id == change.turn_id]
    continued = sorted({(change.project, change.thread_id) for change in changes if change.thread_id != change.turn_id})
    run_for_each(connection, _ADD_THREADS, [{"project": each.project, "id": each.thread_id, **times} for each in begun])
    run_for_each(connection, _TOUCH_THREADS, [row_key(*key) | {"last_active_at": now} for key in continued])
