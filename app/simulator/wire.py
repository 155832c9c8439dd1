"""Turns a step into bytes, and writes them at the pace the step asks for."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from aiohttp import web

from app.simulator.chat_reply import ChatReply
from app.simulator.errors import error_object
from app.simulator.generation import generate
from app.simulator.prompt import Json
from app.simulator.responses_reply import ResponsesReply
from app.simulator.steps import Fault, Hangup, Raw, Received, Reply, Step

_JSON = "application/json"
_EVENT_STREAM = "text/event-stream"


@dataclass(frozen=True)
class Transmission:
    status: int
    chunks: Sequence[bytes]
    content_type: str = _JSON
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0.0
    pace: float = 0.0
    hang_up: bool = False  # after the chunks; with none, before the headers too

    async def send(self, request: web.Request, request_id: str) -> web.StreamResponse:
        if self.delay:
            await asyncio.sleep(self.delay)
        headers = {"content-type": self.content_type, "x-request-id": request_id, **self.headers}
        if len(self.chunks) <= 1 and not self.hang_up:
            return web.Response(status=self.status, headers=headers, body=b"".join(self.chunks))
        response = web.StreamResponse(status=self.status or 200, headers=headers)
        for index, chunk in enumerate(self.chunks):
            if index == 0:
                await response.prepare(request)
            else:
                # Even a zero pace yields to the loop, which is how a caller's hang-up gets noticed.
                await asyncio.sleep(self.pace)
            await response.write(chunk)
        if self.hang_up and request.transport:
            request.transport.close()
        return response


def render(step: Step, call: Received) -> Transmission:
    match step:
        case Reply():
            return _render_reply(step, call)
        case Raw():
            return _render_raw(step, call)
        case Fault(after_200=True):
            body = _fault_body(step, call.request_id)
            return _render_raw(Raw([body, "[DONE]"] if call.body.get("stream") else body), call)
        case Fault():
            return render_fault(step, call.request_id)
        case Hangup():
            return Transmission(0, [], hang_up=True)


def render_fault(fault: Fault, request_id: str) -> Transmission:
    return Transmission(fault.status, [_encode(_fault_body(fault, request_id))], headers=fault.headers)


def _fault_body(fault: Fault, request_id: str) -> Json:
    if fault.flat:
        return {"error_message": fault.message}
    return {"error": error_object(fault.status, fault.message, request_id, fault.code)}


def _cut_at_stop(reply: Reply, stops: str | list[str]) -> tuple[Reply, str | None]:
    found = [
        (reply.text.index(stop), stop)
        for stop in ([stops] if isinstance(stops, str) else stops)
        if stop and stop in reply.text
    ]
    end, stop = min(found) if found else (None, None)
    return replace(reply, text=reply.text[:end]), stop


def _render_reply(reply: Reply, call: Received) -> Transmission:
    assert call.prompt is not None, "only an admitted call gets a Reply"
    reply, stop = _cut_at_stop(reply, call.body.get("stop", []))
    generation = generate(reply, call.prompt)
    shape = ChatReply(call, generation, stop) if call.route == "chat" else ResponsesReply(call, generation)
    cut = generation.ending == "cut"
    if call.prompt.stream:
        frames = [_frame(event) for event in shape.events()]
        return Transmission(200, frames, _EVENT_STREAM, delay=reply.delay, pace=reply.pace, hang_up=cut)
    status, body = shape.plain()
    data = _encode(body)
    return Transmission(status, [data[: len(data) // 2] if cut else data], delay=reply.delay, hang_up=cut)


def _render_raw(raw: Raw, call: Received) -> Transmission:
    if isinstance(raw.body, bytes):
        chunks, streamed = [raw.body], raw.status == 200 and call.body.get("stream", False)
    elif isinstance(raw.body, dict):
        chunks, streamed = [_encode(raw.body)], False
    else:
        chunks, streamed = [_frame(event) for event in raw.body], True
    if raw.chunk_size:
        data = b"".join(chunks)
        chunks = [data[start : start + raw.chunk_size] for start in range(0, len(data), raw.chunk_size)]
    return Transmission(raw.status, chunks, raw.content_type or (_EVENT_STREAM if streamed else _JSON), pace=raw.pace)


def _encode(value: Json) -> bytes:
    # Half a surrogate pair has no UTF-8 form; "backslashreplace" writes the JSON escape for it.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def _frame(event: Json | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return b"%sdata: %s\n\n" % (name.encode(), _encode(event))
