"""How the result of a probe changes a key of the catalog, and the TOML that says so."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, get_args

from app.config import Tier
from app.protocol.codec import Json

TIERS: tuple[Tier, ...] = get_args(Tier)


class Correction(NamedTuple):
    key: str
    apply: Callable[[Any, bool], object]
    """From the key's value so far and whether the probe held, to its new value."""


def listed(key: str, member: str, *, when: bool = True) -> Correction:
    return Correction(key, lambda members, holds: {*members, member} if holds == when else {*members} - {member})


def flag(key: str, *, when: bool = True) -> Correction:
    return Correction(key, lambda _, holds: holds == when)


def limit(key: str, size: int) -> Correction:
    """Sizes are tried in rising order, so this ends at the largest that Sarvam took."""
    return Correction(key, lambda largest, holds: size if holds else largest)


def toml_table(model_id: str, overrides: Json, changes: Json) -> str:
    """The operator's own keys are repeated: TOML allows a table only once, so this one has to replace theirs."""
    entries = dict(_dotted(overrides)) | changes
    return "\n".join([f"[models.{_toml(model_id)}]", *(f"{key} = {_toml(value)}" for key, value in entries.items())])


def _dotted(table: Json, prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _toml(value: object) -> str:
    if isinstance(value, set):
        value = [tier for tier in TIERS if tier in value] + sorted(value.difference(TIERS))
    return json.dumps(value, ensure_ascii=False)  # TOML writes strings, numbers, booleans and lists as JSON does
