"""`GET /audit/report`."""

from typing import Annotated

from fastapi import APIRouter, Response
from msgspec import Meta, Struct

from app.api.exchange import AuditExchange
from app.api.reference.notation import array, described, record, ref, word
from app.api.replies import JsonReply
from app.audit.scope import project_for
from app.report.service import DEFAULT_DAYS, MAX_DAYS, migration_report

router = APIRouter(prefix="/audit", tags=["Audit"])


class _Query(Struct, forbid_unknown_fields=True):
    project: str | None = None
    days: Annotated[int, Meta(ge=1, le=MAX_DAYS)] = DEFAULT_DAYS


@router.get(
    "/report", openapi_extra=described(record(object=word("list"), data=array(ref("AuditKeyReport"))), query=_Query)
)
async def report(exchange: AuditExchange) -> Response:
    """For each key, the stand-ins, adjustments and refusals that its calls met, and how to end each."""
    services, query = exchange.services, exchange.query(_Query)
    project = project_for(exchange.caller, query.project)
    reports = await migration_report(services.store.keys, services.catalog, project, query.days)
    return JsonReply({"object": "list", "data": reports})
