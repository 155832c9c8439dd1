"""What workers tell each other about background responses: their events, and requests to cancel them."""

from typing import NamedTuple

import sqlalchemy as sa

from app.protocol.status import RUNNING
from app.store.db.dialects import is_among
from app.store.schema import events, is_row, row_key, turns
from app.store.turns.status import change_status

_ROWS_AT_ONCE = 200

_TURN = is_row(turns)
_STATUS = sa.select(turns.c.status).where(_TURN)
_EVENTS = sa.select(events.c.next_number).join_from(turns, events, events.c.turn_id == turns.c.id).where(_TURN)
_LAST_NUMBER = _EVENTS.order_by(events.c.next_number.desc()).limit(1)
_EVENTS_FROM = (
    _EVENTS.add_columns(events.c.frames)
    .where(events.c.next_number > sa.bindparam("first"), turns.c.status != "erased")
    .order_by(events.c.next_number)
    .limit(_ROWS_AT_ONCE)
)


class EventBatch(NamedTuple):
    frames: bytes
    next_number: int
    is_running: bool


def read_events(connection: sa.Connection, project: str, turn_id: str, first_number: int) -> EventBatch:
    turn = row_key(project, turn_id)
    is_running = connection.scalar(_STATUS, turn) in RUNNING  # read first: an ended turn has all its events stored
    rows = connection.execute(_EVENTS_FROM, turn | {"first": first_number}).all()
    if rows and not rows[0].frames.startswith(b"event"):  # erasing one of the turn's items zeroes its events
        return EventBatch(b"", 0, is_running=False)
    if not rows:
        return EventBatch(b"", first_number if is_running else connection.scalar(_LAST_NUMBER, turn) or 0, is_running)
    already_sent = max(first_number - rows[0].next_number + rows[0].frames.count(b"\n\n"), 0)
    first_frames = rows[0].frames.split(b"\n\n", already_sent)[-1]
    return EventBatch(b"".join([first_frames, *(row.frames for row in rows[1:])]), rows[-1].next_number, is_running)


def request_cancel(connection: sa.Connection, project: str, turn_id: str) -> None:
    connection.execute(change_status("cancelling").where(_TURN), row_key(project, turn_id))


def still_wanted(connection: sa.Connection, turn_ids: list[str]) -> set[str]:
    """Those of the turns that have not been cancelled, erased or given up."""
    running = turns.c.lease_until.is_not(None) & (turns.c.status == "in_progress")
    return set(connection.scalars(sa.select(turns.c.id).where(running, is_among(turns.c.id, turn_ids))))
