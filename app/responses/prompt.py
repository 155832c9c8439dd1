"""What one response sends to Sarvam in each round, with the cut that `truncation: "auto"` keeps along a chain."""

from itertools import pairwise

from app.fitting.dialect import in_dialect
from app.fitting.history import History, Prefix, history_of
from app.fitting.responses_body import fit_options
from app.fitting.tokens import estimate_item
from app.fitting.trimming import cut_at, round_starts, start_within, steady_middle, turn_starts
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, encode
from app.protocol.items import Approval, Item
from app.protocol.request import Options
from app.protocol.response import Chain, Turn
from app.responses.over_chat import chat_body
from app.upstream.catalog import Model
from app.upstream.estimates import estimate_text

MAX_SUMMARY_TOKENS = 16_384  # most of it is room to think

_FOR_ANSWERS = ("stream", "text", "include", "top_logprobs", "max_output_tokens")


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
        self._fields, self.thinking = fit_options(options, model, default_cap, adjustments)
        self._may_trim = options.truncation == "auto"
        self.new_input, self._adjustments = new_input, adjustments
        self.cut = chain.last_outcome.cut if self._may_trim else None
        self.lay_out(chain, None)
        if self._may_trim and chain.last_outcome.context_tokens:
            self._cut_ahead(chain.last_outcome.context_tokens + sum(map(estimate_item, new_input)))

    def lay_out(self, chain: Chain, own_output: list[Item] | None) -> None:
        """Called again for each later round, with this response's own output so far."""
        self.chain, self.own_output = chain, own_output
        own_turn, known = Turn("", None, "in_progress", self.new_input, own_output or []), chain.memo.get(Prefix)
        assert known is None or isinstance(known, Prefix)
        fitted = history_of(chain.turns, own_turn, known, self.model, self._adjustments, is_new=own_output is None)
        self._history, chain.memo[Prefix], self.new_input = fitted.history, fitted.prefix, fitted.new_input
        # If the item at the cut has been erased since, the cut has to be found again.
        self.repeat_cut(self._history.place_of(self.cut) if self.cut else 0)

    @property
    def has_nothing_to_answer(self) -> bool:
        return not self.items and not any(isinstance(item, Approval) and item.approve for item in self.new_input)

    def room_after(self, output_tokens: int) -> int | None:
        """The cap is one budget for all rounds."""
        cap: int | None = self._fields.get("max_output_tokens")
        return None if cap is None else cap - output_tokens

    def body(self, tool_fields: Json, output_tokens: int) -> Json:
        body = self._fields | tool_fields
        if (room := self.room_after(output_tokens)) is not None:
            body["max_output_tokens"] = room
        return self._with_history(body, self._history, self.items_cut)

    def summary_body(self, items: list[Item], tool_fields: Json | None) -> Json:
        """With `tool_fields` it begins as the chain's own calls do. Without, it has no instructions or tools."""
        body = {name: value for name, value in self._fields.items() if name not in _FOR_ANSWERS}
        body["max_output_tokens"] = min(MAX_SUMMARY_TOKENS, (self.model.context or 4 * MAX_SUMMARY_TOKENS) // 4)
        if tool_fields is None:
            body.pop("instructions", None)
        elif tool_fields:
            body |= tool_fields | {"tool_choice": "none"}
        return self._with_history(body, History(items), 0)

    def _with_history(self, body: Json, history: History, start: int) -> Json:
        if self.model.route_for_responses == "chat":
            return chat_body(body, in_dialect(cut_at(history.items, start), self.model, "chat"))
        items = in_dialect(history.items, self.model, "responses")
        return body | {"input": (history if items is history.items else History(items)).as_input(start)}

    def estimate_tokens(self) -> int:
        rest = [self._fields.get("instructions", ""), self._fields.get("text", "")]
        return round(self._estimate_history() + estimate_text(encode(rest).decode()))

    def shorten(self) -> bool:
        """Sarvam found it too long, so the older half goes. False if nothing may."""
        starts = self._starts() if self._may_trim else []
        later = [start for start in starts if start > self.items_cut]
        if later and self.chain.turns:
            self.repeat_cut(later[(len(later) - 1) // 2])
        elif later:  # nothing remembers the cut for a client that sends its own history, so it must come out the same
            self.repeat_cut(steady_middle(starts, self.items_cut))
        return bool(later)

    def repeat_cut(self, items_cut: int) -> None:
        """Send the history from this place on."""
        self.items_cut = items_cut if items_cut < len(self.items) else 0
        if self.items_cut:
            self._adjustments.history("oldest-turns-dropped")
            self.cut = self.items[self.items_cut].id

    @property
    def items(self) -> list[Item]:
        """The repaired history, before any cut."""
        return self._history.items

    def _estimate_history(self) -> float:
        return sum(map(estimate_item, cut_at(self.items, self.items_cut)))

    def _cut_ahead(self, expected_tokens: float) -> None:
        """Cut to half the room at once, so that many turns then extend the same cached prefix."""
        room = (self.model.context or 0) - (self.room_after(0) or 0)
        if 0 < room < expected_tokens:
            excess = (1 - room / 2 / expected_tokens) * self._estimate_history()
            later = [start for start in self._starts() if start > self.items_cut]
            self.repeat_cut(start_within(self.items, self.items_cut, later, excess))

    def _starts(self) -> list[int]:
        """Whole turns go first; of the last one, its oldest rounds. A turn that got no answer is still a turn."""
        steps = pairwise([*self.chain.turns, Turn("", None, "in_progress", self.new_input, [])])
        after_failure = {
            turn.input[0].id for parent, turn in steps if turn.input and parent.status in ("failed", "cancelled")
        }
        starts = turn_starts(self.items, after_failure)
        return starts if starts and starts[-1] > self.items_cut else round_starts(self.items)
