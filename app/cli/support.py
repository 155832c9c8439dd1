"""What the commands share."""

from __future__ import annotations

import contextlib
import getpass
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import typer

if TYPE_CHECKING:
    from rich.progress import Progress

    from app.store.database import Database

T = TypeVar("T")


def note(message: str) -> None:
    """For the person; standard output is kept for results that a script may read."""
    typer.echo(message, err=True)


def print_table(headings: tuple[str, ...], rows: list[tuple[str, ...]], *, text_columns: int) -> None:
    """The columns after the first `text_columns` are numbers."""
    from rich.console import Console
    from rich.table import Column, Table

    from app.audit.plain import inert

    columns = (Column(name, justify="left" if n < text_columns else "right") for n, name in enumerate(headings))
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(inert, row))
    Console(markup=False, emoji=False, highlight=False, width=200).print(table)


@contextlib.contextmanager
def progress_bars(*, shown: bool = True) -> Iterator[Progress]:
    """On standard error, and only if that is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), "{task.completed:,.0f}", TimeElapsedColumn())
    is_hidden = not (shown and console.is_terminal)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=is_hidden) as bars:
        yield bars


def operator() -> str:
    """Who the access log says ran this command."""
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return "cli"


def with_database(work: Callable[[Database], Awaitable[T]]) -> T:
    """Run `work` on the configured database, migrated. No server is needed."""
    from app.settings import Settings
    from app.store.opening import open_database

    async def opened() -> T:
        async with open_database(Settings.load().database_url) as database:
            return await work(database)

    return run(opened())


def run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio
    import logging

    logging.getLogger("app").addHandler(logging.NullHandler())  # the error that is raised says it all
    return asyncio.run(work)
