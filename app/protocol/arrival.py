"""When the request being served arrived. An erasure covers every request that arrived before it."""

import contextvars
import time

_arrived_at: contextvars.ContextVar[float | None] = contextvars.ContextVar("arrived_at", default=None)


def note_arrival() -> None:
    _arrived_at.set(time.monotonic())


def arrived_at() -> float:
    """By `time.monotonic`. Work that no request started arrives now."""
    return _arrived_at.get() or time.monotonic()
