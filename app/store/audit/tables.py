"""The tables of audits. `search` is not here: it differs between the databases, and only `text_index` uses it."""

import sqlalchemy as sa

from app.store.schema import Name, Sequence, metadata, partial_index

# Erasures whose words are still in the pages of SQLite's search index.
purges = sa.Table(
    "purges",
    metadata,
    sa.Column("sequence", Sequence, primary_key=True),
    sa.Column("started", sa.Boolean, nullable=False),
)

access_log = sa.Table(
    "access_log",
    metadata,
    sa.Column("sequence", Sequence, primary_key=True),
    sa.Column("at", sa.BigInteger, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("project", Name),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("count", sa.BigInteger),
    sa.Column("threads", sa.BigInteger),
    sa.Column("attempt", Name),  # from the form of an erasure, so that sending the form twice makes one entry
    sa.Index("access_log_by_action", "action", "sequence"),
    sa.Index("access_log_by_actor", "actor", "sequence"),
    sa.Index("access_log_by_time", "at"),
)
partial_index("access_log_by_attempt", access_log.c.attempt, where=access_log.c.attempt.is_not(None), unique=True)

# Whose data each entry of the access log touched. Its columns are those of `records.Subject`.
access_subjects = sa.Table(
    "access_subjects",
    metadata,
    sa.Column("user_hash", sa.LargeBinary, primary_key=True),
    sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("project", Name, primary_key=True),
    sa.Index("access_subjects_by_entry", "sequence"),
    sqlite_with_rowid=False,
)

# Whose each turn is; see `owners`. An erased turn keeps its rows until its thread is erased.
turn_users = sa.Table(
    "turn_users",
    metadata,
    sa.Column("thread_id", Name, primary_key=True),
    sa.Column("turn_id", Name, primary_key=True),
    sa.Column("user_hash", sa.LargeBinary, primary_key=True),
    sa.Column("is_named", sa.Boolean, nullable=False),  # by the turn's own request, and not inherited
    sa.Column("doc_id", sa.BigInteger),
    sa.Index("turn_users_by_user", "user_hash", "doc_id"),
    sqlite_with_rowid=False,
)

# A tag for each pair of a conversation's metadata. Metadata can change, so it is not among the terms of the turns.
conversation_tags = sa.Table(
    "conversation_tags",
    metadata,
    sa.Column("thread_id", Name, primary_key=True),
    sa.Column("tag", Name, primary_key=True),
    sa.Index("conversation_tags_by_tag", "tag", "thread_id"),
    sqlite_with_rowid=False,
)

ended_sessions = sa.Table(
    "ended_sessions",
    metadata,
    sa.Column("id", Name, primary_key=True),
    sa.Column("expires_at", sa.BigInteger, nullable=False),
)
