"""What the audit service gives, beside the records of `app.store.records`. All text in it is untrusted."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from app.protocol.codec import Json
from app.protocol.status import TurnStatus
from app.store.records import StoredTurn, Thread

ExportFormat = Literal["jsonl", "csv", "markdown"]
Progress = Callable[[int], None]  # is called with the turns or bytes done since it was last called


class ThreadSummary(Struct):
    project: str
    id: str
    title: str
    """The start of the first thing that a user said. Empty if there is none."""
    created_at: int
    last_active_at: int
    turns: int
    cost_inr: float
    status: TurnStatus | None
    """Like `model` and `user`, that of the newest turn that is not erased. None for an empty conversation."""
    model: str | None
    user: str | None


class Span(Struct):
    text: str
    is_match: bool = False


class Hit(Struct):
    project: str
    thread_id: str
    turn_id: str
    title: str
    """The title of the turn's thread."""
    created_at: int
    status: TurnStatus
    model: str | None
    user: str | None
    source: str
    """Where the snippet is from: a message's role, `arguments` or `result`."""
    snippet: list[Span]


class Transcript(Struct):
    thread: Thread
    title: str
    turns: list[StoredTurn]
    """Every branch, oldest first."""


class SentRequest(Struct):
    verdict: Literal["verified", "differs", "unavailable"]
    explanation: str
    body: Json | None = None


class Selection(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What to erase: one of `response`, `thread` and `user`, or else the `whole_project` that `project` names."""

    project: str | None = None
    response: str | None = None
    thread: str | None = None
    user: str | None = None
    whole_project: bool = False


class Erasure(Struct):
    turns: int
    threads: int
    """How many threads are touched."""
    dry_run: bool
    other_turns: int = 0
    """How many turns stay in a user's threads, having been sent without that user."""
    remaining_threads: list[str] = []
    """Those of a user's threads that keep other turns, or are conversations and keep their metadata."""
