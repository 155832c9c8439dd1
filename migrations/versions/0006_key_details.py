"""Gives keys a label and an expiry, and counts what their calls meet."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("keys", sa.Column("label", sa.Text, nullable=False, server_default=""))
    op.add_column("keys", sa.Column("expires_at", sa.BigInteger))
    op.create_table(
        "key_activity",
        *(sa.Column(name, Name, primary_key=True) for name in ("project", "key_id", "kind", "subject", "detail")),
        sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("times", sa.BigInteger, nullable=False),
        sa.Column("last_seen_at", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "refusals",
        *(sa.Column(name, Name, primary_key=True) for name in ("project", "key_id", "request_id")),
        sa.Column("client_request_id", Name),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("route", sa.Text, nullable=False),
        sa.Column("status", sa.Integer, nullable=False),
        sa.Column("code", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
