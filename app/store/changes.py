"""Turns what is to be saved into rows, and writes many such changes with a few statements.

Every transaction locks turns, then blobs, then threads, each in a fixed order, so workers cannot deadlock.
"""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa
from msgspec import structs
from sqlalchemy.dialects import postgresql, sqlite

from app.errors import ConversationLocked, NotFound
from app.protocol.codec import Json, encode
from app.protocol.request import Options
from app.protocol.status import RUNNING
from app.protocol.usage import Caller, CallRecord
from app.store.direct import Row, run_for_each
from app.store.leases import lease_end
from app.store.lists import has_key
from app.store.schema import approvals, blobs, calls, contents, events, threads, turns

SMALLEST_BLOB = 512


@dataclass(slots=True)
class Change:
    project: str
    turn_id: str
    thread_id: str
    status: str
    new_turn: Row | None = None
    """None when the turn was saved before, as in progress."""
    in_conversation: bool = False
    contents: Row | None = None
    events: Row | None = None
    approvals: Sequence[str] = ()
    blobs: dict[bytes, bytes] = field(default_factory=dict)
    calls: list[Row] = field(default_factory=list)

    def create(self, parent_id: str | None, created_at: int, options: Options | None = None) -> None:
        instructions = tools = None
        if options:
            if instructions := self._set_aside(options.instructions):
                options = structs.replace(options, instructions=None)
            if tools := self._set_aside(options.tools):
                options = structs.replace(options, tools=[])
            self.set_contents(options=encode(options))
        self.new_turn = {
            "project": self.project,
            "id": self.turn_id,
            "thread_id": self.thread_id,
            "parent_id": parent_id,
            "status": self.status,
            "created_at": created_at,
            "lease_until": lease_end(self.status),
            "instructions_blob": instructions,
            "tools_blob": tools,
        }

    def set_contents(self, **payloads: bytes) -> None:
        blank = {"turn_id": self.turn_id, "options": b"", "input": b"", "output": b"[]", "outcome": b"{}"}
        self.contents = (self.contents or blank) | payloads

    def _set_aside(self, value: object) -> bytes | None:
        if not value or len(body := encode(value)) < SMALLEST_BLOB:
            return None
        digest = hashlib.sha256(f"{self.project}\n".encode() + body).digest()
        self.blobs[digest] = body
        return digest


def call_row(record: CallRecord) -> Row:
    row = structs.asdict(record)
    usage = row.pop("usage")
    return row | structs.asdict(usage)


def call_rows(caller: Caller, reply_id: str, records: list[CallRecord]) -> list[Row]:
    whose = {"project": caller.project, "key_id": caller.key_id, "reply_id": reply_id}
    return [call_row(record) | whose | {"number": number} for number, record in enumerate(records)]


def metadata_row(conversation_id: str, metadata: Json) -> Row:
    return {"turn_id": conversation_id, "options": encode(metadata), "input": b"", "output": b"", "outcome": b""}


def is_row(table: sa.Table) -> sa.ColumnElement[bool]:
    return (table.c.project == sa.bindparam("of_project")) & (table.c.id == sa.bindparam("with_id"))


_ADD_TURNS, _ADD_CONTENTS, _ADD_BLOBS = turns.insert(), contents.insert(), blobs.insert()
_ADD_THREADS, _ADD_EVENTS = threads.insert(), events.insert()
# After a commit whose outcome is unknown, a call's record may be offered twice.
_ADD_CALLS = {
    "sqlite": sqlite.insert(calls).on_conflict_do_nothing(),
    "postgresql": postgresql.insert(calls).on_conflict_do_nothing(),
}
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


