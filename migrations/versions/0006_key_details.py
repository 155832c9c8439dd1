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
        sa.Column("times", sa.BigInteger, nullable=False),
        sa.Column("last_seen_at", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
