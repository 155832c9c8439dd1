"""Reads an id as people paste it from a log or from JSON."""

import re

from app.protocol.ids import turn_of
from app.store.records import is_stored_id

_PASTED = re.compile(r"\W{0,9}(?:\w{0,40}id\W{1,9})?(?P<id>[a-z]{1,12}[_-][0-9a-f]{32})\W{0,9}", re.IGNORECASE)


def stored_ids_for(text: str) -> list[str]:
    """The ids of the thread or turns that the text may mean. An item's id means the turn that made it."""
    if not (pasted := _PASTED.fullmatch(text.strip())):
        return []
    if is_stored_id(any_id := pasted["id"].lower()):
        return [any_id]
    turn_id = turn_of(any_id)
    return [turn_id, turn_id.replace("resp_", "chatcmpl-")] if turn_id else []
