"""A turn in progress holds a lease that its worker renews. One that runs out belonged to a worker that died."""

import time

import sqlalchemy as sa

from app.protocol.status import RUNNING
from app.store.lists import is_among
from app.store.schema import turns

LEASE_SECONDS = 20
RENEW_SECONDS = 5


def lease_end(status: str) -> int | None:
    return int(time.time()) + LEASE_SECONDS if status in RUNNING else None


def renew_and_reap(connection: sa.Connection, running: list[str]) -> None:
    if running:
        ours = turns.c.lease_until.is_not(None) & is_among(turns.c.id, running)
        connection.execute(_update_unless_busy(ours).values(lease_until=lease_end("in_progress")))
    orphaned = turns.c.lease_until < int(time.time())
    last_status = sa.case((turns.c.status == "cancelling", "cancelled"), else_="failed")
    connection.execute(_update_unless_busy(orphaned).values(status=last_status, lease_until=None))


def _update_unless_busy(condition: sa.ColumnElement[bool]) -> sa.Update:
    """A row that another transaction holds is being finished or erased; waiting for it could deadlock."""
    free = sa.select(turns.c.project, turns.c.id).where(condition).with_for_update(skip_locked=True)
    return turns.update().where(sa.tuple_(turns.c.project, turns.c.id).in_(free.correlate(None)))
