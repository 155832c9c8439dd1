"""The loop inside one response: ask the model, run the tools that are ours, and ask again until it answers."""

import asyncio
import time
from dataclasses import dataclass

from app.errors import ContextOverflow, TooLarge
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json
from app.protocol.items import AnyRun, ApprovalRequest, FunctionCall, Message
from app.protocol.response import Response
from app.protocol.usage import Usage
from app.responses.assembler import Assembler
from app.responses.journal import Journal
from app.responses.output import Output
from app.responses.prompt import Prompt
from app.responses.stream import Stream
from app.responses.tool_runner import ToolRunner
from app.upstream.answer import Answer
from app.upstream.call import Call
from app.upstream.client import Upstream, broke_off
from app.upstream.replies import REPLY, STREAM_EVENT


@dataclass(slots=True)
class Rounds:
    upstream: Upstream
    response: Response
    prompt: Prompt
    output: Output
    journal: Journal
    stream: Stream | None
    adjustments: Adjustments
    affinity: str
    has_run_tools: bool = False

    async def run(self, runner: ToolRunner) -> None:
        """Leaves the response completed or incomplete, or raises."""
        response, outcome = self.response, self.response.outcome
        self.output.item_for_call = runner.item_for
        if self.output.unfinished_runs:  # calls that the request approved
            await self._run_tools(runner)
        while True:
            first_new = len(response.output)
            outcome.incomplete_reason = await self._ask_until_it_fits(runner.next_round())
            said = response.output[first_new:]
            if outcome.incomplete_reason or not self.output.unfinished_runs:
                break
            if runner.is_last_round:  # it called a tool although none was on offer
                outcome.incomplete_reason = None if any(type(item) is Message for item in said) else "max_tool_calls"
                break
            is_clients_turn = any(isinstance(item, FunctionCall | ApprovalRequest) for item in said)
            await self._run_tools(runner, then_ask_again=not is_clients_turn)
            if is_clients_turn:
                break
            if (room := self.prompt.room_after(self._usage().output_tokens)) is not None and room <= 0:
                outcome.incomplete_reason = "max_output_tokens"
                break
        if outcome.incomplete_reason:
            response.status = "incomplete"
        else:
            response.status, outcome.completed_at = "completed", int(time.time())

    async def _run_tools(self, runner: ToolRunner, *, then_ask_again: bool = True) -> None:
        runs = self.output.unfinished_runs
        for run in runs:
            run.started = True
        await self.journal.checkpoint()  # so that no side effect goes unrecorded
        self.has_run_tools = True
        for run in runs:
            self.output.start_run(run)
        await self._flush()

        async def complete(run: AnyRun) -> None:
            await runner.run(run)
            self.output.finish_run(run)
            await self._flush()

        async with asyncio.TaskGroup() as group:
            for run in runs:
                group.create_task(complete(run))
        if then_ask_again:
            runs[-1].closes_round = True
            await self.journal.checkpoint()
            self.prompt.lay_out(await self.journal.earlier_turns(), self.response.output)

    async def _ask_until_it_fits(self, tool_fields: Json) -> str | None:
        said_before = len(self.response.output)
        while True:
            self.response.outcome.cut = self.prompt.cut
            try:
                return await self._ask(self.prompt.body(tool_fields, self._usage().output_tokens))
            except (ContextOverflow, TooLarge):
                if len(self.response.output) > said_before or not self.prompt.shorten():
                    raise

    async def _ask(self, body: Json) -> str | None:
        """One call to Sarvam. Gives the reason if its answer is incomplete."""
        options, outcome = self.response.options, self.response.outcome
        call = Call("responses", self.prompt.model, options.model, body, self.adjustments, self.affinity, options.store)
        call.output_seen, call.items_cut = len(self.response.output), self.prompt.items_cut
        self.journal.calls.append(call)
        assembler = Assembler(self.output, withhold_reasoning=self.prompt.thinking.withheld)
        try:
            async with self.upstream.send(call) as answer:
                if self.stream:
                    await self._relay(answer, assembler, self.stream)
                else:
                    assembler.conclude(await answer.whole(REPLY))
        finally:
            assembler.close()

        if (reply := assembler.reply) is None:
            raise broke_off()
        call.usage = reply.usage.counted() if reply.usage else Usage()
        outcome.usage, outcome.context_tokens = self._usage(), call.usage.input_tokens + call.usage.output_tokens
        if fault := assembler.fault():
            raise fault.as_error()
        if reply.status != "incomplete":
            return None
        reason = reply.incomplete_details and reply.incomplete_details.reason
        return "content_filter" if reason == "content_filter" else "max_output_tokens"

    async def _relay(self, answer: Answer, assembler: Assembler, stream: Stream) -> None:
        if not self.journal.has_checkpoint:
            await self.journal.checkpoint()  # before the client learns the id
        await stream.flush()
        async for batch in answer.events(STREAM_EVENT):
            for event in batch:
                assembler.hear(event)
                if assembler.reply:
                    return
            await stream.flush()

    async def _flush(self) -> None:
        if self.stream:
            await self.stream.flush()

    def _usage(self) -> Usage:
        return sum((call.usage for call in self.journal.calls), Usage())
