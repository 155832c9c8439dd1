"""A chain's history as one model is sent it. Most of it is the same from turn to turn, so it is worked out once."""

from dataclasses import dataclass, field
from typing import Self

from msgspec import Raw, structs

from app.fitting.forms import as_responses_input
from app.fitting.pairing import Layout, may_bear_on
from app.fitting.repair import is_system, repaired, with_system_first
from app.fitting.trimming import kept_before
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, encode
from app.protocol.items import Item
from app.protocol.response import Chain, Turn
from app.upstream.catalog import Model


@dataclass(frozen=True, slots=True)
class History:
    """Paired and repaired items."""

    items: list[Item] = field(default_factory=list)
    encoded: list[Raw] = field(default_factory=list)
    """The JSON of as many of the first items as have been encoded."""

    def as_input(self, start: int) -> list[Json | Raw]:
        """The `input` of a call, cut at `start`."""
        return [
            *as_responses_input(kept_before(self.items, start)),
            *self.encoded[start:],
            *as_responses_input(self.items[max(start, len(self.encoded)) :]),
        ]

    def followed_by(self, paired: list[Item], model: Model, adjustments: Adjustments) -> "History":
        later = repaired(paired, model, adjustments)
        if model.system_first and any(map(is_system, later)):
            return History(with_system_first(self.items + later, adjustments))
        return History(self.items + later, self.encoded)

    def all_encoded(self) -> "History":
        rest = as_responses_input(self.items[len(self.encoded) :])
        return History(self.items, self.encoded + [Raw(encode(item)) for item in rest])


@dataclass(frozen=True, slots=True)
class _Settled:
    """A history that seldom changes. It ends after a turn's input, since an agent's output is a call."""

    model: Model
    turn_count: int = 0
    last_turn_id: str = ""
    history: History = field(default_factory=History)
    repairs: Adjustments = field(default_factory=Adjustments)
    open_ids: set[str] = field(default_factory=set)
    """Abandoned calls and approval requests. A late answer to one does change it."""

    @classmethod
    def of(cls, chain: Chain, model: Model) -> Self:
        known = chain.memo.get(cls)
        if isinstance(known, cls) and known.model == model:
            last = chain.turns[known.turn_count - 1 : known.turn_count]
            if last and last[0].id == known.last_turn_id:  # or it is of another branch
                return known
        return cls(model)

    def rest_of(self, turns: list[Turn]) -> list[Turn]:
        if not self.turn_count:
            return turns
        return [structs.replace(turns[self.turn_count - 1], input=[]), *turns[self.turn_count :]]

    def extended(self, layout: Layout, turns: list[Turn]) -> "_Settled":
        repairs = Adjustments()
        repairs.include(self.repairs)
        history = self.history.followed_by(layout.items(repairs), self.model, repairs).all_encoded()
        return _Settled(self.model, len(turns), turns[-1].id, history, repairs, self.open_ids | layout.open_ids)


def history_of(
    chain: Chain, new_input: list[Item], own_output: list[Item] | None, model: Model, adjustments: Adjustments
) -> History:
    """`own_output` is what the response has put out so far, or None before its first round."""
    own_turn = Turn("", None, "in_progress", new_input, own_output or [])
    settled, layout = _Settled.of(chain, model), Layout()
    if may_bear_on([*settled.rest_of(chain.turns), own_turn], settled.open_ids):
        settled = _Settled(model)
    if chain.turns:
        *older, head = settled.rest_of(chain.turns)
        heads_output = structs.replace(head, input=[])
        layout.add_turns([*older, structs.replace(head, output=[])])
        if not may_bear_on([heads_output, own_turn], layout.open_ids):
            settled = chain.memo[_Settled] = settled.extended(layout, chain.turns)
            layout = Layout()
        layout.add_turns([heads_output])
    if own_output is None:
        layout.add_new(new_input, "input")
    else:  # the input was checked before the first round, and a call that it answers may have been erased since
        layout.add_turns([own_turn])
    adjustments.include(settled.repairs)
    return settled.history.followed_by(layout.items(adjustments), model, adjustments)
