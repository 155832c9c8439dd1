import re
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from app.protocol.sse import EventReader

payloads = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=12).map(
    lambda t: f"<{t}>".encode()
)


def read_in_pieces(stream, data):
    cuts = sorted({0, len(stream), *data.draw(st.sets(st.integers(0, len(stream))))})
    reader = EventReader()
    return [event for start, end in pairwise(cuts) for event in reader.feed(stream[start:end])]


@given(st.lists(st.lists(payloads, min_size=1, max_size=2)), st.sampled_from([b"\n", b"\r", b"\r\n"]), st.data())
def test_events_do_not_depend_on_how_the_network_cut_them(events, line_end, data):
    lines = [line for event in events for line in [b": comment", b"event: x", *(b"data: " + p for p in event), b""]]
    stream = b"".join(line + line_end for line in lines)

    assert read_in_pieces(stream, data) == [b"\n".join(event) for event in events]


@given(st.lists(st.sampled_from([b"data:", b"data: a", b"\n", b"\r", b"\r\n", b":", b"\xe0", b"\x0b"])), st.data())
def test_any_bytes_give_the_data_lines_of_each_block(pieces, data):
    stream = b"".join(pieces) + b"\n\n\n"
    blocks = re.sub(rb"\r\n?", b"\n", stream).split(b"\n\n")
    data_lines = [re.findall(rb"(?m)^data:(.*)", block) for block in blocks]

    assert read_in_pieces(stream, data) == [b"\n".join(map(bytes.strip, lines)) for lines in data_lines if lines]
