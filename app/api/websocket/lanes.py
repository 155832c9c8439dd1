"""A connection's lanes. Each runs its turns in order, and remembers its latest response if that was not stored."""

import asyncio
import re
from dataclasses import dataclass, field

from app.errors import InvalidRequest, NotFound
from app.protocol.items import Item, Reference
from app.protocol.request import Options
from app.protocol.response import Response
from app.responses.generation import Generation
from app.store.store import Store, UnstoredChain

MAX_NAMED_LANES = 32

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,256}")


@dataclass(slots=True)
class Lane:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    unstored_id: str | None = None


def read_lane_name(sent: object) -> str | None:
    if sent is None or (isinstance(sent, str) and _NAME.fullmatch(sent)):
        return sent
    problem = "`stream_id` must be 1 to 256 letters, digits, underscores, dashes or dots."
    raise InvalidRequest(problem, param="stream_id", code="invalid_stream_id")


class Lanes:
    def __init__(self, store: Store, project: str) -> None:
        self._memory, self._project = store.unstored, project
        self._by_name: dict[str | None, Lane] = {None: Lane()}

    def named(self, name: str | None) -> Lane:
        if name not in self._by_name:
            if len(self._by_name) > MAX_NAMED_LANES:
                problem = f"A connection may have {MAX_NAMED_LANES} values of `stream_id`. Reuse one, or open another."
                raise InvalidRequest(problem, param="stream_id", code="websocket_stream_limit_reached")
            self._by_name[name] = Lane()
        return self._by_name[name]

    def unstored_parent(self, options: Options) -> UnstoredChain | None:
        """Any lane's latest response may be continued, but no other connection's."""
        wanted = options.previous_response_id
        if wanted is None or all(lane.unstored_id != wanted for lane in self._by_name.values()):
            return None
        if options.store:
            problem = "The previous response was made with `store: false`, so this one needs `store: false` too."
            raise NotFound(problem, param="previous_response_id", code="previous_response_not_found")
        return self._memory.find(self._project, wanted)

    def advance(self, lane: Lane, generation: Generation, ended: Response) -> None:
        self.forget(lane)
        if not ended.options.store:
            parent, new_input = generation.journal.unstored_parent, generation.prompt.new_input
            references: list[Item] = [item for item in generation.request.input if type(item) is Reference]
            self._memory.keep(self._project, parent, generation.chain, new_input, references, ended)
            lane.unstored_id = ended.id

    def forget(self, lane: Lane) -> None:
        if lane.unstored_id:
            self._memory.forget(self._project, lane.unstored_id)
            lane.unstored_id = None

    def close(self) -> None:
        for lane in self._by_name.values():
            self.forget(lane)
