"""The tools of one response: what the model is offered in each round, what its calls become, and running ours."""

import asyncio
import logging

from msgspec import structs

from app.protocol.codec import Json, invalid
from app.protocol.items import AnyCall, ApprovalRequest, Audio, FunctionCall, HostedCall, McpCall, Part, Text, ToolRun
from app.protocol.request import Options
from app.protocol.tool_choice import Choice, Selector
from app.responses.declared_tools import DeclaredTool
from app.tools.function import Run, ToolError
from app.tools.tool_services import ToolServices

MAX_RESULT_CHARACTERS = 100_000
MAX_RESULT_MEDIA_BYTES = 4 * 2**20
CALLS_AT_ONCE = 32

LIMIT_REACHED = "It was not run: the limit on tool calls has been reached. Answer with what you have."

log = logging.getLogger(__name__)


class ToolRunner:
    def __init__(self, offers: dict[str, DeclaredTool], options: Options, tool_services: ToolServices) -> None:
        self._offers, self._options, self._tool_services = offers, options, tool_services
        self._choice = choice = Choice.of(options.tool_choice)
        self._chosen = offers if choice.among is None else self._selected(choice.among)
        self._offered: dict[str, DeclaredTool] = {}
        self._runs_any = any(offer.run for offer in offers.values())
        self._rounds = self._calls = 0
        self._slots = asyncio.Semaphore(CALLS_AT_ONCE)
        self.is_last_round = False
        if choice.mode == "required" and not self._chosen:
            raise invalid("tool_choice", "a call is required, but no tool is left to choose")
        if not options.store and any(offer.needs_approval for offer in offers.values()):
            raise invalid("store", "an approval is checked against the stored response, so `require_approval` needs it")

    def next_round(self) -> Json:
        """The tool fields of the next call to Sarvam."""
        is_first, choice = self._rounds == 0, self._choice
        self.is_last_round = self._rounds >= self._tool_services.max_rounds or self._is_spent()
        self._rounds += 1
        self._offered = self._chosen if choice.lasting else self._offers
        if self.is_last_round or not self._offered:
            self._offered = {}
            return {}

        fields: Json = {} if self._options.parallel_tool_calls else {"parallel_tool_calls": False}
        if choice.mode == "none":
            fields["tool_choice"] = "none"
        elif choice.mode == "required" and is_first:  # only at first, or the model could never answer
            if choice.among and len(self._chosen) == 1:
                fields["tool_choice"] = {"type": "function", "name": next(iter(self._chosen))}
            else:
                fields["tool_choice"], self._offered = "required", self._chosen
        return {"tools": [offer.definition for offer in self._offered.values()]} | fields

    def item_for(self, function: str) -> AnyCall:
        """What a call that the model has just begun is. One that will not be run has its result already."""
        offer = self._offers.get(function)
        if offer is None and not self._runs_any:
            return FunctionCall(name=function)
        if offer and offer.run is None:
            return structs.replace(offer.blank)
        if self.is_last_round or self._is_spent():
            return _refused(function, LIMIT_REACHED)
        if offer is None or function not in self._offered or self._choice.mode == "none":
            return _refused(function, "No tool of that name is on offer.")
        if offer.needs_approval and offer.group:
            return ApprovalRequest(name=offer.name, server_label=offer.group, function=function)
        self._calls += 1
        return structs.replace(offer.blank)

    def item_for_approved(self, request: ApprovalRequest) -> McpCall:
        for offer in self._offers.values():
            if isinstance(offer.blank, McpCall) and (offer.group, offer.name) == (request.server_label, request.name):
                self._calls += 1
                return structs.replace(offer.blank, approval_request_id=request.id)
        raise invalid("tools", f"the approved call needs the tool {request.name!r} of {request.server_label!r}")

    async def run(self, call: ToolRun) -> None:
        """Fills in the call's result. A failure is a result too: the model can often recover from it."""
        if call.failed:
            return
        run = self._offers[call.function].run
        assert run
        try:
            async with self._slots, asyncio.timeout(self._tool_services.timeout):
                result = await _attempt(run, call)
        except TimeoutError:
            result, call.failed = [Text(f"The tool did not finish within {self._tool_services.timeout:g} s.")], True
        except ToolError as error:
            result, call.failed = [Text(str(error))], True
        except Exception as error:  # only its type is logged: its text may hold content or a secret
            log.error("The tool call %s raised %s", call.id, type(error).__name__)
            result, call.failed = [Text("The gateway failed while running the tool.")], True
        call.result = _capped(result)

    def _is_spent(self) -> bool:
        return self._options.max_tool_calls is not None and self._calls >= self._options.max_tool_calls

    def _selected(self, selectors: list[Selector]) -> dict[str, DeclaredTool]:
        chosen: set[str] = set()
        for selector in selectors:
            found = {key for key, o in self._offers.items() if selector.selects(o.family, o.name, o.group)}
            if not found:
                raise invalid(
                    "tool_choice",
                    f"the tool {selector.name or selector.server_label or selector.type!r} is not declared",
                )
            chosen |= found
        return {function: offer for function, offer in self._offers.items() if function in chosen}


def _refused(function: str, reason: str) -> HostedCall:
    """The model has to hear why; the client need not, since nothing happened."""
    return HostedCall(function=function, result=[Text(reason)], failed=True, hidden=True)


async def _attempt(run: Run, call: ToolRun) -> list[Part]:
    if (arguments := call.parsed_arguments()) is None:
        raise ToolError("It was not run: the arguments are not a JSON object.")
    return await run(arguments, call.call_id)


def _capped(result: list[Part]) -> list[Part]:
    kept: list[Part] = []
    text_room, media_room = MAX_RESULT_CHARACTERS, MAX_RESULT_MEDIA_BYTES
    for part in result:
        if isinstance(part, Text):
            if text_room > 0:
                kept.append(Text(part.text[:text_room].encode(errors="replace").decode()))  # no lone surrogate
            text_room -= len(part.text)
        elif (size := len(part.data if isinstance(part, Audio) else part.url)) <= media_room:
            kept.append(part)
            media_room -= size
        else:
            kept.append(Text(f"[Cut: an {part.medium} that was too large.]"))
    return [*kept, Text(f"[Cut: {-text_room:,} more characters.]")] if text_room < 0 else kept
