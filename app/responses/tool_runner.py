"""One response's tools: which are offered in each round, the items for their calls, and running the gateway's."""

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
    def __init__(self, declared: dict[str, DeclaredTool], options: Options, services: ToolServices) -> None:
        self._declared, self._options, self._services = declared, options, services
        self._choice = choice = Choice.of(options.tool_choice)
        self._chosen = declared if choice.among is None else self._selected(choice.among)
        self._offered: dict[str, DeclaredTool] = {}
        self._has_server_tools = any(entry.run for entry in declared.values())
        self._rounds = self._calls = 0
        self._slots = asyncio.Semaphore(CALLS_AT_ONCE)
        self.is_last_round = False
        if choice.mode == "required" and not self._chosen:
            raise invalid("tool_choice", "a call is required, but no tool is left to choose")
        if not options.store and any(entry.needs_approval for entry in declared.values()):
            raise invalid("store", "an approval is checked against the stored response, so `require_approval` needs it")

    def next_round(self) -> Json:
        """The tool fields of the next call to Sarvam."""
        is_first, choice = self._rounds == 0, self._choice
        self.is_last_round = self._rounds >= self._services.max_rounds or self._is_at_call_limit()
        self._rounds += 1
        self._offered = self._chosen if choice.lasting else self._declared
        if self.is_last_round or not self._offered:
            self._offered = {}
            return {}

        fields: Json = {} if self._options.parallel_tool_calls else {"parallel_tool_calls": False}
        if choice.mode == "none":
            fields["tool_choice"] = "none"
        elif choice.mode == "required" and is_first:  # a call forced in every round would leave no answer
            if choice.among and len(self._chosen) == 1:
                fields["tool_choice"] = {"type": "function", "name": next(iter(self._chosen))}
            else:
                fields["tool_choice"], self._offered = "required", self._chosen
        return {"tools": [entry.definition for entry in self._offered.values()]} | fields

    def item_for(self, function: str) -> AnyCall:
        """The output item for a call that the model has begun. A refused call comes with the refusal as its result."""
        entry = self._declared.get(function)
        if entry is None and not self._has_server_tools:
            return FunctionCall(name=function)
        if entry and entry.run is None:
            return structs.replace(entry.blank)
        if self.is_last_round or self._is_at_call_limit():
            return _refused(function, LIMIT_REACHED)
        if entry is None or function not in self._offered or self._choice.mode == "none":
            return _refused(function, "No tool of that name is on offer.")
        if entry.needs_approval and entry.group:
            return ApprovalRequest(name=entry.name, server_label=entry.group, function=function)
        self._calls += 1
        return structs.replace(entry.blank)

    def item_for_approved(self, request: ApprovalRequest) -> McpCall:
        for entry in self._declared.values():
            if isinstance(entry.blank, McpCall) and (entry.group, entry.name) == (request.server_label, request.name):
                self._calls += 1
                return structs.replace(entry.blank, approval_request_id=request.id)
        raise invalid("tools", f"the approved call needs the tool {request.name!r} of {request.server_label!r}")

    async def run(self, call: ToolRun) -> None:
        """Fills in the call's result. A failure is a result too: the model can often recover from it."""
        if call.failed:
            return
        run = self._declared[call.function].run
        assert run
        try:
            async with self._slots, asyncio.timeout(self._services.timeout):
                result = await _attempt(run, call)
        except TimeoutError:
            result, call.failed = [Text(f"The tool did not finish within {self._services.timeout:g} s.")], True
        except ToolError as error:
            result, call.failed = [Text(str(error))], True
        except Exception as error:  # only its type is logged: its text may hold content or a secret
            log.error("The tool call %s raised %s", call.id, type(error).__name__)
            result, call.failed = [Text("The gateway failed while running the tool.")], True
        call.result = _capped(result)

    def _is_at_call_limit(self) -> bool:
        return self._options.max_tool_calls is not None and self._calls >= self._options.max_tool_calls

    def _selected(self, selectors: list[Selector]) -> dict[str, DeclaredTool]:
        chosen: set[str] = set()
        for selector in selectors:
            found = {
                function
                for function, tool in self._declared.items()
                if selector.selects(tool.family, tool.name, tool.group)
            }
            if not found:
                raise invalid(
                    "tool_choice",
                    f"the tool {selector.name or selector.server_label or selector.type!r} is not declared",
                )
            chosen |= found
        return {function: entry for function, entry in self._declared.items() if function in chosen}


def _refused(function: str, reason: str) -> HostedCall:
    """The model is told the reason. The item is hidden from the client, since no tool ran."""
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
