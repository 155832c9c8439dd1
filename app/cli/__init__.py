"""The `smriti` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from typing import Annotated
lazy from importlib import metadata

import typer

from app.cli import doctor, erasing, export_import, keys, models, reading, report, serve
from app.errors import ApiError, SetupError

cli = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich would make `--help` take two thirds longer
)
cli.command()(serve.serve)
cli.command()(serve.migrate)
cli.command()(doctor.doctor)
cli.command()(models.models)
cli.command()(report.report)
cli.command()(reading.search)
cli.command()(reading.show)
cli.command()(reading.usage)
cli.command()(reading.log)
cli.command()(export_import.export)
cli.command("import")(export_import.import_)
cli.command()(erasing.erase)
cli.command()(erasing.compact)
cli.add_typer(keys.commands, name="keys")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"smriti {metadata.version('smriti-gateway')}")
        raise typer.Exit


@cli.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Smriti keeps Fireworks-era code running on Sarvam."""


def main() -> None:
    try:
        cli(prog_name="smriti")
    except (SetupError, ApiError) as error:
        sys.exit(f"smriti: {error}")
