"""The clients' own record of each turn, and the history that follows from it. It uses none of the gateway's code."""

import json
from dataclasses import dataclass, field
from typing import Self

from tests.support.gateway import SARVAM_KEY
from tests.support.talk import line_of

MARK = r"zq[0-9a-f]{12}"


@dataclass(eq=False)
class Turn:
    mark: str
    """A word that is in this turn's question and answer, and nowhere else."""
    parent: Self | None = None
    calls_function: bool = False
    id: str | None = None
    acknowledged: dict | None = None
    """The completed response, as the client got it."""
    erased: bool = False
    is_heard: bool = False
    """Sarvam has been asked for it, and so paid."""
    timing: dict = field(default_factory=dict)
    """How Sarvam is to delay its reply."""
    key: str = SARVAM_KEY

    @property
    def answer(self):
        return f"On {self.mark}: नमस्ते, here is the whole answer, {self.mark}."

    @property
    def call_id(self):
        return f"call_{self.mark[2:]}"

    @property
    def arguments(self):
        return json.dumps({"city": self.mark})

    def input(self):
        question = {"type": "message", "role": "user", "content": f"Tell me of {self.mark}"}
        if self.parent and self.parent.calls_function and not self.parent.erased:
            return [{"type": "function_call_output", "call_id": self.parent.call_id, "output": self.mark}, question]
        return [question]

    def output_line(self):
        return f"call {self.call_id}: weather({self.arguments})" if self.calls_function else f"assistant: {self.answer}"

    def history(self):
        """What Sarvam must hear for this turn now. An erased turn takes with it the other half of a function call."""
        lines, child = [line_of(item) for item in self.input()], self
        while turn := child.parent:
            if not turn.erased:
                output = [] if turn.calls_function and child.erased else [turn.output_line()]
                lines[:0] = [*map(line_of, turn.input()), *output]
            child = turn
        return lines

    def is_whole_in(self, response):
        said = [
            line_of(item) if item["type"] == "function_call" else f"assistant: {item['content'][0]['text']}"
            for item in response["output"]
        ]
        return said == [self.output_line()]
