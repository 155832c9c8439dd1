"""The formats of an export. Only JSONL holds everything, and can be imported."""

import codecs
import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, tzinfo
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from app.audit.results import ExportFormat
from app.audit.text.plain_text import model_of, passages_of, passages_of_turn
from app.audit.text.printable import escape_controls, iso_time
from app.protocol.codec import encode
from app.protocol.items import Item, Message, ToolListing
from app.protocol.usage import Usage
from app.store.records import Filters, Record, StoredTurn, Thread, UnstoredCall

_CSV_COLUMNS = (
    *("project", "thread_id", "id", "parent_id", "created_at", "status", "model", "user", "metadata"),
    *("input", "output", "error", *Usage.__struct_fields__, "cost_inr", "cost_is_estimated", "stand_in"),
)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")
_BACKTICKS = re.compile("`{3,}")
_NAME_CHARACTERS = 50

Users = dict[str, str]
"""Whose each turn is, by its id."""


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
    write: Callable[[list[Record], Users], bytes]
    close: Callable[[Closing], bytes] = lambda _: b""


def download_headers(
    form: ExportFormat, filters: Filters, thread_id: str | None, whole_threads: bool, zone: tzinfo
) -> dict[str, str]:
    """The file is named for what it holds, such as `smriti-shop-user-asha-2027-01-31.csv`."""
    is_narrowed = msgspec.structs.replace(filters, user=None).has_more_than_project
    if filters.user is not None:
        what = f"{'threads-with' if whole_threads else 'user'}-{filters.user[:_NAME_CHARACTERS]}"
    else:
        what = thread_id or ("threads" if is_narrowed else "all")
    words = ("smriti", filters.project, what, "filtered" * is_narrowed, datetime.now(zone).date().isoformat())
    name = "".join(each if _suits_a_name(each) else "_" for each in "-".join(filter(None, words)))
    name += f".{FORMATS[form].suffix}"
    plain = name.encode("ascii", "replace").decode().replace("?", "_")
    disposition = f'attachment; filename="{plain}"' + f"; filename*=UTF-8''{quote(name)}" * (plain != name)
    return {"content-type": FORMATS[form].media_type, "content-disposition": disposition}


def _suits_a_name(character: str) -> bool:
    return character in "-.@" or unicodedata.category(character)[0] in "LMN"


def without_app_parts(records: list[Record]) -> list[Record]:
    """For a person to read: without the app's instructions and tools, or the placeholders of others' turns."""
    kept = [record for record in records if not (isinstance(record, StoredTurn) and record.withheld)]
    for turn in kept:
        if isinstance(turn, StoredTurn):
            turn.options = turn.options and msgspec.structs.replace(turn.options, instructions=None, tools=[])
            turn.input, turn.output = (
                [item for item in items if not _is_the_apps(item)] for items in (turn.input, turn.output)
            )
    return kept


def _is_the_apps(item: Item) -> bool:
    return isinstance(item, ToolListing) or (isinstance(item, Message) and item.role in ("system", "developer"))


def _as_jsonl(records: list[Record], _: Users) -> bytes:
    return msgspec.json.Encoder().encode_lines(records)


def _as_csv(records: list[Record], users: Users) -> bytes:
    """A row for each turn."""
    return _csv_lines(_csv_row(each, users.get(each.id, "")) for each in records if isinstance(each, StoredTurn))


def _csv_row(turn: StoredTurn, user: str) -> list[object]:
    options, error = turn.options, turn.outcome.error
    texts = [options.model, user, encode(options.metadata).decode()] if options else ["", user, ""]
    texts += [_dialogue(turn.input), _dialogue(turn.output), error.message if error else ""]
    return [
        *(turn.project, turn.thread_id, turn.id, turn.parent_id, iso_time(turn.created_at), turn.status),
        *map(_cell, texts),
        *msgspec.structs.astuple(sum((call.usage for call in turn.calls), Usage())),
        f"{sum(call.cost_inr or 0 for call in turn.calls):.6f}",
        any(call.estimated for call in turn.calls),
        _cell(", ".join(dict.fromkeys(call.model for call in turn.calls if call.stand_in))),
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


def _as_markdown(records: list[Record], users: Users) -> bytes:
    return "".join(f"{block}\n\n" for record in records for block in _markdown_blocks(record, users)).encode()


def _markdown_blocks(record: Record, users: Users) -> Iterator[str]:
    if isinstance(record, Thread):
        yield f"# Thread `{record.id}` of `{record.project}`"
        if record.metadata:
            yield _fenced(encode(record.metadata).decode())
    elif isinstance(record, StoredTurn):
        yield f"## `{record.id}`"
        parent = f", after `{record.parent_id}`" if record.parent_id else ""
        yield f"{iso_time(record.created_at)}, {record.status}{parent}"
        facts = [f"user: {users[record.id]}"] if record.id in users else []
        facts += (
            [f"metadata: {encode(metadata).decode()}"]
            if (metadata := record.options and record.options.metadata)
            else []
        )
        facts += dict.fromkeys(f"model: {model_of(call)}" for call in record.calls if call.stand_in)
        if facts:
            yield _fenced("\n".join(facts))
        for speaker, text in passages_of_turn(record):
            yield f"**{speaker}**"
            yield _fenced(text)


def _fenced(text: str) -> str:
    """Puts the text in a fence that it cannot close, so that a viewer loads no image and runs no HTML from it."""
    fence = "`" + max(_BACKTICKS.findall(text), key=len, default="``")
    return f"{fence}text\n{escape_controls(text)}\n{fence}"


FORMATS: dict[ExportFormat, Format] = {
    "jsonl": Format("application/jsonl", "jsonl", b"", _as_jsonl, lambda counts: encode(counts) + b"\n"),
    # Without the byte order mark, Excel reads Indian scripts as Latin-1.
    "csv": Format("text/csv; charset=utf-8", "csv", codecs.BOM_UTF8 + _csv_lines([_CSV_COLUMNS]), _as_csv),
    "markdown": Format("text/markdown; charset=utf-8", "md", b"", _as_markdown),
}
