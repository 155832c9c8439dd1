"""Describes shares of threads for people: the titles, dates and owners of what is covered, and of what is not."""

from app.audit.results import Portion, ThreadShare
from app.audit.text.summaries import title_of
from app.store.audit_store import AuditStore
from app.store.records import Share


def keeps_metadata(share: Share) -> bool:
    return share.thread_id.startswith("conv_") and not share.is_whole


async def describe(store: AuditStore, shares: list[Share]) -> list[ThreadShare]:
    threads = await store.threads_by_id((share.project, share.thread_id) for share in shares)
    owners = await store.owners(list(threads))
    ends = await store.turns_by_id(
        (share.project, ids[end])
        for share in shares
        for ids in (share.turn_ids, share.other_ids)
        if ids
        for end in (0, -1)
    )

    def portion(turn_ids: list[str]) -> Portion | None:
        if not turn_ids:
            return None
        first, last = ends[turn_ids[0]], ends[turn_ids[-1]]
        users = sorted({name for each in turn_ids if each in owners and (name := owners[each].name)})
        return Portion(
            turns=len(turn_ids),
            title=title_of([first, last]),
            first_turn_id=first.id,
            last_turn_id=last.id,
            first_at=first.created_at,
            last_at=last.created_at,
            users=users,
            unowned_turns=sum(each not in owners for each in turn_ids),
        )

    return [
        ThreadShare(
            project=share.project,
            id=share.thread_id,
            covered=portion(share.turn_ids),
            other=portion(share.other_ids),
            metadata=threads[share.thread_id].metadata if share.is_whole else None,
            keeps_metadata=keeps_metadata(share) and bool(threads[share.thread_id].metadata),
        )
        for share in shares
    ]
