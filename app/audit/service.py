"""What an auditor can do. Another project's id is treated as missing, and every read of content is logged."""

import re
from collections.abc import AsyncIterator, Callable, Mapping

from msgspec import structs

from app.audit import upstream_request
from app.audit.erasing import ErasureRequest
from app.audit.formats import FORMATS, Closing
from app.audit.results import Erasure, ExportFormat, Hit, Progress, Selection, SentRequest, ThreadSummary, Transcript
from app.audit.summaries import hit_of, summary_of, title_of
from app.errors import Forbidden, NotFound
from app.protocol.codec import invalid
from app.protocol.usage import Caller
from app.store.audit_store import AuditStore
from app.store.records import PROJECT_NAME, STORED_ID, Access, Filters, Page, StoredTurn, Thread, UsageRow
from app.store.search.terms import Search, read_query
from app.upstream.catalog import Catalog

PAGE_SIZE = 25
STATUSES = ("completed", "incomplete", "failed", "cancelled")

_NUMBER = r"([0-9]{1,18})"


class Audit:
    """An `audit` key sees its project and an `admin` key every project. Naming another project is Forbidden."""

    def __init__(self, store: AuditStore, rebuilder: Callable[[], upstream_request.Rebuild]) -> None:
        self._store, self._rebuilder = store, rebuilder

    async def log_sign_in(self, auditor: Caller) -> None:
        await self._store.log(auditor.key_id, "sign_in", auditor.project, "console")

    async def projects(self, auditor: Caller) -> list[str]:
        return [own] if (own := _scope(auditor)) else await self._store.projects()

    async def threads(
        self, auditor: Caller, filters: Filters, cursor: str | None = None, limit: int = PAGE_SIZE
    ) -> Page[ThreadSummary]:
        """The threads that have a turn which passes the filters, the most recently active first."""
        filters = _scoped(auditor, filters)
        if filters.has_more_than_project:
            page = await self._store.matching_threads(Search.of(filters), _number_cursor(cursor), limit)
        else:
            page = await self._store.recent_threads(filters.project, _activity_cursor(cursor), limit)
        found = await self._store.thread_stats({thread.id for thread in page.entries})
        await self._store.log(auditor.key_id, "list", filters.project, _names_of(filters), len(page.entries))
        return Page([summary_of(thread, found[thread.id]) for thread in page.entries], page.next_cursor)

    async def search(
        self, auditor: Caller, query: str, filters: Filters, cursor: str | None = None, limit: int = PAGE_SIZE
    ) -> Page[Hit]:
        """The turns that hold every word, newest first. `word*` matches a beginning. Any text is a valid query."""
        filters, words = _scoped(auditor, filters), read_query(query)
        if query.strip() and not words:  # only punctuation, which no turn is found by
            return Page([])
        page = await self._store.matching_turns(Search.of(filters, words), _number_cursor(cursor), limit)
        found = await self._store.thread_stats({turn.thread_id for turn in page.entries})
        await self._store.log(auditor.key_id, "search", filters.project, _names_of(filters), len(page.entries))
        return Page([hit_of(turn, found[turn.thread_id], words) for turn in page.entries], page.next_cursor)

    async def transcript(self, auditor: Caller, any_id: str) -> Transcript:
        """The whole thread, by its own id or that of any of its turns. Raises NotFound."""
        thread = await self._thread(auditor, any_id)
        turns = await self._store.turns_of(thread)
        await self._store.fill_in_references(turns)
        await self._store.log(auditor.key_id, "read", thread.project, thread.id, len(turns))
        return Transcript(thread, title_of(turns), turns)

    async def sent_request(self, auditor: Caller, turn_id: str, call_number: int) -> SentRequest:
        """One call's body, rebuilt and checked against its hash. Raises NotFound."""
        turn = await self._store.turn(_scope(auditor), turn_id)
        if not turn or not 0 <= call_number < len(turn.calls):
            raise NotFound("No stored response has that id and made that call.")
        await self._store.log(auditor.key_id, "read", turn.project, f"call {call_number} of {turn.id}")
        chain = await self._store.chain(turn)
        return await upstream_request.sent_request(self._rebuilder(), turn, chain, call_number)

    async def usage(self, auditor: Caller, filters: Filters, catalog: Catalog) -> list[UsageRow]:
        """Oldest day first. The filters that apply are the project, the model, and time in whole UTC days."""
        filters = _scoped(auditor, filters)
        filters = structs.replace(filters, model=filters.model and catalog.recorded_id(filters.model))
        return [] if "\0" in (filters.model or "") else await self._store.usage(filters)

    async def erase(
        self, auditor: Caller, selection: Selection, *, dry_run: bool, progress: Progress = lambda _: None
    ) -> Erasure:
        """Raises NotFound for an unknown response or thread."""
        project = _scope(auditor, selection.project)
        _refuse_empty(structs.asdict(selection))
        return await ErasureRequest(self._store, auditor, project, dry_run, progress).erase(selection)

    async def export(
        self,
        auditor: Caller,
        form: ExportFormat,
        filters: Filters,
        thread_id: str | None = None,
        progress: Progress = lambda _: None,
    ) -> AsyncIterator[bytes]:
        """Whole threads, in pieces: one, or all that `threads` would list. Errors come before the first piece."""
        filters = _scoped(auditor, filters)
        project, target, thread = filters.project, _names_of(filters), None
        if thread_id is not None:
            _refuse_empty({"thread": thread_id})
            if filters.has_more_than_project:
                raise invalid("thread", f"a thread is exported whole, and cannot also be filtered {target}")
            thread = await self._thread(auditor, thread_id, project)
            project, target = thread.project, thread.id
        pages = await self._store.export(filters, thread)
        # The export is logged before it is sent, since a download may be broken off.
        await self._store.log(auditor.key_id, "export", project, f"{form}: {target}")
        yield FORMATS[form].opening
        counts = Closing()
        async for page in pages:
            counts.count(page)
            if form != "jsonl":  # once imported, a copied item would outlive the erasure of its original
                await self._store.fill_in_references(page)
            yield FORMATS[form].write(page)
            progress(sum(isinstance(record, StoredTurn) for record in page))
        yield FORMATS[form].close(counts)

    async def access_log(
        self, auditor: Caller, project: str | None = None, cursor: str | None = None, limit: int = PAGE_SIZE
    ) -> Page[Access]:
        """Newest first."""
        page = await self._store.access_log(_scope(auditor, project), _number_cursor(cursor), limit)
        if auditor.role != "admin":  # a count over every project would reveal other projects' activity
            page.entries = [entry if entry.project else structs.replace(entry, count=None) for entry in page.entries]
        return page

    async def _thread(self, auditor: Caller, any_id: str, project: str | None = None) -> Thread:
        if thread := await self._store.thread(_scope(auditor, project), any_id):
            return thread
        raise NotFound("No stored thread or response has that id.")


