"""The filter options that the audit commands share."""

from datetime import UTC
from typing import Annotated, Literal

import typer

from app.cli.support import gateway_zone
from app.errors import SetupError
lazy from app.audit.times import read_time
lazy from app.store.records import Filters

Project = Annotated[str | None, typer.Option(help="One project; by default, all.")]
Model = Annotated[str | None, typer.Option(help="A model's id.")]
Status = Annotated[Literal["completed", "incomplete", "failed", "cancelled"] | None, typer.Option()]
User = Annotated[str | None, typer.Option(help="The `user` that the app sent, on the turn or before it.")]
Metadata = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Repeat it for more.")]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="An ISO date or time, in the gateway's time zone.")]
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
    if not all("=" in pair for pair in metadata or ()):
        raise SetupError("--metadata takes NAME=VALUE.")
    zone = gateway_zone() if since or until else UTC
    return Filters(
        project=project,
        model=model,
        status=status,
        user=user,
        metadata=dict(pair.split("=", 1) for pair in metadata or ()),
        since=read_time(since, "--since", zone),
        until=read_time(until, "--until", zone, is_end=True),
    )
