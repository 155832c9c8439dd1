"""Erasure by response, thread, user or project. Each has one entry in the access log, which is its receipt."""

from collections.abc import Iterable

from msgspec import structs

from app.audit.results import Erasure, Progress, Selection
from app.audit.shares import describe, keeps_metadata
from app.errors import InvalidRequest, NotFound
from app.protocol.ids import milliseconds_of
from app.protocol.usage import Caller
from app.store.audit_store import AuditStore
from app.store.records import Access, Share, Subject

PREVIEWED_THREADS = 25


class ErasureRequest:
    """The entry is written first, so that an erasure which is cut short is on record too."""

    def __init__(self, store: AuditStore, auditor: Caller, selection: Selection) -> None:
        self._store, self._auditor, self._selection = store, auditor, selection
        named = [value for value in (selection.response, selection.thread, selection.user) if value is not None]
        if len(named) + selection.whole_project != 1 or (selection.whole_project and selection.project is None):
            raise InvalidRequest("Name one response, thread or user to erase, or a project with `whole_project`.")

    async def preview(self) -> Erasure:
        if (project := self._selection.project) and self._selection.whole_project:
            return Erasure(*await self._store.count_live(project), dry_run=True)
        shares = await self._shares()
        shown = sorted(shares, key=lambda share: not _keeps_something(share))[:PREVIEWED_THREADS]
        if shown:
            target, subjects = f"to erase {self._target(shares)}", await self._subjects(shares)
            await self._store.log(self._auditor.key_id, "list", self._project_of(shares), target, len(shown), subjects)
        return structs.replace(_counted(shares), dry_run=True, preview=await describe(self._store, shown))

    async def carry_out(self, progress: Progress, attempt: str | None) -> Erasure:
        project, user = self._selection.project, self._selection.user
        if project and self._selection.whole_project:
            erasure = Erasure(*await self._store.count_live(project), dry_run=False)
            erasure.receipt = await self._log(erasure, project, "the project", [Subject(project, b"")], None)
            await self._store.erase_project(self._auditor_in(project), progress)
            return erasure
        if attempt and (entry := await self._store.entry_of_attempt(attempt)):
            return await self._finish(entry, progress)
        if user is not None:
            await self._store.cover_user(project, user)
        erasure = _counted(shares := await self._shares())
        if shares or user is not None:  # a user may have had only calls in flight
            subjects = await self._subjects(shares)
            erasure.receipt = await self._log(
                erasure, self._project_of(shares), self._target(shares), subjects, attempt
            )
            if erasure.receipt is None:  # the same attempt was logged meanwhile
                return await self.carry_out(progress, attempt)
            await self._erase(shares, progress)
        elif attempt and (entry := await self._store.entry_of_attempt(attempt)):  # it was carried out meanwhile
            return await self._finish(entry, progress)
        return erasure

    async def _finish(self, entry: Access, progress: Progress) -> Erasure:
        """For a form that was sent twice. The first erasure may still be under way, or may have been cut short."""
        shares = await self._shares()
        await self._erase([share for share in shares if _newest_second(share) <= entry.at], progress)
        return Erasure(entry.count or 0, entry.threads or 0, dry_run=False, receipt=entry.id)

    async def _shares(self) -> list[Share]:
        selection, project = self._selection, self._selection.project
        if selection.user is not None:
            return await self._store.shares_of_user(project, selection.user)
        thread = await self._store.thread(project, selection.response or selection.thread or "")
        if not thread or (selection.response == thread.id and thread.is_conversation):
            raise NotFound(f"No stored {'response' if selection.response else 'thread'} has that id.")
        live = await self._store.live_turn_ids(thread)
        if selection.thread:
            return [Share(thread.project, thread.id, live, [], is_whole=True)] if live or not thread.erased else []
        others = [turn_id for turn_id in live if turn_id != selection.response]
        chosen = [turn_id for turn_id in live if turn_id == selection.response]
        return [Share(thread.project, thread.id, chosen, others, is_whole=False)] if chosen else []

    async def _erase(self, shares: list[Share], progress: Progress) -> None:
        for project in sorted({share.project for share in shares}):
            here = [share for share in shares if share.project == project]
            turn_ids = [turn_id for share in here if not share.is_whole for turn_id in share.turn_ids]
            thread_ids = [share.thread_id for share in here if share.is_whole]
            await self._store.erase_threads(self._auditor_in(project), thread_ids, progress)
            await self._store.erase_turns(project, turn_ids, progress)

    async def _subjects(self, shares: list[Share]) -> set[Subject]:
        if (user := self._selection.user) is not None:
            projects = {share.project for share in shares} or [self._selection.project or ""]
            subject = await self._store.subject(None, user)
            return {subject._replace(project=project) for project in projects}
        [share] = shares
        owners = await self._store.owners([share.thread_id])
        return {subject for each in share.turn_ids if each in owners for subject in owners[each].subjects}

    def _target(self, shares: list[Share]) -> str:
        if self._selection.user is not None:
            return "a user's data"
        return self._selection.response or shares[0].thread_id

    def _project_of(self, shares: list[Share]) -> str | None:
        projects = {share.project for share in shares}
        return projects.pop() if len(projects) == 1 else self._selection.project

    async def _log(
        self, erasure: Erasure, project: str | None, target: str, users: Iterable[Subject], attempt: str | None
    ) -> int | None:
        entry = Access(0, self._auditor.key_id, "erase", project, target, erasure.turns, erasure.threads)
        return await self._store.log_erasure(entry, users, attempt)

    def _auditor_in(self, project: str) -> Caller:
        return structs.replace(self._auditor, project=project)


def _counted(shares: list[Share]) -> Erasure:
    return Erasure(
        turns=sum(len(share.turn_ids) for share in shares),
        threads=len(shares),
        dry_run=False,
        other_turns=sum(len(share.other_ids) for share in shares),
        remaining_threads=sorted(share.thread_id for share in shares if _keeps_something(share)),
    )


def _keeps_something(share: Share) -> bool:
    return bool(share.other_ids) or keeps_metadata(share)


def _newest_second(share: Share) -> int:
    return milliseconds_of(max(share.turn_ids, default=share.thread_id)) // 1000
