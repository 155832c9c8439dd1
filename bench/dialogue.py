"""What the clients ask and what the upstream answers.

An answer is a pure function of the conversation, so a client can tell exactly what it should receive. Every message
carries a tag, and the answer's tag is a checksum of those before it: a gateway that drops, repeats or reorders any
part of the history gets a different answer. Images count in the checksum, and every tool result carries a tag too.
"""

import base64
import random
import re
import string
import textwrap
import zlib
from itertools import accumulate, cycle, islice

MODEL = "glm5.3"
PROMPT_BYTES = 1024
DELTA_GAP_MS = 5
TOKEN_GAP_MS = 20  # a model's usual pace; the mock notes when it sends each delta of such a stream

_TAG = re.compile(rb"#[0-9a-f]{8}")
_IMAGE = re.compile(rb';base64,[^"]*')
_DELTAS_WANTED = re.compile(rb"Answer in (\d+) deltas, (\d+) ms apart")
_LOOKUPS_WANTED = re.compile(rb"Look up (\d+) keys, (\d+) at a time, in (\d+) ms each")
_CALL_WANTED = re.compile(rb'Call (\w+) with (\w+)=([^;"]*);')
_LOOKED_UP = "The key stands for"

# Word frequencies follow Zipf's law, so that compression and search indexes meet something like prose.
_random = random.Random(0)
_VOCABULARY = ["".join(_random.choices(string.ascii_lowercase, k=_random.randint(3, 9))) for _ in range(5000)]
_CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank, _ in enumerate(_VOCABULARY, 1)))


def prose(size: int, ending: str = "") -> str:
    """Fresh text of `size` bytes that closes with `ending` and a tag."""
    words = " ".join(_random.choices(_VOCABULARY, cum_weights=_CUMULATIVE_WEIGHTS, k=size // 4))
    ending = f". {ending} #{_random.getrandbits(32):08x}"
    return words[: size - len(ending)] + ending


def new_prompt(deltas: int = 1, gap_ms: int = DELTA_GAP_MS) -> str:
    """A fresh 1 KB prompt. It sets the answer's length itself, because some gateways always stream upstream."""
    return prose(PROMPT_BYTES, f"Answer in {deltas} deltas, {gap_ms} ms apart.")


def pdf_part(pages: list[str]) -> dict[str, str]:
    """A PDF with a page for each text, as a part of a message."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for page in pages:
        drawing = "BT /F 9 Tf 12 TL 40 800 Td " + "".join(f"({line})' " for line in textwrap.wrap(page, 100)) + "ET"
        objects.append(f"<</Type/Page/Parent 2 0 R/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream")
    pieces = ["%PDF-1.4\n", *(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))]
    *offsets, end = accumulate(map(len, pieces))
    table = f"xref\n0 {len(pieces)}\n0000000000 65535 f \n" + "".join(f"{at:010} 00000 n \n" for at in offsets)
    pdf = "".join([*pieces, table, f"trailer<</Root 1 0 R/Size {len(pieces)}>>\nstartxref\n{end}\n%%EOF"])
    url = f"data:application/pdf;base64,{base64.b64encode(pdf.encode()).decode()}"
    return {"type": "input_file", "filename": "report.pdf", "file_data": url}


def new_tool_prompt(rounds: int, at_a_time: int, tool_ms: int) -> str:
    return prose(PROMPT_BYTES, f"Look up {rounds * at_a_time} keys, {at_a_time} at a time, in {tool_ms} ms each.")


def call_prompt(tool: str, parameter: str, value: str) -> str:
    return f"Call {tool} with {parameter}={value};"


def call_wanted(conversation: bytes) -> list[str] | None:
    """The arguments of `call_prompt`, until the call has its output."""
    wanted = _CALL_WANTED.search(conversation)
    return [part.decode() for part in wanted.groups()] if wanted and b"_call_output" not in conversation else None


def tool_description(tool_ms: int) -> str:
    """Gateways rename tools, so the upstream knows them by this."""
    return f"Looks up a key in {tool_ms} ms."


def lookups(conversation: bytes) -> list[tuple[int, str]]:
    """The tool calls that are due before the answer, each as its tool's milliseconds and a key."""
    if not (wanted := _LOOKUPS_WANTED.search(conversation)):
        return []
    total, at_a_time, tool_ms = map(int, wanted.groups())
    done = conversation.count(_LOOKED_UP.encode())
    return [(tool_ms, f"{_checksum(conversation):08x}-{n}") for n in range(done, min(done + at_a_time, total))]


def look_up(key: str) -> str:
    return f"{_LOOKED_UP} #{zlib.crc32(key.encode()):08x}."


def with_lookups(conversation: str) -> str:
    """The conversation as it should stand once every tool has run."""
    while due := lookups(conversation.encode()):
        conversation += "".join(look_up(key) for _, key in due)
    return conversation


def answer(conversation: bytes) -> list[str]:
    """The deltas that answer a conversation, which may be bare text or the JSON of either API."""
    opening = (
        f"#{_checksum(conversation):08x} is the receipt for every message that has reached the upstream so far in this "
        "conversation, taken in the order of their arrival."
    )
    wanted = _DELTAS_WANTED.search(conversation)
    return [opening, *(f" {word}" for word in islice(cycle(_VOCABULARY), 1, int(wanted[1]) if wanted else 1))]


def receipt(text: str) -> str:
    """The checksum that opens an answer, which names its stream."""
    return text[1:9]


def ms_between_deltas(conversation: bytes) -> int:
    wanted = _DELTAS_WANTED.search(conversation)
    return int(wanted[2]) if wanted else 0


def _checksum(conversation: bytes) -> int:
    return zlib.crc32(b"".join(_TAG.findall(conversation) + _IMAGE.findall(conversation)))
