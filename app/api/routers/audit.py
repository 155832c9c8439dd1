"""The routes under `/audit`, for keys with the role `viewer`, `audit` or `admin`."""

from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Response
from msgspec import Meta, Struct

from app.api.exchange import AuditExchange, Exchange
from app.api.reference.notation import array, described, fields_of, noted, record, ref, schema, word
from app.api.replies import JsonReply, StreamedReply
from app.audit.files.formats import FORMATS, download_headers
from app.audit.results import ExportFormat, Selection
from app.audit.service import PAGE_SIZE
from app.audit.times import read_time
from app.encoders.stream import Write
from app.protocol.codec import Json, convert, invalid
from app.store.records import Filters, LogFilters, Page

router = APIRouter(prefix="/audit", tags=["Audit"])

_METADATA = "metadata."
_USAGE_FILTERS = ("project", "model", "since", "until")
_FILTERS = (*_USAGE_FILTERS, "status", "user", _METADATA)
_USAGE = (*_USAGE_FILTERS, "by")
_PAGING = ("cursor", "limit")
_THREADS, _SEARCH, _USER = (*_FILTERS, *_PAGING), ("q", *_FILTERS, *_PAGING), ("user", "project", *_PAGING)
_LOG = ("project", "user", "action", "actor", "since", "until", *_PAGING)
_EXPORT = ("format", "thread", "whole_threads", *_FILTERS)
_EXPORT_TYPES = [form.media_type.partition(";")[0] for form in FORMATS.values()]


class _Query(Struct):
    q: str = ""
    project: str | None = None
    model: str | None = None
    status: str | None = None
    user: str | None = None
    metadata: dict[str, str] = {}
    since: str | None = None
    until: str | None = None
    cursor: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100)] = PAGE_SIZE
    format: ExportFormat = "jsonl"
    thread: str | None = None
    whole_threads: Literal["true", "false"] = "false"
    action: str | None = None
    actor: str | None = None
    by: Literal["key"] | None = None
    id: str = ""

    def filters(self, zone: ZoneInfo) -> Filters:
        return Filters(
            project=self.project,
            model=self.model,
            status=self.status,
            user=self.user,
            metadata=self.metadata,
            since=read_time(self.since, "since", zone),
            until=read_time(self.until, "until", zone, is_end=True),
        )

    def log_filters(self, zone: ZoneInfo) -> LogFilters:
        actions, times = () if self.action is None else (self.action,), self.filters(zone)
        return LogFilters(
            project=self.project,
            user=self.user,
            actions=actions,
            actor=self.actor,
            since=times.since,
            until=times.until,
        )


class _Erasure(Selection, frozen=True, kw_only=True):
    dry_run: bool
    """Required, so that nothing is erased by leaving it out."""


def _parameters(names: tuple[str, ...]) -> Json:
    fields, metadata = (
        fields_of(_Query),
        noted(str, "Any number of these: the turn's metadata has this value for `KEY`."),
    )
    return dict(("metadata.KEY", metadata) if name == _METADATA else (name, fields[name]) for name in names)


def _list_of(entry: object, parameters: tuple[str, ...] = (), required: str | None = None) -> Json:
    reply = record(object=word("list"), data=array(entry), next_cursor=str | None)
    return described(reply, query=_parameters(parameters), required=required)


@router.get("/projects", openapi_extra=_list_of(str))
async def projects(exchange: AuditExchange) -> Response:
    """List the projects that the key may audit."""
    _query(exchange)
    return _listed(Page(await exchange.services.audit.projects(exchange.caller)))


@router.get("/threads", openapi_extra=_list_of(ref("AuditThreadSummary"), _THREADS))
async def threads(exchange: AuditExchange) -> Response:
    """List threads, last active first."""
    query = _query(exchange, *_THREADS)
    return _listed(
        await exchange.services.audit.threads(
            exchange.caller, query.filters(_zone(exchange)), query.cursor, query.limit
        )
    )


@router.get("/threads/{id}", openapi_extra=described(ref("AuditTranscript")))
async def transcript(id: str, exchange: AuditExchange) -> Response:  # noqa: A002
    """Read a thread, by its id or a turn's."""
    _query(exchange)
    return JsonReply(await exchange.services.audit.transcript(exchange.caller, id))


@router.get("/search", openapi_extra=_list_of(ref("AuditHit"), _SEARCH))
async def search(exchange: AuditExchange) -> Response:
    """Find the turns that hold every word and quoted phrase."""
    audit, query = exchange.services.audit, _query(exchange, *_SEARCH)
    return _listed(
        await audit.search(exchange.caller, query.q, query.filters(_zone(exchange)), query.cursor, query.limit)
    )


