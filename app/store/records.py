"""The filters that an audit gives the store, and the records that it gets back. Times are Unix seconds."""

import operator
import re
from dataclasses import astuple, dataclass
from datetime import date
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, field

from app.protocol.codec import Json
from app.protocol.items import Item
from app.protocol.request import Options
from app.protocol.response import Outcome
from app.protocol.status import TurnStatus
from app.protocol.usage import CallRecord, Usage

PROJECT_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
STORED_ID = r"(?:resp_|conv_|chatcmpl-)[0-9a-f]{32}"

# These limits are checked when an export is read.
Project = Annotated[str, Meta(pattern=rf"^{PROJECT_NAME}\Z")]
Id = Annotated[str, Meta(pattern=rf"^{STORED_ID}\Z")]
ReplyId = Annotated[
    str, Meta(pattern=r"^[a-z]{1,12}[_-][0-9a-f]{32}\Z")
]  # such as `embeddings-`, which is never stored
Time = Annotated[int, Meta(ge=0, lt=2**33)]
Number = Annotated[int, Meta(ge=0, lt=2**31)]

Action = Literal["sign_in", "list", "search", "read", "export", "import", "erase", "expire", "add_key", "revoke_key"]


def is_stored_id(text: str) -> bool:
    return re.fullmatch(STORED_ID, text) is not None


class Filters(Struct, frozen=True, kw_only=True):
    """A turn passes if it meets every filter that is set."""

    project: str | None = None
    model: str | None = None
    """As the client named it, with or without its path, or as Sarvam does."""
    status: str | None = None
    user: str | None = None
    """One of the turn's owners."""
    metadata: dict[str, str] = {}
    """The turn's own, or its conversation's."""
    since: int | None = None
    until: int | None = None
    """The first second that is left out."""

    @property
    def has_more_than_project(self) -> bool:
        return self != Filters(project=self.project)


class LogFilters(Struct, frozen=True, kw_only=True):
    project: str | None = None
    user: str | None = None
    actions: tuple[str, ...] = ()
    """Any of these. Empty for all."""
    actor: str | None = None
    since: int | None = None
    until: int | None = None


class Page[T](Struct):
    entries: list[T]
    next_cursor: str | None = None
    """The cursor of the next page. None on the last page."""


class StoredCall(CallRecord, kw_only=True):
    number: Number
    key_id: str


class _Exported(Struct, forbid_unknown_fields=True):
    """A line of a JSONL export."""


class UnstoredCall(_Exported, tag="call"):
    """A call that left usage and no content."""

    project: Project
    reply_id: ReplyId
    call: StoredCall


class EventRun(Struct):
    next_number: Number
    frames: str


class StoredTurn(_Exported, tag="turn"):
    project: Project
    thread_id: Id
    id: Id
    parent_id: Id | None
    status: TurnStatus
    created_at: Time
    options: Options | None = None
    """None if the turn is erased, or is only items added to a conversation."""
    input: list[Item] = []
    output: list[Item] = []
    outcome: Outcome = field(default_factory=Outcome)
    calls: list[StoredCall] = []
    events: list[EventRun] = []
    """The stream of a background response. Like `used_approvals`, it is read only for an export."""
    used_approvals: list[str] = []
    withheld: bool = False
    """In one person's export, this stands for an earlier turn that is not theirs. Its status is `erased`."""


class Thread(_Exported, tag="thread"):
    project: Project
    id: Id
    created_at: Time
    last_active_at: Time
    erased: bool = False
    head_id: Id | None = None
    """A conversation's newest turn."""
    metadata: Json | None = None
    """Only a conversation has any."""

    @property
    def is_conversation(self) -> bool:
        return self.id.startswith("conv_")


Record = Thread | StoredTurn | UnstoredCall


class ThreadStats(NamedTuple):
    turns: int = 0
    cost_inr: float = 0
    cost_is_estimated: bool = False
    first: StoredTurn | None = None
    """The oldest turn that is not erased. `last` is the newest."""
    last: StoredTurn | None = None


class Subject(NamedTuple):
    """A person whose data was touched, as the access log keeps them."""

    project: str
    """Empty for every project."""
    user_hash: bytes
    """Empty where anyone's data may have been touched."""


class Owner(NamedTuple):
    name: str | None
    """None if only erased turns named them."""
    subjects: frozenset[Subject]
    """Two, where a request's `user` and `safety_identifier` differ."""


class Share(NamedTuple):
    """The part of one thread that an export or an erasure covers. Turn ids are of live turns, oldest first."""

    project: str
    thread_id: str
    turn_ids: list[str]
    other_ids: list[str]
    is_whole: bool
    """Whether the thread itself is covered too, with a conversation's metadata."""


class WholeThread(NamedTuple):
    thread: Thread
    turns: list[StoredTurn]

    @property
    def ids(self) -> set[str]:
        return {self.thread.id, *(turn.id for turn in self.turns)}


@dataclass(slots=True)
class Imported:
    """How many turns an import added, and how many it did not, by reason."""

    added: int = 0
    skipped: int = 0
    """Already in the database, live or erased."""
    erased: int = 0
    """Erased by this import, since the file has them as erased."""
    running: int = 0
    """Left out, so that a later import can bring them whole."""
    conflicting: int = 0
    """Left out, since another project or thread has ids of their thread."""

    def __add__(self, other: Imported) -> Imported:
        return Imported(*map(operator.add, astuple(self), astuple(other)))


class UsageSum(Struct):
    calls: int = 0
    usage: Usage = Usage()
    cost_inr: float = 0
    unpriced_calls: int = 0
    """Calls of a model that had no price, which `cost_inr` leaves out."""
    estimated_calls: int = 0
    """Calls whose tokens and cost are the gateway's estimate."""
    stood_in_for: dict[str, int] = {}
    """Calls that a stand-in or a fallback answered, by the model that was asked for."""

    def add(self, other: UsageSum) -> None:
        self.calls += other.calls
        self.usage += other.usage
        self.cost_inr += other.cost_inr
        self.unpriced_calls += other.unpriced_calls
        self.estimated_calls += other.estimated_calls
        for model, calls in other.stood_in_for.items():
            self.stood_in_for[model] = self.stood_in_for.get(model, 0) + calls


class UsageRow(UsageSum, kw_only=True):
    """One project's calls of one model on one day of the gateway's time zone."""

    day: date
    project: str
    model: str
    key_id: str | None = None
    """Set, like `key_label`, if the rows are split by key."""
    key_label: str | None = None


class Access(Struct):
    """An entry of the access log. It holds no content."""

    at: int
    actor: str
    """A key's id, `sarvam`, `retention`, or `cli:` and a login name."""
    action: Action
    project: str | None
    """None for every project."""
    target: str
    """An id, or the names of the filters that were used."""
    count: int | None = None
    threads: int | None = None
    """How many threads an auditor's erasure touched."""
    id: int = 0
    actor_label: str | None = None
    """For a key, what tells it from the others."""
    users: int | None = None
    """How many people's data was touched. None if that is not known, as for an export of a whole project."""
    user: str | None = None
    """If it was one person's, their name, for as long as a stored turn holds it. The log itself never does."""


def users_of(options: Options | None) -> list[str]:
    """OpenAI's newer clients send `safety_identifier` in place of `user`."""
    return list(filter(None, (options.user, options.safety_identifier))) if options else []
