"""Which summaries cover which turns. A summary is erased with any turn that it covers.

Saves of summaries share a lock that an erasure takes alone. So one of the two always sees the other.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from app.protocol.items import Item, summaries_in
from app.store.db.database import Row
from app.store.db.dialects import insert_if_absent, is_among, is_in_project, take_lock
from app.store.schema import is_row, row_key, summaries, threads, turns

Covering = dict[str, set[str]]
"""By the id of the turn that holds them: the `covers` through which summaries are reached."""

_LOCK = b"summary"
_COVERED = (summaries.c.project == turns.c.project) & (summaries.c.covered_id == turns.c.id)


def lock(connection: sa.Connection, *, shared: bool = False) -> None:
    """Take it after the lock of `ordering` and before any row's, or it may deadlock."""
    take_lock(connection, _LOCK, shared=shared)


def rows_for(project: str, turn_id: str, items: list[Item]) -> list[Row]:
    covered = {each for summary in summaries_in(items) for each in summary.covers}
    return [{"project": project, "covered_id": each, "turn_id": turn_id} for each in sorted(covered)]


def add(connection: sa.Connection, rows: list[Row]) -> None:
    if rows:
        connection.execute(insert_if_absent(connection.dialect, summaries), rows)


def remove(connection: sa.Connection, turn_ids: Iterable[str]) -> None:
    connection.execute(summaries.delete().where(is_among(summaries.c.turn_id, turn_ids)))


def is_stale(connection: sa.Connection, project: str, thread_id: str, erasures: int, covered: list[str]) -> bool:
    """For a summary that was written when its thread had seen that many erasures."""
    if connection.scalar(sa.select(threads.c.erasures).where(is_row(threads)), row_key(project, thread_id)) != erasures:
        return True
    is_erased = is_in_project(turns.c.id, project, covered) & (turns.c.status == "erased")
    return connection.scalar(sa.select(turns.c.id).where(is_erased).limit(1)) is not None


def covering(connection: sa.Connection, project: str, which: sa.ColumnElement[bool]) -> Covering:
    """The summaries that cover any of these turns, or cover a summary that does."""
    found: Covering = defaultdict(set)
    if not connection.scalar(sa.select(summaries.c.turn_id).where(summaries.c.project == project).limit(1)):
        return found
    while pairs := _covering_directly(connection, which):
        newly_reached = {turn_id for turn_id, _ in pairs} - found.keys()
        for turn_id, covered_id in pairs:
            found[turn_id].add(covered_id)
        which = is_in_project(turns.c.id, project, newly_reached)
    return found


def _covering_directly(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[tuple[str, str]]:
    changed = connection.execute(sa.select(turns.c.id, turns.c.thread_id).where(which)).all()
    in_threads = is_among(turns.c.thread_id, {row.thread_id for row in changed})
    query = sa.select(*summaries.c["covered_id", "turn_id"]).join_from(turns, summaries, _COVERED).where(in_threads)
    if not (candidates := connection.execute(query).all()):
        return []
    links = connection.execute(sa.select(turns.c.id, turns.c.parent_id).where(in_threads)).all()
    reached = _with_descendants([row.id for row in changed], [(row.id, row.parent_id) for row in links])
    return [(row.turn_id, row.covered_id) for row in candidates if row.covered_id in reached]


def _with_descendants(turn_ids: Collection[str], links: list[tuple[str, str | None]]) -> set[str]:
    children = defaultdict[str | None, list[str]](list)
    for turn_id, parent_id in links:
        children[parent_id].append(turn_id)
    reached, waiting = set[str](), list(turn_ids)
    while waiting:
        reached.add(turn_id := waiting.pop())
        waiting += children.pop(turn_id, ())
    return reached
