"""Background responses: the same generation, in a task of its own, with its events going to the store."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from msgspec import structs

from app.encoders.responses import ResponsesEncoder
from app.encoders.stream import EventStream, Write
from app.errors import HUNG_UP, NotFound, Overloaded, StoreError
from app.protocol.events import Ended, Started
from app.protocol.response import Response
from app.protocol.sse import DONE, escape_separators
from app.protocol.status import RUNNING
from app.responses.generation import Generation
from app.store.store import Store

POLL_SECONDS = 0.1
CANCEL_WAIT_SECONDS = 3


class Jobs:
    """The jobs of this worker. Other workers reach them only through the database."""

    def __init__(self, store: Store, max_jobs: int) -> None:
        self._store, self._max_jobs = store, max_jobs
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._has_jobs = asyncio.Event()

    @contextlib.asynccontextmanager
    async def running(self, drain_seconds: float) -> AsyncIterator[None]:
        watcher = asyncio.create_task(self._stop_unwanted())
        try:
            yield
            if self._tasks:
                await asyncio.wait(self._tasks.values(), timeout=drain_seconds)
        finally:
            for task in (tasks := [watcher, *self._tasks.values()]):
                task.cancel()
            await asyncio.wait(tasks, timeout=CANCEL_WAIT_SECONDS)

    async def start(self, generation: Generation) -> Response:
        """Returns once the job is on record."""
        if len(self._tasks) >= self._max_jobs:
            raise Overloaded
        await generation.journal.checkpoint()
        response = generation.response
        self._tasks[response.id] = asyncio.create_task(self._run(generation))
        self._has_jobs.set()
        return structs.replace(response, status="queued", output=[])

    async def cancel(self, project: str, response: Response) -> Response:
        """Asks whichever worker has the job to stop it, and waits a little for that."""
        await self._store.request_cancel(project, response.id)
        for _ in range(round(CANCEL_WAIT_SECONDS / POLL_SECONDS)):
            if (response := await self._load(project, response.id)).status not in RUNNING:
                break
            await asyncio.sleep(POLL_SECONDS)
        return response

    async def follow(self, project: str, response_id: str, first_number: int, write: Write) -> None:
        """Streams the job's events from `first_number` on, whichever worker has it."""
        while True:
            batch = await self._store.events(project, response_id, first_number)
            if batch.frames:
                first_number = batch.next_number
                await write(batch.frames)
            elif batch.is_running:
                await asyncio.sleep(POLL_SECONDS)
            else:
                break
        # The last event is made from the stored response, so it agrees with that even if the worker died.
        response, encoder = await self._load(project, response_id), ResponsesEncoder(batch.next_number)
        if batch.next_number == 0:
            frames = encoder.encode(
                [Started(structs.replace(response, status="in_progress", output=[])), Ended(response)]
            )
        else:
            frames = encoder.encode([Ended(response)]) if first_number <= batch.next_number else DONE
        await write(escape_separators(frames))

    async def _load(self, project: str, response_id: str) -> Response:
        if response := await self._store.response(project, response_id):
            return response
        raise NotFound("Response not found", code="response_not_found")

    async def _run(self, generation: Generation) -> None:
        keep_alive_seconds = generation.backend.settings.keep_alive_seconds
        try:
            with EventStream(ResponsesEncoder(), generation.journal.log_events, keep_alive_seconds) as send:
                await generation.run(send)
        finally:
            del self._tasks[generation.response.id]

    async def _stop_unwanted(self) -> None:
        """Stops the jobs that have been cancelled or deleted."""
        while await self._has_jobs.wait():
            await asyncio.sleep(POLL_SECONDS * 2)
            if not (ids := list(self._tasks)):
                self._has_jobs.clear()
                continue
            with contextlib.suppress(StoreError):
                self._stop(set(ids) - await self._store.still_wanted(ids))

    def _stop(self, response_ids: set[str]) -> None:
        """A method of its own: a variable of the watcher would keep the last task, and so its text, in memory."""
        for response_id in response_ids:
            if (task := self._tasks.get(response_id)) and not task.cancelling():
                task.cancel(HUNG_UP)
