"""What a list shows of each thread, read without loading the turns in its middle."""

import sqlalchemy as sa

from app.store.db.sql_arrays import has_key, is_among
from app.store.records import ThreadStats
from app.store.schema import calls, turns
from app.store.turns import stored_turns

_LIVE_ID = sa.case((turns.c.status != "erased", turns.c.id))
_COST = (
    sa.select(sa.func.sum(calls.c.cost_inr))
    .where(calls.c.project == turns.c.project, calls.c.reply_id == turns.c.id)
    .scalar_subquery()
)
_BY_THREAD = sa.select(
    turns.c.thread_id,
    sa.func.min(turns.c.project).label("project"),
    sa.func.count().label("turns"),
    sa.func.coalesce(sa.func.sum(_COST), 0.0).label("cost_inr"),
    sa.func.min(_LIVE_ID).label("first"),
    sa.func.max(_LIVE_ID).label("last"),
).group_by(turns.c.thread_id)


def stats_by_thread(connection: sa.Connection, thread_ids: set[str]) -> dict[str, ThreadStats]:
    rows = connection.execute(_BY_THREAD.where(is_among(turns.c.thread_id, thread_ids))).all()
    keys = {(row.project, turn_id) for row in rows for turn_id in (row.first, row.last) if turn_id}
    ends = {turn.id: turn for turn in stored_turns.load(connection, has_key(turns.c.id, keys))}
    found = {
        row.thread_id: ThreadStats(row.turns, row.cost_inr, ends.get(row.first), ends.get(row.last)) for row in rows
    }
    return dict.fromkeys(thread_ids, ThreadStats()) | found
