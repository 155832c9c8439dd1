"""The loop inside one response: ask the model, run the tools that are ours, and ask again until it answers."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass, field

from app.errors import ApiError, ContextOverflow, TooLarge
from app.fitting.think_tags import choice_reader
from app.journal import Journal
from app.protocol.codec import Json
from app.protocol.items import AnyRun, ApprovalRequest, FunctionCall, Message
from app.protocol.response import Response
from app.responses.assembler import Assembler
from app.responses.outbox import Outbox
from app.responses.output import Output
from app.responses.over_chat import EventWriter, final_reply
from app.responses.prompt import Prompt
from app.responses.tool_runner import ToolRunner
from app.upstream.answer import Answer
from app.upstream.call import Call
from app.upstream.faults import broke_off
from app.upstream.meter import Meter
from app.upstream.replies import CHAT_REPLY, REPLY, STREAM_EVENT, Reply, StreamEvent


@dataclass(slots=True)
class Rounds:
    meter: Meter
    response: Response
    prompt: Prompt
    output: Output
    journal: Journal
    outbox: Outbox | None
    has_run_tools: bool = False
    _tool_fields: Json = field(default_factory=dict)

    async def run(self, runner: ToolRunner) -> str | None:
        """Gives the reason if the response is incomplete."""
        self.output.item_for_call = runner.item_for
        if self.output.unfinished_runs:  # calls that the request approved
            await self._run_tools(runner)
        while True:
            first_new, self._tool_fields = len(self.response.output), runner.next_round()
            if (incomplete_reason := await self._ask()) or not self.output.unfinished_runs:
                return incomplete_reason
            said = self.response.output[first_new:]
            if runner.is_last_round:  # the model called a tool although none was on offer
                return None if any(type(item) is Message for item in said) else "max_tool_calls"
            is_clients_turn = any(isinstance(item, FunctionCall | ApprovalRequest) for item in said)
            await self._run_tools(runner, then_ask_again=not is_clients_turn)
            if is_clients_turn:
                return None
            if (room := self.prompt.room_after(self.meter.usage.output_tokens)) is not None and room <= 0:
                return "max_output_tokens"

    def next_call(self) -> Call:
        response, prompt = self.response, self.prompt
        response.outcome.cut = prompt.cut
        body = prompt.body(self._tool_fields, self.meter.usage.output_tokens)
        model, options = prompt.model, response.options
        call = Call(model.route_for_responses, model, options.model, body, options.store, len(response.output))
        call.items_cut, call.stand_in = prompt.items_cut, response.outcome.stand_in is not None
        return call

    def refit(self, refused: Call, error: ApiError) -> bool:
        if isinstance(error, ContextOverflow | TooLarge):
            return self.prompt.shorten()
        if not self.meter.has_answer and (prompt := self.prompt.for_next_model(error)):
            self.prompt = prompt
            return True
        return False

    async def _ask(self) -> str | None:
        """Gives the reason if the model's answer is incomplete."""
        if (reply := await self.meter.call(self, self._read, self._read_history_again)) is None:
            raise broke_off()
        if reply.status != "incomplete":
            return None
        reason = reply.incomplete_details and reply.incomplete_details.reason
        return "content_filter" if reason == "content_filter" else "max_output_tokens"

    async def _read_history_again(self) -> None:
        """A turn may have been erased while the call waited."""
        self.prompt.lay_out(await self.journal.earlier_turns(), self.response.output or None)

    async def _read(self, answer: Answer) -> Reply | None:
        assembler = Assembler(self.output, withhold_reasoning=self.prompt.thinking.withheld)
        try:
            async with self.outbox or nullcontext():
                await self._flush()
                if self.prompt.model.route_for_responses == "chat":
                    await self._read_chat(answer, assembler)
                elif self.outbox:
                    async for batch in answer.events(STREAM_EVENT):
                        await self._handle(batch, assembler)
                else:
                    assembler.conclude(await answer.whole(REPLY))
        finally:
            assembler.close()
        if assembler.reply:
            outcome, usage = self.response.outcome, self.meter.calls[-1].usage
            outcome.usage, outcome.context_tokens = self.meter.usage, usage.input_tokens + usage.output_tokens
        return assembler.reply

    async def _read_chat(self, answer: Answer, assembler: Assembler) -> None:
        reader, writer = choice_reader(0, self.prompt.model, self.prompt.thinking.withheld), EventWriter()
        if self.outbox:
            async for batch in answer.events(CHAT_REPLY):
                deltas = [delta for chunk in batch for choice in chunk.choices or () for delta in reader.read(choice)]
                await self._handle(writer.write(deltas), assembler)
        elif choices := (await answer.whole(CHAT_REPLY)).choices:
            await self._handle(writer.write(reader.read_whole(choices[0])), assembler)
        if reader.finish_reason:
            await self._handle(writer.write(reader.close()), assembler)
            assembler.conclude(final_reply(reader.finish_reason))

    async def _handle(self, events: list[StreamEvent], assembler: Assembler) -> None:
        for event in events:
            assembler.handle(event)
        await self._flush()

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

    async def _flush(self) -> None:
        if self.outbox:
            await self.outbox.flush()
