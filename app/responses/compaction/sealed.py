"""What a client carries as `encrypted_content`: the text of a trace, or a summary with all that it keeps."""

import msgspec
from msgspec import structs

from app.fitting.repair import is_system
from app.protocol.adjustments import Adjustments
from app.protocol.codec import encode, invalid
from app.protocol.items import Compaction, FunctionCall, Item, Message, Reasoning
from app.protocol.sealing import Seal


def seal_summary(summary: Compaction, seal: Seal, *, replaces: bool) -> str:
    """`replaces` is what the summary will do when it comes back as input."""
    return seal.close("summary", encode(Compaction(summary.text, summary.kept, replaces, summary.covers)).decode())


def has_sealed(items: list[Item]) -> bool:
    return any((type(item) is Reasoning and item.sealed) or type(item) is Compaction for item in items)


def opened(items: list[Item], seal: Seal, param: str, adjustments: Adjustments) -> list[Item]:
    result: list[Item] = []
    own_system: list[Message] = []
    own_calls: set[str] = set()
    for index, item in enumerate(items):
        if type(item) is Reasoning and item.sealed:
            if (text := seal.open("reasoning", item.sealed)) is None:
                adjustments.history("unreadable-reasoning-skipped")
            item = Reasoning(text or item.text, id=item.id)
        elif type(item) is Compaction:
            item = _fitted(_open_summary(item, seal, f"{param}[{index}].encrypted_content"), own_system, own_calls)
        elif type(item) is Message and is_system(item):
            own_system.append(item)
        elif type(item) is FunctionCall:
            own_calls.add(item.id)
        result.append(item)
    return result


def _open_summary(item: Compaction, seal: Seal, param: str) -> Compaction:
    if (text := seal.open("summary", item.sealed)) is None:
        raise invalid(param, "it was changed, or was not made by this gateway for this project; send the history again")
    return structs.replace(msgspec.json.decode(text, type=Compaction), id=item.id, sealed=item.sealed)


def _fitted(summary: Compaction, own_system: list[Message], own_calls: set[str]) -> Compaction:
    """What the client sent ahead of a summary is not said twice, and its system messages win over the summary's."""
    if own_system:
        others = [item for item in summary.kept if not is_system(item)]
        summary.kept = [*own_system, *others] if summary.replaces else others
    if not summary.replaces:
        summary.kept = [item for item in summary.kept if not (type(item) is FunctionCall and item.id in own_calls)]
    return summary