def apply(connection: sa.Connection, changes: list[Change]) -> dict[str, str | None]:
    """Returns the status of the turns that took no change, because they had been erased or given up as failed."""
    run_for_each(connection, _ADD_TURNS, [change.new_turn for change in changes if change.new_turn])
    closed = _advance_turns(connection, [change for change in changes if not change.new_turn])
    kept = [change for change in changes if change.turn_id not in closed]
    run_for_each(connection, _ADD_CONTENTS, [change.contents for change in kept if change.contents])
    run_for_each(connection, _ADD_EVENTS, [change.events for change in kept if change.events])
    add_blobs(connection, kept)
    _touch_threads(connection, [change for change in kept if change.new_turn])
    for change in kept:
        if change.in_conversation and change.new_turn:
            _join_conversation(connection, change, change.new_turn["parent_id"])
    add_calls(
        connection,
        [row | {"body_hash": None} if change.turn_id in closed else row for change in changes for row in change.calls],
    )
    if claims := sorted((change.project, request_id) for change in kept for request_id in change.approvals):
        connection.execute(approvals.insert(), [{"project": project, "request_id": id_} for project, id_ in claims])
    return closed


def add_calls(connection: sa.Connection, rows: list[Row]) -> None:
    run_for_each(connection, _ADD_CALLS[connection.dialect.name], rows)


def _advance_turns(connection: sa.Connection, changes: list[Change]) -> dict[str, str | None]:
    """Returns the status of those that are no longer in progress. A final state stays final; erased stays erased."""
    if not changes:
        return {}
    wanted = {"projects": [change.project for change in changes], "ids": [change.turn_id for change in changes]}
    statuses = {row.id: row.status for row in connection.execute(_LOCK_TURNS, wanted)}
    closed = {turn_id: statuses.get(turn_id) for turn_id in wanted["ids"] if statuses.get(turn_id) not in RUNNING}
    rows = []
    for change in changes:
        if change.turn_id not in closed and not change.events:
            status = change.status
            if statuses[change.turn_id] == "cancelling":  # no late result undoes a cancel
                status = "cancelling" if status in RUNNING else "cancelled"
            rows.append(
                {
                    "of_project": change.project,
                    "with_id": change.turn_id,
                    "status": status,
                    "lease_until": lease_end(status),
                }
            )
    run_for_each(connection, _UPDATE_TURNS, rows)
    return closed


def _join_conversation(connection: sa.Connection, change: Change, parent_id: str | None) -> None:
    """Makes the turn the head, if the head is still its parent: of two turns made at once, only one can be."""
    this_thread = {"of_project": change.project, "with_id": change.thread_id}
    thread = connection.execute(threads.select().where(is_row(threads)), this_thread).one()  # locked by the touch
    if thread.erased:
        raise NotFound("The conversation has been deleted.", param="conversation", code="conversation_not_found")
    if change.status in ("failed", "cancelled"):  # its client never had its id, and will send the same input again
        return
    if thread.head_id != parent_id:
        raise ConversationLocked
    connection.execute(_UPDATE_THREADS, this_thread | {"head_id": change.turn_id})


def add_blobs(connection: sa.Connection, changes: list[Change]) -> None:
    if bodies := {digest: body for change in changes for digest, body in change.blobs.items()}:
        present = set(connection.scalars(_HOLD_BLOBS, {"digests": list(bodies)}))
        run_for_each(
            connection, _ADD_BLOBS, [{"digest": digest, "body": bodies[digest]} for digest in bodies.keys() - present]
        )


def _touch_threads(connection: sa.Connection, changes: list[Change]) -> None:
    now = int(time.time())
    begun = [(change.project, change.thread_id) for change in changes if change.thread_id == change.turn_id]
    continued = sorted({(change.project, change.thread_id) for change in changes if change.thread_id != change.turn_id})
    run_for_each(
        connection, _ADD_THREADS, [{"project": p, "id": t, "created_at": now, "last_active_at": now} for p, t in begun]
    )
    run_for_each(
        connection, _TOUCH_THREADS, [{"of_project": p, "with_id": t, "last_active_at": now} for p, t in continued]
    )
