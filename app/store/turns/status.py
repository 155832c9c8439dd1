"""Changes of a turn's status in SQL, all derived from `app.protocol.status`, and the leases of running turns.

A running turn holds a lease that its worker renews. If the lease runs out, the worker has died and the turn fails.
"""

import time

import sqlalchemy as sa

from app.protocol.status import RUNNING, TurnStatus, changes_to
from app.store.db.dialects import is_among
from app.store.schema import turns

LEASE_SECONDS = 20
RENEW_SECONDS = 5


def change_status(wanted: TurnStatus) -> sa.Update:
    """Updates only the turns for which the change is legal, each to the status that results."""
    results = changes_to(wanted)
    return turns.update().where(turns.c.status.in_(results)).values(status=sa.case(results, value=turns.c.status))


def lease_end(status: str) -> int | None:
    return int(time.time()) + LEASE_SECONDS if status in RUNNING else None


def renew_and_expire_leases(connection: sa.Connection, running: list[str]) -> None:
    if running:
        ours = turns.c.lease_until.is_not(None) & is_among(turns.c.id, running)
        connection.execute(turns.update().where(_unless_locked(ours)).values(lease_until=lease_end("in_progress")))
    orphaned = turns.c.lease_until < int(time.time())
    connection.execute(change_status("failed").where(_unless_locked(orphaned)).values(lease_until=None))


def _unless_locked(condition: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """A row that another transaction holds is being finished or erased; waiting for it could deadlock."""
    free = sa.select(turns.c.project, turns.c.id).where(condition).with_for_update(skip_locked=True)
    return sa.tuple_(turns.c.project, turns.c.id).in_(free.correlate(None))