@router.get("/user", openapi_extra=_list_of(ref("AuditThreadShare"), _USER, required="user"))
async def holdings(exchange: AuditExchange) -> Response:
    """List what exporting or erasing a user would cover, thread by thread."""
    audit, query = exchange.services.audit, _query(exchange, *_USER)
    if query.user is None:
        raise invalid("user", "it is required")
    return _listed((await audit.holdings(exchange.caller, query.project, query.user, query.cursor, query.limit)).page)


@router.get("/responses/{id}/calls/{number}", openapi_extra=described(ref("AuditSentRequest")))
async def sent_request(id: str, number: int, exchange: AuditExchange) -> Response:  # noqa: A002
    """Rebuild a call to Sarvam, counted from 0, and check it against its hash."""
    _query(exchange)
    return JsonReply(await exchange.services.audit.sent_request(exchange.caller, id, number))


@router.get("/requests", openapi_extra=_list_of(ref("AuditTrace"), ("id",), required="id"))
async def traces(exchange: AuditExchange) -> Response:
    """Find a request's calls, tries and waits by its request id, the client's own, or its reply's id."""
    if not (any_id := _query(exchange, "id").id):
        raise invalid("id", "it is required")
    return _listed(Page(await exchange.services.audit.traces(exchange.caller, any_id)))


@router.get("/usage", openapi_extra=_list_of(ref("AuditUsageRow"), _USAGE))
async def usage(exchange: AuditExchange) -> Response:
    """Tokens and cost by day, project and model, and with `by=key` by key too."""
    services, query = exchange.services, _query(exchange, *_USAGE)
    filters, by_key = query.filters(_zone(exchange)), query.by == "key"
    return _listed(Page(await services.audit.usage(exchange.caller, filters, services.catalog, by_key=by_key)))


@router.get("/export", openapi_extra=described(query=_parameters(_EXPORT), text_types=_EXPORT_TYPES))
async def export(exchange: AuditExchange) -> Response:
    """Download threads, or with `user` one person's turns."""
    audit, query = exchange.services.audit, _query(exchange, *_EXPORT)
    what, whole_threads = (query.format, query.filters(_zone(exchange)), query.thread), query.whole_threads == "true"

    async def download(write: Write) -> None:
        async for piece in audit.export(exchange.caller, *what, whole_threads=whole_threads):
            await write(piece)

    return StreamedReply(download, download_headers(*what, whole_threads, _zone(exchange)))


@router.post("/erase", openapi_extra=described(ref("AuditErasure"), schema(_Erasure)))
async def erase(exchange: AuditExchange) -> Response:
    """Erase a response, a thread or a user's data, or with `whole_project` all of `project`."""
    _query(exchange)
    body = await exchange.body()
    if nulls := [name for name, value in body.items() if value is None]:
        raise invalid(nulls[0], "it is null")
    sent = convert(body, _Erasure)
    return JsonReply(await exchange.services.audit.erase(exchange.caller, sent, dry_run=sent.dry_run))


@router.get("/log", openapi_extra=_list_of(ref("AuditAccess"), _LOG))
async def access_log(exchange: AuditExchange) -> Response:
    """Read the access log, newest first."""
    audit, query = exchange.services.audit, _query(exchange, *_LOG)
    return _listed(
        await audit.access_log(exchange.caller, query.log_filters(_zone(exchange)), query.cursor, query.limit)
    )


def _query(exchange: Exchange, *honoured: str) -> _Query:
    """Any other parameter is refused: ignoring it would widen an export."""
    sent: dict[str, str] = {}
    metadata: dict[str, str] = {}
    for name, value in exchange.request.query_params.multi_items():
        is_metadata = name.startswith(_METADATA)
        if (_METADATA if is_metadata else name) not in honoured:
            raise invalid(name, "this route does not take it")
        if name in sent or (is_metadata and name.removeprefix(_METADATA) in metadata):
            raise invalid(name, "it is given twice")
        if is_metadata:
            metadata[name.removeprefix(_METADATA)] = value
        else:
            sent[name] = value
    return convert({"metadata": metadata, **sent}, _Query)


def _zone(exchange: Exchange) -> ZoneInfo:
    return exchange.services.settings.time_zone


def _listed(page: Page[Any]) -> Response:
    return JsonReply({"object": "list", "data": page.entries, "next_cursor": page.next_cursor})
