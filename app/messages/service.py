"""Reads a Messages request as a chat request, ready to run."""

from app.chat.completion import Completion
from app.chat.prefill import take_prefill
from app.chat.service import Chat
from app.messages.history import HistoryReader, clear_thinking
from app.messages.reply import MessageReply
from app.messages.request import SENT_AS, MessagesRequest
from app.messages.tools import Tools
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json
from app.protocol.offload import offloaded
from app.protocol.sealing import Seal
from app.protocol.usage import Caller
from app.tools.tool_services import ToolServices
from app.upstream.estimates import estimate_text


class Messages:
    def __init__(self, chat: Chat, tools: ToolServices) -> None:
        self._chat, self._tools = chat, tools

    async def prepare(
        self,
        caller: Caller,
        request: MessagesRequest,
        seal: Seal,
        session: str | None,
        adjustments: Adjustments,
        will_run: bool,
    ) -> MessageReply:
        tools = await offloaded(Tools, request, self._tools, adjustments)
        messages = await offloaded(HistoryReader(tools, seal, adjustments).read, request)
        cleared = clear_thinking(messages, request.thinking_to_keep(adjustments))
        prefill = take_prefill(messages, adjustments)
        fields = request.chat_options(adjustments) | tools.chat_fields()
        sent_as = SENT_AS | {"reasoning_effort": request.effort_param}

        async def continued(added: list[Json], changes: Json) -> Completion:
            messages.extend(added)
            body = fields | changes | {"messages": messages}
            return await self._chat.prepare(caller, body, session, adjustments, sent_as, will_run)

        first = await continued([], {})
        first.prefill = prefill
        edits = None if request.context_management is None else _applied_edits(cleared)
        return MessageReply(first, continued, tools, None if request.shows_thinking else seal, edits)


def _applied_edits(cleared: list[str]) -> list[Json]:
    tokens = round(sum(map(estimate_text, cleared)))
    edit = {"type": "clear_thinking_20251015", "cleared_thinking_turns": len(cleared), "cleared_input_tokens": tokens}
    return [edit] if cleared else []
