"""Titles and snippets: what a list shows of a thread or a turn."""

import re
from collections.abc import Iterable

from app.audit.results import Hit, Span, ThreadSummary
from app.protocol.items import Message, text_of
from app.store.records import StoredTurn, Thread, ThreadStats, user_of
from app.store.search.terms import Term, texts_of
from app.store.search.words import word_spans, words_of

TITLE_CHARACTERS = 100
SNIPPET_CHARACTERS = 200
LEAD_CHARACTERS = 50

# Long texts are tried a passage at a time. A passage ends at a space or punctuation, so that no word is cut.
_PASSAGE = re.compile(r".{1,2000}[^\s,.;:!?/\"'()।]{0,200}", re.DOTALL)


def summary_of(thread: Thread, stats: ThreadStats) -> ThreadSummary:
    options = stats.last.options if stats.last else None
    return ThreadSummary(
        project=thread.project,
        id=thread.id,
        title=title_of([stats.first, stats.last]),
        created_at=thread.created_at,
        last_active_at=thread.last_active_at,
        turns=stats.turns,
        cost_inr=stats.cost_inr,
        status=stats.last.status if stats.last else "erased" if stats.turns else None,
        model=options.model if options else None,
        user=user_of(stats.last),
    )


def hit_of(turn: StoredTurn, stats: ThreadStats, terms: list[Term]) -> Hit:
    source, snippet = _snippet(turn, terms)
    return Hit(
        project=turn.project,
        thread_id=turn.thread_id,
        turn_id=turn.id,
        title=title_of([stats.first, stats.last]),
        created_at=turn.created_at,
        status=turn.status,
        model=turn.options.model if turn.options else None,
        user=user_of(turn),
        source=source,
        snippet=snippet,
    )


def title_of(turns: Iterable[StoredTurn | None]) -> str:
    items = (item for turn in turns if turn for item in turn.input)
    said = (text_of(item.parts, " ").strip() for item in items if isinstance(item, Message) and item.role == "user")
    return _shortened(next(filter(None, said), ""), TITLE_CHARACTERS)


def _snippet(turn: StoredTurn, terms: list[Term]) -> tuple[str, list[Span]]:
    texts = [(source, text) for source, text in texts_of(turn) if text]
    for source, text in texts if terms else ():
        if (position := _first_match(text, terms)) is not None:
            return source, _marked(_around(text, position), terms)
    source, text = texts[0] if texts else ("", "")
    return source, [Span(_shortened(text, SNIPPET_CHARACTERS))]


def _first_match(text: str, terms: list[Term]) -> int | None:
    for passage in _PASSAGE.finditer(text):
        if _has_match(passage[0], terms):
            starts = (start for start, end in word_spans(passage[0]) if _has_match(passage[0][start:end], terms))
            return passage.start() + next(starts, 0)
    return None


def _around(text: str, position: int) -> str:
    if position <= LEAD_CHARACTERS:
        return _shortened(text, SNIPPET_CHARACTERS)
    lead = text[position - LEAD_CHARACTERS : position].partition(" ")[2]
    return "…" + _shortened(lead + text[position:], SNIPPET_CHARACTERS)


def _marked(text: str, terms: list[Term]) -> list[Span]:
    spans, done = [], 0
    for start, end in word_spans(text):
        if _has_match(text[start:end], terms):
            spans += [Span(text[done:start]), Span(text[start:end], is_match=True)]
            done = end
    return [span for span in [*spans, Span(text[done:])] if span.text]


def _has_match(text: str, terms: list[Term]) -> bool:
    return any(term.matches(word) for word in words_of(text) for term in terms)


def _shortened(text: str, length: int) -> str:
    """On one line, and cut at a space where there is one: a cut inside a word can strand a vowel sign."""
    if len(text) > length:
        start = text[:length]
        text = (start.rpartition(" ")[0] if " " in start[length // 2 :] else start) + "…"
    return " ".join(text.split())
