"""The tables of usage. They hold no content, so they outlive erasure."""

import sqlalchemy as sa

from app.store.schema import Name, metadata, partial_index

# One row for each upstream request.
calls = sa.Table(
    "calls",
    metadata,
    sa.Column("project", Name, primary_key=True),
    sa.Column("reply_id", Name, primary_key=True),  # the id that the client was given, stored or not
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
    sa.Column("cost_inr", sa.Double),  # at the prices of the time
    sa.Column("output_seen", sa.Integer, nullable=False),
    sa.Column("items_cut", sa.Integer, nullable=False),
    sa.Column("offered_tools", sa.Boolean, nullable=False),
    sa.Column("tallied", sa.Boolean, key="in_totals", nullable=False, server_default=sa.false()),  # see `daily_usage`
    sa.Column("requested_model", sa.Text),
    sa.Column("stand_in", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("estimated", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("request_id", Name),
    sa.Column("client_request_id", Name),
    sa.Column("tries", sa.Text, nullable=False, server_default="[]"),  # JSON
    sa.Column("summary_end", sa.Integer),
    sqlite_with_rowid=False,
)
is_not_in_totals = ~calls.c.in_totals
partial_index("calls_untallied", calls.c.started_at, where=is_not_in_totals)
partial_index("calls_by_request_id", calls.c.request_id, where=calls.c.request_id.is_not(None))
partial_index("calls_by_client_request_id", calls.c.client_request_id, where=calls.c.client_request_id.is_not(None))

daily_usage = sa.Table(
    "daily_usage",
    metadata,
    sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),  # see `days`
    sa.Column("project", Name, primary_key=True),
    sa.Column("model", Name, primary_key=True),
    sa.Column("key_id", Name, primary_key=True),
    sa.Column("stood_in_for", Name, primary_key=True),  # the model that was asked for; empty if that one answered
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("input_tokens", sa.BigInteger, nullable=False),
    sa.Column("cached_tokens", sa.BigInteger, nullable=False),
    sa.Column("output_tokens", sa.BigInteger, nullable=False),
    sa.Column("reasoning_tokens", sa.BigInteger, nullable=False),
    sa.Column("cost_inr", sa.Double, nullable=False),
    sa.Column("unpriced_calls", sa.BigInteger, nullable=False),
    sa.Column("estimated_calls", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# One row: the time zone whose days `daily_usage` and `spending` hold.
usage_zone = sa.Table("usage_zone", metadata, sa.Column("name", Name, primary_key=True))

# What a project with a budget has spent. Each call adds to it as it ends, whereas `daily_usage` follows later.
spending = sa.Table(
    "spending",
    metadata,
    sa.Column("project", Name, primary_key=True),
    sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("cost_inr", sa.Double, nullable=False),
    sqlite_with_rowid=False,
)

# One row for each limit of calls a minute. Each call books an interval of time.
rate_limits = sa.Table(
    "rate_limits",
    metadata,
    sa.Column("name", Name, primary_key=True),
    sa.Column("booked_until", sa.Double, nullable=False),
    sqlite_with_rowid=False,
)
