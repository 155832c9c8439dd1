"""Adds rows of usage up, for the commands and the console."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from app.store.records import UsageRow, UsageSum


def total_of(rows: Iterable[UsageRow]) -> UsageSum:
    return sums_by(rows, lambda _: None).get(None, UsageSum())


def sums_by[Group: Hashable](rows: Iterable[UsageRow], group_of: Callable[[UsageRow], Group]) -> dict[Group, UsageSum]:
    sums: defaultdict[Group, UsageSum] = defaultdict(UsageSum)
    for row in rows:
        sums[group_of(row)].add(row)
    return dict(sums)
