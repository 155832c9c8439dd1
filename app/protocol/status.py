"""The life of a response: which status may follow which. The runtime and the store's SQL both read this table."""

from typing import Literal

Status = Literal["queued", "in_progress", "cancelling", "completed", "incomplete", "failed", "cancelled"]
TurnStatus = Status | Literal["added", "erased"]
"""`added` is a turn with no response: items put straight into a conversation."""

_ENDINGS: tuple[TurnStatus, ...] = ("completed", "incomplete", "failed", "cancelled")

TRANSITIONS: dict[TurnStatus, dict[TurnStatus, TurnStatus]] = {
    # From a status: each status that may be asked for, and the status that results.
    "in_progress": {status: status for status in ("in_progress", "cancelling", *_ENDINGS, "erased")},
    # A result that comes after a cancel does not undo the cancel.
    "cancelling": {"in_progress": "cancelling", **dict.fromkeys(_ENDINGS, "cancelled"), "erased": "erased"},
    **{status: {"erased": "erased"} for status in _ENDINGS},
    "added": {"erased": "erased"},
    "erased": {},
}

RUNNING = ("queued", "in_progress", "cancelling")
"""`queued` is only shown, in the reply that starts a background response. It is never stored."""


def next_status(current: TurnStatus, wanted: TurnStatus) -> TurnStatus | None:
    """None if the change is not legal."""
    return TRANSITIONS[current].get(wanted)


def changes_to(wanted: TurnStatus) -> dict[TurnStatus, TurnStatus]:
    """The statuses in which `wanted` may be asked for, each with the status that results."""
    return {current: results[wanted] for current, results in TRANSITIONS.items() if wanted in results}
