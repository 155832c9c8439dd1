"""`smriti erase` and `smriti compact`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.auditing import empty_log, with_audit
from app.cli.support import note, progress_bars, with_database
from app.errors import SetupError

if TYPE_CHECKING:
    from app.audit.results import Erasure
    from app.audit.service import Audit
    from app.protocol.usage import Caller
    from app.store.database import Database
    from app.store.store import Store


def erase(
    response: Annotated[str | None, typer.Option(help="One turn, by its id.")] = None,
    thread: Annotated[str | None, typer.Option(help="A whole thread, by any id in it.")] = None,
    user: Annotated[str | None, typer.Option(help="Every turn that was sent with this `user`.")] = None,
    project: Annotated[str | None, typer.Option(help="Where to look; alone, the whole project.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking.")] = False,
) -> None:
    """Erase stored content for good. Token counts and costs stay."""
    from app.audit.results import Selection

    is_whole = (response, thread, user) == (None, None, None)
    if is_whole and project is None:
        raise SetupError("Give --response, --thread or --user, or only --project to erase all of it.")
    selection = Selection(project=project, response=response, thread=thread, user=user, whole_project=is_whole)
    if dry_run or not yes:
        planned = with_audit(lambda audit, auditor, _: audit.erase(auditor, selection, dry_run=True))
        typer.echo(f"Would erase {_amount(planned)}.")
        _note_what_stays(planned)
        if dry_run or not planned.threads:
            return
        if not sys.stdin.isatty():
            raise SetupError("Nothing was erased. To confirm, run this again with --yes.")
        typer.confirm("This cannot be undone. Erase?", abort=True, err=True)

    async def carry_out(audit: Audit, auditor: Caller, store: Store) -> Erasure:
        with progress_bars() as bars:
            task = bars.add_task("Turns erased", total=None)
            erased = await audit.erase(auditor, selection, dry_run=False, progress=lambda n: bars.advance(task, n))
            bars.update(task, description="Purging the search index")
            await store.upkeep.purge()
        await empty_log(store.database)
        return erased

    erased = with_audit(carry_out)
    typer.echo(f"Erased {_amount(erased)}.")
    _note_what_stays(erased)


def compact() -> None:
    """Shrink a SQLite file after erasures. A running gateway's calls wait meanwhile."""

    async def shrink(database: Database) -> str:
        if not (before := database.file_bytes()):
            return "There is nothing to do: PostgreSQL's autovacuum reuses the space."
        await database.compact()
        return f"{database.description} went from {before / 1e6:,.1f} MB to {database.file_bytes() / 1e6:,.1f} MB."

    note(with_database(shrink))


def _note_what_stays(erasure: Erasure) -> None:
    if erasure.remaining_threads:
        note(f"Other turns that stay in those threads: {erasure.other_turns:,}. A conversation's metadata stays too.")
        note("To erase them:" + "".join(f"\n  smriti erase --thread {each}" for each in erasure.remaining_threads))


def _amount(erasure: Erasure) -> str:
    turns, threads = erasure.turns, erasure.threads
    return f"{turns:,} turn{'s' * (turns != 1)} in {threads:,} thread{'s' * (threads != 1)}"
