"""`smriti models`."""

from typing import Annotated

import typer

from app.audit.text.printable import escape_controls
from app.cli.support import note, print_table
lazy from app.settings import Settings
lazy from app.upstream.catalog import Catalog, Model, Resolution


def models(
    name: Annotated[str | None, typer.Argument(metavar="[ID]", help="A Fireworks id, Sarvam id or alias.")] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Apply this project's settings too.")] = None,
) -> None:
    """List the models, aliases and stand-ins. With ID, say which model answers for it, why, and at what price."""
    settings = Settings.load()
    catalog = Catalog(settings.read_config())
    for warning in catalog.warnings:
        note(warning)
    stand_ins = settings.stand_ins and not settings.strict and catalog.config.project(project or "").stand_ins
    if name:
        _explain(catalog.resolution(name, project, stand_ins))
    else:
        _list(catalog, project, stand_ins)
    note(f"\nPrices are rupees for a million tokens, before GST, as of {catalog.prices_as_of}.")


def _explain(resolution: Resolution) -> None:
    typer.echo(escape_controls(f"{resolution.name}: {resolution.reason}") + "\n")
    rows = [
        ("fallback" if place else role, *_columns(model))
        for role, chain in (("model", resolution.own), ("stand-in", resolution.stand_ins))
        for place, model in enumerate(chain)
    ]
    _print("AS", rows)


def _list(catalog: Catalog, project: str | None, stand_ins: bool) -> None:
    rows = [(model.fireworks[0] if model.fireworks else "-", *_columns(model)) for model in catalog.sarvam_models()]
    _print("FIREWORKS ID", rows)
    if aliases := catalog.aliases(project):
        typer.echo()
        _print("ALIAS", [(alias, *_columns(model)) for alias, model in aliases.items()])
    if stand_ins:
        typer.echo()
        pairs = [(family.name, catalog.stand_in_for(family, project)) for family in catalog.families]
        _print("STAND-IN FOR", [(family, *_columns(model)) for family, model in pairs if model])


def _columns(model: Model) -> tuple[str, ...]:
    notes = {"withdrawn": model.withdrawn, "embeddings": model.embeds, "think tags": model.think_tags}
    notes["images"] = "image" in model.media and model.context is not None
    prices = (model.price.input, model.price.cached, model.price.output) if model.price else ()
    return (
        model.id,
        model.effort or model.default_effort or "-",
        ", ".join(word for word, holds in notes.items() if holds),
        *([f"{price:g}" for price in prices] or ["-"] * 3),
    )


def _print(heading: str, rows: list[tuple[str, ...]]) -> None:
    print_table((heading, "MODEL", "EFFORT", "NOTES", "INPUT", "CACHED", "OUTPUT"), rows, text_columns=4)
