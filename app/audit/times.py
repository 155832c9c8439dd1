"""Reads the times that people give a filter."""

from datetime import UTC, datetime, timedelta, tzinfo

from app.protocol.codec import invalid

_LENGTH_OF_A_DATE = len("2026-12-31")


def read_time(text: str | None, name: str, zone: tzinfo = UTC, *, is_end: bool = False) -> int | None:
    """ISO 8601, in `zone` unless it has an offset. A date that ends a range includes that day."""
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
        if is_end and len(text) <= _LENGTH_OF_A_DATE:
            moment += timedelta(days=1)
        return int(moment.replace(tzinfo=moment.tzinfo or zone).timestamp())
    except ValueError, OverflowError:
        raise invalid(name, "expected a date such as 2026-12-31, or a time such as 2026-12-31T18:30+05:30") from None
