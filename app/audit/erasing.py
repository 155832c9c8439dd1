"""Erasure by response, thread, user or project. Large ones go in short transactions, so that calls carry on."""

from collections import Counter

from msgspec import structs

from app.audit.results import Erasure, Progress, Selection
from app.errors import InvalidRequest, NotFound
from app.protocol.usage import Caller
from app.store.audit_store import AuditStore

_TURNS_AT_ONCE = 200


class ErasureRequest:
    def __init__(
        self, store: AuditStore, auditor: Caller, project: str | None, dry_run: bool, progress: Progress
    ) -> None:
        self._store, self._auditor, self._project = store, auditor, project
        self._dry_run, self._progress = dry_run, progress

    async def erase(self, selection: Selection) -> Erasure:
        match selection:
            case Selection(response=str(response_id), thread=None, user=None, whole_project=False):
                return await self._response(response_id)
            case Selection(response=None, thread=str(any_id), user=None, whole_project=False):
                return await self._thread(any_id)
            case Selection(response=None, thread=None, user=str(user), whole_project=False):
                return await self._user(user)
            case Selection(response=None, thread=None, user=None, project=str(project), whole_project=True):
                return await self._whole_project(project)
        raise InvalidRequest("Name one response, thread or user to erase, or a project with `whole_project`.")

    async def _response(self, response_id: str) -> Erasure:
        turn = await self._store.turn(self._project, response_id)
        if not turn:
            raise NotFound("No stored response has that id.")
        if turn.status == "erased":
            return Erasure(0, 0, self._dry_run)
        if not self._dry_run:
            await self._store.erase_turns(self._auditor_in(turn.project), turn.id, [turn.id])
        return Erasure(1, 1, self._dry_run)

    async def _thread(self, any_id: str) -> Erasure:
        thread = await self._store.thread(self._project, any_id)
        if not thread:
            raise NotFound("No stored thread has that id.")
        live_turns = await self._store.live_turns_by_thread([thread.id])
        if not self._dry_run:
            await self._store.erase_thread(self._auditor_in(thread.project), thread.id)
        return Erasure(live_turns.total(), 0 if thread.erased else 1, self._dry_run)

    async def _user(self, user: str) -> Erasure:
        """Erases only the turns that name the user: others may have branched from the same thread."""
        found = await self._store.turns_of_user(self._project, user)
        own = Counter(thread_id for _, thread_id, _ in found)
        others = await self._store.live_turns_by_thread(list(own)) - own
        remaining = sorted(thread_id for thread_id in own if others[thread_id] or thread_id.startswith("conv_"))
        if not self._dry_run:
            for project in sorted({project for project, _, _ in found}):
                turn_ids = sorted(turn_id for owner, _, turn_id in found if owner == project)
                for start in range(0, len(turn_ids), _TURNS_AT_ONCE):
                    batch = turn_ids[start : start + _TURNS_AT_ONCE]
                    self._progress(await self._store.erase_turns(self._auditor_in(project), "a user's turns", batch))
        return Erasure(len(found), len(own), self._dry_run, others.total(), remaining)

    async def _whole_project(self, project: str) -> Erasure:
        counts = await self._store.count_live(project)
        if not self._dry_run:
            await self._store.erase_project(self._auditor_in(project), self._progress)
        return Erasure(*counts, self._dry_run)

    def _auditor_in(self, project: str) -> Caller:
        return structs.replace(self._auditor, project=project)
