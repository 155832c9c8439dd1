"""Splits the daily totals of usage by key, and by the model that a stand-in answered for."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

COUNTS = ("calls", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")
SUM_AGAIN = """
INSERT INTO daily_usage
SELECT {seconds} / 86400 * 86400, project, model, key_id,
    CASE WHEN stand_in THEN coalesce(requested_model, 'another model') ELSE '' END,
    count(*), sum(input_tokens), sum(cached_tokens), sum(output_tokens), sum(reasoning_tokens),
    coalesce(sum(cost_inr), 0), count(*) - count(cost_inr), count(*) FILTER (WHERE estimated)
FROM calls WHERE tallied GROUP BY 1, 2, 3, 4, 5
"""


def upgrade() -> None:
    op.drop_table("daily_usage")
    op.create_table(
        "daily_usage",
        sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
        *(sa.Column(name, Name, primary_key=True) for name in ("project", "model", "key_id", "stood_in_for")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in COUNTS),
        sa.Column("cost_inr", sa.Double, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("unpriced_calls", "estimated_calls")),
        sqlite_with_rowid=False,
    )
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    op.execute(SUM_AGAIN.format(seconds=f"CAST({'started_at' if is_sqlite else 'floor(started_at)'} AS BIGINT)"))
