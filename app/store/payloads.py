"""The codec of `contents` and `blobs`, the tables that hold what people wrote. No other module knows their format.

A payload is JSON. One that was erased is zeros on SQLite, and empty on PostgreSQL.
"""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import structs

from app.protocol.codec import Json, encode
from app.protocol.items import Item
from app.protocol.request import Options
from app.protocol.response import Outcome
from app.protocol.tools import Tool
from app.store.db.database import AnyRow, Row

SMALLEST_BLOB = 512

Rows = list[AnyRow]
"""One turn's rows of `contents`, in order of writing."""
Blobs = dict[bytes, bytes]  # bodies, by digest


class _Users(msgspec.Struct):
    user: str | None = None
    safety_identifier: str | None = None


_USERS = msgspec.json.Decoder(_Users)
_ITEMS = msgspec.json.Decoder(list[Item])
_OPTIONS = msgspec.json.Decoder(Options)
_OUTCOME = msgspec.json.Decoder(Outcome)
_BLOB_TYPES: dict[str, Any] = {"instructions": str, "tools": list[Tool]}


def result_row(turn_id: str, output: Sequence[Item] = (), outcome: Outcome | None = None) -> Row:
    """A row of `contents`. A turn's first row also gets its `request_columns`."""
    result = {"output": encode(output), "outcome": encode(outcome) if outcome else b"{}"}
    return {"turn_id": turn_id, "options": b"", "input": b"", **result}


def stub_row(turn_id: str) -> Row:
    """The row of a turn that was erased before it was saved."""
    return {"turn_id": turn_id, "options": b"", "input": b"", "output": b"", "outcome": b""}


def request_columns(options: Options | None, items: list[Item]) -> Row:
    return {"options": encode(options) if options else b"", "input": encode(items)}


def split_off_blobs(project: str, options: Options | None) -> tuple[Options | None, Row, Blobs]:
    """The options without large instructions or tools, the columns of `turns` that point at those, and the blobs."""
    digests: Row = {"instructions_blob": None, "tools_blob": None}
    bodies: Blobs = {}
    for name, empty in (("instructions", None), ("tools", [])):
        if options and (value := getattr(options, name)) and len(body := encode(value)) >= SMALLEST_BLOB:
            digest = digests[f"{name}_blob"] = hashlib.sha256(f"{project}\n".encode() + body).digest()
            bodies[digest] = body
            options = structs.replace(options, **{name: empty})
    return options, digests, bodies


def digests_of(turns: Sequence[AnyRow]) -> list[bytes]:
    return list({digest for turn in turns for digest in (turn.instructions_blob, turn.tools_blob) if digest})


def decode_blob(option: str, body: bytes) -> Any:
    return msgspec.json.decode(body, type=_BLOB_TYPES[option])


def rewritten_row(rows: Rows, edit: Callable[[list[Item]], list[Item]]) -> Row:
    """One row that replaces all of a turn's rows."""
    items = {"input": encode(edit(input_of(rows))), "output": encode(edit(output_of(rows)))}
    return {"turn_id": rows[0].id, "options": rows[0].options, "outcome": rows[-1].outcome, **items}


def metadata_row(conversation_id: str, metadata: Json) -> Row:
    return stub_row(conversation_id) | {"options": encode(metadata)}


def metadata_of(row: AnyRow) -> Json | None:
    """None for a conversation's earlier metadata, which is erased when it is replaced."""
    return msgspec.json.decode(row.options, type=Json) if row.options.startswith(b"{") else None


def by_turn(rows: Sequence[AnyRow]) -> list[Rows]:
    """Groups rows by turn, in order of id. They are sorted here: the database would copy every payload to sort."""
    ordered = sorted(rows, key=lambda row: (row.id, row.sequence))
    return [_current(list(group)) for _, group in itertools.groupby(ordered, key=lambda row: row.id)]


def _current(rows: Rows) -> Rows:
    """Drops the rows that erasing one item replaced. An erased turn has no other rows, so it keeps them."""
    return [row for row in rows if row.output.startswith(b"[")] or rows


def options_of(rows: Rows) -> Options:
    return _OPTIONS.decode(rows[0].options)


def users_of(rows: Rows) -> tuple[str, ...]:
    """An erased turn, or one of added items, names no user."""
    return users_in(_USERS.decode(rows[0].options)) if rows[0].options.startswith(b"{") else ()


def users_in(options: Options | _Users) -> tuple[str, ...]:
    return tuple(filter(None, (options.user, options.safety_identifier)))


def input_of(rows: Rows) -> list[Item]:
    return _ITEMS.decode(rows[0].input)


def output_of(rows: Rows) -> list[Item]:
    """An item that was saved unfinished is saved again later, and the later copy wins."""
    if len(rows) == 1:
        return _ITEMS.decode(rows[0].output)
    return list({item.id: item for row in rows for item in _ITEMS.decode(row.output)}.values())


def outcome_of(rows: Rows) -> Outcome:
    return _OUTCOME.decode(rows[-1].outcome)
