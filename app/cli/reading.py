"""`smriti search`, `show`, `usage` and `log`."""

import textwrap
from datetime import tzinfo
from typing import Annotated, Literal

import typer
lazy import msgspec

from app.audit.text.printable import escape_controls, escape_controls_in_json, iso_time
from app.cli.filter_options import Metadata, Model, Project, Since, Status, Until, User, filters_of
from app.cli.support import catch_up_index, gateway_zone, note, operator, print_table, with_services
lazy from app.audit.results import Hit, Trace, Transcript
lazy from app.audit.text.plain_text import model_of, passages_of_turn
lazy from app.audit.usage_sums import sums_by, total_of
lazy from app.errors import NotFound
lazy from app.services import Services
lazy from app.store.records import Access, LogFilters, Page, StoredCall, StoredTurn, UsageRow, UsageSum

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

    page, zone = with_services(find), gateway_zone()
    for hit in page.entries:
        snippet = "".join(typer.style(escape_controls(span.text), bold=span.is_match) for span in hit.snippet)
        typer.echo(f"{hit.turn_id}  {iso_time(hit.created_at, zone)}  {hit.project}  {hit.status}")
        typer.echo(f"  {hit.source}: {snippet}")
    if page.next_cursor or not page.entries:
        note("There are more. Raise --limit, or narrow the search." if page.entries else "Nothing matches.")


def show(
    any_id: Annotated[
        str, typer.Argument(metavar="ID", help="A reply, an item, a conversation, or a request's x-request-id.")
    ],
    request: Annotated[int | None, typer.Option(min=0, metavar="N", help="Print call N's body instead.")] = None,
) -> None:
    """Print a stored id's whole thread. For any other request, print its calls, tries and waits."""
    if request is not None:
        _show_request(any_id, request)
        return

    async def find(services: Services) -> Transcript | list[Trace]:
        if await services.audit.locate(operator(), any_id):
            return await services.audit.transcript(operator(), any_id)
        if traces := await services.audit.traces(operator(), any_id):
            return traces
        raise NotFound("No stored thread, response or request has that id.")

    found, zone = with_services(find), gateway_zone()
    if isinstance(found, list):
        for trace in found:
            _show_trace(trace, zone)
    else:
        typer.echo(f"Thread {found.thread.id} of the project {found.thread.project}")
        for turn in found.turns:
            _show_turn(turn, found.users.get(turn.id), zone)


