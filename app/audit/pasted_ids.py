"""Reads an id as people paste it from a log or from JSON."""

import re

from app.protocol.ids import turn_of
from app.protocol.usage import as_label
from app.store.records import is_stored_id

_PASTED = re.compile(r"\W{0,9}(?:\w{0,40}id\W{1,9})?(?P<id>[a-z]{1,12}[_-][0-9a-f]{32})\W{0,9}", re.IGNORECASE)


def pasted_id(text: str) -> str | None:
    """One of the gateway's own ids, without the quotes or the `id=` around it."""
    pasted = _PASTED.fullmatch(text.strip())
    return pasted["id"].lower() if pasted else None


def stored_ids_for(text: str) -> list[str]:
    """The ids of the thread or turns that the text may mean. An item's id means the turn that made it, and the id of
    a Messages or completions reply means the chat call behind it."""
    if (any_id := pasted_id(text)) is None or any_id.startswith("req_"):
        return []
    if is_stored_id(any_id):
        return [any_id]
    turn_id = turn_of(any_id.replace("cmpl-", "cmpl_"))
    return [turn_id, turn_id.replace("resp_", "chatcmpl-")] if turn_id else []


def call_ids_for(text: str) -> list[str]:
    """The ids that a call may be recorded under. A client's own request id can be any text."""
    return list(dict.fromkeys(filter(None, [as_label(text.strip()), pasted_id(text), *stored_ids_for(text)])))
