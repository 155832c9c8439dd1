"""The page that says whether each app has moved well, and what each project has left of its budget."""

from typing import Annotated

from fastapi import Query, Response

from app.audit.scope import project_for
from app.console.page_context import SignedIn
from app.report.service import DEFAULT_DAYS, MAX_DAYS, VERDICTS, migration_report


async def report(context: SignedIn, days: Annotated[int, Query(ge=1, le=MAX_DAYS)] = DEFAULT_DAYS) -> Response:
    services, project = context.services, project_for(context.auditor)
    return await context.page(
        "report.html",
        days=days,
        verdicts=VERDICTS,
        reports=await migration_report(services.store.keys, services.catalog, project, days),
        budgets=[budget for budget in await services.upstream.limits.standings() if project in (None, budget.project)],
    )
