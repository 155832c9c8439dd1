"""Each key's latest requests that got an error, so that one which never reached a model can be traced too."""

from collections.abc import Iterable

import sqlalchemy as sa
from msgspec import Struct, structs

from app.store.db.dialects import insert_if_absent
from app.store.schema import Name, metadata

KEPT_FOR_A_KEY = 1000
MAX_FOUND = 200

refusals = sa.Table(
    "refusals",
    metadata,
    *(sa.Column(name, Name, primary_key=True) for name in ("project", "key_id", "request_id")),
    sa.Column("client_request_id", Name),
    sa.Column("at", sa.BigInteger, nullable=False),
    sa.Column("route", sa.Text, nullable=False),
    sa.Column("status", sa.Integer, nullable=False),
    sa.Column("code", sa.Text, nullable=False),
    sqlite_with_rowid=False,
)


class Refusal(Struct):
    project: str
    key_id: str
    request_id: str
    client_request_id: str | None
    at: int
    route: str
    status: int
    code: str


def add(connection: sa.Connection, project: str, key_id: str, new: Iterable[Refusal]) -> None:
    connection.execute(insert_if_absent(connection.dialect, refusals), [structs.asdict(each) for each in new])
    of_key, request_id = (refusals.c.project == project) & (refusals.c.key_id == key_id), refusals.c.request_id
    too_old = sa.select(request_id).where(of_key).order_by(request_id.desc()).offset(KEPT_FOR_A_KEY).limit(1)
    if newest_too_old := connection.scalar(too_old):  # request ids sort by time
        connection.execute(refusals.delete().where(of_key, request_id <= newest_too_old))


def find(connection: sa.Connection, project: str | None, any_id: str) -> list[Refusal]:
    query = refusals.select().where((refusals.c.request_id == any_id) | (refusals.c.client_request_id == any_id))
    query = query.where(refusals.c.project == project) if project else query
    newest = connection.execute(query.order_by(refusals.c.request_id.desc()).limit(MAX_FOUND)).all()
    return [Refusal(*row) for row in reversed(newest)]
