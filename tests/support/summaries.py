"""A simulated model that can summarise, and shorthand for compacted chains."""

import re

from app.fitting.pairing import SUMMARY_HEADING
from app.fitting.summarizing import ASK
from app.simulator import Reply
from tests.support.talk import say

TRIGGER = {"type": "compaction_trigger"}
PADDING = " abc" * 200


def above(tokens):
    return {"context_management": [{"type": "compaction", "compact_threshold": tokens}]}


def is_for_summary(call):
    return call.prompt is not None and call.prompt.turns[-1].text.endswith(ASK)


def remember(call):
    """Its summary is every word that it was sent which begins with `#`."""
    if not is_for_summary(call):
        return Reply("ok")
    return Reply(" ".join(dict.fromkeys(re.findall(r"#\w+", " ".join(turn.text for turn in call.prompt.turns)))) or "-")


def summary_line(text):
    return f"user: {SUMMARY_HEADING}{text}"


def chain_of(client, *facts, after=None, **options):
    """A turn of some 200 tokens for each fact."""
    responses = []
    for fact in facts:
        after = say(client, f"#{fact}{PADDING}", after, **options)
        responses.append(after)
    return responses


def kinds(response):
    return [item.type for item in response.output]
