"""Finds where a search's words are in a text as it was written."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence

from app.audit.results import Span
from app.store.search.terms import Phrase, pattern_of
from app.store.search.words import word_spans, words_of

# Long texts are tried a passage at a time. A passage ends at a space or punctuation, so that no word is cut.
_PASSAGE = re.compile(r".{1,2000}[^\s,.;:!?/\"'()।]{0,200}", re.DOTALL)
_OVERLAP = 500  # characters read past a passage, for a phrase that begins in it
_ESCAPED_SPACE = re.compile(r"\\[nrt]")


def matches(text: str, phrases: Sequence[Phrase]) -> Iterator[tuple[int, int]]:
    """The start and end of each match, in order."""
    if not phrases:
        return
    pattern, done = re.compile("|".join(map(pattern_of, sorted(phrases, key=len, reverse=True)))), 0
    for passage in _PASSAGE.finditer(text):
        offset = passage.start()
        for start, end in _matches_in(text[offset : passage.end() + _OVERLAP], pattern):
            if done <= offset + start < passage.end():
                yield offset + start, (done := offset + end)


def marked(text: str, phrases: Sequence[Phrase], *, is_json: bool = False) -> list[Span]:
    """In JSON, an escaped line break ends a word as a real one does."""
    spans, done = [], 0
    for start, end in matches(_ESCAPED_SPACE.sub("  ", text) if is_json and phrases else text, phrases):
        spans += [Span(text[done:start]), Span(text[start:end], is_match=True)]
        done = end
    return [span for span in [*spans, Span(text[done:])] if span.text]


def _matches_in(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    if not pattern.search(f" {' '.join(words_of(text))} "):  # far quicker than taking the text word by word
        return
    words = [(f" {word}", start, end) for start, end in word_spans(text) for word in words_of(text[start:end])]
    ends = list(itertools.accumulate(len(word) for word, _, _ in words))
    for found in pattern.finditer("".join(word for word, _, _ in words) + " "):
        yield words[bisect.bisect_right(ends, found.start())][1], words[bisect.bisect_left(ends, found.end())][2]
