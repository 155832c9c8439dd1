"""One chat completion: runs its choices, and reports them whole or as they grow."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from app.chat.choice_calls import ChoiceCalls
from app.chat.plan import Plan
from app.chat.prefill import PrefillRemover
from app.chat.recording import Recording, answer_items, as_stored
from app.journal import Journal
from app.protocol.chat import ChatEvent, Choice, ChoiceDelta, ChoiceEnded, SendChat, Totals
from app.protocol.codec import Json
from app.protocol.ids import ItemIds, new_id
from app.protocol.request import Options
from app.protocol.response import Chain, Response
from app.protocol.usage import Usage
from app.store.store import Store
from app.upstream.call import SAMPLING
from app.upstream.estimates import estimate_prompt
from app.upstream.meter import Meter
from app.upstream.routing import Routing

CHOICES_AT_ONCE = 8
RECORDING_WAIT_SECONDS = 1

_SHOWN_OPTIONS = SAMPLING | {"max_tokens"}


class Completion:
    """Given a `recording`, it is stored as one turn."""

    def __init__(self, routing: Routing[Plan], meter: Meter, store: Store, recording: Recording | None) -> None:
        self._routing, self.meter, self._recording, request = routing, meter, recording, routing.fitted.request
        self.choices = [Choice() for _ in range(request.n)]
        options = Options(request.model, store=recording is not None, stream=request.stream, user=request.user)
        options.instructions = recording.instructions if recording else None
        chain, new_input = (recording.chain, recording.new_input) if recording else (None, [])
        reply_id = new_id("chatcmpl-", after=chain.head_id if chain else None)
        self.response = response = Response(reply_id, int(time.time()), options)
        routing.report_to(response.outcome)
        self.prefill = ""
        """The start of the answer, which the client wrote and so must not get again."""
        self._ids = ItemIds(response.id)
        self._journal = Journal(store, meter, response, chain or Chain(reply_id, []), as_stored(new_input, self._ids))
        self._started_at = time.perf_counter()
        self._first_token_at: float | None = None
        self._counted_again = Usage()

    async def run(self, send: SendChat | None) -> Totals:
        """Fills in `choices`, and streams them through `send`. Cancelling this stops Sarvam."""
        try:
            await run_together([partial(self._run_choice, index, send) for index in range(len(self.choices))])
        except BaseException as cause:
            # A retry has the same history, so it will follow this turn.
            self._journal.commit_later(
                self._with_output().stopped_by(cause), self._recording.digests.whole if self._recording else None
            )
            raise
        was_cut = any(choice.finish_reason == "length" for choice in self.choices)
        ended = self._with_output().finished("max_output_tokens" if was_cut else None)
        if saving := self._journal.commit_later(ended, self._history_digest()):
            # The client's next call must find this turn, on any worker. An outage does not hold the answer back.
            await asyncio.wait([saving], timeout=RECORDING_WAIT_SECONDS)
        return self._totals()

    @property
    def plan(self) -> Plan:
        return self._routing.fitted

    @property
    def model_shown(self) -> str:
        return self.response.model

    def estimate_input_tokens(self) -> int:
        return math.ceil(estimate_prompt(self.plan.body))

    def sampling_options(self) -> Json:
        """As Sarvam last accepted them."""
        return {name: value for name, value in self.meter.calls[-1].body.items() if name in _SHOWN_OPTIONS}

    async def _run_choice(self, index: int, send: SendChat | None) -> None:
        choice, calls = self.choices[index], ChoiceCalls(self._routing, self.meter, index)
        is_kept = send is None or self.response.options.store
        remover = PrefillRemover(self.prefill) if self.prefill else None

        async def pass_on(deltas: Sequence[ChoiceDelta]) -> None:
            if deltas and not self._first_token_at:
                self._first_token_at = time.perf_counter()
            if remover:
                for delta in deltas:
                    delta.text = remover.feed(delta.text)
            if renamed := self.plan.renamed_tools:
                renamed.restore([piece for delta in deltas for piece in delta.calls])
            if is_kept:
                choice.deltas += deltas
            if send:
                await send(deltas)

        finish_reason = await calls.run(pass_on)
        if remover and (held := remover.release()):
            await pass_on([ChoiceDelta(index, held)])
        choice.finish_reason = finish_reason
        if index:  # as on Fireworks, several choices count their shared prompt once
            self._counted_again += calls.prompt_usage
        if send:
            is_last = all(each.finish_reason for each in self.choices)
            ending: list[ChatEvent] = [ChoiceEnded(index, finish_reason, self._totals() if is_last else None)]
            await send(ending)

    def _totals(self) -> Totals:
        now, again = time.perf_counter(), self._counted_again
        usage = self.meter.usage + Usage(-again.input_tokens, -again.cached_tokens)
        return Totals(usage, (self._first_token_at or now) - self._started_at, now - self._started_at)

    def _history_digest(self) -> bytes | None:
        if self._recording is None:
            return None
        return self._recording.digests.with_answer(answer_items(self.choices[0], self.prefill))

    def _with_output(self) -> Response:
        if self.response.options.store:
            answers = [item for choice in self.choices if choice.deltas for item in answer_items(choice, self.prefill)]
            self.response.output = as_stored(answers, self._ids)
            self.response.outcome.usage = self.meter.usage
        return self.response


async def run_together(jobs: Sequence[Callable[[], Awaitable[None]]]) -> None:
    """Sarvam gives one choice a call, so several choices are several jobs. The first failure stops the rest."""
    if len(jobs) == 1:
        return await jobs[0]()
    slots = asyncio.Semaphore(CHOICES_AT_ONCE)

    async def run_in_turn(job: Callable[[], Awaitable[None]]) -> None:
        async with slots:
            await job()

    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(run_in_turn(job))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
