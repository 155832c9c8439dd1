"""Records whose each turn is and whose data each access touched, keeps sessions, and empties the search index.

Words are now folded differently, and SQLite can remove a turn from its index only by the terms that it was given. So
the index is emptied here, and a running gateway fills it again.
"""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

CONVERSATION_METADATA = sa.text(
    "SELECT id, options FROM threads JOIN contents ON turn_id = id WHERE id LIKE 'conv%' AND length(options) > 2"
)


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    op.execute("INSERT INTO search (search) VALUES ('delete-all')" if is_sqlite else "TRUNCATE search")
    op.execute("UPDATE turns SET place = NULL WHERE place IS NOT NULL")
    op.create_table(
        "turn_users",
        sa.Column("thread_id", Name, primary_key=True),
        sa.Column("turn_id", Name, primary_key=True),
        sa.Column("user_hash", sa.LargeBinary, primary_key=True),
        sa.Column("is_named", sa.Boolean, nullable=False),
        sa.Column("doc_id", sa.BigInteger),
        sa.Index("turn_users_by_user", "user_hash", "doc_id"),
        sqlite_with_rowid=False,
    )
    tag_conversations()
    if not is_sqlite:  # or the planner's samples would keep these after erasure
        op.execute("ALTER TABLE turn_users ALTER user_hash SET STATISTICS 0")
        op.execute("ALTER TABLE conversation_tags ALTER tag SET STATISTICS 0")
    extend_access_log(is_sqlite)
    op.create_table(
        "ended_sessions",
        sa.Column("id", Name, primary_key=True),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(op.create_table("usage_zone", sa.Column("name", Name, primary_key=True)), [{"name": "UTC"}])


def tag_conversations() -> None:
    table = op.create_table(
        "conversation_tags",
        sa.Column("thread_id", Name, primary_key=True),
        sa.Column("tag", Name, primary_key=True),
        sa.Index("conversation_tags_by_tag", "tag", "thread_id"),
        sqlite_with_rowid=False,
    )
    for batch in op.get_bind().execute(CONVERSATION_METADATA).partitions(1000):
        live = [(thread_id, json.loads(options)) for thread_id, options in batch if options.startswith(b"{")]
        rows = [{"thread_id": thread_id, "tag": tag(*pair)} for thread_id, pairs in live for pair in pairs.items()]
        op.bulk_insert(table, rows)


def tag(name: str, value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return "§" + hashlib.blake2s(ascii(("metadata", name, text)).encode(), digest_size=10).hexdigest()


def extend_access_log(is_sqlite: bool) -> None:
    op.add_column("access_log", sa.Column("threads", sa.BigInteger))
    op.add_column("access_log", sa.Column("attempt", Name))
    op.create_index("access_log_by_action", "access_log", ["action", "sequence"])
    op.create_index("access_log_by_actor", "access_log", ["actor", "sequence"])
    op.create_index("access_log_by_time", "access_log", ["at"])
    op.execute("CREATE UNIQUE INDEX access_log_by_attempt ON access_log (attempt) WHERE attempt IS NOT NULL")
    op.create_table(
        "access_subjects",
        sa.Column("user_hash", sa.LargeBinary, primary_key=True),
        sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("project", Name, primary_key=True),
        sa.Index("access_subjects_by_entry", "sequence"),
        sqlite_with_rowid=False,
    )
    if is_sqlite:
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER access_subjects_refuses_{change} BEFORE {change} ON access_subjects "
                "BEGIN SELECT RAISE(ABORT, 'the access log is append-only'); END"
            )
    else:
        op.execute(
            "CREATE TRIGGER access_subjects_refuses_change BEFORE UPDATE OR DELETE OR TRUNCATE ON access_subjects "
            "EXECUTE FUNCTION refuse_change()"
        )
