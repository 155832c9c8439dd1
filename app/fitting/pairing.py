"""Lays a chain out as one list in which every function call is followed by its output, as model servers require.

Only messages, reasoning, function calls and outputs come out: a tool that the gateway ran is a call like any other.
"""

from dataclasses import dataclass, field

from msgspec import structs

from app.fitting.repair import SUMMARY_ID, is_system, newest_turn
from app.protocol.adjustments import Adjustments
from app.protocol.codec import invalid
from app.protocol.items import (
    Approval,
    ApprovalRequest,
    Compaction,
    FunctionCall,
    FunctionOutput,
    Item,
    Message,
    ModelCall,
    Part,
    Reasoning,
    Text,
    ToolRun,
)
from app.protocol.response import Turn

UNANSWERED = "No output was provided for this call."
FAILED = "The call failed:"
INTERRUPTED = "The call was interrupted. It may or may not have taken effect."
DECLINED = "The user declined this call."
SUMMARY_HEADING = "The earlier part of this conversation was replaced by this summary. Go on from it.\n\n"


@dataclass(slots=True)
class _Round:
    """What the model said from its first call on, and the outputs that came back."""

    said: list[Item] = field(default_factory=list)
    waiting: dict[str, list[FunctionCall]] = field(default_factory=dict)
    outputs: list[FunctionOutput] = field(default_factory=list)
    cut_off: bool = False
    """The next turn was erased. It probably held the outputs, so a call without one is dropped, not filled in."""

    def answer(self, output: FunctionOutput) -> FunctionCall | None:
        """Gives the waiting call that the output answers, if there is one."""
        waiting = self.waiting.get(output.call_id, [])
        if output.call_item_id:
            place = next((place for place, call in enumerate(waiting) if call.id == output.call_item_id), None)
        else:
            place = 0 if waiting and not self.cut_off else None
        if place is None:
            return None
        self.outputs.append(output)
        return waiting.pop(place)

    def add_answered(self, call: ModelCall, output: str | list[Part]) -> None:
        call_id = call.call_id or call.id
        self.said.append(FunctionCall(id=call.id, call_id=call_id, name=call.function, arguments=call.arguments))
        self.outputs.append(FunctionOutput(call_id, output))

    def items(self, adjustments: Adjustments) -> list[Item]:
        unanswered = [call for calls in self.waiting.values() for call in calls]
        if not unanswered:
            return [*self.said, *self.outputs]
        if self.cut_off:
            dropped = {call.id for call in unanswered}
            return [*(item for item in self.said if item.id not in dropped), *self.outputs]
        adjustments.history("unanswered-call")
        return [*self.said, *self.outputs, *(FunctionOutput(call.call_id, UNANSWERED) for call in unanswered)]


