"""A history that is built a turn at a time must be the one that is built at once."""

import copy

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from app.fitting.forms import as_responses_input
from app.fitting.history import history_of
from app.fitting.pairing import paired_history
from app.fitting.repair import repaired
from app.fitting.trimming import cut_at
from app.protocol.adjustments import Adjustments
from app.protocol.codec import encode
from app.protocol.items import (
    Approval,
    ApprovalRequest,
    FunctionCall,
    FunctionOutput,
    Image,
    McpCall,
    Message,
    Reasoning,
    Text,
)
from app.protocol.response import Turn
from app.upstream.catalog import Model

MODELS = [Model("plain"), Model("strict", system_first=True, replay_reasoning=False, media=frozenset())]
PICTURE = Image("data:image/png;base64,")
QUESTION = Message("user", [Text("and now?")])

names = st.sampled_from("ab")
inputs = st.one_of(
    st.builds(Message, st.sampled_from(["user", "system"]), st.sampled_from([[Text("hi")], [PICTURE]])),
    st.builds(FunctionOutput, names, st.sampled_from(["done", [PICTURE]])),
    st.builds(Approval, names, st.booleans()),
)
outputs = st.one_of(
    st.builds(Message, st.just("assistant"), st.sampled_from([[Text("hello")], []])),
    st.builds(Reasoning, st.just("hmm")),
    st.builds(FunctionCall, name=st.just("f"), call_id=names, arguments=st.sampled_from(["{}", "{"])),
    st.builds(McpCall, name=st.just("f"), server_label=st.just("s"), result=st.just([PICTURE])),
    st.builds(ApprovalRequest, name=st.just("f"), server_label=st.just("s"), id=names),
)
steps = st.tuples(
    st.sampled_from([1, 1, 1, 1, 2, 3]),  # how far back its parent is
    st.sampled_from([*["completed"] * 5, "failed", "erased"]),
    st.lists(inputs, max_size=2),
    st.lists(outputs, max_size=2),
)


def own_turn(items):
    return Turn("", None, "in_progress", items, [])


def notes(adjustments):
    return set(str(adjustments).split(", "))


@settings(max_examples=500)
@given(st.lists(steps, min_size=2, max_size=8), st.sampled_from(MODELS), st.integers(0, 20))
def test_a_known_prefix_changes_nothing(steps, model, cut):
    known, lines = None, [[]] * 3
    for number, (back, status, said, answered) in enumerate(steps):
        for place, item in enumerate(said + answered):
            item.id = item.id or f"{number}.{place}"
        turns = [*lines[-back], Turn(str(number), None, status, said, answered)]
        lines.append(turns)
        at_once, in_steps = Adjustments(), Adjustments()
        expected = repaired(paired_history(copy.deepcopy(turns), [QUESTION], "input", at_once), model, at_once)
        start = cut % len(expected)
        before = copy.deepcopy(turns)

        history, known, _ = history_of(turns, own_turn([QUESTION]), known, model, in_steps, is_new=True)

        assert turns == before
        assert encode(history.as_input(start)) == encode(as_responses_input(cut_at(expected, start)))
        assert notes(in_steps) == notes(at_once)


def test_an_agents_earlier_turns_are_encoded_once_for_each_model():
    def turn(number):
        said = FunctionOutput(f"call{number - 1}", "done") if number else QUESTION
        calls = [f"call{number}", "never answered"] if number == 0 else [f"call{number}"]
        return Turn(str(number), None, "completed", [said], [FunctionCall(name="f", call_id=each) for each in calls])

    def sent(count, model):
        nonlocal known
        turns = [turn(number) for number in range(count)]
        history, known, _ = history_of(turns, own_turn(turn(count).input), known, model, Adjustments(), is_new=True)
        return history.as_input(0)

    known = None
    first, second, other = sent(3, MODELS[0]), sent(4, MODELS[0]), sent(4, MODELS[1])

    assert [type(item) for item in second] == [msgspec.Raw] * 9 + [dict] * 2
    assert (second[4] is first[4], other[4] is first[4]) == (True, False)


def test_a_chain_with_a_reference_is_encoded_once_until_the_item_is_erased():
    def sent(count, referenced):
        nonlocal known
        turns = [Turn("0", None, "completed", [*copy.deepcopy(referenced), QUESTION], [], has_references=True)]
        turns += [Turn(str(number), None, "completed", [QUESTION], []) for number in range(1, count)]
        history, known, _ = history_of(turns, own_turn([QUESTION]), known, MODELS[0], Adjustments(), is_new=True)
        return history.as_input(0)

    known, secret = None, [Message("assistant", [Text("secret")])]
    first, second, after_erasure = sent(2, secret), sent(3, secret), sent(4, [])

    assert second[0] is first[0]
    assert (b"secret" in encode(second), b"secret" in encode(after_erasure)) == (True, False)
