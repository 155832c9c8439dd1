"""Gives ids to function calls and outputs that a client sent without them."""

from collections import Counter, OrderedDict
from itertools import islice

from app.protocol import names
from app.protocol.items import FunctionCall, FunctionOutput, Item, Message

CALL_IDS_FILLED = "call-ids-filled"

_CALLS_SEARCHED = 128


class CallIds:
    """Follows a history in order. An id depends only on what came before, so it is the same in every later turn."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[str, str] = OrderedDict()  # the function's name, by call id
        self._filled: Counter[str] = Counter()
        self._is_round_over = False

    def follow(self, item: Item, function: str | None = None) -> None:
        """An output without an id answers the first waiting call, or the first of `function`. It may find none."""
        if type(item) is FunctionCall:
            self._add_call(item)
        elif type(item) is FunctionOutput:
            item.call_id = item.call_id or self._first_waiting(function)
            self._waiting.pop(item.call_id, None)
            self._is_round_over = True
        elif type(item) is Message and item.role != "assistant":
            self._is_round_over = True

    def _add_call(self, call: FunctionCall) -> None:
        if self._is_round_over:
            self._waiting, self._filled, self._is_round_over = OrderedDict(), Counter(), False
        if not call.call_id:
            stem = f"call_{names.plain(call.name[: names.MAX_LENGTH])}"
            self._filled[stem] += 1
            call.call_id = stem if self._filled[stem] == 1 else f"{stem}_{self._filled[stem]}"
        self._waiting[call.call_id] = call.name

    def _first_waiting(self, function: str | None) -> str:
        waiting = islice(self._waiting.items(), _CALLS_SEARCHED)
        return next((call_id for call_id, name in waiting if not function or name == function), "")
