"""`smriti export` and `smriti import`."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated, Literal

import typer

from app.audit.text.printable import escape_controls_in_json
from app.cli.filter_options import Metadata, Model, Project, Since, Status, Until, User, filters_of
from app.cli.support import catch_up_index, note, operator, progress_bar, purge_erased_text, with_services
from app.errors import SetupError
lazy from app.audit.files import erasure_file, importing
lazy from app.services import Services


def export(
    form: Annotated[
        Literal["jsonl", "csv", "markdown"], typer.Option("--format", help="Only jsonl is whole.")
    ] = "jsonl",
    output: Annotated[Path | None, typer.Option("--output", "-o", dir_okay=False, help="Else standard output.")] = None,
    thread: Annotated[str | None, typer.Option(help="One thread, by any id in it.")] = None,
    project: Project = None,
    model: Model = None,
    status: Status = None,
    user: User = None,
    metadata: Metadata = None,
    since: Since = None,
    until: Until = None,
    whole_threads: Annotated[
        bool, typer.Option("--whole-threads", help="With --user, also the rest of their threads, whoever sent it.")
    ] = False,
    erasures: Annotated[
        bool, typer.Option("--erasures", help="Only the ids of what was erased or revoked, to import after a restore.")
    ] = False,
) -> None:
    """Write out whole threads. Filters choose the threads. With --user, only that user's turns."""
    filters = filters_of(project, model, since, until, status, user, metadata)
    if erasures:
        if form != "jsonl" or thread or filters.has_more_than_project:
            raise SetupError("--erasures can be used only with --project and --output.")
        with_services(lambda services: _export_erasures(services, project, output))
        return

    async def write(services: Services) -> None:
        turns = 0

        def count(more: int) -> None:
            nonlocal turns
            turns += more
            advance(more)

        with _destination(output) as file, progress_bar("Turns exported", shown=not file.isatty()) as advance:
            is_json_on_terminal = form == "jsonl" and file.isatty()  # the other formats are escaped already
            async for piece in services.audit.export(
                operator(), form, filters, thread, count, whole_threads=whole_threads
            ):
                file.write(escape_controls_in_json(piece.decode()).encode() if is_json_on_terminal else piece)
        if not turns:
            note("The export holds no turns." + " A user's name must match exactly." * (user is not None))

    with_services(write)


def import_(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A JSONL export, or - for standard input.")],
) -> None:
    """Add what a JSONL export holds, under the same ids. What it has as erased is erased here too."""
    with _rereadable(file) as source:
        load = _import_erasures if erasure_file.is_erasure_file(source) else _import_threads
        with_services(lambda services: load(services, source))


async def _export_erasures(services: Services, project: str | None, output: Path | None) -> None:
    with _destination(output) as file:
        async for piece in erasure_file.export(services.store, project):
            file.write(piece)


async def _import_erasures(services: Services, source: IO[bytes]) -> None:
    with progress_bar("Erasing"):
        counts = await erasure_file.load(services.store, source, operator().key_id)
    await purge_erased_text(services)
    note(f"Turns erased, wholly or in part: {counts.turns:,}. Keys revoked: {counts.keys:,}.")


async def _import_threads(services: Services, source: IO[bytes]) -> None:
    size = source.seek(0, os.SEEK_END)
    with progress_bar("Bytes checked", size) as advance:
        importing.check(source, advance)
    with progress_bar("Bytes written", size) as advance:
        counts = await importing.load(services.store.audit, source, operator().key_id, advance)
    await catch_up_index(services)
    if counts.erased:
        await purge_erased_text(services)
    note(f"Turns imported: {counts.added:,}. Skipped, as present or erased: {counts.skipped:,}.")
    if counts.erased:
        note(f"Erased here, as they are in the file: {counts.erased:,}.")
    if counts.running:
        note(f"Left out, as they were still running: {counts.running:,}. Export again once they have ended.")
    if counts.conflicting:
        raise SetupError(f"Turns left out, as another project or thread here has their ids: {counts.conflicting:,}.")


@contextlib.contextmanager
def _destination(path: Path | None) -> Iterator[IO[bytes]]:
    """A file appears only when it is whole, and only its owner can read it."""
    if path is None:
        yield sys.stdout.buffer
        return
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".smriti-") as folder:
            (draft := Path(folder, "export")).touch(mode=0o600)
            with draft.open("wb") as file:
                yield file
            draft.replace(target)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


@contextlib.contextmanager
def _rereadable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    if file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        yield copy
