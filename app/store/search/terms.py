"""What a turn is found by: its words, and a tag for each value that a filter can ask for."""

import functools
import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from app.protocol.codec import Json, encode
from app.protocol.items import FunctionOutput, Message, ModelCall, ToolRun, text_of
from app.store.records import Filters, StoredTurn
from app.store.search.words import as_prefix, spaced_words, words_of

MAX_QUERY_WORDS = 32
LONGEST_WORD = 64  # a longer word is found by its beginning
MAX_TERM_BYTES = 900_000  # of one turn's different words; PostgreSQL refuses a megabyte

_TAG_MARK = "§"  # no word contains this character, so a query cannot match a tag
EVERY_TURN = _TAG_MARK
PARTLY_INDEXED = f"{_TAG_MARK}cut"
"""The tag of a turn that is past MAX_TERM_BYTES. It may hold any word, so a search reads its text."""
_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\(["\\/bfnrt])')  # a whole run, which keeps surrogate pairs together
_PHRASE_OR_PIECE = re.compile(r'["“”]([^"“”]*)["“”]|[^\s"“”]+')
_SLICE = re.compile(r".{1,65536}\S{0,4096}", re.DOTALL)
_CONTROLS = dict(zip("bfnrt", "\b\f\n\r\t", strict=True))


class Term(NamedTuple):
    text: str
    is_prefix: bool = False


Phrase = tuple[Term, ...]
"""Words that must follow one another. A word outside quotes is a phrase by itself."""


class Search(NamedTuple):
    filters: Filters
    phrases: Sequence[Phrase] = ()

    @property
    def terms(self) -> list[Term]:
        """All that the index must have of a turn, but for its metadata."""
        return [*self.words, *self.tags]

    @property
    def words(self) -> list[Term]:
        return list(dict.fromkeys(itertools.chain(*self.phrases)))

    @property
    def tags(self) -> list[Term]:
        values = {name: getattr(self.filters, name) for name in ("project", "model", "status")}
        return [Term(_tag(name, value)) for name, value in values.items() if value is not None]

    def passes(self, turn: StoredTurn, conversation_metadata: Json | None = None) -> bool:
        """Tests a turn without the index, against every filter but the user. The search must have no words."""
        since, until, tags = self.filters.since, self.filters.until, set(_tags_of(turn))
        wanted = set(metadata_tags(self.filters.metadata))
        has_metadata = wanted <= tags or wanted <= set(metadata_tags(conversation_metadata or {}))
        is_in_time = (since or 0) <= turn.created_at and (until is None or turn.created_at < until)
        return is_in_time and has_metadata and {term.text for term in self.terms} <= tags

    @property
    def long_phrases(self) -> list[Phrase]:
        """The index knows no positions, so these are checked against the turn's own text."""
        return [phrase for phrase in self.phrases if len(phrase) > 1]


def read_query(query: str) -> list[Phrase]:
    """Quotes make a phrase, and a star at the end of a word makes it a prefix. A query has no other syntax."""
    phrases: list[Phrase] = []
    room = MAX_QUERY_WORDS
    for found in _PHRASE_OR_PIECE.finditer(query):
        terms = [term for piece in (found[1] or found[0]).split() for term in _terms_in(piece)][:room]
        phrases += [tuple(terms)] if found[1] and terms else [(term,) for term in terms]
        room -= len(terms)
    return list(dict.fromkeys(phrases))


def _terms_in(piece: str) -> list[Term]:
    terms = [Term(word[:LONGEST_WORD], len(word) >= LONGEST_WORD) for word in words_of(piece)]
    if terms and piece.endswith("*"):
        terms[-1] = Term(as_prefix(terms[-1].text), is_prefix=True)
    return terms


def has_phrases(turn: StoredTurn, phrases: Sequence[Phrase]) -> bool:
    """Each phrase must lie within one message, call or result."""
    texts = [f" {' '.join(words_of(text))} " for _, text in texts_of(turn)]
    return all(any(re.search(pattern_of(phrase), text) for text in texts) for phrase in phrases)


def has_words(turn: StoredTurn, words: list[Term]) -> bool:
    """It reads a slice at a time, so that other threads get to run."""
    missing = [re.compile(pattern_of((word,))) for word in words]
    for piece in _SLICE.finditer(" ".join([text for _, text in texts_of(turn)])):
        spaced = f" {spaced_words(piece[0])} "
        if not (missing := [word for word in missing if not word.search(spaced)]):
            break
    return not missing


def pattern_of(phrase: Phrase) -> str:
    """A regular expression for the phrase, in searched words that have one space before and after each."""
    return "".join(" " + re.escape(term.text) + r"\S*" * term.is_prefix for term in phrase) + "(?= )"


def terms_of(turn: StoredTurn) -> str:
    """The turn's terms, separated by spaces. SQLite removes a turn from its index by computing them again, so a change
    here needs a migration that empties the index."""
    tags, text = " ".join(dict.fromkeys(_tags_of(turn))), " ".join([text for _, text in texts_of(turn)])
    if len(text) * 4 > MAX_TERM_BYTES:
        return condensed(f"{tags} {_different_words(text)}")
    terms = f"{tags} {spaced_words(text)}"
    return terms if len(terms) * 4 <= MAX_TERM_BYTES else condensed(terms)


def _different_words(text: str) -> str:
    """Other writes wait for this. So repeats go before the costly step, and it stops when the limit is reached."""
    seen: set[str] = set()
    words: dict[str, None] = {}
    size = 0
    for piece in _SLICE.finditer(text):
        new = [word for word in dict.fromkeys(piece[0].split()) if word not in seen]
        seen.update(new)
        for word in words_of(" ".join(new)):
            if (word := word[:LONGEST_WORD]) not in words:
                words[word], size = None, size + len(word.encode()) + 1
        if size > MAX_TERM_BYTES:
            break
    return " ".join(words)


def condensed(terms: str) -> str:
    """Each term once, within the limits, with single spaces."""
    joined = " ".join(dict.fromkeys([term[:LONGEST_WORD] for term in terms.split()]))
    if len(joined) * 4 > MAX_TERM_BYTES and len(joined.encode()) > MAX_TERM_BYTES:
        data = f"{PARTLY_INDEXED} {joined}".encode()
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
        tags += [_common_tag("model", name) for name in (options.model, options.model.rpartition("/")[2])]
        tags += metadata_tags(options.metadata)
    return tags


def metadata_tags(metadata: Mapping[str, object]) -> list[str]:
    return [_tag("metadata", name, _as_text(value)) for name, value in metadata.items()]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def _tag(*parts: str) -> str:
    return _TAG_MARK + hashlib.blake2s(ascii(parts).encode(), digest_size=10).hexdigest()


_common_tag = functools.lru_cache(_tag)  # not for metadata, which erasure would leave in the cache
