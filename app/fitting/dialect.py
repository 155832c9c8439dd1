"""What a history needs for one model on one route, beyond the repairs that every model gets."""

from msgspec import structs

from app.fitting.think_tags import without_think_tags
from app.protocol.items import Item, Message
from app.protocol.usage import Route
from app.upstream.catalog import Model


def in_dialect(items: list[Item], model: Model, route: Route) -> list[Item]:
    """The same list, if the model needs nothing."""
    if "developer_role" in model.rules(route).lacks:
        items = [_as_system(item) for item in items]
    return without_think_tags(items) if model.think_tags else items


def _as_system(item: Item) -> Item:
    return structs.replace(item, role="system") if type(item) is Message and item.role == "developer" else item
