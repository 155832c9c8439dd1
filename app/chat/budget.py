"""Chooses `max_tokens`: enough that thinking cannot eat the answer, and no more than the window holds."""

import re

from app.chat.request import ChatRequest
from app.errors import ApiError, ContextOverflow
from app.fitting.effort import Thinking, with_thinking_allowance
from app.protocol.adjustments import Adjustments
from app.upstream.catalog import Model

FIREWORKS_DEFAULT = 2048
MAX_CUTS = 5

_COUNTS = re.compile(r"prompt_tokens \((\d+)\).*?window of (\d+)")
_CEILING = re.compile(r"maximum output length of (\d+)")


class OutputBudget:
    def __init__(
        self,
        request: ChatRequest,
        model: Model,
        thinking: Thinking,
        extra_tokens: int,
        adjustments: Adjustments,
    ) -> None:
        self._asked = request.max_tokens or request.max_completion_tokens
        self._param = "max_completion_tokens" if request.max_completion_tokens else "max_tokens"
        self._adjustments = adjustments.lenient()
        self._cuts = 0
        answer = self._asked or FIREWORKS_DEFAULT
        self._least = answer if request.context_length_exceeded_behavior == "error" else 1

        self.cap = answer + extra_tokens
        if thinking.withheld or (thinking.active and not self._asked):
            self.cap = with_thinking_allowance(self.cap, model)
        if model.context:
            if self._least >= model.context:
                problem = f"The prompt is too long for this `{self._param}`: the window is {model.context:,} tokens."
                raise ContextOverflow(problem, param=self._param)
            self.cap = min(self.cap, model.context - 1)  # Sarvam counts the prompt, and `lower` does the rest

    def lower(self, refused_cap: int, refusal: ApiError) -> bool:
        """Whether Sarvam refused the call for its cap, and there is now a smaller one worth trying."""
        if counts := _COUNTS.search(refusal.message):
            room = int(counts[2]) - int(counts[1])
        elif ceiling := _CEILING.search(refusal.message):
            room = int(ceiling[1])
        elif isinstance(refusal, ContextOverflow):
            room = self.cap // 4
        else:
            return False
        if refused_cap > self.cap:  # another choice of the same request has lowered it already
            return True
        if room < 1 or self.cap <= self._least or self._cuts == MAX_CUTS:
            return False
        self._cuts += 1
        self.cap = max(room if room < self.cap else self.cap // 4, self._least)
        return True

    def report(self) -> None:
        """Once Sarvam has accepted the cap."""
        if self._cuts or (self._asked and self.cap != self._asked):
            self._adjustments.field(self._param, str(self.cap))
