"""Titles and snippets: what a list shows of a thread or a turn."""

from collections.abc import Iterable, Sequence

from app.audit.results import Hit, Span, ThreadSummary
from app.audit.text.marking import marked, matches
from app.protocol.items import Message, text_of
from app.store.records import Owner, StoredTurn, Thread, ThreadStats, users_of
from app.store.search.terms import Phrase, texts_of

TITLE_CHARACTERS = 100
SNIPPET_CHARACTERS = 200
LEAD_CHARACTERS = 50


def summary_of(thread: Thread, stats: ThreadStats, turn: StoredTurn | None, owners: dict[str, Owner]) -> ThreadSummary:
    return ThreadSummary(
        project=thread.project,
        id=thread.id,
        title=title_of([stats.first, stats.last]),
        created_at=thread.created_at,
        last_active_at=thread.last_active_at,
        turns=stats.turns,
        cost_inr=stats.cost_inr,
        cost_is_estimated=stats.cost_is_estimated,
        status=turn.status if turn else "erased" if stats.turns else None,
        model=turn.options.model if turn and turn.options else None,
        user=owner_name(turn, owners) if turn else None,
        turn_id=turn.id if turn else None,
        turn_title=title_of([turn]),
        turn_at=turn.created_at if turn else None,
        stand_in=turn.outcome.stand_in if turn else None,
    )


def hit_of(turn: StoredTurn, stats: ThreadStats, phrases: Sequence[Phrase], owners: dict[str, Owner]) -> Hit:
    source, snippet = _snippet(turn, phrases)
    return Hit(
        project=turn.project,
        thread_id=turn.thread_id,
        turn_id=turn.id,
        title=title_of([stats.first, stats.last]),
        created_at=turn.created_at,
        status=turn.status,
        model=turn.options.model if turn.options else None,
        user=owner_name(turn, owners),
        source=source,
        snippet=snippet,
        stand_in=turn.outcome.stand_in,
    )


def owner_name(turn: StoredTurn, owners: dict[str, Owner]) -> str | None:
    return next(iter(users_of(turn.options)), owners[turn.id].name if turn.id in owners else None)


def title_of(turns: Iterable[StoredTurn | None]) -> str:
    items = (item for turn in turns if turn for item in turn.input)
    said = (text_of(item.parts, " ").strip() for item in items if isinstance(item, Message) and item.role == "user")
    return _shortened(next(filter(None, said), ""), TITLE_CHARACTERS)


def _snippet(turn: StoredTurn, phrases: Sequence[Phrase]) -> tuple[str, list[Span]]:
    texts = [(source, text) for source, text in texts_of(turn) if text]
    for source, text in texts:
        if first := next(matches(text, phrases), None):
            return source, marked(_around(text, first[0]), phrases)
    source, text = texts[0] if texts else ("", "")
    return source, [Span(_shortened(text, SNIPPET_CHARACTERS))]


def _around(text: str, position: int) -> str:
    if position <= LEAD_CHARACTERS:
        return _shortened(text, SNIPPET_CHARACTERS)
    lead = text[position - LEAD_CHARACTERS : position].partition(" ")[2]
    return "…" + _shortened(lead + text[position:], SNIPPET_CHARACTERS)


def _shortened(text: str, length: int) -> str:
    """On one line, and cut at a space where there is one: a cut inside a word can strand a vowel sign."""
    if len(text) > length:
        start = text[:length]
        text = (start.rpartition(" ")[0] if " " in start[length // 2 :] else start) + "…"
    return " ".join(text.split())
