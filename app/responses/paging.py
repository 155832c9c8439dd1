"""A page of a history's items."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from app.protocol.codec import Json, encode, invalid
from app.protocol.items import Item, shown
from app.protocol.response import list_page

MAX_PAGE_BYTES = 8 * 2**20


class Page(Struct):
    limit: Annotated[int, Meta(ge=1, le=100)] = 20
    after: str | None = None


class ItemsPage(Page):
    order: Literal["asc", "desc"] = "desc"

    def of(self, items: list[Item]) -> Json:
        views = shown(items)
        if self.order == "desc":
            views.reverse()
        start = 0
        if self.after is not None:
            start = next((place for place, view in enumerate(views, 1) if view.id == self.after), 0)
            if not start:
                raise invalid("after", "no such item is in this list")
        entries: list[Json] = []
        size = 0
        for view in views[start : start + self.limit]:
            entry = view.wire()
            if (size := size + len(encode(entry))) > MAX_PAGE_BYTES and entries:
                break
            entries.append(entry)
        return list_page(entries, has_more=len(views) > start + len(entries))


class ResponsesPage(Page):
    before: str | None = None
