"""Ids: a prefix and 32 hex digits.

The digits are the time in milliseconds (11), a place within the turn (4) and randomness (17). A response has place 0
and its items count up from 1, so ids sort by time and an item's id says which turn holds it, with no index to keep.
"""

import os
import re
import time

_ID = re.compile(r"([a-z]+_)([0-9a-f]{11})[0-9a-f]{4}([0-9a-f]{17})")


def new_id(prefix: str, after: str | None = None) -> str:
    """The id sorts after `after`, even if a worker whose clock is ahead made that one."""
    milliseconds = max(time.time_ns() // 1_000_000, milliseconds_of(after) + 1 if after else 0)
    return f"{prefix}{milliseconds:011x}0000{os.urandom(9).hex()[:17]}"


def milliseconds_of(any_id: str) -> int:
    return int(any_id[-32:-21], 16)


def is_id(text: str, prefix: str) -> bool:
    return text.startswith(prefix) and _ID.fullmatch(text) is not None


def turn_of(item_id: str) -> str | None:
    """The turn that made an item, if the id is one of ours."""
    parts = _ID.fullmatch(item_id)
    return f"resp_{parts[2]}0000{parts[3]}" if parts else None


class ItemIds:
    """Mints the ids of one turn's items."""

    def __init__(self, response_id: str) -> None:
        digits = response_id[-32:]
        self._time, self._randomness = digits[:11], digits[15:]
        self._place = 0

    def mint(self, prefix: str) -> str:
        self._place += 1
        return f"{prefix}{self._time}{self._place:04x}{self._randomness}"
