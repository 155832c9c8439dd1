"""Whatever Sarvam streams, and however it is cut into reads, the client gets a well-formed stream."""

import itertools

from hypothesis import example, given
from hypothesis import strategies as st
from msgspec import structs

from app.encoders.responses import ResponsesEncoder
from app.protocol.codec import encode
from app.protocol.events import Ended, Started
from app.protocol.ids import ItemIds, new_id
from app.protocol.request import Options
from app.protocol.response import Response
from app.protocol.sse import EventReader, escape_separators
from app.responses.assembler import Assembler
from app.responses.output import Output
from app.upstream.replies import STREAM_EVENT
from tests.fuzz.strategies import fuzz
from tests.support.talk import check_stream, sse_data


def maybe(*choices):
    return st.sampled_from([None, *choices])


IDS, TEXTS, NAMES = maybe("a", "b", ""), maybe("", "x", "xy", "\u2028क"), maybe("f", "")
STATUSES = maybe("completed", "incomplete", "failed", "in_progress")
LOGPROBS = maybe([{"token": "x", "logprob": -1}], [{}], [{"top_logprobs": [None]}], [{"top_logprobs": 1}])
PARTS = TEXTS | st.lists(st.fixed_dictionaries({"text": TEXTS, "logprobs": LOGPROBS}), max_size=2)
ITEMS = st.fixed_dictionaries(
    {"type": st.sampled_from(["message", "reasoning", "function_call", "other"]), "id": IDS, "name": NAMES},
    optional={"status": STATUSES, "content": PARTS, "call_id": IDS, "arguments": maybe("", "xy", {"a": 1})},
)
CHANNELS = ["output_text", "refusal", "reasoning_text", "reasoning_summary_text", "function_call_arguments"]


def event(kinds, **members):
    types = st.sampled_from([f"response.{kind}" for kind in kinds])
    return st.fixed_dictionaries({"type": types, "output_index": maybe(0, 1), **members})


MIDDLES = (
    event([f"{channel}.delta" for channel in CHANNELS], item_id=IDS, delta=TEXTS | st.just(1), logprobs=LOGPROBS)
    | event([f"{channel}.done" for channel in CHANNELS], item_id=IDS, text=TEXTS, name=NAMES, logprobs=LOGPROBS)
    | event(["output_item.added", "output_item.done"], item=ITEMS)
)
ENDINGS = event(
    ["completed", "incomplete", "failed", "error", "unknown"],
    response=st.none() | st.fixed_dictionaries({"status": STATUSES, "output": st.none() | st.lists(ITEMS, max_size=3)}),
)


@fuzz
@given(st.lists(MIDDLES, max_size=8), ENDINGS, st.booleans())
@example([{"type": "response.output_text.delta", "delta": "x", "logprobs": [{"top_logprobs": [None]}]}], {}, False)
def test_any_events_give_a_well_formed_stream(middle, ending, withhold_reasoning):
    response = Response(new_id("resp_"), 0, Options("m"))
    events = [Started(structs.replace(response, output=[]))]
    assembler = Assembler(Output(response.output, ItemIds(response.id), events), withhold_reasoning=withhold_reasoning)

    for received in (*middle, ending):
        assembler.handle(STREAM_EVENT.decode(encode(received)))
    assembler.close()
    response.status = assembler.reply.status if assembler.reply and not assembler.reply.failure else "failed"

    check_stream(sse_data(escape_separators(ResponsesEncoder().encode([*events, Ended(response)])).decode()))


@fuzz
@given(st.lists(st.sampled_from([b"data:", b"data: a", b"\n", b"\r", b"\r\n", b":", b"\xe0", b"\x0b"])), st.data())
def test_events_do_not_depend_on_where_the_reads_end(pieces, data):
    whole, reader = b"".join(pieces) + b"\n\n", EventReader()
    cuts = sorted({0, len(whole), *data.draw(st.sets(st.integers(0, len(whole))))})

    events = [event for start, end in itertools.pairwise(cuts) for event in reader.feed(whole[start:end])]

    assert events == EventReader().feed(whole)
