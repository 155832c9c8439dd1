"""Lets a recorded chat find the turn that its resent history ends at."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("turns", sa.Column("history_digest", sa.LargeBinary))
    is_set = sa.text("history_digest IS NOT NULL")
    op.create_index("turns_by_history", "turns", ["history_digest", "id"], sqlite_where=is_set, postgresql_where=is_set)
    if op.get_bind().dialect.name == "postgresql":  # or the planner's samples would keep digests after erasure
        op.execute("ALTER TABLE turns ALTER history_digest SET STATISTICS 0")
