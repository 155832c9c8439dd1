"""The calls to Sarvam behind one completion: one for each choice, and more for a cap or an answer that did not fit."""

import re
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from app.chat.plan import Plan
from app.errors import ApiError, UpstreamError
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json
from app.protocol.usage import Usage
from app.upstream.answer import Answer
from app.upstream.call import Call
from app.upstream.client import Upstream, broke_off
from app.upstream.faults import NO_RETRY, Fault
from app.upstream.replies import CHAT_REPLY, ChatChoice, ChatMessage, ChatReply

if TYPE_CHECKING:
    from app.chat.grammar import Grammar

T = TypeVar("T")

GRAMMAR_ATTEMPTS = 3
_CORRECTION = "That reply does not match the required grammar. Reply again, with nothing but text that matches it."


class ChoiceCalls:
    def __init__(self, upstream: Upstream, plan: Plan, affinity: str | None, adjustments: Adjustments) -> None:
        self.calls: list[Call] = []
        self._upstream, self._plan, self._affinity, self._adjustments = upstream, plan, affinity, adjustments
        self._repeats: list[Call] = []

    def usage(self) -> Usage:
        """What the client is told. As on Fireworks, several choices count their shared prompt once."""
        total = sum((call.usage for call in self.calls), Usage())
        return sum((Usage(-call.usage.input_tokens, -call.usage.cached_tokens) for call in self._repeats), total)

    async def whole(self, index: int) -> ChatChoice:
        if self._plan.grammar:
            return await self._conforming(index, self._plan.grammar)
        return await self._ask(index, [], _read_whole)

    async def stream(self, index: int, hear: Callable[[Iterable[ChatChoice]], Awaitable[None]]) -> None:
        async def relay(call: Call, answer: Answer) -> None:
            async for batch in answer.events(CHAT_REPLY):
                await hear(choice for reply in batch for choice in _choices(call, reply))

        await self._ask(index, [], relay)

    async def _conforming(self, index: int, grammar: "Grammar") -> ChatChoice:
        follow_up: list[Json] = []
        for _ in range(GRAMMAR_ATTEMPTS):
            choice = await self._ask(index, follow_up, _read_whole)
            message = choice.message = choice.message or ChatMessage()
            answer, was_cut = message.content or message.refusal or "", choice.finish_reason == "length"
            message.content, message.refusal = await grammar.check(answer, was_cut=was_cut), None
            if message.content is not None or message.tool_calls:
                return choice
            if was_cut:  # another attempt would meet the same cap
                break
            follow_up = [
                {"role": "assistant", "content": answer or "(nothing)"},
                {"role": "user", "content": _CORRECTION},
            ]
        raise UpstreamError(
            "The model's answer did not match the grammar. Sarvam cannot enforce a "
            "grammar; a JSON schema, a clearer prompt or a larger `max_tokens` may help.",
            param=self._plan.sent_as.get("response_format", "response_format"),
            code="grammar_mismatch",
            headers=NO_RETRY,
        )

    async def _ask(self, index: int, follow_up: list[Json], read: Callable[[Call, Answer], Awaitable[T]]) -> T:
        plan = self._plan
        while True:
            body: Json = plan.body | {"max_tokens": plan.budget.cap}
            if follow_up:
                body["messages"] = body["messages"] + follow_up
            if index and "seed" in body:  # or a model that obeyed the seed would give n equal choices
                body["seed"] ^= index
            call = Call("chat", plan.model, plan.request.model, body, self._adjustments, self._affinity)
            self.calls.append(call)
            if index and not follow_up:
                self._repeats.append(call)
            try:
                async with self._upstream.send(call) as answer:
                    plan.budget.report()
                    return await read(call, answer)
            except ApiError as refusal:
                if call.http_status == 200 or not plan.budget.lower(body["max_tokens"], refusal):
                    if refusal.param:
                        refusal.param = plan.sent_as.get(re.split(r"[.\[]", refusal.param)[0], refusal.param)
                    raise


async def _read_whole(call: Call, answer: Answer) -> ChatChoice:
    if not (choices := _choices(call, await answer.whole(CHAT_REPLY))):
        raise broke_off()
    return choices[0]


def _choices(call: Call, reply: ChatReply) -> list[ChatChoice]:
    if reply.usage:
        call.usage = reply.usage.counted()
    if reply.error:
        raise Fault.in_reply(reply.error).as_error()
    return reply.choices or []
