"""What a turn is found by: its words, and a tag for each value that a filter can ask for."""

import functools
import hashlib
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple, Self

from app.protocol.codec import encode
from app.protocol.items import FunctionOutput, Message, ModelCall, ToolRun, text_of
from app.store.records import Filters, StoredTurn, users_of
from app.store.search.words import spaced_words, words_of

MAX_QUERY_WORDS = 32
LONGEST_WORD = 64  # a longer word is found by its beginning
MAX_TERM_BYTES = 900_000  # of one turn's different words; PostgreSQL refuses a megabyte

_TAG_MARK = "§"  # no word contains this character, so a query cannot match a tag
EVERY_TURN = _TAG_MARK
_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\(["\\/bfnrt])')  # a whole run, which keeps surrogate pairs together
_CONTROLS = dict(zip("bfnrt", "\b\f\n\r\t", strict=True))


class Term(NamedTuple):
    text: str
    is_prefix: bool = False

    def matches(self, word: str) -> bool:
        return word.startswith(self.text) if self.is_prefix else word == self.text


class Search(NamedTuple):
    terms: list[Term]
    since: int | None = None
    until: int | None = None

    @classmethod
    def of(cls, filters: Filters, words: list[Term] | None = None) -> Self:
        values = {"project": filters.project, "model": filters.model, "status": filters.status, "user": filters.user}
        tags = [_tag(name, value) for name, value in values.items() if value is not None]
        tags += [_tag("metadata", name, value) for name, value in filters.metadata.items()]
        return cls([*(words or []), *map(Term, tags)] or [Term(EVERY_TURN)], filters.since, filters.until)

    def passes(self, turn: StoredTurn) -> bool:
        """Tests a turn that is not indexed yet against the filters. The search must have no words."""
        is_in_time = (self.since or 0) <= turn.created_at and (self.until is None or turn.created_at < self.until)
        return is_in_time and {term.text for term in self.terms} <= set(_tags_of(turn))


def read_query(query: str) -> list[Term]:
    """A star at the end of a word makes it a prefix. A query has no other syntax."""
    terms: list[Term] = []
    for piece in query.split():
        words = words_of(piece)
        for position, word in enumerate(words, 1):
            is_starred = piece.endswith("*") and position == len(words)
            terms.append(Term(word[:LONGEST_WORD], is_starred or len(word) >= LONGEST_WORD))
    return list(dict.fromkeys(terms))[:MAX_QUERY_WORDS]


def terms_of(turn: StoredTurn) -> str:
    """The turn's terms, separated by spaces. SQLite removes a turn from its index by computing them again, so a change
    here needs a migration that empties the index."""
    terms = " ".join([*dict.fromkeys(_tags_of(turn)), spaced_words(" ".join([text for _, text in texts_of(turn)]))])
    return terms if len(terms) * 4 <= MAX_TERM_BYTES else condensed(terms)


def condensed(terms: str) -> str:
    """Each term once, within the limits, with single spaces."""
    joined = " ".join(dict.fromkeys([term[:LONGEST_WORD] for term in terms.split()]))
    if len(joined) * 4 > MAX_TERM_BYTES and len(data := joined.encode()) > MAX_TERM_BYTES:
        return data[: data.rindex(b" ", 0, MAX_TERM_BYTES)].decode()
    return joined


def texts_of(turn: StoredTurn) -> Iterator[tuple[str, str]]:
    """Each searchable text with its source: a message's role, `arguments` or `result`."""
    for item in itertools.chain(turn.input, turn.output):
        if isinstance(item, Message):
            yield item.role, text_of(item.parts, "\n")
        elif isinstance(item, FunctionOutput):
            yield "result", _unescaped(item.output if isinstance(item.output, str) else text_of(item.output, "\n"))
        elif isinstance(item, ModelCall):
            yield "arguments", _unescaped(item.arguments)
            if isinstance(item, ToolRun):
                yield "result", _unescaped(text_of(item.result, "\n"))


def _unescaped(text: str) -> str:
    """Decodes JSON's escapes, even in broken JSON: \\u0915 hides a letter, and \\n would join the word after it."""
    return _ESCAPE.sub(_meaning, text)


def _meaning(escape: re.Match[str]) -> str:
    if letter := escape[1]:
        return _CONTROLS.get(letter, letter)
    return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", "replace")


def _tags_of(turn: StoredTurn) -> list[str]:
    tags = [EVERY_TURN, _common_tag("project", turn.project), _common_tag("status", turn.status)]
    tags += [_common_tag("model", call.model) for call in turn.calls]
    if options := turn.options:
        tags.append(_common_tag("model", options.model))
        tags += [_tag("user", user) for user in users_of(turn)]
        tags += [_tag("metadata", name, _as_text(value)) for name, value in options.metadata.items()]
    return tags


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def _tag(*parts: str) -> str:
    return _TAG_MARK + hashlib.blake2s(ascii(parts).encode(), digest_size=10).hexdigest()


_common_tag = functools.lru_cache(_tag)  # not for users or metadata, which erasure would leave in the cache
