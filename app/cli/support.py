"""What the commands share: printing, and opening the services."""

import contextlib
import functools
import gc
import getpass
from collections.abc import Awaitable, Callable, Iterator
from datetime import datetime, tzinfo
lazy import asyncio
lazy import logging

import typer
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TimeElapsedColumn
lazy from rich.table import Column, Table

from app.audit.text.printable import escape_controls
lazy from app.protocol.usage import Caller
lazy from app.services import Services, open_services
lazy from app.settings import Settings


def note(message: str) -> None:
    """Writes to standard error. Standard output is kept for results that a script may read."""
    typer.echo(message, err=True)


def local_time(timestamp: int, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(timestamp, zone):%Y-%m-%d %H:%M}"


def print_table(headings: tuple[str, ...], rows: list[tuple[str, ...]], *, text_columns: int) -> None:
    """The columns after the first `text_columns` are numbers."""
    columns = (Column(name, justify="left" if n < text_columns else "right") for n, name in enumerate(headings))
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(escape_controls, row))
    Console(markup=False, emoji=False, highlight=False, width=200).print(table)


@contextlib.contextmanager
def progress_bar(label: str, total: int | None = None, *, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances the bar. The bar is drawn on standard error, and only if that is a terminal."""
    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), "{task.completed:,.0f}", TimeElapsedColumn())
    is_hidden = not (shown and console.is_terminal)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=is_hidden) as bars:
        yield functools.partial(bars.advance, bars.add_task(label, total=total))


def operator() -> Caller:
    """Whoever runs the command. Anyone who can open the database can read all of it, so they act as an admin."""
    try:
        return Caller("default", f"cli:{getpass.getuser()}", "admin")
    except KeyError, OSError:  # a container's user may have no name
        return Caller("default", "cli", "admin")


def with_services[T](work: Callable[[Services], Awaitable[T]]) -> T:
    """Runs `work` on the configured database, migrated. It needs no server and no Sarvam key."""

    async def run() -> T:
        async with open_services(Settings.load()) as services:
            gc.freeze()  # or a long export spends a quarter of its time in the garbage collector
            return await work(services)

    logging.getLogger("app").addHandler(logging.NullHandler())  # or an error is printed twice: logged, then raised
    return asyncio.run(run())


def gateway_zone() -> tzinfo:
    """The SMRITI_TIME_ZONE that the gateway last ran with, which this shell may not have."""
    return with_services(lambda services: services.audit.usage_zone())


def migrate_database() -> str:
    """Brings the schema up to date, and says where the database is."""

    async def describe(services: Services) -> str:
        return services.store.description

    return with_services(describe)


async def catch_up_index(services: Services) -> None:
    """Indexes the newest turns, since no server may be running to do it."""
    with progress_bar("Indexing batches") as advance:
        await services.store.audit.catch_up(lambda: advance(1))


async def purge_erased_text(services: Services) -> None:
    with progress_bar("Purging the search index"):
        is_purged = await services.store.audit.purge()
    if not is_purged:
        note("Another program is reading the database, so its log still holds the text. Run `smriti compact` later.")
