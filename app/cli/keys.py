"""`smriti keys`."""

import re
import sys
from datetime import datetime
from typing import Annotated, Literal

import typer

from app.cli.support import note, operator, print_table, with_services
from app.errors import SetupError

commands = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@commands.command()
def create(
    project: Annotated[str, typer.Option(help="Keys of one project share its stored responses.")],
    role: Annotated[Literal["api", "audit", "admin"], typer.Option(help="An audit key cannot make calls.")] = "api",
    adopt: Annotated[bool, typer.Option("--adopt", help="Read an existing key from standard input.")] = False,
) -> None:
    """Make a key and print it. It is stored hashed, so it cannot be shown again."""
    from app.settings import Settings
    from app.store.keys import new_key

    key = _read_key() if adopt else new_key()
    sarvam_key = Settings.load().sarvam_api_key
    if sarvam_key and key == sarvam_key.get_secret_value():
        raise SetupError("That is the Sarvam key, which already opens the project `default`.")
    key_id = with_services(lambda services: services.store.keys.add(key, project, role, operator().key_id))
    note(f"{'Adopted' if adopt else 'Created'} {key_id} for the project {project}, with the role {role}.")
    if not adopt:
        typer.echo(key)


@commands.command("list")
def list_keys() -> None:
    """Show every key's id, project, role and last characters."""
    entries = with_services(lambda services: services.store.keys.entries())
    if not entries:
        note("There are no keys yet. Make one with `smriti keys create --project NAME`.")
        return
    rows: list[tuple[str, ...]] = []
    for entry in entries:
        state = f"revoked {_day(entry.revoked_at)}" if entry.revoked_at else "active"
        rows.append((entry.id, entry.project, entry.role, entry.hint, _day(entry.created_at), state))
    print_table(("ID", "PROJECT", "ROLE", "ENDS IN", "CREATED", "STATE"), rows, text_columns=6)


@commands.command()
def revoke(key: Annotated[str, typer.Argument(help="The key's id, or the key itself.")]) -> None:
    """Stop a key from working, on every worker within 5 seconds. The project's data stays."""
    note(f"Revoked {with_services(lambda services: services.store.keys.revoke(key, operator().key_id))}.")


def _read_key() -> str:
    if sys.stdin.isatty():
        key = str(typer.prompt("Key", hide_input=True, err=True)).strip()
    else:
        key = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace").strip()
    if not re.fullmatch(r"[!-~]{16,512}", key):
        raise SetupError("A key is 16 to 512 ASCII characters with no spaces.")
    return key


def _day(timestamp: int) -> str:
    return datetime.fromtimestamp(timestamp).date().isoformat()
