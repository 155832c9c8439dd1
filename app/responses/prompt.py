"""What one response sends to Sarvam in each round, with the cut that `truncation: "auto"` keeps along a chain."""

from itertools import pairwise

from app.errors import ApiError
from app.fitting.dialect import in_dialect
from app.fitting.history import History, Prefix, history_of
from app.fitting.responses_body import fit_options
from app.fitting.tokens import estimate_item, estimate_text
from app.fitting.trimming import cut_at, round_starts, start_within, turn_starts
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, encode
from app.protocol.items import Approval, Item
from app.protocol.request import Options
from app.protocol.response import Chain, Turn
from app.responses.over_chat import chat_body
from app.upstream.catalog import Model
from app.upstream.routing import Routing


class Prompt:
    def __init__(
        self,
        options: Options,
        model: Model,
        chain: Chain,
        new_input: list[Item],
        default_cap: int | None,
        adjustments: Adjustments,
    ) -> None:
        self.model = model
        self.routing: Routing[Prompt] | None = None
        """Set if the prompt is to be sent, and not only rebuilt."""
        self._fields, self.thinking = fit_options(options, model, default_cap, adjustments)
        self._may_trim = options.truncation == "auto"
        self.new_input, self._adjustments = new_input, adjustments
        self.cut = chain.last_outcome.cut if self._may_trim else None
        self.lay_out(chain, None)
        if self._may_trim and chain.last_outcome.context_tokens:
            self._cut_ahead(chain.last_outcome.context_tokens + sum(map(estimate_item, new_input)))

    def lay_out(self, chain: Chain, own_output: list[Item] | None) -> None:
        """Called again for each later round, with this response's own output so far."""
        self._turns, self._laid_out = chain.turns, (chain, own_output)
        own_turn, known = Turn("", None, "in_progress", self.new_input, own_output or []), chain.memo.get(Prefix)
        assert isinstance(known, Prefix | None)
        fitted = history_of(chain.turns, own_turn, known, self.model, self._adjustments, is_new=own_output is None)
        self._history, chain.memo[Prefix], self.new_input = fitted.history, fitted.prefix, fitted.new_input
        # If the item at the cut has been erased since, the cut has to be found again.
        self.repeat_cut(next((i for i, item in enumerate(self._whole) if item.id == self.cut), 0) if self.cut else 0)

    def for_next_model(self, error: ApiError) -> Prompt | None:
        """The same prompt for a fallback or a stand-in, if the error calls for one."""
        if not (self.routing and self.routing.switch(self.model, error)):
            return None
        prompt = self.routing.fitted
        prompt.routing = self.routing
        prompt.lay_out(*self._laid_out)
        return prompt

    @property
    def has_nothing_to_answer(self) -> bool:
        return not self._whole and not any(isinstance(item, Approval) and item.approve for item in self.new_input)

    def room_after(self, output_tokens: int) -> int | None:
        """The cap is one budget for all rounds."""
        cap: int | None = self._fields.get("max_output_tokens")
        return None if cap is None else cap - output_tokens

    def body(self, tool_fields: Json, output_tokens: int) -> Json:
        body = self._fields | tool_fields
        if (room := self.room_after(output_tokens)) is not None:
            body["max_output_tokens"] = room
        if self.model.route_for_responses == "chat":
            return chat_body(body, in_dialect(cut_at(self._whole, self.items_cut), self.model, "chat"))
        items = in_dialect(self._whole, self.model, "responses")
        body["input"] = (self._history if items is self._whole else History(items)).as_input(self.items_cut)
        return body

    def estimate_tokens(self) -> int:
        rest = [self._fields.get("instructions", ""), self._fields.get("text", "")]
        return round(self._estimate_history() + estimate_text(encode(rest).decode()))

    def shorten(self) -> bool:
        """Sarvam found it too long, so the older half goes. False if nothing may."""
        if starts := self._later_starts() if self._may_trim else []:
            self.repeat_cut(starts[(len(starts) - 1) // 2])
        return bool(starts)

    def repeat_cut(self, items_cut: int) -> None:
        """Send the history from this place on."""
        self.items_cut = items_cut if items_cut < len(self._whole) else 0
        if self.items_cut:
            self._adjustments.history("oldest-turns-dropped")
            self.cut = self._whole[self.items_cut].id

    @property
    def _whole(self) -> list[Item]:
        return self._history.items

    def _estimate_history(self) -> float:
        return sum(map(estimate_item, cut_at(self._whole, self.items_cut)))

    def _cut_ahead(self, expected_tokens: float) -> None:
        """Cut to half the room at once, so that many turns then extend the same cached prefix."""
        room = (self.model.context or 0) - (self.room_after(0) or 0)
        if 0 < room < expected_tokens:
            excess = (1 - room / 2 / expected_tokens) * self._estimate_history()
            self.repeat_cut(start_within(self._whole, self.items_cut, self._later_starts(), excess))

    def _later_starts(self) -> list[int]:
        """Whole turns go first; of the last one, its oldest rounds. A turn that got no answer is still a turn."""
        steps = pairwise([*self._turns, Turn("", None, "in_progress", self.new_input, [])])
        after_failure = {
            turn.input[0].id for parent, turn in steps if turn.input and parent.status in ("failed", "cancelled")
        }
        starts = [start for start in turn_starts(self._whole, after_failure) if start > self.items_cut]
        return starts or [start for start in round_starts(self._whole) if start > self.items_cut]
