"""Makes a request's input ready to use: nothing that the chain already holds, no references, and no links."""

from typing import NamedTuple

from app.errors import NotFound
from app.protocol.codec import invalid
from app.protocol.ids import ItemIds
from app.protocol.items import Approval, ApprovalRequest, Item, McpCall, Message, Reference
from app.protocol.request import Options
from app.protocol.response import Chain
from app.responses.overlap import new_items
from app.store.store import Store
from app.tools.tool_services import ToolServices


class NewInput(NamedTuple):
    items: list[Item]
    referenced_ids: frozenset[str] = frozenset()

    def to_store(self, linked: list[Item]) -> list[Item]:
        """`linked` is `items` after pairing. One that came by reference is stored as one, to go with its own turn."""
        return [Reference(id=item.id) if item.id in self.referenced_ids else item for item in linked]


async def take_in(
    sent: list[Item], param: str, chain: Chain, ids: ItemIds, project: str, store: Store, services: ToolServices
) -> NewInput:
    await services.inline_images(sent, param)
    items = new_items(sent, chain, ids)
    if not (wanted := [item.id for item in sent if type(item) is Reference]):
        return NewInput(items)
    if len(set(wanted)) < len(wanted):
        raise invalid(param, "an item is referred to twice")
    resolved, missing = await store.resolve(project, items)
    if missing:
        raise NotFound(f"Item {missing[0]!r} not found.", param=param, code="item_not_found")
    return NewInput(resolved, frozenset(wanted))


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
