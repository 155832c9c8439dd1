"""The first schema. `app/store/schema.py` explains each table."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Sequence = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# The terms are split beforehand, so the tokenizer need only find the spaces. The index keeps no copy of the text.
SQLITE_ONLY = [
    "CREATE VIRTUAL TABLE search USING fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii)",
    # With the default of 4, a purge could take a few small new segments as a sign that its merge is done.
    "INSERT INTO search (search, rank) VALUES ('usermerge', 2)",
    *(
        f"CREATE TRIGGER access_log_refuses_{change} BEFORE {change} ON access_log "
        "BEGIN SELECT RAISE(ABORT, 'the access log is append-only'); END"
        for change in ("update", "delete")
    ),
]
POSTGRESQL_ONLY = [
    "CREATE TABLE search (place bigint PRIMARY KEY, terms tsvector NOT NULL)",
    "CREATE INDEX search_by_term ON search USING gin (terms)",
    "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
    "$$ BEGIN RAISE 'the access log is append-only'; END $$",
    "CREATE TRIGGER access_log_refuses_change BEFORE UPDATE OR DELETE OR TRUNCATE ON access_log "
    "EXECUTE FUNCTION refuse_change()",
]


def upgrade() -> None:
    create_conversation_tables()
    create_audit_tables()
    for statement in SQLITE_ONLY if op.get_bind().dialect.name == "sqlite" else POSTGRESQL_ONLY:
        op.execute(statement)


def create_partial_index(name: str, table: str, columns: list[str], where: object, unique: bool = False) -> None:
    op.create_index(name, table, columns, unique=unique, sqlite_where=where, postgresql_where=where)


def create_conversation_tables() -> None:
    op.create_table(
        "keys",
        sa.Column("id", Name, primary_key=True),
        sa.Column("project", Name, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("hint", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("revoked_at", sa.BigInteger),
        sa.Index("keys_by_digest", "digest", unique=True),
    )
    op.create_table(
        "threads",
        sa.Column("project", Name, primary_key=True),
        sa.Column("id", Name, primary_key=True),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("head_id", Name),
        sa.Column("erased", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("last_active_at", sa.BigInteger, nullable=False),
        sa.Column("erasures", sa.Integer, nullable=False, server_default="0"),
        sqlite_with_rowid=False,
    )
    is_live = ~sa.column("erased", sa.Boolean)
    create_partial_index("threads_by_activity", "threads", ["project", "last_active_at", "id"], is_live)
    op.create_table(
        "turns",
        sa.Column("project", Name, primary_key=True),
        sa.Column("id", Name, primary_key=True),
        sa.Column("thread_id", Name, nullable=False),
        sa.Column("parent_id", Name),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("lease_until", sa.BigInteger),
        sa.Column("instructions_blob", sa.LargeBinary),
        sa.Column("tools_blob", sa.LargeBinary),
        sa.Column("place", sa.BigInteger),
        sa.Index("turns_by_thread", "thread_id", "id"),
        sqlite_with_rowid=False,
    )
    for column in ("lease_until", "instructions_blob", "tools_blob"):
        create_partial_index(f"turns_by_{column}", "turns", [column], sa.text(f"{column} IS NOT NULL"))
    create_partial_index("turns_by_place", "turns", ["place"], sa.text("place IS NOT NULL"), unique=True)
    create_partial_index("turns_unindexed", "turns", ["created_at"], sa.text("place IS NULL AND status != 'erased'"))
    op.create_table(
        "contents",
        sa.Column("sequence", Sequence, primary_key=True),
        sa.Column("turn_id", Name, nullable=False),
        sa.Column("options", sa.LargeBinary, nullable=False),
        sa.Column("output", sa.LargeBinary, nullable=False),
        sa.Column("outcome", sa.LargeBinary, nullable=False),
        sa.Column("input", sa.LargeBinary, nullable=False),
        sa.Index("contents_by_turn", "turn_id"),
    )
    op.create_table(
        "blobs",
        sa.Column("sequence", Sequence, primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Index("blobs_by_digest", "digest"),
    )
    op.create_table(
        "calls",
        sa.Column("project", Name, primary_key=True),
        sa.Column("reply_id", Name, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("route", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("http_status", sa.Integer),
        sa.Column("sarvam_request_id", sa.Text),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("adjustments", sa.Text, nullable=False),
        sa.Column("body_hash", sa.LargeBinary),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("cached_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger, nullable=False),
        sa.Column("reasoning_tokens", sa.BigInteger, nullable=False),
        sa.Column("cost_inr", sa.Double),
        sa.Column("output_seen", sa.Integer, nullable=False),
        sa.Column("items_cut", sa.Integer, nullable=False),
        sa.Column("offered_tools", sa.Boolean, nullable=False),
        sa.Column("tallied", sa.Boolean, nullable=False, server_default=sa.false()),
        sqlite_with_rowid=False,
    )
    create_partial_index("calls_untallied", "calls", ["started_at"], ~sa.column("tallied", sa.Boolean))
    op.create_table(
        "events",
        sa.Column("sequence", Sequence, primary_key=True),
        sa.Column("turn_id", Name, nullable=False),
        sa.Column("next_number", sa.Integer, nullable=False),
        sa.Column("frames", sa.LargeBinary, nullable=False),
        sa.Index("events_by_turn", "turn_id", "next_number"),
    )
    op.create_table(
        "approvals",
        sa.Column("project", Name, primary_key=True),
        sa.Column("request_id", Name, primary_key=True),
        sqlite_with_rowid=False,
    )


def create_audit_tables() -> None:
    op.create_table(
        "daily_usage",
        sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("project", Name, primary_key=True),
        sa.Column("model", Name, primary_key=True),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("cached_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger, nullable=False),
        sa.Column("reasoning_tokens", sa.BigInteger, nullable=False),
        sa.Column("cost_inr", sa.Double, nullable=False),
        sa.Column("unpriced_calls", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "purges",
        sa.Column("sequence", Sequence, primary_key=True),
        sa.Column("started", sa.Boolean, nullable=False),
    )
    op.create_table(
        "access_log",
        sa.Column("sequence", Sequence, primary_key=True),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("project", Name),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("count", sa.BigInteger),
    )
