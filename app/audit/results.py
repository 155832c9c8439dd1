"""What the audit service gives, beside the records of `app.store.records`. All text in it is untrusted."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from app.protocol.codec import Json
from app.protocol.status import TurnStatus
from app.store.keys import Refusal
from app.store.records import Page, StoredCall, StoredTurn, Thread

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
    cost_is_estimated: bool
    """Whether the cost of any call is the gateway's estimate, as the upstream gave no counts."""
    status: TurnStatus | None
    """Like `model` and `user`, that of the turn `turn_id`. None for an empty conversation."""
    model: str | None
    user: str | None
    turn_id: str | None
    """The newest turn that passes the filters and is not erased."""
    turn_title: str
    turn_at: int | None
    stand_in: str | None
    """The model that answered in place of `model`, if one did."""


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
    stand_in: str | None


class Transcript(Struct):
    thread: Thread
    title: str
    turns: list[StoredTurn]
    """Every branch, oldest first."""
    users: dict[str, str]
    """Whose each turn is, by its id, where that is known."""


class Trace(Struct):
    """One request's calls upstream, with every try. It holds no content."""

    project: str
    reply_id: str | None
    """None if the request reached no model."""
    is_stored: bool
    """Whether `reply_id` is a turn that can be read."""
    key_label: str | None
    calls: list[StoredCall]
    refusal: Refusal | None = None
    """The error of a request that reached no model."""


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


class Portion(Struct):
    """Some of a thread's turns."""

    turns: int
    title: str
    first_turn_id: str
    last_turn_id: str
    first_at: int
    last_at: int
    users: list[str]
    unowned_turns: int
    """How many belong to no user, such as an opening turn that several branch from."""


class ThreadShare(Struct):
    """What of one thread is a user's, or would be erased, and what is not."""

    project: str
    id: str
    covered: Portion | None
    other: Portion | None
    metadata: Json | None
    """A conversation's, where that is covered too."""
    keeps_metadata: bool
    """Whether this is a conversation whose metadata is not covered."""


class Holdings(Struct):
    """All that is stored of one user."""

    turns: int
    threads: int
    other_turns: int
    projects: list[str]
    page: Page[ThreadShare]


class Erasure(Struct):
    turns: int
    threads: int
    """How many threads are touched."""
    dry_run: bool
    other_turns: int = 0
    """How many turns stay in those threads, being someone else's or no one's."""
    remaining_threads: list[str] = []
    """The threads that keep other turns, or are conversations and keep their metadata."""
    preview: list[ThreadShare] = []
    """In a dry run, some of the threads: those that keep something, and then the newest."""
    receipt: int | None = None
    """The id of the erasure's entry in the access log."""
