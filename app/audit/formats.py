"""The formats of an export. Only JSONL holds everything, and can be imported."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from app.audit.plain_text import passages_of, passages_of_turn
from app.audit.printable import escape_controls, iso_time
from app.audit.results import ExportFormat
from app.protocol.codec import encode
from app.protocol.items import Item
from app.protocol.usage import Usage
from app.store.records import Record, StoredTurn, Thread, UnstoredCall, user_of

_CSV_COLUMNS = (
    *("project", "thread_id", "id", "parent_id", "created_at", "status", "model", "user", "metadata"),
    *("input", "output", "error", *Usage.__struct_fields__, "cost_inr"),
)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")
_BACKTICKS = re.compile("`{3,}")


class Closing(msgspec.Struct, tag="end", forbid_unknown_fields=True):
    """The last line of a JSONL export, by which an import knows that it is whole."""

    threads: int = 0
    turns: int = 0
    calls: int = 0

    def count(self, records: list[Record]) -> None:
        kinds = Counter(map(type, records))
        self.threads += kinds[Thread]
        self.turns += kinds[StoredTurn]
        self.calls += kinds[UnstoredCall]

    def __str__(self) -> str:
        return f"{self.threads:,} threads, {self.turns:,} turns and {self.calls:,} unstored calls"


class Format(NamedTuple):
    media_type: str
    suffix: str
    opening: bytes
    write: Callable[[list[Record]], bytes]
    close: Callable[[Closing], bytes] = lambda _: b""


def _as_csv(records: list[Record]) -> bytes:
    """A row for each turn."""
    return _csv_lines(_csv_row(record) for record in records if isinstance(record, StoredTurn))


def _csv_row(turn: StoredTurn) -> list[object]:
    options, error = turn.options, turn.outcome.error
    texts = [options.model, user_of(turn) or "", encode(options.metadata).decode()] if options else ["", "", ""]
    texts += [_dialogue(turn.input), _dialogue(turn.output), error.message if error else ""]
    return [
        *(turn.project, turn.thread_id, turn.id, turn.parent_id, iso_time(turn.created_at), turn.status),
        *map(_cell, texts),
        *msgspec.structs.astuple(sum((call.usage for call in turn.calls), Usage())),
        f"{sum(call.cost_inr or 0 for call in turn.calls):.6f}",
    ]


def _dialogue(items: list[Item]) -> str:
    return "\n".join(f"{speaker}: {text}" for item in items for speaker, text in passages_of(item))


def _cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    return "'" * bool(_FORMULA.match(text)) + escape_controls(text)


def _csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode()


def _as_markdown(records: list[Record]) -> bytes:
    return "".join(f"{block}\n\n" for record in records for block in _markdown_blocks(record)).encode()


def _markdown_blocks(record: Record) -> Iterator[str]:
    if isinstance(record, Thread):
        yield f"# Thread `{record.id}` of `{record.project}`"
        if record.metadata:
            yield _fenced(encode(record.metadata).decode())
    elif isinstance(record, StoredTurn):
        yield f"## `{record.id}`"
        parent = f", after `{record.parent_id}`" if record.parent_id else ""
        yield f"{iso_time(record.created_at)}, {record.status}{parent}"
        for speaker, text in passages_of_turn(record):
            yield f"**{speaker}**"
            yield _fenced(text)


def _fenced(text: str) -> str:
    """Puts the text in a fence that it cannot close, so that a viewer loads no image and runs no HTML from it."""
    fence = "`" + max(_BACKTICKS.findall(text), key=len, default="``")
    return f"{fence}text\n{escape_controls(text)}\n{fence}"


FORMATS: dict[ExportFormat, Format] = {
    "jsonl": Format(
        "application/jsonl", "jsonl", b"", msgspec.json.Encoder().encode_lines, lambda counts: encode(counts) + b"\n"
    ),
    # Without the byte order mark, Excel reads Indian scripts as Latin-1.
    "csv": Format("text/csv; charset=utf-8", "csv", codecs.BOM_UTF8 + _csv_lines([_CSV_COLUMNS]), _as_csv),
    "markdown": Format("text/markdown; charset=utf-8", "md", b"", _as_markdown),
}
