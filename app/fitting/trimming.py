"""Where a repaired history may be cut. A cut never parts a question from its documents, or a call from its output."""

from bisect import bisect_right
from collections.abc import Container, Iterator
from itertools import pairwise

from app.fitting.repair import MOVED_MEDIA_ID, SUMMARY_ID, is_system
from app.fitting.tokens import estimate_item
from app.protocol.items import FunctionOutput, Item, Message


def turn_starts(history: list[Item], also: Container[str] = ()) -> list[int]:
    """Where the user speaks after the model did, or in a message whose id is in `also`."""
    return [
        index
        for (_, previous), (index, item) in pairwise(_exchange(history))
        if _is_users(item) and (not _is_users(previous) or item.id in also)
    ]


def round_starts(history: list[Item]) -> list[int]:
    """Where the model goes on after the outputs of its calls. An agent's whole run may be a single turn."""
    return [
        index
        for (_, previous), (index, item) in pairwise(_exchange(history))
        if type(previous) is FunctionOutput and type(item) is not FunctionOutput and not _is_users(item)
    ]


def cut_at(history: list[Item], start: int) -> list[Item]:
    return kept_before(history, start) + history[start:]


def kept_before(history: list[Item], start: int) -> list[Item]:
    """System messages and summaries stay. So does the question of a turn that is cut midway."""
    if start == 0:
        return []
    question = range(0)
    if not _is_users(history[start]):
        first = end = max([0, *(index for index in turn_starts(history) if index < start)])
        while end < start and (_is_users(history[end]) or is_system(history[end])):
            end += 1
        question = range(first, end)
    return [item for index, item in enumerate(history[:start]) if always_stays(item) or index in question]


def steady_middle(starts: list[int], after: int) -> int:
    """A start near the middle of those past `after`, which stays the same for many turns as the history grows.

    It is the one, in the middle half, whose number has the most factors of two.
    """
    first = bisect_right(starts, after)
    quarter = (len(starts) - first) // 4
    numbers = range(first + quarter + 1, max(len(starts) - quarter, first + 2))
    return starts[max(numbers, key=lambda number: number & -number) - 1]


def start_within(history: list[Item], start: int, later_starts: list[int], excess_tokens: float) -> int:
    """The earliest start that is estimated to shed that many tokens, or else the last."""
    for later in later_starts:
        if excess_tokens <= 0:
            break
        excess_tokens -= sum(estimate_item(item) for item in history[start:later] if not always_stays(item))
        start = later
    return start


def always_stays(item: Item) -> bool:
    return is_system(item) or item.id == SUMMARY_ID


def _is_users(item: Item) -> bool:
    return type(item) is Message and item.role == "user"


def _exchange(history: list[Item]) -> Iterator[tuple[int, Item]]:
    return ((index, item) for index, item in enumerate(history) if not always_stays(item) and item.id != MOVED_MEDIA_ID)
