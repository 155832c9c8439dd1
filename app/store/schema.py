"""The tables of keys and turns. The migrations build every table of `metadata`, and a test checks that they agree.

What people wrote lives only in `contents`, `blobs` and `events`. Their rows are appended, never resized and never
deleted, so SQLite has no reason to copy them between pages; erasure overwrites them where they lie.
"""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")  # sorts as bytes, whatever the server's locale
Sequence = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # SQLite's own row id


def partial_index(
    name: str, *columns: sa.ColumnElement[Any], where: sa.ColumnElement[bool], unique: bool = False
) -> None:
    sa.Index(name, *columns, unique=unique, sqlite_where=where, postgresql_where=where)


keys = sa.Table(
    "keys",
    metadata,
    sa.Column("id", Name, primary_key=True),
    sa.Column("project", Name, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("digest", sa.LargeBinary, nullable=False),
    sa.Column("hint", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("revoked_at", sa.BigInteger),
    sa.Column("label", sa.Text, nullable=False, server_default=""),
    sa.Column("expires_at", sa.BigInteger),
    sa.Index("keys_by_digest", "digest", unique=True),
)

# A first turn and all that descends from it. It has that turn's id, unless it is a conversation.
threads = sa.Table(
    "threads",
    metadata,
    sa.Column("project", Name, primary_key=True),
    sa.Column("id", Name, primary_key=True),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("head_id", Name),  # a conversation's newest turn
    sa.Column("erased", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("last_active_at", sa.BigInteger, nullable=False),
    # Counts the erasures in the thread. A worker drops its cached turns when the count changes.
    sa.Column("erasures", sa.Integer, nullable=False, server_default="0"),
    # A thread that was erased as a whole is closed: it takes no more turns. It is `erasing` until its turns are gone.
    sa.Column("closed", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("erasing", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("claimed_by", sa.Text),  # the turn that is to be a conversation's next; see `turns/claims`
    sa.Column("claimed_until", sa.BigInteger),
    sqlite_with_rowid=False,
)
partial_index("threads_by_activity", *threads.c["project", "last_active_at", "id"], where=~threads.c.erased)
partial_index("threads_erasing", threads.c.id, where=threads.c.erasing == sa.true())

turns = sa.Table(
    "turns",
    metadata,
    sa.Column("project", Name, primary_key=True),
    sa.Column("id", Name, primary_key=True),
    sa.Column("thread_id", Name, nullable=False),
    sa.Column("parent_id", Name),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("lease_until", sa.BigInteger),  # set while a worker is generating the turn
    sa.Column("instructions_blob", sa.LargeBinary),
    sa.Column("tools_blob", sa.LargeBinary),
    sa.Column("place", sa.BigInteger, key="doc_id"),  # the turn's id in the search index, while it is indexed
    sa.Column("history_digest", sa.LargeBinary),  # of a recorded chat, up to this turn's end; see `turns/resent`
    sa.Index("turns_by_thread", "thread_id", "id"),
    sqlite_with_rowid=False,
)
for _column in (turns.c.lease_until, turns.c.instructions_blob, turns.c.tools_blob):
    partial_index(f"turns_by_{_column.name}", _column, where=_column.is_not(None))
partial_index("turns_by_place", turns.c.doc_id, where=turns.c.doc_id.is_not(None), unique=True)
partial_index("turns_by_history", *turns.c["history_digest", "id"], where=turns.c.history_digest.is_not(None))
# The status is a literal, since a planner cannot match a parameter to a partial index.
is_unindexed = turns.c.doc_id.is_(None) & (turns.c.status != sa.literal_column("'erased'"))
partial_index("turns_unindexed", turns.c.created_at, where=is_unindexed)

# `payloads` encodes these columns. A turn saved in one step has one row; a streamed turn has its request
# first and its result later. A conversation's metadata is here too, as the `options` of its id.
contents = sa.Table(
    "contents",
    metadata,
    sa.Column("sequence", Sequence, primary_key=True),
    sa.Column("turn_id", Name, nullable=False),
    sa.Column("options", sa.LargeBinary, nullable=False),
    sa.Column("output", sa.LargeBinary, nullable=False),
    sa.Column("outcome", sa.LargeBinary, nullable=False),
    sa.Column("input", sa.LargeBinary, nullable=False),  # last, as SQLite reads past a large value page by page
    sa.Index("contents_by_turn", "turn_id"),
)

# Large instructions and tool lists, which agents repeat on every turn. The digest covers the project too.
# The digest is not unique: two workers may each add a copy at the same moment, which is harmless.
blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("sequence", Sequence, primary_key=True),
    sa.Column("digest", sa.LargeBinary, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("blobs_by_digest", "digest"),
)

# The stream of a background response, in runs of whole events, so that any worker can send it again.
events = sa.Table(
    "events",
    metadata,
    sa.Column("sequence", Sequence, primary_key=True),
    sa.Column("turn_id", Name, nullable=False),
    sa.Column("next_number", sa.Integer, nullable=False),
    sa.Column("frames", sa.LargeBinary, nullable=False),
    sa.Index("events_by_turn", "turn_id", "next_number"),
)

# The approval requests that have been answered, so that none is acted on twice.
approvals = sa.Table(
    "approvals",
    metadata,
    sa.Column("project", Name, primary_key=True),
    sa.Column("request_id", Name, primary_key=True),
    sqlite_with_rowid=False,
)

# Each row says that a summary in one turn covers another turn and its ancestors. A turn's own summary covers itself.
summaries = sa.Table(
    "summaries",
    metadata,
    sa.Column("project", Name, primary_key=True),
    sa.Column("covered_id", Name, primary_key=True),
    sa.Column("turn_id", Name, primary_key=True),
    sa.Index("summaries_by_turn", "turn_id"),
    sqlite_with_rowid=False,
)

# Recent erasures, for the calls that were in flight at the time. `erasure/ordering` explains them.
erasure_marks = sa.Table(
    "erasure_marks",
    metadata,
    sa.Column("sequence", Sequence, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("project", Name),  # null for every project
    sa.Column("user_hash", sa.LargeBinary),
    sa.Index("erasure_marks_by_time", "at"),
)

# The items that were erased from turns that remain, so that the erasure can be repeated after a restore.
erased_items = sa.Table(
    "erased_items",
    metadata,
    sa.Column("project", Name, primary_key=True),
    sa.Column("id", Name, primary_key=True),
    sa.Column("turn_id", Name, nullable=False),
    sqlite_with_rowid=False,
)


def is_row(table: sa.Table) -> sa.ColumnElement[bool]:
    """Picks one turn or thread. The statement is run with the parameters that `row_key` gives."""
    return (table.c.project == sa.bindparam("of_project")) & (table.c.id == sa.bindparam("with_id"))


def row_key(project: str, row_id: str) -> dict[str, Any]:
    return {"of_project": project, "with_id": row_id}
