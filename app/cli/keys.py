"""`smriti keys`."""

import re
import sys
from datetime import tzinfo
from typing import Annotated, Literal

import typer

from app.cli.support import gateway_zone, local_time, note, operator, print_table, with_services
from app.errors import SetupError
lazy from app.audit.times import read_time
lazy from app.settings import Settings
lazy from app.store.keys import KeyEntry, new_key

commands = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@commands.command()
def create(
    project: Annotated[str, typer.Option(help="Keys of one project share its stored responses.")],
    role: Annotated[
        Literal["api", "viewer", "audit", "metrics", "admin"], typer.Option(help="Only api and admin make calls.")
    ] = "api",
    label: Annotated[str, typer.Option(help="A name to know it by, such as the app's.")] = "",
    expires: Annotated[str | None, typer.Option(metavar="DATE", help="The last day on which it works.")] = None,
    adopt: Annotated[bool, typer.Option("--adopt", help="Read an existing key from standard input.")] = False,
) -> None:
    """Make a key and print it. It is stored hashed, so it cannot be shown again."""
    key = _read_key() if adopt else new_key()
    sarvam_key = Settings.load().sarvam_api_key
    if sarvam_key and key == sarvam_key.get_secret_value():
        raise SetupError("That is the Sarvam key, which already opens the project `default`.")
    expires_at = None if expires is None else read_time(expires, "--expires", gateway_zone(), is_end=True)
    details = operator().key_id, label.strip(), expires_at
    key_id = with_services(lambda services: services.store.keys.add(key, project, role, *details))
    note(f"{'Adopted' if adopt else 'Created'} {key_id} for the project {project}, with the role {role}.")
    if not adopt:
        typer.echo(key)


@commands.command("list")
def list_keys() -> None:
    """Show every key's id, project, role, label and last use."""
    entries = with_services(lambda services: services.store.keys.entries())
    if not entries:
        note("There are no keys yet. Make one with `smriti keys create --project NAME`.")
        return
    zone = gateway_zone()
    rows: list[tuple[str, ...]] = [
        (key.id, key.project, key.role, key.label, key.hint, *_history(key, zone)) for key in entries
    ]
    print_table(("ID", "PROJECT", "ROLE", "LABEL", "ENDS IN", "CREATED", "LAST USED", "STATE"), rows, text_columns=8)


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


def _history(key: KeyEntry, zone: tzinfo) -> tuple[str, str, str]:
    """When it was made, when it was last used, and its state."""
    state: str = key.state
    if end := key.revoked_at or key.expires_at:
        state += f"{' until' * (state == 'active')} {local_time(end, zone)}"
    last_used = local_time(key.last_used_at, zone) if key.last_used_at else "never"
    return local_time(key.created_at, zone), last_used, state
