"""Orders erasures against calls in flight, and keeps content out of PostgreSQL's statistics."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Sequence = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

WITHOUT_STATISTICS = {
    "contents": dict.fromkeys(("options", "input", "output", "outcome"), "bytea"),
    "blobs": {"body": "bytea"},
    "events": {"frames": "bytea"},
    "search": {"terms": "tsvector"},
    "calls": {"body_hash": "bytea"},
    "erasure_marks": {"user_hash": "bytea"},
}


def upgrade() -> None:
    for name in ("closed", "erasing"):
        op.add_column("threads", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute("UPDATE threads SET closed = true WHERE erased")
    is_erasing = sa.column("erasing", sa.Boolean) == sa.true()
    op.create_index("threads_erasing", "threads", ["id"], sqlite_where=is_erasing, postgresql_where=is_erasing)
    op.create_table(
        "erasure_marks",
        sa.Column("sequence", Sequence, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("project", Name),
        sa.Column("user_hash", sa.LargeBinary),
    )
    op.create_index("erasure_marks_by_time", "erasure_marks", ["at"])
    op.create_table(
        "erased_items",
        sa.Column("project", Name, primary_key=True),
        sa.Column("id", Name, primary_key=True),
        sa.Column("turn_id", Name, nullable=False),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "postgresql":
        drop_statistics()


def drop_statistics() -> None:
    """ANALYZE copies common values whole. Giving a column its own type again drops the copies, and rewrites no row."""
    for table, columns in WITHOUT_STATISTICS.items():
        for column, kind in columns.items():
            op.execute(f"ALTER TABLE {table} ALTER {column} TYPE {kind}")
            op.execute(f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0")
