"""What the audit commands share: their filters, the service, and the upkeep that a server would do."""

from __future__ import annotations

import gc
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from app.cli.support import note, operator, progress_bars, run
from app.errors import SetupError

if TYPE_CHECKING:
    from app.audit.service import Audit
    from app.protocol.usage import Caller
    from app.store.database import Database
    from app.store.records import Filters
    from app.store.store import Store

T = TypeVar("T")

_LOG_FLUSH_TRIES = 25

Project = Annotated[str | None, typer.Option(help="One project; by default, all.")]
Model = Annotated[str | None, typer.Option(help="A model's id.")]
Status = Annotated[Literal["completed", "incomplete", "failed", "cancelled"] | None, typer.Option()]
User = Annotated[str | None, typer.Option(help="The `user` that the app sent.")]
Metadata = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Repeat it for more.")]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="An ISO date or time; in UTC unless it has an offset.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="A date includes that day.")]


def filters_of(
    project: str | None,
    model: str | None,
    since: str | None,
    until: str | None,
    status: str | None = None,
    user: str | None = None,
    metadata: list[str] | None = None,
) -> Filters:
    from app.audit.times import read_time
    from app.store.records import Filters

    if not all("=" in pair for pair in metadata or ()):
        raise SetupError("--metadata takes NAME=VALUE.")
    return Filters(
        project=project,
        model=model,
        status=status,
        user=user,
        metadata=dict(pair.split("=", 1) for pair in metadata or ()),
        since=read_time(since, "--since"),
        until=read_time(until, "--until", is_end=True),
    )


def with_audit(work: Callable[[Audit, Caller, Store], Awaitable[T]]) -> T:
    """Whoever can open the database can read all of it, so the commands act as an admin."""
    from app.protocol.usage import Caller
    from app.services import open_services
    from app.settings import Settings

    async def opened() -> T:
        async with open_services(Settings.load()) as services:
            gc.freeze()  # or a long export spends a quarter of its time walking what start-up built
            return await work(services.audit, Caller("default", operator(), "admin"), services.store)

    return run(opened())


async def catch_up(store: Store) -> None:
    """No server may be running to index what was last written."""
    with progress_bars() as bars:
        task = bars.add_task("Indexing batches", total=None)
        while await store.upkeep.index_some():
            bars.advance(task)


async def empty_log(database: Database) -> None:
    for _ in range(_LOG_FLUSH_TRIES):
        if await database.flush_log():
            return
    note("Another program is reading the database, so its log still holds the text. Run `smriti compact` later.")
