"""The SQL follows the protocol's table of status changes, on both databases."""

import pytest
import sqlalchemy as sa

from app.store.db.connect import open_database
from app.store.schema import turns
from app.store.turns.status import change_status

STATUSES = ("in_progress", "cancelling", "completed", "failed", "cancelled", "added", "erased")
CHANGES = {
    "cancelling": {"in_progress": "cancelling"},
    "failed": {"in_progress": "failed", "cancelling": "cancelled"},
    "erased": {status: "erased" for status in STATUSES if status != "erased"},
}


def changed_by(connection, wanted):
    """Stores one turn in each status, with that status as its id, and gives those that the request changes."""
    connection.execute(turns.delete())
    rows = [{"project": "p", "id": each, "thread_id": each, "status": each, "created_at": 0} for each in STATUSES]
    connection.execute(turns.insert(), rows)
    connection.execute(change_status(wanted))
    return dict(connection.execute(sa.select(turns.c.id, turns.c.status).where(turns.c.id != turns.c.status)).all())


@pytest.mark.on_both_databases
async def test_only_legal_changes_are_made(new_database, database_kind):
    async with open_database(new_database(database_kind).url) as database:
        assert {wanted: await database.write(changed_by, wanted) for wanted in CHANGES} == CHANGES
