"""The pages without content: usage and the access log."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from starlette.responses import Response

from app.console.charts import day_chart
from app.console.criteria import Criteria
from app.console.page_context import SignedIn
from app.protocol.usage import Usage
from app.store.records import LogFilters, UsageRow

DEFAULT_DAYS = 30


@dataclass(slots=True)
class _Sum:
    calls: int = 0
    unpriced_calls: int = 0
    cost: float = 0
    usage: Usage = field(default_factory=Usage)

    def add(self, row: UsageRow) -> None:
        self.calls += row.calls
        self.unpriced_calls += row.unpriced_calls
        self.cost += row.cost_inr
        self.usage += row.usage


async def usage(context: SignedIn) -> Response:
    criteria = Criteria.of(context)
    first, last = criteria.days()
    today = datetime.now(UTC).date()
    last = last or max(today, first or today)
    first = first or last - timedelta(DEFAULT_DAYS - 1)
    criteria = replace(criteria, since=first.isoformat(), until=last.isoformat())
    rows = await context.audit.usage(context.auditor, criteria.filters(), context.services.catalog, by_key=False)
    by_day = _sums(rows, lambda row: row.day)
    return await context.page(
        "usage.html",
        criteria=criteria,
        projects=await context.audit.projects(context.auditor),
        catalog=context.services.catalog,
        total=_sums(rows, lambda row: "all").get("all"),
        chart=day_chart({day: total.cost for day, total in by_day.items()}, first, last),
        by_day=by_day,
        by_model=_sums(rows, lambda row: row.model),
        by_project=_sums(rows, lambda row: row.project),
    )


async def access_log(context: SignedIn) -> Response:
    project, cursor = context.query("project") or None, context.query("cursor") or None
    return await context.page(
        "access.html",
        found=await context.audit.access_log(context.auditor, LogFilters(project=project), cursor),
        projects=await context.audit.projects(context.auditor),
        project=project,
        cursor=cursor,
    )


def _sums[Group: Hashable](rows: list[UsageRow], group_of: Callable[[UsageRow], Group]) -> dict[Group, _Sum]:
    sums: defaultdict[Group, _Sum] = defaultdict(_Sum)
    for row in rows:
        sums[group_of(row)].add(row)
    return dict(sums)
