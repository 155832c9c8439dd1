"""Changes of a turn's status in SQL, all derived from `app.protocol.status`, and the leases of running turns.

A running turn holds a lease that its worker renews. If the lease stays run out, the worker has died and the turn fails.
Leases are timed by the database's clock.
"""

import sqlalchemy as sa

from app.protocol.status import RUNNING, TurnStatus, changes_to
from app.store.db.dialects import database_time, is_among
from app.store.schema import turns

LEASE_SECONDS = 12
RENEW_SECONDS = 4
# After an outage every lease has run out. So a lease must be seen run out on this many rounds, in which a live worker
# renews it. One that ran out a day ago, as in a restored backup, needs no second look.
OVERDUE_ROUNDS = 3
_LONG_AGO_SECONDS = 86_400

Overdue = dict[str, int]
"""By turn id, the rounds in a row on which its lease was seen run out."""


def change_status(wanted: TurnStatus) -> sa.Update:
    """Updates only the turns for which the change is legal, each to the status that results."""
    results = changes_to(wanted)
    return turns.update().where(turns.c.status.in_(results)).values(status=sa.case(results, value=turns.c.status))


def lease_end(status: str, now: float) -> int | None:
    return int(now) + LEASE_SECONDS if status in RUNNING else None


def renew_and_expire_leases(connection: sa.Connection, running: list[str], before: Overdue) -> Overdue:
    """One round. `before` is what the last round gave."""
    now = int(database_time(connection))
    if running:
        ours = turns.c.lease_until.is_not(None) & is_among(turns.c.id, running)
        connection.execute(
            turns.update().where(unless_locked(turns, ours)).values(lease_until=lease_end("in_progress", now))
        )
    has_run_out = turns.c.lease_until < now
    overdue = {each: before.get(each, 0) + 1 for each in connection.scalars(sa.select(turns.c.id).where(has_run_out))}
    dead = [turn_id for turn_id, rounds in overdue.items() if rounds >= OVERDUE_ROUNDS]
    orphaned = has_run_out & (is_among(turns.c.id, dead) | (turns.c.lease_until < now - _LONG_AGO_SECONDS))
    connection.execute(change_status("failed").where(unless_locked(turns, orphaned)).values(lease_until=None))
    return overdue


def unless_locked(table: sa.Table, condition: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """A row that another transaction holds is being finished or erased; waiting for it could deadlock."""
    free = sa.select(table.c.project, table.c.id).where(condition).with_for_update(skip_locked=True)
    return sa.tuple_(table.c.project, table.c.id).in_(free.correlate(None))
