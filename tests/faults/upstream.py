"""The model behind the simulator. It gives each turn its own answer, and notes every history that is wrong."""

import re
from dataclasses import replace

from app.simulator import Reply, ToolCall
from tests.faults.turns import MARK
from tests.support.talk import line_of

PACE = 0.004


class Upstream:
    def __init__(self, simulator):
        self.wrong_histories = []
        self.histories = 0
        self.spoil = None
        """While set, it gives the changes to make to each reply."""
        self._expected = {}
        simulator.default = self._reply

    def expect(self, turn):
        self._expected[turn.mark] = turn, turn.history()

    def _reply(self, call):
        items = call.body["input"] if call.route == "responses" else call.body["messages"]
        heard = [line_of({"type": "message"} | item) for item in items]
        turn, history = self._expected[re.search(MARK, heard[-1])[0]]
        self.histories += 1
        turn.is_heard = True
        if heard != history:
            self.wrong_histories.append(f"{turn.mark}: sent {heard}, not {history}")
        if turn.calls_function:
            reply = Reply(calls=[ToolCall("weather", turn.arguments, turn.call_id)], pace=PACE)
        else:
            reply = Reply(turn.answer, pace=PACE)
        return replace(reply, **(spoil() if (spoil := self.spoil) else turn.timing))