class Layout:
    def __init__(self) -> None:
        self.has_restarted = False
        """Whether a summary has taken the place of everything before it, in this layout and in any earlier one."""
        self._clear()

    def _clear(self) -> None:
        self._entries: list[Item | _Round] = []
        self._latest_round_of: dict[str, _Round] = {}  # some models reuse call ids, so only the latest counts
        self._approval_requests: dict[str, ApprovalRequest] = {}
        self._has_gap = self._has_orphan = self._has_lost_summary = False

    @property
    def open_ids(self) -> set[str]:
        """The ids of the calls and approval requests that can still be answered."""
        calls = (call_id for call_id, asked_in in self._latest_round_of.items() if asked_in.waiting[call_id])
        return {*calls, *self._approval_requests}

    @property
    def open_approval_requests(self) -> list[ApprovalRequest]:
        return list(self._approval_requests.values())

    def add_turns(self, turns: list[Turn]) -> None:
        for turn in turns:
            if turn.status == "erased":
                self._skip_erased_turn()
            else:
                self._has_lost_summary |= any(type(item) is Compaction and not item.text for item in turn.input)
                self._add(turn.input)
                self._add(turn.lasting_output)

    def add_new(self, items: list[Item], param: str, *, is_whole_history: bool = False) -> list[Item]:
        """Gives the items as they are to be stored: each output names the call that it answers."""
        linked, answered = items[:], self._add(items)
        orphans = []
        for index, item in enumerate(items):
            if index in answered:
                assert type(item) is FunctionOutput
                linked[index] = structs.replace(item, call_item_id=answered[index].id)
            elif type(item) is FunctionOutput:
                orphans.append((index, item.call_id))
        if orphans:
            self._has_orphan = True
            start = max(newest_turn(items).start, _start_after_cut(items) if is_whole_history else 0)
            for index, call_id in orphans:
                if index >= start:
                    which = f"with the id {call_id!r} " if call_id else ""
                    raise invalid(param, f"no function call {which}is waiting for an output")
        return linked

    def items(self, adjustments: Adjustments) -> list[Item]:
        if self._has_gap:
            adjustments.history("erased-turn")
        if self._has_lost_summary:
            adjustments.history("erased-summary")
        if self._has_orphan:
            adjustments.history("orphan-output")
        history: list[Item] = []
        for entry in self._entries:
            if isinstance(entry, _Round):
                history += entry.items(adjustments)
            else:
                history.append(entry)
        return history

    def _add(self, items: list[Item]) -> dict[int, FunctionCall]:
        """Gives the calls that were answered, by their outputs' places. Any other output is left out."""
        answered = {}
        current: _Round | None = None
        for index, item in enumerate(items):
            if type(item) is Message or type(item) is Reasoning:
                # Text after calls was said alongside them, unless their results have already come.
                if current and not current.outputs and not (type(item) is Message and item.role != "assistant"):
                    current.said.append(item)
                else:
                    current = None
                    self._entries.append(item)
            elif type(item) is FunctionOutput:
                current = None
                asked_in = self._latest_round_of.get(item.call_id)
                if asked_in and (call := asked_in.answer(item)):
                    answered[index] = call
            elif type(item) is FunctionCall:
                current = current or self._new_round()
                current.said.append(item)
                current.waiting.setdefault(item.call_id, []).append(item)
                self._latest_round_of[item.call_id] = current
            elif isinstance(item, ToolRun):
                current = current or self._new_round()
                current.add_answered(item, _outcome_of(item))
                current = None if item.closes_round else current
            elif type(item) is ApprovalRequest:  # to the model it is a call only once it has been run or declined
                self._approval_requests[item.id] = item
            elif type(item) is Approval and (declined := self._declined_by(item)):
                current = current or self._new_round()
                current.add_answered(declined, f"{DECLINED} {item.reason or ''}".strip())
            elif type(item) is Compaction and item.text:
                current = None
                self._add_summary(item)
        return answered

    def _add_summary(self, summary: Compaction) -> None:
        if summary.replaces:
            self._clear()
            self.has_restarted = True
        self._entries += [item for item in summary.kept if is_system(item)]
        self._entries.append(Message("user", [Text(SUMMARY_HEADING + summary.text)], id=SUMMARY_ID))
        self._add([item for item in summary.kept if not is_system(item)])

    def _declined_by(self, approval: Approval) -> ApprovalRequest | None:
        request = self._approval_requests.pop(approval.approval_request_id, None)
        return None if approval.approve else request

    def _new_round(self) -> _Round:
        self._entries.append(new := _Round())
        return new

    def _skip_erased_turn(self) -> None:
        self._has_gap = True
        if self._entries and isinstance(last := self._entries[-1], _Round):
            last.cut_off = True


def _start_after_cut(items: list[Item]) -> int:
    """A client that keeps only its last few messages may cut between a call and its output. A question follows."""
    for index, item in enumerate(items):
        if type(item) is not FunctionOutput and not is_system(item):
            return index if type(item) is Message and item.role == "user" else 0
    return 0


def _outcome_of(run: ToolRun) -> str | list[Part]:
    if run.started and run.status != "completed":
        return INTERRUPTED
    return [Text(FAILED), *run.result] if run.failed else run.result


def may_bear_on(turns: list[Turn], open_ids: set[str]) -> bool:
    """Whether these turns may change a layout that comes before them. If not, they can be laid out on their own."""
    return bool(open_ids) and any(
        turn.status == "erased" or any(_answered_by(item) in open_ids for item in turn.input + turn.output)
        for turn in turns
    )


def _answered_by(item: Item) -> str | None:
    if type(item) is FunctionOutput:
        return item.call_id
    return item.approval_request_id if type(item) is Approval else None


def paired_history(turns: list[Turn], new_input: list[Item], param: str, adjustments: Adjustments) -> list[Item]:
    layout = Layout()
    layout.add_turns(turns)
    layout.add_new(new_input, param, is_whole_history=not turns)
    return layout.items(adjustments)
