"""`smriti report`."""

from typing import Annotated

import typer

from app.cli.support import gateway_zone, local_time, note, with_services
lazy from app.protocol.codec import encode
lazy from app.report.service import VERDICTS, migration_report


def report(
    project: Annotated[str | None, typer.Option(help="Only this project.")] = None,
    days: Annotated[int, typer.Option(min=1, max=30, help="Leave out what was last seen before this.")] = 7,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what each app's calls met."""
    reports = with_services(lambda services: migration_report(services.store.keys, services.catalog, project, days))
    if as_json:
        typer.echo(encode(reports))
        return
    if not reports:
        note(f"No key{f' of the project {project}' if project else ''} has made a call in the last {days} days.")
    zone = gateway_zone()
    for key in reports:
        name = f"{key.label} ({key.key_id})" if key.label else key.key_id
        typer.echo(f"{key.project}, {name}: {VERDICTS[key.verdict]}.")
        typer.echo(f"  Calls: {key.calls:,}, last seen at {local_time(key.last_call_at, zone)}")
        for finding in key.findings:
            last_seen = local_time(finding.last_seen_at, zone)
            typer.echo(f"  - {finding.summary} ({finding.count:,}×, the last at {last_seen})")
            typer.echo(f"    {finding.remedy}")
        typer.echo()
