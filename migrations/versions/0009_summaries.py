"""Notes which turns each summary covers, and which calls asked for one."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("calls", sa.Column("summary_end", sa.Integer))
    op.create_table(
        "summaries",
        *(sa.Column(name, Name, primary_key=True) for name in ("project", "covered_id", "turn_id")),
        sqlite_with_rowid=False,
    )
    op.create_index("summaries_by_turn", "summaries", ["turn_id"])
