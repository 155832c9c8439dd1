"""One response from start to finish: open its tools, run its rounds, commit, and only then acknowledge."""

import asyncio
import contextlib
from dataclasses import dataclass

from app.errors import HUNG_UP, ApiError, as_api_error
from app.observing import record_failed_response
from app.protocol.adjustments import Adjustments
from app.protocol.ids import ItemIds
from app.protocol.items import ApprovalRequest
from app.protocol.request import ResponseRequest
from app.protocol.response import Failure, Response
from app.protocol.sse import Emit
from app.responses.declared_tools import DeclaredTools
from app.responses.journal import Journal
from app.responses.output import Output
from app.responses.prompt import Prompt
from app.responses.rounds import Rounds
from app.responses.stream import Stream
from app.responses.tool_runner import ToolRunner
from app.settings import Settings
from app.store.store import Store
from app.tools.tool_services import ToolServices
from app.upstream.catalog import Catalog
from app.upstream.client import Upstream
from app.upstream.faults import NO_RETRY

STORED_ID_HEADER = "x-smriti-response-id"


@dataclass(frozen=True, slots=True)
class Backend:
    catalog: Catalog
    upstream: Upstream
    store: Store
    tool_services: ToolServices
    settings: Settings


@dataclass(slots=True)
class Generation:
    """A request that fits its model and its chain."""

    backend: Backend
    project: str
    thread_id: str
    request: ResponseRequest
    response: Response
    ids: ItemIds
    prompt: Prompt
    journal: Journal
    approved: list[ApprovalRequest]
    adjustments: Adjustments

    async def run(self, emit: Emit) -> Response:
        """A streamed response goes out through `emit`. Cancelling this stops Sarvam and stores what there is."""
        response, settings = self.response, self.backend.settings
        stream = Stream(response, emit, settings.keep_alive_seconds) if response.options.stream else None
        output = Output(response.output, self.ids, stream.events if stream else None)
        affinity = self.thread_id[-32:]
        rounds = Rounds(
            self.backend.upstream, response, self.prompt, output, self.journal, stream, self.adjustments, affinity
        )
        error = await self._generate_and_commit(rounds)
        # Once the client has the id, a failure goes in the response. Until then it is an HTTP error.
        if error and not (self.journal.has_checkpoint and (stream or response.options.background)):
            stored_id = {STORED_ID_HEADER: response.id} if self.journal.is_stored else {}
            raise error.with_headers(stored_id | (NO_RETRY if rounds.has_run_tools else {}))  # or tools would run twice
        if error:
            record_failed_response(response.id, error.status, error.code)
        if stream:
            await stream.end(response)
        return response

    def check_tools(self) -> None:
        """Refuse now whatever would fail a background response for certain. No MCP server is asked."""
        options, tool_services = self.request.options, self.backend.tool_services
        offers = DeclaredTools(tool_services, self.project, contextlib.AsyncExitStack())
        offers.gather_local(options.tools)
        if not self.request.mcp_access:
            ToolRunner(offers.by_function, options, tool_services)

    async def _generate_and_commit(self, rounds: Rounds) -> ApiError | None:
        error = None
        try:
            await self._generate(rounds)
        except (Exception, asyncio.CancelledError) as cause:
            if HUNG_UP in cause.args:
                self.response.status = "cancelled"
                self.journal.commit_later()
                raise
            error = self._mark_failed(cause)
            if error.status < 500 and not self.journal.has_checkpoint:  # a refusal: nothing happened
                self.journal.count_only()
                return error
        try:
            await self.journal.commit()
        except Exception as cause:
            error = self._mark_failed(cause)
        return error

    async def _generate(self, rounds: Rounds) -> None:
        output = rounds.output
        try:
            async with contextlib.AsyncExitStack() as resources:
                offers = DeclaredTools(self.backend.tool_services, self.project, resources)
                if self.request.options.tools:
                    await offers.gather(self.request)
                runner = ToolRunner(offers.by_function, self.request.options, self.backend.tool_services)
                self._add_opening_items(output, offers, runner)
                await rounds.run(runner)
        finally:
            for run in output.unfinished_runs:
                output.give_up(run)
            if rounds.stream:
                rounds.stream.stop_keeping_alive()
                if self.response.options.background:  # ahead of the commit, which closes the log
                    self.journal.log_events(rounds.stream.events.drain())

    def _add_opening_items(self, output: Output, offers: DeclaredTools, runner: ToolRunner) -> None:
        approved = [(runner.item_for_approved(request), request.arguments) for request in self.approved]
        self.journal.approvals_to_claim = [request.id for request in self.approved]
        for listing in offers.listings:
            output.add(listing)
        for call, arguments in approved:
            output.add(call, arguments)

    def _mark_failed(self, cause: BaseException) -> ApiError:
        error = as_api_error(cause, self.response.id)
        outcome = self.response.outcome
        self.response.status = "failed"
        outcome.error, outcome.completed_at, outcome.incomplete_reason = Failure.of(error), None, None
        return error
