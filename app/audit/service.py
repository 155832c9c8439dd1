"""What an auditor can do. Another project's id is treated as missing, and every read of content is logged."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from zoneinfo import ZoneInfo

from msgspec import structs

from app.audit import shares, upstream_request
from app.audit.erasing import ErasureRequest
from app.audit.files.formats import FORMATS, Closing, without_app_parts
from app.audit.pasted_ids import call_ids_for, stored_ids_for
from app.audit.results import (
    Erasure,
    ExportFormat,
    Hit,
    Holdings,
    Progress,
    Selection,
    SentRequest,
    ThreadSummary,
    Trace,
    Transcript,
)
from app.audit.scope import activity_cursor, number_cursor, project_for, refuse_empty, refuse_read_only, scoped
from app.audit.text.summaries import hit_of, owner_name, summary_of, title_of
from app.errors import NotFound
from app.protocol.codec import invalid
from app.protocol.response import Turn
from app.protocol.usage import Caller
from app.store.audit_store import AuditStore
from app.store.keys import Refusal
from app.store.records import (
    Access,
    Filters,
    LogFilters,
    Owner,
    Page,
    Record,
    StoredCall,
    StoredTurn,
    Subject,
    Thread,
    UsageRow,
    users_of,
)
from app.store.search.terms import Search, read_query
from app.upstream.catalog import Catalog

PAGE_SIZE = 25
MAX_COUNTED = 10_000
BACKLOG_TURNS = 2000  # more than wait to be indexed on a busy gateway


class Audit:
    """An `admin` key sees every project, and other keys their own. A `viewer` can neither export nor erase."""

    def __init__(self, store: AuditStore, rebuilder: Callable[[], upstream_request.Rebuild]) -> None:
        self._store, self._rebuilder = store, rebuilder

    async def log_sign_in(self, auditor: Caller) -> None:
        await self._store.log(auditor.key_id, "sign_in", auditor.project, "console")

    async def projects(self, auditor: Caller) -> list[str]:
        return [own] if (own := project_for(auditor)) else await self._store.projects()

    async def is_indexing(self) -> bool:
        """Whether searches and filters miss many turns for now, as after an upgrade or an import."""
        return await self._store.count_unindexed(BACKLOG_TURNS) == BACKLOG_TURNS

    async def knows_user(self, auditor: Caller, project: str | None, name: str) -> bool:
        return await self._store.knows_user(project_for(auditor, project), name)

    async def user_meant(self, auditor: Caller, project: str | None, typed: str) -> str:
        """Drops spaces that were typed around a name, unless a user's name has them. Only finding does this: an export
        or an erasure takes a name exactly."""
        is_plain = typed.strip() in (typed, "")
        return typed if is_plain or await self.knows_user(auditor, project, typed) else typed.strip()

    async def threads(
        self, auditor: Caller, filters: Filters, cursor: str | None = None, limit: int = PAGE_SIZE
    ) -> Page[ThreadSummary]:
        """The threads that have a turn which passes the filters, the most recently active first."""
        filters = await self._as_meant(auditor, filters)
        matching: dict[str, StoredTurn] = {}
        if filters.has_more_than_project:
            found = await self._store.matching_threads(Search(filters), number_cursor(cursor), limit)
            turns = await self._store.turns_by_id((thread.project, turn_id) for thread, turn_id in found.entries)
            matching = {turn.thread_id: turn for turn in turns.values()}
            page = Page([thread for thread, _ in found.entries], found.next_cursor)
        else:
            page = await self._store.recent_threads(filters.project, activity_cursor(cursor), limit)
        thread_ids = {thread.id for thread in page.entries}
        stats, owners = await self._store.thread_stats(thread_ids), await self._store.owners(thread_ids)
        users = await self._named_in(filters)
        await self._store.log(auditor.key_id, "list", filters.project, _names_of(filters), len(page.entries), users)
        rows = [summary_of(t, stats[t.id], matching.get(t.id, stats[t.id].last), owners) for t in page.entries]
        return Page(rows, page.next_cursor)

    async def search(
        self, auditor: Caller, query: str, filters: Filters, cursor: str | None = None, limit: int = PAGE_SIZE
    ) -> Page[Hit]:
        """The turns that hold every word and "quoted phrase", newest first. `word*` matches a beginning. Any text is
        a valid query. A page may be short or empty and still have a next one."""
        filters, phrases = await self._as_meant(auditor, filters), read_query(query)
        if query.strip() and not phrases:  # only punctuation, which no turn is found by
            return Page([])
        if not (filters.has_more_than_project or cursor) and (turn := await self._turn_named(filters.project, query)):
            page = Page([turn])
        else:
            page = await self._store.matching_turns(Search(filters, phrases), number_cursor(cursor), limit)
        thread_ids = {turn.thread_id for turn in page.entries}
        stats, owners = await self._store.thread_stats(thread_ids), await self._store.owners(thread_ids)
        users = await self._named_in(filters) | _subjects(owners, page.entries)
        await self._store.log(auditor.key_id, "search", filters.project, _names_of(filters), len(page.entries), users)
        hits = (hit_of(turn, stats[turn.thread_id], phrases, owners) for turn in page.entries)
        return Page(await asyncio.to_thread(list, hits), page.next_cursor)  # a snippet may lie deep in a huge turn

    async def locate(self, auditor: Caller, text: str) -> str | None:
        """The id of the stored thread or turn that a pasted id means, if there is one."""
        found = await self._locate(project_for(auditor), text)
        return found[1] if found else None

    async def transcript(self, auditor: Caller, any_id: str) -> Transcript:
        """The whole thread, by its own id or that of any of its turns or items. Raises NotFound."""
        thread = await self._thread(auditor, any_id)
        turns, owners = await self._store.turns_of(thread), await self._store.owners([thread.id])
        await self._store.fill_in_references(turns)
        await self._store.log(auditor.key_id, "read", thread.project, thread.id, len(turns), _subjects(owners, turns))
        users = {turn.id: name for turn in turns if (name := owner_name(turn, owners))}
        return Transcript(thread, title_of(turns), turns, users)

    async def sent_request(self, auditor: Caller, turn_id: str, call_number: int) -> SentRequest:
        """One call's body, rebuilt and checked against its hash. Raises NotFound."""
        turn = await self._store.turn(project_for(auditor), turn_id)
        if not turn or not 0 <= call_number < len(turn.calls):
            raise NotFound("No stored response has that id and made that call.")
        chain, owners = await self._store.chain(turn), await self._store.owners([turn.thread_id])
        users = _subjects(owners, chain.turns if chain else [])
        await self._store.log(auditor.key_id, "read", turn.project, f"call {call_number} of {turn.id}", users=users)
        return await upstream_request.sent_request(self._rebuilder(), turn, chain, call_number)

    async def traces(self, auditor: Caller, text: str) -> list[Trace]:
        """The requests with this request id, client's request id or reply id, stored or not, oldest first."""
        project = project_for(auditor)
        by_reply: defaultdict[tuple[str, str], list[StoredCall]] = defaultdict(list)
        refused: list[Refusal] = []
        for any_id in call_ids_for(text):
            for found in await self._store.calls_by_id(project, any_id):
                by_reply[found.project, found.reply_id].append(found.call)
            if (refused := await self._store.refusals_by_id(project, any_id)) or by_reply:
                break
        else:
            return []
        stored = await self._store.turns_by_id(by_reply)
        live = {turn.id for turn in stored.values() if turn.status != "erased"}
        labels, sent = await self._store.key_labels(project), {calls[0].request_id for calls in by_reply.values()}
        traces = [Trace(*key, key[1] in live, labels.get(calls[0].key_id), calls) for key, calls in by_reply.items()]
        unsent = (each for each in refused if each.request_id not in sent)
        traces += [Trace(each.project, None, False, labels.get(each.key_id), [], each) for each in unsent]
        return sorted(traces, key=lambda trace: trace.refusal.at if trace.refusal else trace.calls[0].started_at)

    async def holdings(
        self, auditor: Caller, project: str | None, user: str, cursor: str | None = None, limit: int = PAGE_SIZE
    ) -> Holdings:
        """What exporting or erasing the user would cover, the newest thread first."""
        filters, start = scoped(auditor, Filters(project=project, user=user)), number_cursor(cursor) or 0
        found = await self._store.shares_of_user(filters.project, user)
        shown = await shares.describe(self._store, found[start : start + limit])
        users = await self._named_in(filters)
        await self._store.log(auditor.key_id, "read", filters.project, "a user's data", len(shown), users)
        return Holdings(
            turns=sum(len(share.turn_ids) for share in found),
            threads=len(found),
            other_turns=sum(len(share.other_ids) for share in found),
            projects=sorted({share.project for share in found}),
            page=Page(shown, str(start + limit) if start + limit < len(found) else None),
        )

    async def usage(self, auditor: Caller, filters: Filters, catalog: Catalog, *, by_key: bool) -> list[UsageRow]:
        """Oldest day first. The filters that apply are the project, the model, and the days that the times touch."""
        filters = scoped(auditor, filters)
        filters = structs.replace(filters, model=filters.model and catalog.recorded_id(filters.model.strip()))
        rows = [] if "\0" in (filters.model or "") else await self._store.usage(filters, by_key)
        labels = await self._store.key_labels(filters.project) if by_key else {}
        for row in rows:
            row.key_label = labels.get(row.key_id or "")
        return rows

    async def usage_zone(self) -> ZoneInfo:
        return await self._store.usage_zone()

    async def erase(
        self,
        auditor: Caller,
        selection: Selection,
        *,
        dry_run: bool,
        progress: Progress = lambda _: None,
        attempt: str | None = None,
    ) -> Erasure:
        """Requests with the same `attempt` are one erasure. Raises NotFound for an unknown response or thread."""
        refuse_read_only(auditor, "erase")
        project = project_for(auditor, selection.project)
        refuse_empty(structs.asdict(selection))
        if not selection.whole_project:  # a whole project is erased only by naming it
            selection = structs.replace(selection, project=project)
        request = ErasureRequest(self._store, auditor, selection)
        return await (request.preview() if dry_run else request.carry_out(progress, attempt))

    async def receipt(self, auditor: Caller, entry_id: str) -> Access:
        """Raises NotFound."""
        entry = await self._store.access_entry(project_for(auditor), number_cursor(entry_id) or 0)
        if not entry or entry.action != "erase":
            raise NotFound("No erasure has this receipt.")
        return entry

    async def export(
        self,
        auditor: Caller,
        form: ExportFormat,
        filters: Filters,
        thread_id: str | None = None,
        progress: Progress = lambda _: None,
        *,
        whole_threads: bool = False,
    ) -> AsyncIterator[bytes]:
        """In pieces: one thread, or all that `threads` would list. Of a user's threads it holds only their own turns,
        unless `whole_threads` is set. Errors come before the first piece."""
        refuse_read_only(auditor, "export")
        filters, thread = scoped(auditor, filters), None
        is_personal = filters.user is not None and not whole_threads
        project, target = filters.project, _names_of(filters) + ", whole threads" * bool(filters.user and whole_threads)
        users = await self._named_in(filters) | (set() if is_personal else {Subject(project or "", b"")})
        if thread_id is not None:
            refuse_empty({"thread": thread_id})
            if filters.has_more_than_project:
                raise invalid("thread", f"a thread is exported whole, and cannot also be filtered {target}")
            thread = await self._thread(auditor, thread_id, project)
            project, target = thread.project, thread.id
            users = {each for owner in (await self._store.owners([thread.id])).values() for each in owner.subjects}
        pages = await self._store.export(filters, thread, whole_threads)
        # The export is logged before it is sent, since a download may be broken off.
        await self._store.log(auditor.key_id, "export", project, f"{form}: {target}", users=users)
        yield FORMATS[form].opening
        counts = Closing()
        async for page in pages:
            # JSONL keeps references: once imported, a copied item would outlive the erasure of its original.
            if form != "jsonl" and is_personal:  # a reference stays here too, as its item may be someone else's
                page = without_app_parts(page)
            elif form != "jsonl":
                await self._store.fill_in_references(page)
            counts.count(page)
            yield FORMATS[form].write(page, await self._names_for(page) if form != "jsonl" else {})
            progress(sum(isinstance(record, StoredTurn) for record in page))
        yield FORMATS[form].close(counts)

    async def access_log(
        self, auditor: Caller, filters: LogFilters, cursor: str | None = None, limit: int = PAGE_SIZE
    ) -> Page[Access]:
        """Newest first. With a user, it also gives the exports that may have held their data."""
        page = await self._store.access_log(scoped(auditor, filters), number_cursor(cursor), limit)
        for entry in page.entries:
            if auditor.role != "admin" and not entry.project:  # these would reveal other projects' activity
                entry.count = entry.threads = None
        return page

    async def access_counts(self, auditor: Caller, filters: LogFilters) -> Counter[str]:
        """By action, of the newest MAX_COUNTED entries that pass the filters."""
        return await self._store.access_counts(scoped(auditor, filters), MAX_COUNTED)

    async def key_labels(self, auditor: Caller) -> dict[str, str]:
        return await self._store.key_labels(project_for(auditor))

    async def _as_meant(self, auditor: Caller, filters: Filters) -> Filters:
        filters = scoped(auditor, filters)
        user = filters.user and await self.user_meant(auditor, filters.project, filters.user)
        return structs.replace(filters, user=user, model=filters.model and filters.model.strip())

    async def _named_in(self, filters: Filters) -> set[Subject]:
        return set() if filters.user is None else {await self._store.subject(filters.project, filters.user)}

    async def _names_for(self, page: list[Record]) -> dict[str, str]:
        turns = [record for record in page if isinstance(record, StoredTurn)]
        owners = await self._store.owners({turn.thread_id for turn in turns if not users_of(turn.options)})
        return {turn.id: name for turn in turns if (name := owner_name(turn, owners))}

    async def _locate(self, project: str | None, text: str) -> tuple[Thread, str] | None:
        for any_id in stored_ids_for(text):
            if thread := await self._store.thread(project, any_id):
                return thread, any_id
        return None

    async def _turn_named(self, project: str | None, text: str) -> StoredTurn | None:
        """The live turn that a pasted id means. A conversation's id means its newest."""
        found = await self._locate(project, text)
        turn_id = found and (found[0].head_id if found[1].startswith("conv_") else found[1])
        turn = await self._store.turn(project, turn_id) if turn_id else None
        return turn if turn and turn.status != "erased" else None

    async def _thread(self, auditor: Caller, any_id: str, project: str | None = None) -> Thread:
        if found := await self._locate(project_for(auditor, project), any_id):
            return found[0]
        raise NotFound("No stored thread or response has that id.")


def _subjects(owners: dict[str, Owner], turns: Iterable[StoredTurn | Turn]) -> set[Subject]:
    return {subject for turn in turns if turn.id in owners for subject in owners[turn.id].subjects}


def _names_of(filters: Filters) -> str:
    """The access log names the filters without their values, which may be personal: the log can never be erased."""
    names = [name for name, value in structs.asdict(filters).items() if value and name != "project"]
    return f"by {', '.join(names)}" if names else "all"
