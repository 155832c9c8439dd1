"""Reads stored responses. One statement reads each, so it never sees half of a change."""

import itertools
from typing import Any

import sqlalchemy as sa
from msgspec import structs

from app.protocol.response import Failure, Response
from app.protocol.status import RUNNING
from app.store.db.dialects import has_key
from app.store.payloads import Rows, by_turn, decode_blob, options_of, outcome_of, output_of
from app.store.schema import blobs, contents, turns

PAGE_BYTES = 8 * 2**20

_WORKER_DIED = Failure("server_error", "server_error", "The gateway stopped before this response was finished.")

_LIVE_TURNS = turns.select().where(
    turns.c.project == sa.bindparam("project"), turns.c.status != "erased", turns.c.status != "added"
)


def _with_contents(chosen_turns: sa.Select[Any]) -> sa.Select[Any]:
    chosen = chosen_turns.subquery()

    def blob(digest: sa.ColumnElement[bytes]) -> sa.ScalarSelect[bytes]:
        return sa.select(blobs.c.body).where(blobs.c.digest == digest).limit(1).scalar_subquery()

    return sa.select(
        *chosen.c["id", "status", "created_at"],
        *contents.c["sequence", "options", "output", "outcome"],
        blob(chosen.c.instructions_blob).label("instructions"),
        blob(chosen.c.tools_blob).label("tools"),
    ).join_from(chosen, contents, contents.c.turn_id == chosen.c.id)


_ONE = _with_contents(_LIVE_TURNS.where(turns.c.id == sa.bindparam("id")))
_IS_RESPONSE = turns.c.id > "resp_"  # recorded chat completions are turns too, and their ids sort lower
_PAST_EVERY_ID = "resp_g"

_CHOSEN = _with_contents(_LIVE_TURNS.where(has_key(turns.c.id)))
_SIZE = sum(
    (
        sa.func.coalesce(
            sa.select(sa.func.max(sa.func.length(blobs.c.body))).where(blobs.c.digest == digest).scalar_subquery(), 0
        )
        for digest in turns.c["instructions_blob", "tools_blob"]
    ),
    sa.select(sa.func.sum(sa.func.length(contents.c.options) + sa.func.length(contents.c.output)))
    .where(contents.c.turn_id == turns.c.id)
    .scalar_subquery()
    + 0,
)
_SIZES = _LIVE_TURNS.with_only_columns(turns.c.id, _SIZE.label("size")).where(_IS_RESPONSE)


def page(
    connection: sa.Connection, project: str, after: str | None, before: str | None, limit: int
) -> tuple[list[Response], bool]:
    """Given only `before`, the page is the one that ends there. Sizes are read first, to load only what is shown."""
    is_backwards = before is not None and after is None
    query = _SIZES.where(turns.c.id < (after or _PAST_EVERY_ID), turns.c.id > (before or ""))
    query = query.order_by(turns.c.id if is_backwards else turns.c.id.desc()).limit(limit + 1)
    found = connection.execute(query, {"project": project}).all()
    fitting = sum(total <= PAGE_BYTES for total in itertools.accumulate(row.size for row in found[:limit]))
    ids = [row.id for row in found[: max(fitting, 1)]]
    shown = _read(connection, _CHOSEN, project=project, projects=[project] * len(ids), ids=ids)
    return shown[::-1], len(found) > len(ids)


def one(connection: sa.Connection, project: str, response_id: str) -> Response | None:
    return next(iter(_read(connection, _ONE, project=project, id=response_id)), None)


def _read(connection: sa.Connection, query: sa.Select[Any], **values: object) -> list[Response]:
    return [_response(rows) for rows in by_turn(connection.execute(query, values).all())]


def _response(rows: Rows) -> Response:
    first = rows[0]
    options, outcome = options_of(rows), outcome_of(rows)
    if first.instructions:
        options.instructions = decode_blob("instructions", first.instructions)
    if first.tools:
        options.tools = decode_blob("tools", first.tools)
    if first.status == "failed" and outcome.error is None:
        outcome.error = _WORKER_DIED
    output = output_of(rows)
    if first.status not in RUNNING:  # the worker may have died before it finished its items
        output = [
            structs.replace(item, status="incomplete") if item.status == "in_progress" else item for item in output
        ]
    return Response(first.id, first.created_at, options, first.status, output, outcome)
