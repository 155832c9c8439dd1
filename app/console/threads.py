"""Finding and reading: the list of threads, search, a transcript, and one turn's record."""

from typing import NamedTuple

from starlette.responses import Response

from app.audit.scope import STATUSES
from app.console.blocks import Narrator
from app.console.branches import path_through
from app.console.criteria import Criteria
from app.console.page_context import SignedIn
from app.console.rendering import link, redirect
from app.errors import NotFound
from app.protocol.usage import Usage
from app.store.records import StoredCall, StoredTurn, is_stored_id, users_of


class _Totals(NamedTuple):
    cost: float | None
    """None if no call had a price."""
    usage: Usage
    seconds: float


async def find(context: SignedIn) -> Response:
    words, cursor, criteria = context.query("q").strip(), context.query("cursor") or None, Criteria.of(context)
    if is_stored_id(words):
        return redirect(f"{link(f'/threads/{words}', turn=words)}#{words}")
    audit, auditor, filters = context.audit, context.auditor, criteria.filters()
    found = await (audit.search(auditor, words, filters, cursor) if words else audit.threads(auditor, filters, cursor))
    return await context.page(
        "threads.html",
        found=found,
        words=words,
        cursor=cursor,
        criteria=criteria,
        projects=await audit.projects(auditor),
        models=context.services.catalog.models,
        statuses=STATUSES,
    )


async def transcript(context: SignedIn) -> Response:
    found = await context.audit.transcript(context.auditor, context.request.path_params["id"])
    narrator = Narrator()
    path = path_through(found.turns, context.query("turn"))
    return await context.page(
        "transcript.html",
        transcript=found,
        steps=[(step, list(narrator.blocks(step.turn)), _totals(step.turn.calls)) for step in path],
        totals=_totals([call for turn in found.turns for call in turn.calls]),
    )


async def turn(context: SignedIn) -> Response:
    turn_id = context.request.path_params["id"]
    found = await context.audit.transcript(context.auditor, turn_id)
    if (stored := next((each for each in found.turns if each.id == turn_id), None)) is None:
        raise NotFound("No turn has this id.")
    call = _chosen_call(stored, context.query("call"))
    sent = await context.audit.sent_request(context.auditor, turn_id, call.number) if call else None
    return await context.page(
        "turn.html", transcript=found, turn=stored, users=users_of(stored.options), call=call, sent=sent
    )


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
        usage=sum((call.usage for call in calls), Usage()),
        seconds=sum(call.seconds for call in calls),
    )
