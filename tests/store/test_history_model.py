"""Random conversations, checked against a plain model of what the history must be."""

from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, rule, run_state_machine_as_test

from app.fitting.pairing import UNANSWERED
from app.simulator import Reply, ToolCall
from tests.support.talk import MODEL, WEATHER, heard, output_for, sse_data

MAX_RESTARTS = 2
words = st.text(st.characters(codec="utf-8"), max_size=8).map(lambda text: f"<{text}>")


@dataclass
class Turn:
    response: dict
    parent: Turn | None
    question: str | None  # None when the turn answers its parent's calls instead
    answer: str
    calls: list[str]
    erased: bool = False


def expected_history(parent, question):
    """The lines that Sarvam must get for a new turn: a question, or outputs for the parent's calls."""
    line = [Turn({}, parent, question, "", [])]
    while line[0].parent:
        line.insert(0, line[0].parent)
    lines = []
    for turn, child in zip(line, [*line[1:], None], strict=True):
        if turn.erased:
            continue
        if turn.question:
            lines.append(f"user: {turn.question}")
        if child:
            lines.append(f"assistant: {turn.answer}")
            if not child.erased:
                lines += [f"call {call}: weather({{}})" for call in turn.calls]
                lines += [f"output {call}: {UNANSWERED if child.question else 'done'}" for call in turn.calls]
    return lines


@pytest.mark.on_both_databases
def test_the_upstream_always_gets_the_right_history(own_gateway, sarvam):
    gateway = own_gateway()
    http, restarts, longest = gateway.http(), [], []

    class Conversations(RuleBasedStateMachine):
        turns = Bundle("turns")
        answers = st.tuples(words, st.sampled_from([[], ["a"], ["a", "b"]]), st.booleans())

        def create(self, parent, question, answer):
            text, calls, stream = answer
            sarvam.reset()
            sarvam.script(Reply(text, calls=[ToolCall("weather", call_id=call) for call in calls]))
            body = {
                "model": MODEL,
                "input": question or [output_for(call, "done") for call in parent.calls],
                "previous_response_id": parent and parent.response["id"],
                "tools": [WEATHER],
                "stream": stream,
            }
            reply = http.post("/responses", json=body)
            if parent and parent.erased:
                assert (reply.status_code, sarvam.calls) == (404, [])
                return parent
            assert heard(sarvam) == expected_history(parent, question)
            longest.append(len(heard(sarvam)))
            return Turn(sse_data(reply.text)[-1]["response"] if stream else reply.json(), parent, question, text, calls)

        @rule(target=turns, question=words, answer=answers)
        def begin(self, question, answer):
            return self.create(None, question, answer)

        @rule(target=turns, parent=turns, question=words, answer=answers)
        def branch(self, parent, question, answer):
            return self.create(parent, question, answer)

        @rule(target=turns, parent=turns, question=words, answer=answers)
        def answer_calls(self, parent, question, answer):
            return self.create(parent, None if parent.calls else question, answer)

        @rule(turn=turns, ancestor=st.booleans())
        def delete(self, turn, ancestor):
            turn = turn.parent if ancestor and turn.parent else turn
            assert http.delete(f"/responses/{turn.response['id']}").status_code == (404 if turn.erased else 200)
            turn.erased = True

        @rule(turn=turns)
        def retrieve(self, turn):
            reply = http.get(f"/responses/{turn.response['id']}")
            assert reply.status_code == 404 if turn.erased else reply.json() == turn.response

        @rule(turn=turns, question=words, answer=answers)
        def restart_and_continue(self, turn, question, answer):
            if len(restarts) < MAX_RESTARTS and turn.parent and turn.parent.parent:  # each takes a second
                restarts.append(turn)
                gateway.kill()
                gateway.start()
            self.create(turn, question, answer)

    run_state_machine_as_test(Conversations, settings=settings(max_examples=15, stateful_step_count=40))
    assert restarts
    assert max(longest) > 10
