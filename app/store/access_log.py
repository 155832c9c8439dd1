"""The access log. The database itself refuses to change or delete its rows."""

import time

import sqlalchemy as sa

from app.store.audit.tables import access_log
from app.store.records import Access, Action, Page


def record(
    connection: sa.Connection, actor: str, action: Action, project: str | None, target: str, count: int | None = None
) -> None:
    row = {"actor": actor, "action": action, "project": project, "target": target, "count": count}
    connection.execute(access_log.insert(), row | {"at": int(time.time())})


def page(connection: sa.Connection, project: str | None, before: int | None, limit: int) -> Page[Access]:
    query = sa.select(access_log.c.sequence, *access_log.c[Access.__struct_fields__])
    if project is not None:  # an entry with no project covers every project, so it is shown too
        query = query.where((access_log.c.project == project) | access_log.c.project.is_(None))
    if before is not None:
        query = query.where(access_log.c.sequence < before)
    rows = connection.execute(query.order_by(access_log.c.sequence.desc()).limit(limit + 1)).all()
    return Page([Access(*row[1:]) for row in rows[:limit]], str(rows[limit - 1][0]) if len(rows) > limit else None)
