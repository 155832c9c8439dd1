"""`smriti doctor`."""

import sys
from typing import Annotated
lazy import asyncio

import typer

from app.cli.support import migrate_database, note
from app.errors import SetupError
lazy from app.doctor.examiner import Examiner
lazy from app.doctor.plan import estimate, make_plan
lazy from app.doctor.report import Report
lazy from app.settings import Settings
lazy from app.upstream.catalog import Catalog


def doctor(
    model: Annotated[list[str] | None, typer.Option(metavar="ID", help="An id or alias. Repeat it for more.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Check every model that is not withdrawn.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Make the paid calls without asking.")] = False,
    per_minute: Annotated[int, typer.Option(min=1, help="Calls a minute; Sarvam's lowest plan allows 50.")] = 40,
) -> None:
    """Check the set-up, and the catalog against your Sarvam account. It asks before it makes small paid calls."""
    settings = Settings.load()
    config = settings.read_config()
    catalog = Catalog(config)
    plan = make_plan(catalog, model or [], everything=everything, stand_ins=settings.stand_ins and not settings.strict)
    typer.echo(f"Config: {f'{settings.config} is valid' if settings.config else 'no file; the defaults apply'}.")
    for upstream in config.upstreams.values():
        upstream.read_key()
    for warning in catalog.warnings:
        typer.echo(f"Warning: {warning}")
    healthy = _check_database()
    examiner = Examiner(settings, catalog, per_minute)
    asyncio.run(examiner.check_key())
    typer.echo("Key: Sarvam answered and did not reject it. Only a paid call proves that it is valid and has credit.")

    note(estimate(plan, catalog, per_minute))
    if yes or _consents():
        report = Report(plan)
        try:
            asyncio.run(report.gather(examiner))
        except KeyboardInterrupt:
            note("Stopped.")
        finally:
            report.show(config)
        healthy &= report.all_agrees
    raise typer.Exit(0 if healthy else 1)


def _check_database() -> bool:
    """A failure does not end the run, since the other checks need no database."""
    try:
        typer.echo(f"Database: {migrate_database()} is up to date.")
    except SetupError as error:
        typer.echo(f"Database: FAILED. {error}")
        return False
    return True


def _consents() -> bool:
    if sys.stdin.isatty() and typer.confirm("Make them?", err=True):
        return True
    note("No paid call was made, so the models are unchecked. To check them, run this again with --yes.")
    return False
