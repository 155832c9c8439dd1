"""The tables of audits. `search` is not here: it differs between the databases, and only `text_index` uses it."""

import sqlalchemy as sa

from app.store.schema import Name, Sequence, metadata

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
)
