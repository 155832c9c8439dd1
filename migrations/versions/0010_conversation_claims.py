"""Notes which call is making a conversation's next turn."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("threads", sa.Column("claimed_by", sa.Text))
    op.add_column("threads", sa.Column("claimed_until", sa.BigInteger))
