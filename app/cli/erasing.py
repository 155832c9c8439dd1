"""`smriti erase` and `smriti compact`."""

import sys
from datetime import tzinfo
from typing import Annotated

import typer

from app.audit.text.printable import escape_controls, iso_time
from app.cli.support import gateway_zone, note, operator, progress_bar, purge_erased_text, with_services
from app.errors import SetupError
lazy from app.audit.results import Erasure, Portion, Selection
lazy from app.services import Services


def erase(
    response: Annotated[str | None, typer.Option(help="One turn, by its id.")] = None,
    thread: Annotated[str | None, typer.Option(help="A whole thread, by any id in it.")] = None,
    user: Annotated[
        str | None, typer.Option(help="A user's turns, and the conversations that only they are in.")
    ] = None,
    project: Annotated[str | None, typer.Option(help="Where to look; alone, the whole project.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking.")] = False,
) -> None:
    """Erase stored content for good. Token counts and costs stay."""
    is_whole = (response, thread, user) == (None, None, None)
    if is_whole and project is None:
        raise SetupError("Give --response, --thread or --user, or only --project to erase all of it.")
    selection = Selection(project=project, response=response, thread=thread, user=user, whole_project=is_whole)
    if dry_run or not yes:
        planned = with_services(lambda services: services.audit.erase(operator(), selection, dry_run=True))
        typer.echo(f"Would erase {_amount(planned)}.")
        _note_preview(planned, gateway_zone())
        if dry_run:
            return
        if not sys.stdin.isatty():
            raise SetupError("Nothing was erased. To confirm, run this again with --yes.")
        typer.confirm("This cannot be undone. Erase?", abort=True, err=True)

    async def carry_out(services: Services) -> Erasure:
        with progress_bar("Turns erased") as advance:
            erased = await services.audit.erase(operator(), selection, dry_run=False, progress=advance)
        await purge_erased_text(services)
        return erased

    erased = with_services(carry_out)
    typer.echo(f"Erased {_amount(erased)}.")
    if erased.other_turns:
        note(f"Other turns that stay in those threads: {erased.other_turns:,}.")
    if erased.receipt:
        note(f"The receipt is entry {erased.receipt} of the access log: /console/receipts/{erased.receipt}")


def compact() -> None:
    """Shrink a SQLite file after erasures. A running gateway's calls wait meanwhile."""
    if sizes := with_services(lambda services: services.store.audit.compact()):
        note(f"The database went from {sizes[0] / 1e6:,.1f} MB to {sizes[1] / 1e6:,.1f} MB.")
    else:
        note("There is nothing to do: PostgreSQL's autovacuum reuses the space.")


def _note_preview(erasure: Erasure, zone: tzinfo) -> None:
    for share in erasure.preview:
        lines = [f"{share.id} of {share.project}"]
        lines += [f"goes:  {_portion(share.covered, zone)}"] if share.covered else []
        lines += ["goes:  the conversation's metadata"] if share.metadata else []
        lines += [f"stays: {_portion(share.other, zone)}"] if share.other else []
        lines += ["stays: the conversation's metadata"] if share.keeps_metadata else []
        note(escape_controls("\n  ".join(lines)))
    if erasure.preview and (more := erasure.threads - len(erasure.preview)):
        note(f"Threads not shown: {more:,}.")


def _portion(portion: Portion, zone: tzinfo) -> str:
    whose = f" of {', '.join(map(repr, portion.users))}" if portion.users else ""
    if 0 < portion.unowned_turns < portion.turns:
        whose += f" ({portion.unowned_turns:,} with no user)"
    dates = " to ".join(dict.fromkeys(iso_time(at, zone)[:10] for at in (portion.first_at, portion.last_at)))
    return f"{portion.turns:,} turn{'s' * (portion.turns != 1)}{whose}, {dates}: {portion.title}"


def _amount(erasure: Erasure) -> str:
    turns, threads = erasure.turns, erasure.threads
    return f"{turns:,} turn{'s' * (turns != 1)} in {threads:,} thread{'s' * (threads != 1)}"
