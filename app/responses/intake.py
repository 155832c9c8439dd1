"""Makes a request's input ready to use: nothing that the chain already holds, no references, and no links."""

from typing import NamedTuple

import msgspec

from app.errors import NotFound
from app.fitting.repair import newest_turn, require_readable
from app.protocol.adjustments import Adjustments
from app.protocol.codec import invalid
from app.protocol.ids import ItemIds
from app.protocol.items import (
    Approval,
    ApprovalRequest,
    FunctionCall,
    FunctionOutput,
    Item,
    McpCall,
    Message,
    Reference,
)
from app.protocol.offload import offloaded
from app.protocol.reading.call_ids import CallIds
from app.protocol.reading.limits import ContentSize
from app.protocol.request import Options, ResponseRequest
from app.protocol.response import Chain
from app.protocol.tool_choice import Choice
from app.protocol.tools import SearchTool, Tool, family_of
from app.responses.compaction.sealed import has_sealed, opened
from app.responses.overlap import new_items
from app.store.store import Store
from app.tools.tool_services import ToolServices
from app.upstream.catalog import Model


class NewInput(NamedTuple):
    items: list[Item]
    referenced_ids: frozenset[str] = frozenset()

    def to_store(self, linked: list[Item]) -> list[Item]:
        """`linked` is `items` after pairing. One that came by reference is stored as one, to go with its own turn."""
        return [Reference(id=item.id) if item.id in self.referenced_ids else item for item in linked]


async def fit_request(
    request: ResponseRequest, model: Model, project: str, services: ToolServices, adjustments: Adjustments
) -> None:
    """Refuses new media that the model cannot read, reads files, and leaves out a tool that this gateway lacks."""
    if request.options.tools and not services.can_search:
        _leave_out_search(request.options, adjustments)
    await offloaded(require_readable_input, request.input, model)
    await services.inline_media(request.input, "input", project, model, adjustments)


def require_readable_input(items: list[Item], model: Model) -> None:
    for index in newest_turn(items):
        if type(item := items[index]) is Message:
            require_readable(item.parts, model, f"input[{index}].content")


def _leave_out_search(options: Options, adjustments: Adjustments) -> None:
    """Codex declares web search on every call. A call that forces a search keeps the tool, and is refused for it."""
    others: list[Tool] = [tool for tool in options.tools if not isinstance(tool, SearchTool)]
    choice = Choice.of(options.tool_choice)
    allowed = [selector for selector in choice.among or () if family_of(selector.type) != "web_search"]
    has_alternative = bool(others if choice.among is None else allowed)
    if len(others) == len(options.tools) or (choice.mode == "required" and not has_alternative):
        return
    adjustments.field("tools.web_search", "dropped")
    options.tools = others
    if isinstance(options.tool_choice, dict) and choice.lasting:
        options.tool_choice["tools"] = msgspec.to_builtins(allowed)


async def take_in(
    sent: list[Item],
    param: str,
    chain: Chain,
    ids: ItemIds,
    project: str,
    store: Store,
    adjustments: Adjustments,
) -> NewInput:
    """`sent` has had its links and files inlined."""
    if has_sealed(sent):
        sent = await offloaded(opened, sent, await store.seal(project), param, adjustments)
    may_repeat_older = not chain.is_whole and any(item.id for item in sent)
    items = await offloaded(new_items, sent, await store.whole(project, chain) if may_repeat_older else chain, ids)
    if not (wanted := [item.id for item in sent if type(item) is Reference]):
        return NewInput(_with_call_ids(items, chain))
    if len(set(wanted)) < len(wanted):
        raise invalid(param, "an item is referred to twice")
    resolved, missing = await store.resolve(project, items)
    if missing:
        raise NotFound(f"Item {missing[0]!r} not found.", param=param, code="item_not_found")
    ContentSize(param).add_items(resolved)
    return NewInput(_with_call_ids(resolved, chain), frozenset(wanted))


def _with_call_ids(items: list[Item], chain: Chain) -> list[Item]:
    if any(isinstance(item, (FunctionCall, FunctionOutput)) and not item.call_id for item in items):
        call_ids = CallIds()
        for item in chain.items() + items:
            call_ids.follow(item)
    return items


async def approved_calls(
    items: list[Item], chain: Chain, options: Options, project: str, store: Store
) -> list[ApprovalRequest]:
    """The calls that the input approves, as they were stored: what the client says of them counts for nothing."""
    if not any(type(item) is Approval for item in items):
        return []
    pending = _pending_approvals(items, chain)
    found, _ = await store.resolve(project, [Reference(id=request_id) for request_id in pending])
    requests = [item for item in found if isinstance(item, ApprovalRequest) and item.status == "completed"]
    if unknown := pending.keys() - {request.id for request in requests}:
        raise invalid("input", f"no approval request with the id {min(unknown)!r} was made")
    approved = [request for request in requests if pending[request.id].approve]
    if approved and not options.store:
        raise invalid("store", "an approved call has to be stored")
    if len(approved) > (options.max_tool_calls or len(approved)):
        raise invalid("max_tool_calls", f"the input approves {len(approved)} calls")
    return approved


def _pending_approvals(items: list[Item], chain: Chain) -> dict[str, Approval]:
    """A client that keeps its own history sends old answers again, followed by what they led to."""
    answered = {item.approval_request_id for item in chain.items() if type(item) is Approval}
    pending: dict[str, Approval] = {}
    for item in items:
        if type(item) is Approval:
            if item.approval_request_id in answered:
                raise invalid("input", f"the approval request {item.approval_request_id!r} has been answered")
            answered.add(item.approval_request_id)
            pending[item.approval_request_id] = item
        elif type(item) is McpCall:
            pending.pop(item.approval_request_id or "", None)
        elif type(item) is Message and item.role == "assistant":
            pending = {request_id: answer for request_id, answer in pending.items() if answer.approve}
    return pending
