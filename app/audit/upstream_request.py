"""What exactly went to Sarvam. Only a hash of each body is stored, so the body is rebuilt and checked against that."""

import hashlib
from collections.abc import Awaitable, Callable

import msgspec

from app.audit.results import SentRequest
from app.errors import ApiError
from app.protocol.codec import Json, encode
from app.protocol.request import Options
from app.protocol.response import Chain
from app.protocol.usage import CallRecord
from app.store.records import StoredTurn

Rebuild = Callable[[str, Options, Chain, list[CallRecord]], Awaitable[Json]]
"""Gives the body of the last of the calls, which the chain's last turn made in that project."""

_VERIFIED = "Rebuilt from the stored turns. Its SHA-256 is that of the bytes that were sent."
_DIFFERS = "This is not exactly what was sent: its hash differs from the stored one."


async def sent_request(rebuild: Rebuild, turn: StoredTurn, chain: Chain | None, number: int) -> SentRequest:
    call = turn.calls[number]
    if turn.options is None or chain is None or chain.turns[-1].status == "erased":
        return SentRequest("unavailable", "The turn was erased, and the request's hash with it.")
    if not turn.id.startswith("resp_"):
        return SentRequest("unavailable", "A chat call is recorded as its messages; its request is not rebuilt.")
    try:
        body = await rebuild(turn.project, turn.options, chain, [*turn.calls[: number + 1]])
    except ApiError as error:
        return SentRequest("unavailable", f"{_likely_cause(call, chain)} It cannot be rebuilt: {error.message}")
    data = encode(body)
    body = msgspec.json.decode(data, type=Json)  # the rebuilt body held fragments of raw JSON
    if hashlib.sha256(data).digest() == call.body_hash:
        return SentRequest("verified", _VERIFIED, body)
    return SentRequest("differs", f"{_DIFFERS} {_likely_cause(call, chain)}", body)


def _likely_cause(call: CallRecord, chain: Chain) -> str:
    if call.body_hash is None:
        return "An item of this turn has been erased since, and the hash with it."
    if any(turn.status == "erased" for turn in chain.turns):
        return "An earlier turn is erased, and was probably still there when this was sent."
    return (
        "Probably an earlier item has been erased since, or the model's entry in the catalog, "
        "the tools' settings or Smriti's version has changed."
    )
