"""More about each upstream call, and the counters behind budgets and rate limits."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("calls", sa.Column("requested_model", sa.Text))
    for flag in ("stand_in", "estimated"):
        op.add_column("calls", sa.Column(flag, sa.Boolean, nullable=False, server_default=sa.false()))
        op.add_column("daily_usage", sa.Column(f"{flag}_calls", sa.BigInteger, nullable=False, server_default="0"))
    for name in ("request_id", "client_request_id"):
        op.add_column("calls", sa.Column(name, Name))
        is_set = sa.text(f"{name} IS NOT NULL")
        op.create_index(f"calls_by_{name}", "calls", [name], sqlite_where=is_set, postgresql_where=is_set)
    op.add_column("calls", sa.Column("tries", sa.Text, nullable=False, server_default="[]"))
    op.create_table(
        "spending",
        sa.Column("project", Name, primary_key=True),
        sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("cost_inr", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rate_limits",
        sa.Column("name", Name, primary_key=True),
        sa.Column("booked_until", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
