"""Links between the pages of a list. A cursor leads only onward, so an address also carries those before it."""

from collections.abc import Mapping
from typing import NamedTuple

from app.console.page_context import PageContext
from app.console.rendering import link

_PAGES_REMEMBERED = 30
_FIRST_PAGE = "-"


class Pager(NamedTuple):
    newest: str | None
    newer: str | None
    older: str | None


def pager(context: PageContext, path: str, query: Mapping[str, str], next_cursor: str | None) -> Pager:
    cursor, trail = context.query("cursor"), context.query("trail").split()

    def page(its_cursor: str, its_trail: list[str]) -> str:
        remembered = " ".join(its_trail[-_PAGES_REMEMBERED:])
        return link(path, **query, cursor=its_cursor != _FIRST_PAGE and its_cursor, trail=remembered)

    return Pager(
        newest=page("", []) if cursor and trail != [_FIRST_PAGE] else None,
        newer=page(trail[-1], trail[:-1]) if trail else None,
        older=page(next_cursor, [*trail, cursor or _FIRST_PAGE]) if next_cursor else None,
    )
