"""A thread is a tree. A transcript shows one path through it, and offers the others where they part."""

from collections import defaultdict
from typing import NamedTuple

from app.store.records import StoredTurn


class Step(NamedTuple):
    number: int
    turn: StoredTurn
    siblings: list[StoredTurn]
    """Every turn that continues the same parent, this one included."""


def path_through(turns: list[StoredTurn], chosen_id: str, branch_id: str = "") -> list[Step]:
    """From the first turn, through the chosen one, to its newest descendant. With no choice, the newest of all. If
    `branch_id` descends from the chosen turn, the path goes through that too."""
    by_id = {turn.id: turn for turn in turns}
    children: defaultdict[str | None, list[StoredTurn]] = defaultdict(list)
    for turn in turns:
        children[turn.parent_id].append(turn)

    candidates = _with_descendants(by_id[chosen_id], children) if chosen_id in by_id else turns
    if any(turn.id == branch_id for turn in candidates):
        candidates = _with_descendants(by_id[branch_id], children)
    leaves = {turn.id for turn in candidates if turn.id not in children}
    current = next((turn for turn in reversed(turns) if turn.id in leaves), None)
    path = []
    while current:
        path.append(current)
        current = by_id.get(current.parent_id or "")
    return [Step(number, turn, children[turn.parent_id]) for number, turn in enumerate(reversed(path), 1)]


def _with_descendants(turn: StoredTurn, children: dict[str | None, list[StoredTurn]]) -> list[StoredTurn]:
    family = [turn]
    for member in family:  # it grows as it is walked; recursion would overflow on a long chain
        family.extend(children.get(member.id, ()))
    return family
