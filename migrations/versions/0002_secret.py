"""Gives the database a secret of its own, which every worker and replica then shares."""

import os

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    secret = op.create_table("secret", sa.Column("value", sa.LargeBinary, primary_key=True))
    op.bulk_insert(secret, [{"value": os.urandom(32)}])