def _scope(auditor: Caller, project: str | None = None) -> str | None:
    """The project to look in. None is every project."""
    if project is not None and not re.fullmatch(PROJECT_NAME, project):
        raise invalid("project", "a name is up to 64 letters, digits, dots, dashes and underscores")
    if auditor.role == "admin":
        return project
    if project not in (None, auditor.project):
        raise Forbidden(f"This key can audit only the project {auditor.project}.")
    return auditor.project


def _scoped(auditor: Caller, filters: Filters) -> Filters:
    _refuse_empty(structs.asdict(filters))
    if filters.status not in (None, *STATUSES):
        raise invalid("status", f"expected one of {', '.join(STATUSES)}")
    return structs.replace(filters, project=_scope(auditor, filters.project))


def _refuse_empty(values: Mapping[str, object]) -> None:
    """An empty value is most often a script's unset variable, and would widen an export or an erasure."""
    for name, value in values.items():
        if value == "":
            raise invalid(name, "it is empty")


def _names_of(filters: Filters) -> str:
    """The access log names the filters without their values, which may be personal: the log can never be erased."""
    names = [name for name, value in structs.asdict(filters).items() if value and name != "project"]
    return f"by {', '.join(names)}" if names else "all"


def _number_cursor(cursor: str | None) -> int | None:
    return int(_parse_cursor(cursor, _NUMBER)[1]) if cursor else None


def _activity_cursor(cursor: str | None) -> tuple[int, str] | None:
    if not cursor:
        return None
    parts = _parse_cursor(cursor, rf"{_NUMBER}\.({STORED_ID})")
    return int(parts[1]), parts[2]


def _parse_cursor(cursor: str, pattern: str) -> re.Match[str]:
    if parts := re.fullmatch(pattern, cursor):
        return parts
    raise invalid("cursor", "expected the `next_cursor` of the page before, with the same filters")
