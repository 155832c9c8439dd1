"""Reads a JSONL export back. The whole file is checked before any of it is written."""

import graphlib
from collections.abc import Iterator
from typing import IO

import msgspec

from app.audit.files.formats import Closing
from app.audit.results import Progress
from app.errors import SetupError
from app.protocol.codec import decode
from app.store.audit_store import AuditStore
from app.store.records import Imported, Record, StoredCall, StoredTurn, Thread, UnstoredCall, WholeThread

BATCH_BYTES = 2**20

_NOT_JSON = "expected a JSON object in UTF-8, as `smriti export` writes"
_RECORD = msgspec.json.Decoder(Record | Closing)


class _BadLine(SetupError):
    def __init__(self, number: int, problem: object) -> None:
        super().__init__(f"Line {number}: {problem}. Nothing was imported.")


def check(file: IO[bytes], progress: Progress) -> None:
    for _ in _batches(file, progress):
        pass


async def load(store: AuditStore, file: IO[bytes], actor: str, progress: Progress) -> Imported:
    """A thread is written whole or not at all, so an import that was interrupted can just be run again."""
    counts = Imported()
    try:
        for batch in _batches(file, progress):
            threads = [unit for unit in batch if isinstance(unit, WholeThread)]
            unstored = [unit for unit in batch if isinstance(unit, UnstoredCall)]
            counts += await store.import_batch(threads, unstored, actor)
    finally:
        if counts.added:
            await store.log(actor, "import", None, "jsonl", counts.added)
    return counts


def _batches(file: IO[bytes], progress: Progress) -> Iterator[list[WholeThread | UnstoredCall]]:
    file.seek(0)
    batch, batch_start = [], 0
    for unit in _threads_and_calls(file):
        batch.append(unit)
        if file.tell() - batch_start > BATCH_BYTES:
            yield batch
            progress(file.tell() - batch_start)
            batch, batch_start = [], file.tell()
    yield batch


def _threads_and_calls(file: IO[bytes]) -> Iterator[WholeThread | UnstoredCall]:
    current: WholeThread | None = None
    lines: dict[str, int] = {}
    for number, record in _counted_records(file):
        if isinstance(record, StoredTurn):
            if current is None or (record.project, record.thread_id) != (current.thread.project, current.thread.id):
                raise _BadLine(number, f"a turn must follow the line of its thread, {record.thread_id}")
            if lines.setdefault(record.id, number) != number:
                raise _BadLine(number, f"{record.id} is also on line {lines[record.id]}")
            current.turns.append(record)
            continue
        if current:
            yield _checked_links(current, lines)
        current, lines = WholeThread(record, []) if isinstance(record, Thread) else None, {"thread": number}
        if isinstance(record, UnstoredCall):
            yield record
    if current:
        yield _checked_links(current, lines)


def _counted_records(file: IO[bytes]) -> Iterator[tuple[int, Record | Closing]]:
    """Checks that each export in the file ends with a closing line whose counts are right."""
    seen, number, record = Closing(), 0, None
    for number, record in _records(file):
        if not isinstance(record, Closing):
            seen.count([record])
        elif record != seen:
            raise _BadLine(number, f"this export had {record}, but {seen} precede this line; it was cut or edited")
        else:
            seen = Closing()
        yield number, record
    if not isinstance(record, Closing):
        raise _BadLine(number + 1, "the export's closing line is missing, so the file was cut short")


def _records(file: IO[bytes]) -> Iterator[tuple[int, Record | Closing]]:
    for number, line in enumerate(file, 1):
        if not line.isspace():
            try:
                record = decode(line, _RECORD)
            except msgspec.ValidationError as error:
                raise _BadLine(number, error) from None
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise _BadLine(number, f"{_NOT_JSON} ({error})") from None
            if problem := _problem_of(record):
                raise _BadLine(number, problem)
            yield number, record


def _problem_of(record: Record | Closing) -> str | None:
    if isinstance(record, Thread | Closing):
        return None
    if not all(map(_is_storable, record.calls if isinstance(record, StoredTurn) else [record.call])):
        return "a call holds a NUL character, or a number that is out of range"
    if isinstance(record, UnstoredCall):
        return None
    if (record.options is None) != (record.status in ("erased", "added")):
        return "`options` must be null if `status` is erased or added, and only then"
    if record.status == "erased" and (record.input or record.output or record.events):
        return "an erased turn can hold nothing"
    return "`used_approvals` holds a NUL character" if "\0" in "".join(record.used_approvals) else None


def _is_storable(call: StoredCall) -> bool:
    texts = (call.key_id, call.model, call.settings, call.adjustments, call.sarvam_request_id or "")
    counts = (call.http_status or 0, call.output_seen, call.items_cut, *msgspec.structs.astuple(call.usage))
    return "\0" not in "".join(texts) and max(map(abs, counts)) < 2**31 and 0 <= call.started_at < 2**33


def _checked_links(whole: WholeThread, lines: dict[str, int]) -> WholeThread:
    """Refuses a thread with a missing turn or a cycle, since every call that continued it would fail."""
    thread, parents = whole.thread, {turn.id: turn.parent_id for turn in whole.turns}
    if (needed := thread.head_id if thread.is_conversation else thread.id) and needed not in parents:
        raise _BadLine(lines["thread"], f"this thread's turn {needed} is missing")
    for turn in whole.turns:
        if turn.parent_id and turn.parent_id not in parents:
            raise _BadLine(lines[turn.id], f"the parent {turn.parent_id} is not among this thread's turns")
    try:
        graphlib.TopologicalSorter({child: [parent] for child, parent in parents.items() if parent}).prepare()
    except graphlib.CycleError as cycle:
        raise _BadLine(lines[cycle.args[1][0]], "this turn is its own ancestor") from None
    return whole
