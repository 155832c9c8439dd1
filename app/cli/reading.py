"""`smriti search`, `show`, `usage` and `log`."""

import textwrap
from collections import defaultdict
from typing import Annotated, Literal

import typer
lazy import msgspec

from app.audit.printable import escape_controls, escape_controls_in_json, iso_time
from app.cli.filter_options import Metadata, Model, Project, Since, Status, Until, User, filters_of
from app.cli.support import catch_up_index, note, operator, print_table, with_services
lazy from app.audit.plain_text import model_of, passages_of_turn
lazy from app.audit.results import Hit
lazy from app.protocol.usage import Usage
lazy from app.services import Services
lazy from app.store.records import Access, LogFilters, Page, StoredCall, StoredTurn, UsageRow

Limit = Annotated[int, typer.Option(min=1, max=1000, help="How many to show.")]


def search(
    query: Annotated[
        list[str] | None,
        typer.Argument(help='Words and "quoted phrases" that must all be there; word* is a beginning.'),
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
        words = " ".join(query or ())
        page = await services.audit.search(operator(), words, filters, limit=limit)
        while page.next_cursor and (room := limit - len(page.entries)):  # a page of phrases can be short
            more = await services.audit.search(operator(), words, filters, page.next_cursor, room)
            page.entries, page.next_cursor = page.entries + more.entries, more.next_cursor
        return page

    page = with_services(find)
    for hit in page.entries:
        snippet = "".join(typer.style(escape_controls(span.text), bold=span.is_match) for span in hit.snippet)
        typer.echo(f"{hit.turn_id}  {iso_time(hit.created_at)}  {hit.project}  {hit.status}\n  {hit.source}: {snippet}")
    if page.next_cursor or not page.entries:
        note("There are more. Raise --limit, or narrow the search." if page.entries else "Nothing matches.")


def show(
    any_id: Annotated[
        str, typer.Argument(metavar="ID", help="A response, an item, a conversation or a recorded chat call.")
    ],
    request: Annotated[int | None, typer.Option(min=0, metavar="N", help="Print call N's body instead.")] = None,
) -> None:
    """Print an id's whole thread, with each call to Sarvam."""
    if request is not None:
        _show_request(any_id, request)
        return
    transcript = with_services(lambda services: services.audit.transcript(operator(), any_id))
    typer.echo(f"Thread {transcript.thread.id} of the project {transcript.thread.project}")
    for turn in transcript.turns:
        _show_turn(turn, transcript.users.get(turn.id))


def usage(
    by: Annotated[Literal["day", "model", "project"], typer.Option(help="What a row stands for.")] = "day",
    project: Project = None,
    model: Model = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Show calls, tokens and rupees. Days are those of the gateway's SMRITI_TIME_ZONE."""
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
    if estimated := sum(row.estimated_calls for row in rows):
        note(f"The tokens and rupees of {estimated:,} calls are estimated, as Sarvam gave no counts.")
    if stand_ins := sum(row.stand_in_calls for row in rows):
        note(f"A stand-in answered {stand_ins:,} calls, in place of the model that was asked for.")


def log(
    project: Project = None,
    user: Annotated[str | None, typer.Option(help="What touched this user's data, even once it is erased.")] = None,
    action: Annotated[list[str] | None, typer.Option(help="Such as read, export or erase. Repeat it for more.")] = None,
    key: Annotated[str | None, typer.Option(help="A key's id, or another name of the column WHO.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 50,
) -> None:
    """Show who read, searched, exported or erased what. Changes of keys are there too. The newest come first."""
    times = filters_of(project, None, since, until)
    filters = LogFilters(
        project=project, user=user, actions=tuple(action or ()), actor=key, since=times.since, until=times.until
    )
    page = with_services(lambda services: services.audit.access_log(operator(), filters, limit=limit))
    print_table(
        ("TIME", "WHO", "ACTION", "PROJECT", "WHAT", "WHOSE", "COUNT"),
        list(map(_log_line, page.entries)),
        text_columns=6,
    )
    if page.next_cursor:
        note("There are more. Raise --limit, or narrow the filters.")


def _log_line(entry: Access) -> tuple[str, ...]:
    who = f"{entry.actor} ({entry.actor_label})" if entry.actor_label else entry.actor
    whose = entry.user or (f"{entry.users:,} user{'s' * (entry.users != 1)}" if entry.users else "")
    count = "" if entry.count is None else f"{entry.count:,}"
    return (iso_time(entry.at), who, entry.action, entry.project or "(all)", entry.target, whose, count)


def _show_request(turn_id: str, number: int) -> None:
    sent = with_services(lambda services: services.audit.sent_request(operator(), turn_id, number))
    if sent.body is not None:
        typer.echo(escape_controls_in_json(msgspec.json.format(msgspec.json.encode(sent.body)).decode()))
    note(escape_controls(sent.explanation))
    raise typer.Exit(0 if sent.verdict == "verified" else 1)


def _show_turn(turn: StoredTurn, user: str | None) -> None:
    parent = f"  after {turn.parent_id}" if turn.parent_id else ""
    typer.secho(f"\n{turn.id}  {iso_time(turn.created_at)}  {turn.status}{parent}", bold=True)
    passages = [*([("sent for", user)] if user else []), *passages_of_turn(turn)]
    for speaker, text in passages:  # indented, so that stored text cannot pass for a heading
        typer.echo(f"  {speaker}:\n{textwrap.indent(escape_controls(text), '    ')}")
    for call in turn.calls:
        typer.secho(f"  {escape_controls(_call_line(call))}", dim=True)


def _call_line(call: StoredCall) -> str:
    tokens = call.usage
    facts = [
        f"{model_of(call)} by {call.key_id}",
        f"{tokens.input_tokens:,} tokens in ({tokens.cached_tokens:,} cached), {tokens.output_tokens:,} out",
        "no price" if call.cost_inr is None else f"₹{call.cost_inr:.4f}",
        "estimated" if call.estimated else None,
        f"{call.seconds:.2f} s",
        call.sarvam_request_id and f"Sarvam's id {call.sarvam_request_id}",
        call.adjustments and f"adjusted: {call.adjustments}",
    ]
    return f"request {call.number}: " + "; ".join(filter(None, facts))


def _usage_line(name: str, rows: list[UsageRow]) -> tuple[str, ...]:
    tokens = sum((row.usage for row in rows), Usage())
    counts = (sum(row.calls for row in rows), tokens.input_tokens, tokens.cached_tokens, tokens.output_tokens)
    return (name, *(f"{count:,}" for count in counts), f"{sum(row.cost_inr for row in rows):,.2f}")
