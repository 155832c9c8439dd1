"""Has the model write one summary: in a single call if it can, and otherwise a part of the history at a time."""

import re
from typing import Protocol

from app.errors import ApiError, ContextOverflow, TooLarge, UpstreamError
from app.fitting.summarizing import Split
from app.fitting.think_tags import choice_reader
from app.protocol.codec import Json
from app.protocol.response import Response
from app.responses.over_chat import final_reply
from app.responses.prompt import Prompt
from app.upstream.answer import Answer
from app.upstream.call import Call
from app.upstream.estimates import estimate_text
from app.upstream.faults import broke_off
from app.upstream.meter import Meter
from app.upstream.replies import CHAT_REPLY, REPLY

SMALLEST_PART = 1000  # characters
SMALLEST_CAP = 1024  # tokens

_CAP_FIELD = re.compile(r"max_(\w+_)?tokens")


class Asker(Protocol):
    """The response that wants the summary."""

    meter: Meter
    response: Response
    tool_fields: Json

    @property
    def prompt(self) -> Prompt: ...

    async def read_history_again(self) -> None: ...

    def call_with(self, body: Json) -> Call: ...

    def switch_model(self, error: ApiError) -> bool: ...


class Summarizer:
    def __init__(self, asker: Asker, place: int, *, may_fit: bool) -> None:
        """`place` is the summary's in the response's output."""
        self._asker, self._place, self._halvings = asker, place, 0
        self.split = self._split_now()
        self.drafts: dict[int, str] = {}
        self._start, self._part_size = 0, 0 if may_fit else self._first_part_size()

    async def write(self) -> str:
        while True:
            text = await self._asker.meter.call(self, self._read, self._notice_erasures)
            split, end = self.split, self._end
            await self._notice_erasures()
            if self.split is not split:
                continue
            if not text and self._part_size:
                raise _failed("wrote no summary")
            if not text:  # it went on with its work; as plain text, without tools, the history does not invite that
                self._part_size = self._first_part_size()
            elif not self._part_size or end == len(split.text):
                return text
            else:
                self._start, self.drafts[end] = end, text

    def next_call(self) -> Call:
        asker, draft = self._asker, self.drafts.get(self._start, "")
        call = asker.call_with(summary_body(asker.prompt, self.split, asker.tool_fields, draft, self._start, self._end))
        cap_field = "max_tokens" if call.route == "chat" else "max_output_tokens"
        call.body[cap_field] = max(call.body[cap_field] >> self._halvings, min(call.body[cap_field], SMALLEST_CAP))
        call.output_seen, call.items_cut, call.summary_end = self._place, self._start, self._end
        return call

    def refit(self, refused: Call, error: ApiError) -> bool:
        may_lower_cap = (refused.cap or 0) > SMALLEST_CAP
        if not isinstance(error, ContextOverflow | TooLarge):
            if may_lower_cap and error.status == 400 and _CAP_FIELD.search(error.message):
                self._halvings += 1
                return True
            if has_switched := self._asker.switch_model(error):
                self.split = self._split_now()
            return has_switched
        if not self._part_size:
            self._part_size = self._first_part_size()
            return True
        # The window is smaller than was thought, so the room for the summary shrinks with the part.
        size, self._halvings = self._end - self._start, self._halvings + 1
        self._part_size = max(size // 2, SMALLEST_PART)
        return size > SMALLEST_PART or may_lower_cap

    @property
    def _end(self) -> int:
        return min(self._start + self._part_size, len(self.split.text)) if self._part_size else 0

    def _first_part_size(self) -> int:
        """Enough text to fill half of the window."""
        text, window = self.split.text, self._asker.prompt.model.context
        share = min(window / 2 / estimate_text(text), 1) if window and text else 1
        return max(int(len(text) * share), SMALLEST_PART)

    def _split_now(self) -> Split:
        return Split(self._asker.prompt.items, covers_all=self._asker.response.options.compact_only)

    async def _notice_erasures(self) -> None:
        """What was written so far may repeat an erased turn, so the work begins again."""
        before = self._asker.prompt.items
        await self._asker.read_history_again()
        if self._asker.prompt.items != before:
            self.split, self.drafts, self._start = self._split_now(), {}, 0

    async def _read(self, answer: Answer) -> str:
        """Empty if the model called a tool instead."""
        model = self._asker.prompt.model
        if model.route_for_responses == "chat":
            reader = choice_reader(0, model, True)
            choices = (await answer.whole(CHAT_REPLY)).choices
            deltas = [*reader.read_whole(choices[0]), *reader.close()] if choices else []
            if not reader.finish_reason:
                raise broke_off(model.provider)
            reply, has_calls = final_reply(reader.finish_reason), any(delta.calls for delta in deltas)
            text = "".join(delta.text for delta in deltas)
        else:
            reply = await answer.whole(REPLY)
            has_calls = any(item.type == "function_call" for item in reply.output or ())
            text = "".join(item.text for item in reply.output or () if item.type == "message")
        if reply.status == "incomplete":
            raise _failed("did not finish the summary")
        return "" if has_calls else text.strip()


def summary_body(prompt: Prompt, split: Split, tool_fields: Json, draft: str, start: int, end: int) -> Json:
    """An `end` of 0 asks for the whole history at once."""
    if end:
        return prompt.summary_body(split.ask_part(draft, start, end), None)
    return prompt.summary_body(split.ask_whole(), tool_fields)


def _failed(what: str) -> UpstreamError:
    return UpstreamError(f"The model {what}, so nothing was compacted.", code="compaction_failed")
