"""Reads whole turns for an audit: whatever their status, with their input and their calls."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from app.protocol.usage import CallRecord, Usage
from app.store import payloads
from app.store.db.database import AnyRow, T
from app.store.payloads import Rows
from app.store.records import StoredCall, StoredTurn, is_stored_id
from app.store.schema import blobs, calls, contents, turns
from app.store.turns.threads import projects_with_threads

BATCH_BYTES = 8 * 2**20

_CALL_FIELDS = CallRecord.__struct_fields__
_USAGE_START = _CALL_FIELDS.index("usage")
_USAGE_END = _USAGE_START + len(Usage.__struct_fields__)
CALL_COLUMNS = calls.c[
    *_CALL_FIELDS[:_USAGE_START],
    *Usage.__struct_fields__,
    *_CALL_FIELDS[_USAGE_START + 1 :],
    *("number", "key_id", "reply_id"),
]

_WITH_CONTENTS = sa.select(
    *turns.c["project", "thread_id", "id", "parent_id", "status", "created_at", "instructions_blob", "tools_blob"],
    *contents.c["sequence", "options", "input", "output", "outcome"],
).join_from(turns, contents, contents.c.turn_id == turns.c.id)
_CALLS = sa.select(*CALL_COLUMNS).join_from(
    turns, calls, (calls.c.project == turns.c.project) & (calls.c.reply_id == turns.c.id)
)

KEYS_AND_SIZES = sa.select(
    turns.c.project,
    turns.c.thread_id,
    turns.c.id,
    sa.select(sa.func.sum(sa.func.length(contents.c.input) + sa.func.length(contents.c.output)))
    .where(contents.c.turn_id == turns.c.id)
    .scalar_subquery()
    .label("size"),
)


def one_batch(rows: Sequence[AnyRow]) -> Sequence[AnyRow]:
    """As many rows of KEYS_AND_SIZES as are safe to load at once, since a turn can hold megabytes of images."""
    totals = itertools.accumulate(row.size for row in rows)
    return rows[: max(sum(total <= BATCH_BYTES for total in totals), 1)]


def load(connection: sa.Connection, which: sa.ColumnElement[bool], *, with_blobs: bool = False) -> list[StoredTurn]:
    """The turns that `which` picks, in order of id. Without blobs, large instructions and tool lists are left out."""
    groups = payloads.by_turn(connection.execute(_WITH_CONTENTS.where(which)).all())
    calls_of: defaultdict[str, list[StoredCall]] = defaultdict(list)
    for row in connection.execute(_CALLS.where(which)).all():
        calls_of[row.reply_id].append(call_of(row))
    found = [_turn(rows, calls_of) for rows in groups]
    if with_blobs:
        _fill_in_blobs(connection, found, groups)
    return found


def one(connection: sa.Connection, project: str | None, turn_id: str) -> StoredTurn | None:
    if not is_stored_id(turn_id):
        return None
    which = turns.c.project.in_(projects_with_threads(connection, project)) & (turns.c.id == turn_id)
    return next(iter(load(connection, which, with_blobs=True)), None)


def of_thread(connection: sa.Connection, thread_id: str) -> list[StoredTurn]:
    return load(connection, turns.c.thread_id == thread_id, with_blobs=True)


def call_of(row: AnyRow) -> StoredCall:
    """Builds a call from a row of CALL_COLUMNS."""
    record: tuple[Any, ...] = (*row[:_USAGE_START], Usage(*row[_USAGE_START:_USAGE_END]), *row[_USAGE_END:-3])
    return StoredCall(*record, number=row[-3], key_id=row[-2])


def _turn(rows: Rows, calls_of: dict[str, list[StoredCall]]) -> StoredTurn:
    turn = StoredTurn(*rows[0][:6])
    turn.calls = sorted(calls_of[turn.id], key=lambda call: call.number)
    if turn.status != "erased":
        turn.input, turn.output, turn.outcome = (
            payloads.input_of(rows),
            payloads.output_of(rows),
            payloads.outcome_of(rows),
        )
        turn.options = None if turn.status == "added" else payloads.options_of(rows)
    return turn


def _fill_in_blobs(connection: sa.Connection, found: list[StoredTurn], groups: list[Rows]) -> None:
    instructions = _decoded_blobs(
        connection, {rows[0].instructions_blob for rows in groups}, payloads.decode_instructions
    )
    tools = _decoded_blobs(connection, {rows[0].tools_blob for rows in groups}, payloads.decode_tools)
    for turn, (row, *_) in zip(found, groups, strict=True):
        if options := turn.options:
            options.instructions = instructions.get(row.instructions_blob, options.instructions)
            options.tools = tools.get(row.tools_blob, options.tools)


def _decoded_blobs(
    connection: sa.Connection, digests: set[bytes | None], decode: Callable[[bytes], T]
) -> dict[bytes, T]:
    if not (wanted := digests - {None}):
        return {}
    rows = connection.execute(sa.select(blobs.c.digest, blobs.c.body).where(blobs.c.digest.in_(wanted)))
    return {digest: decode(body) for digest, body in rows}
