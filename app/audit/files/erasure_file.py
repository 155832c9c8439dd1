"""A file of erasures, which carries them over a restore. It holds ids and nothing else."""

import itertools
from collections.abc import AsyncIterator, Iterator
from typing import IO

import msgspec

from app.errors import SetupError
from app.store.store import Repeated, Store, Tombstone

_AT_ONCE = 5000


class _Closing(msgspec.Struct, tag="erasures_end", forbid_unknown_fields=True):
    count: int


_ENCODER, _LINE = msgspec.json.Encoder(), msgspec.json.Decoder(Tombstone | _Closing)


async def export(store: Store, project: str | None) -> AsyncIterator[bytes]:
    count = 0
    async for page in store.erasures.pages(project):
        count += len(page)
        yield _ENCODER.encode_lines(page)
    yield _ENCODER.encode_lines([_Closing(count)])


def is_erasure_file(file: IO[bytes]) -> bool:
    file.seek(0)
    return file.read(20).startswith(b'{"type":"erasure')


async def load(store: Store, file: IO[bytes], actor: str) -> Repeated:
    """The whole file is checked before anything is erased. Loading it twice does no harm."""
    for _ in _tombstones(file):
        pass
    tombstones, counts = _tombstones(file), Repeated()
    while batch := list(itertools.islice(tombstones, _AT_ONCE)):
        await store.erasures.repeat(batch, actor, counts)
    return counts


def _tombstones(file: IO[bytes]) -> Iterator[Tombstone]:
    file.seek(0)
    unclosed = 0
    for number, line in enumerate(file, 1):
        try:
            record = None if line.isspace() else _LINE.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise SetupError(f"Line {number}: {error}. Nothing was erased.") from None
        if isinstance(record, Tombstone):
            unclosed += 1
            yield record
        elif record:
            unclosed -= record.count
    if unclosed:
        raise SetupError("The file's closing line is missing or wrong, so it was cut or edited. Nothing was erased.")