def usage(
    by: Annotated[Literal["day", "model", "project", "key"], typer.Option(help="What a row stands for.")] = "day",
    project: Project = None,
    model: Model = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Show calls, tokens and rupees. Days are in order, and other rows the costliest first."""
    filters, by_key = filters_of(project, model, since, until), by == "key"
    rows = with_services(lambda services: services.audit.usage(operator(), filters, services.catalog, by_key=by_key))
    if not rows:
        note("No calls match.")
        return

    def name_of(row: UsageRow) -> str:
        return _labelled(row.key_id or "", row.key_label) if by_key else str(getattr(row, by))

    total = total_of(rows)
    groups = sorted(sums_by(rows, name_of).items(), key=lambda group: (by != "day" and -group[1].cost_inr, group[0]))
    lines = [_usage_line(*group) for group in (*groups, ("total", total))]
    print_table((by.upper(), "CALLS", "INPUT", "CACHED", "OUTPUT", "RUPEES"), lines, text_columns=1)
    if total.unpriced_calls:
        note(f"Calls that the rupees leave out, as their model had no price: {total.unpriced_calls:,}.")
    if total.estimated_calls:
        note(f"~ Calls whose tokens and rupees are estimated, as the model gave no counts: {total.estimated_calls:,}.")
    for answering, its_sum in sorted(sums_by(rows, lambda row: row.model).items()):
        for asked_for, calls in sorted(its_sum.stood_in_for.items()):
            note(f"Calls that {answering} answered in place of {asked_for}: {calls:,}.")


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
    zone = gateway_zone()
    print_table(
        ("TIME", "WHO", "ACTION", "PROJECT", "WHAT", "WHOSE", "COUNT"),
        [_log_line(entry, zone) for entry in page.entries],
        text_columns=6,
    )
    if page.next_cursor:
        note("There are more. Raise --limit, or narrow the filters.")


def _labelled(key_id: str, label: str | None) -> str:
    return f"{key_id} ({label})" if label else key_id


def _log_line(entry: Access, zone: tzinfo) -> tuple[str, ...]:
    who = _labelled(entry.actor, entry.actor_label)
    whose = entry.user or (f"{entry.users:,} user{'s' * (entry.users != 1)}" if entry.users else "")
    count = "" if entry.count is None else f"{entry.count:,}"
    return (iso_time(entry.at, zone), who, entry.action, entry.project or "(all)", entry.target, whose, count)


def _show_request(turn_id: str, number: int) -> None:
    sent = with_services(lambda services: services.audit.sent_request(operator(), turn_id, number))
    if sent.body is not None:
        typer.echo(escape_controls_in_json(msgspec.json.format(msgspec.json.encode(sent.body)).decode()))
    note(escape_controls(sent.explanation))
    raise typer.Exit(0 if sent.verdict == "verified" else 1)


def _show_turn(turn: StoredTurn, user: str | None, zone: tzinfo) -> None:
    parent = f"  after {turn.parent_id}" if turn.parent_id else ""
    typer.secho(f"\n{turn.id}  {iso_time(turn.created_at, zone)}  {turn.status}{parent}", bold=True)
    passages = [*([("sent for", user)] if user else []), *passages_of_turn(turn)]
    for speaker, text in passages:  # indented, so that stored text cannot pass for a heading
        typer.echo(f"  {speaker}:\n{textwrap.indent(escape_controls(text), '    ')}")
    for call in turn.calls:
        typer.secho(f"  {escape_controls(_call_line(call))}", dim=True)


def _show_trace(trace: Trace, zone: tzinfo) -> None:
    if refusal := trace.refusal:
        typer.secho(f"{refusal.request_id}  {iso_time(refusal.at, zone)}  {trace.project}  {refusal.route}", bold=True)
        typer.echo(escape_controls(f"  key: {_labelled(refusal.key_id, trace.key_label)}"))
        typer.echo(f"  {refusal.status} {refusal.code}; no model was called")
        return
    first = trace.calls[0]
    typer.secho(f"{trace.reply_id}  {iso_time(first.started_at, zone)}  {trace.project}  {first.route}", bold=True)
    typer.echo(escape_controls(f"  key: {_labelled(first.key_id, trace.key_label)}"))
    typer.echo(f"  content: {f'see `smriti show {trace.reply_id}`' if trace.is_stored else 'not stored'}")
    for call in trace.calls:
        typer.echo(f"  {escape_controls(_call_line(call))}")


def _call_line(call: StoredCall) -> str:
    tokens = call.usage
    facts = [
        f"{model_of(call)} by {call.key_id}",
        f"{tokens.input_tokens:,} tokens in ({tokens.cached_tokens:,} cached), {tokens.output_tokens:,} out",
        "no price" if call.cost_inr is None else f"₹{call.cost_inr:.4f}",
        "estimated" if call.estimated else None,
        f"{call.seconds:.2f} s",
        call.request_id and f"request id {call.request_id}",
        call.client_request_id and f"the client's id {call.client_request_id}",
        call.sarvam_request_id and f"Sarvam's id {call.sarvam_request_id}",
        call.adjustments and f"adjusted: {call.adjustments}",
    ]
    tries = (
        f"\n    try {number}: {each.status or 'no answer'}, after waiting {each.waited:.2f} s"
        for number, each in enumerate(call.tries, 1)
    )
    return f"request {call.number}: " + "; ".join(filter(None, facts)) + "".join(tries)


def _usage_line(name: str, total: UsageSum) -> tuple[str, ...]:
    counts = (total.calls, total.usage.input_tokens, total.usage.cached_tokens, total.usage.output_tokens)
    return (name, *(f"{count:,}" for count in counts), f"{'~' * bool(total.estimated_calls)}{total.cost_inr:,.2f}")
