"""Calls made straight on a store, so that a test decides exactly when each begins and ends."""

import time

from app.protocol.ids import new_id
from app.protocol.items import Message, Text
from app.protocol.request import Options
from app.protocol.response import Chain, Response


class Call:
    def __init__(self, store, caller, chain, text, **options):
        self.response = Response(new_id("resp_"), int(time.time()), Options("model", **options))
        self.id = self.response.id
        self._turn = store.new_turn(caller, chain or Chain(self.id, []), [Message("user", [Text(text)])])

    def checkpoint(self):
        return self._turn.save(self.response, [])

    def log_event(self):
        return self._turn.log_events(self.id, b"event: one\n\n", 1)

    def end(self):
        """Gives None if the answer may be acknowledged, or else the error."""
        return self._turn.save(self.response.finished(None), [])


async def begin(store, caller, text="hi", after=None, **options):
    return Call(store, caller, after and await store.chain(caller.project, after.id), text, **options)


async def make(store, caller, text="hi", after=None, **options):
    call = await begin(store, caller, text, after, **options)
    assert await call.end() is None
    return call
