"""Tokens and cost, by day, model, project and key."""

from dataclasses import replace
from datetime import datetime, timedelta

from starlette.responses import Response

from app.audit.usage_sums import sums_by, total_of
from app.console.criteria import Criteria
from app.console.drawing.charts import day_chart
from app.console.page_context import SignedIn
from app.errors import InvalidRequest

DEFAULT_DAYS = 30


async def usage(context: SignedIn) -> Response:
    criteria, catalog = Criteria.of(context), context.services.catalog
    form = {"projects": await context.audit.projects(context.auditor), "catalog": catalog}
    try:
        first, last = criteria.days()
        today = datetime.now(context.zone).date()
        last = last or max(today, first or today)
        first = first or last - timedelta(DEFAULT_DAYS - 1)
        criteria = replace(criteria, since=first.isoformat(), until=last.isoformat())
        rows = await context.audit.usage(context.auditor, criteria.filters(context.zone), catalog, by_key=True)
    except InvalidRequest as error:
        return await context.page("usage.html", **form, criteria=criteria, problem=error.message)
    by_day = sums_by(rows, lambda row: row.day)
    return await context.page(
        "usage.html",
        **form,
        criteria=criteria,
        problem=None,
        total=total_of(rows),
        chart=day_chart({day: total.cost_inr for day, total in by_day.items()}, first, last),
        by_day=by_day,
        by_model=sums_by(rows, lambda row: row.model),
        by_project=sums_by(rows, lambda row: row.project),
        by_key=sums_by(rows, lambda row: row.key_id),
        labels={row.key_id: row.key_label for row in rows if row.key_label},
    )
