"""`smriti search`, `show`, `usage` and `log`."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.audit.printable import escape_controls, escape_controls_in_json, iso_time
from app.cli.filter_options import Metadata, Model, Project, Since, Status, Until, User, filters_of
from app.cli.support import catch_up_index, note, operator, print_table, with_services

if TYPE_CHECKING:
    from app.audit.results import Hit
    from app.services import Services
    from app.store.records import Page, StoredCall, StoredTurn, UsageRow

Limit = Annotated[int, typer.Option(min=1, max=1000, help="How many to show.")]


def search(
    query: Annotated[
        list[str] | None, typer.Argument(help="Words that must all be there; word* is a beginning.")
    ] = None,
    project: Project = None,
    model: Model = None,
    status: Status = None,
    user: User = None,
    metadata: Metadata = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 20,
) -> None:
    """Find responses by their messages, tool arguments and results. The newest come first."""
    filters = filters_of(project, model, since, until, status, user, metadata)

    async def find(services: Services) -> Page[Hit]:
        await catch_up_index(services)
        return await services.audit.search(operator(), " ".join(query or ()), filters, limit=limit)

    page = with_services(find)
    for hit in page.entries:
        snippet = "".join(typer.style(escape_controls(span.text), bold=span.is_match) for span in hit.snippet)
        typer.echo(f"{hit.turn_id}  {iso_time(hit.created_at)}  {hit.project}  {hit.status}\n  {hit.source}: {snippet}")
    if page.next_cursor or not page.entries:
        note("There are more. Raise --limit, or narrow the search." if page.entries else "Nothing matches.")


def show(
    any_id: Annotated[str, typer.Argument(metavar="ID", help="A response, a conversation or a recorded chat call.")],
    request: Annotated[int | None, typer.Option(min=0, metavar="N", help="Print call N's body instead.")] = None,
) -> None:
    """Print an id's whole thread, with each call to Sarvam."""
    if request is not None:
        _show_request(any_id, request)
        return
    transcript = with_services(lambda services: services.audit.transcript(operator(), any_id))
    typer.echo(f"Thread {transcript.thread.id} of the project {transcript.thread.project}")
    for turn in transcript.turns:
        _show_turn(turn)


def usage(
    by: Annotated[Literal["day", "model", "project"], typer.Option(help="What a row stands for.")] = "day",
    project: Project = None,
    model: Model = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Show calls, tokens and rupees. Days are in UTC."""
    filters = filters_of(project, model, since, until)
    if not (rows := with_services(lambda services: services.audit.usage(operator(), filters, services.catalog))):
        note("No calls match.")
        return
    groups: defaultdict[str, list[UsageRow]] = defaultdict(list)
    for row in rows:
        groups[str(getattr(row, by))].append(row)
    lines = [_usage_line(name, groups[name]) for name in sorted(groups)] + [_usage_line("total", rows)]
    print_table((by.upper(), "CALLS", "INPUT", "CACHED", "OUTPUT", "RUPEES"), lines, text_columns=1)
    if unpriced := sum(row.unpriced_calls for row in rows):
        note(f"The rupees leave out {unpriced:,} calls of models that had no price.")


def log(project: Project = None, limit: Limit = 50) -> None:
    """Show who read, searched, exported or erased what. Changes of keys are there too. The newest come first."""
    entries = with_services(lambda services: services.audit.access_log(operator(), project, limit=limit)).entries
    rows: list[tuple[str, ...]] = [
        (iso_time(e.at), e.actor, e.action, e.project or "(all)", e.target, "" if e.count is None else str(e.count))
        for e in entries
    ]
    print_table(("TIME", "WHO", "ACTION", "PROJECT", "WHAT", "COUNT"), rows, text_columns=5)


def _show_request(turn_id: str, number: int) -> None:
    import msgspec

    sent = with_services(lambda services: services.audit.sent_request(operator(), turn_id, number))
    if sent.body is not None:
        typer.echo(escape_controls_in_json(msgspec.json.format(msgspec.json.encode(sent.body)).decode()))
    note(escape_controls(sent.explanation))
    raise typer.Exit(0 if sent.verdict == "verified" else 1)


def _show_turn(turn: StoredTurn) -> None:
    from app.audit.plain_text import passages_of_turn

    parent = f"  after {turn.parent_id}" if turn.parent_id else ""
    typer.secho(f"\n{turn.id}  {iso_time(turn.created_at)}  {turn.status}{parent}", bold=True)
    for speaker, text in passages_of_turn(turn):  # indented, so that stored text cannot pass for a heading
        typer.echo(f"  {speaker}:\n{textwrap.indent(escape_controls(text), '    ')}")
    for call in turn.calls:
        typer.secho(f"  {escape_controls(_call_line(call))}", dim=True)


def _call_line(call: StoredCall) -> str:
    tokens = call.usage
    facts = [
        f"{call.model} by {call.key_id}",
        f"{tokens.input_tokens:,} tokens in ({tokens.cached_tokens:,} cached), {tokens.output_tokens:,} out",
        "no price" if call.cost_inr is None else f"₹{call.cost_inr:.4f}",
        f"{call.seconds:.2f} s",
        call.sarvam_request_id and f"Sarvam's id {call.sarvam_request_id}",
        call.adjustments and f"adjusted: {call.adjustments}",
    ]
    return f"request {call.number}: " + "; ".join(filter(None, facts))


def _usage_line(name: str, rows: list[UsageRow]) -> tuple[str, ...]:
    from app.protocol.usage import Usage

    tokens = sum((row.usage for row in rows), Usage())
    counts = (sum(row.calls for row in rows), tokens.input_tokens, tokens.cached_tokens, tokens.output_tokens)
    return (name, *(f"{count:,}" for count in counts), f"{sum(row.cost_inr for row in rows):,.2f}")
