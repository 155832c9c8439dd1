"""A transcript, and one turn's record."""

from typing import NamedTuple

from starlette.responses import Response

from app.console.drawing.blocks import blocks_of
from app.console.drawing.branches import path_through
from app.console.drawing.pen import Pen
from app.console.page_context import PageContext, SignedIn
from app.console.rendering import link, own_address, redirect
from app.errors import NotFound
from app.protocol.status import RUNNING
from app.protocol.usage import Usage
from app.store.records import StoredCall, StoredTurn, users_of
from app.store.search.terms import read_query

TURNS_A_PAGE = 100


class _Totals(NamedTuple):
    cost: float | None
    """None if no call had a price."""
    is_estimated: bool
    usage: Usage
    seconds: float


class _Place(NamedTuple):
    """Where the reader is in a thread, and how they came. Every link within the thread carries it on."""

    branch: str
    """The last turn of the branch that is shown."""
    q: str
    back: str | None

    def query(self, **changes: object) -> dict[str, object]:
        return self._asdict() | changes


async def transcript(context: SignedIn) -> Response:
    found = await context.audit.transcript(context.auditor, context.request.path_params["id"])
    place, chosen_id = _place(context), context.query("turn")
    path = path_through(found.turns, chosen_id, place.branch)
    place = place._replace(branch=path[-1].turn.id if len(found.turns) > len(path) > 0 else "")
    if path and (number := context.query("number")[:9]).isdecimal():
        turn_id = path[min(max(int(number), 1), len(path)) - 1].turn.id
        return redirect(f"{link(f'/threads/{found.thread.id}', **place.query(turn=turn_id))}#{turn_id}")
    position = next((index for index, step in enumerate(path) if step.turn.id == chosen_id), 0)
    start = position - position % TURNS_A_PAGE
    page = slice(None) if context.query("all") else slice(start, start + TURNS_A_PAGE)
    blocks = blocks_of([step.turn for step in path[: page.stop]])
    return await context.page(
        "transcript.html",
        transcript=found,
        path=path,
        shown=[(step, blocks[step.turn.id], _totals(step.turn.calls)) for step in path[page]],
        totals=_totals([call for turn in found.turns for call in turn.calls]),
        chosen_id=chosen_id,
        place=place,
        pen=Pen(read_query(place.q)),
    )


async def turn(context: SignedIn) -> Response:
    turn_id = context.request.path_params["id"]
    found = await context.audit.transcript(context.auditor, turn_id)
    if (stored := next((each for each in found.turns if each.id == turn_id), None)) is None:
        raise NotFound("No turn has this id.")
    call = _chosen_call(stored, context.query("call"))
    return await context.page(
        "turn.html",
        transcript=found,
        turn=stored,
        users=users_of(stored.options) or [*filter(None, [found.users.get(turn_id)])],
        is_running=stored.status in RUNNING,
        call=call,
        sent=await context.audit.sent_request(context.auditor, turn_id, call.number) if call else None,
        keys=await context.audit.key_labels(context.auditor),
        place=_place(context),
        pen=Pen(()),
    )


def _place(context: PageContext) -> _Place:
    return _Place(context.query("branch"), context.query("q"), own_address(context.query("back")))


def _chosen_call(turn: StoredTurn, number: str) -> StoredCall | None:
    if not number:
        return turn.calls[0] if turn.calls else None
    for call in turn.calls:
        if str(call.number) == number:
            return call
    raise NotFound("This turn made no such call to Sarvam.")


def _totals(calls: list[StoredCall]) -> _Totals:
    costs = [call.cost_inr for call in calls if call.cost_inr is not None]
    return _Totals(
        cost=None if calls and not costs else sum(costs),
        is_estimated=any(call.estimated for call in calls),
        usage=sum((call.usage for call in calls), Usage()),
        seconds=sum(call.seconds for call in calls),
    )
