"""Renders a Generation as a chat completion."""

import time
from collections.abc import Iterator

from app.simulator.errors import midway_failure
from app.simulator.generation import Generation, Kind, Segment
from app.simulator.prompt import Json
from app.simulator.steps import Received


class ChatReply:
    def __init__(self, call: Received, generation: Generation, matched_stop: str | None) -> None:
        self._call = call
        self._generation = generation
        self._stop = {"stop_reason": matched_stop} if matched_stop and generation.ending == "completed" else {}
        self._trace = "reasoning" if "trace_as_reasoning" in generation.quirks else "reasoning_content"
        self._head = {
            "id": call.request_id,
            "created": int(time.time()),
            "model": call.body["model"],
            "system_fingerprint": None,
        }

    def plain(self) -> tuple[int, Json]:
        if self._generation.ending == "failed":
            return 502, {"error": midway_failure(self._call.request_id)}
        answer = self._pieces("message")
        message = {
            "role": "assistant",
            "content": "".join(answer) or None,
            self._trace: "".join(self._pieces("reasoning")) or None,
            "refusal": None,
            "tool_calls": [_tool_call(segment, segment.text) for segment in self._segments("function_call")] or None,
        }
        choice = {"index": 0, "message": message, "logprobs": self._logprobs(answer)} | self._ending()
        return 200, self._head | {"object": "chat.completion", "choices": [choice], "usage": self._usage()}

    def events(self) -> Iterator[Json | str]:
        yield self._delta({"role": "assistant", "content": ""})
        for piece in self._pieces("reasoning"):
            yield self._delta({self._trace: piece})
        for piece in self._pieces("message"):
            yield self._delta({"content": piece}, logprobs=self._logprobs([piece]))
        yield from (self._delta({"tool_calls": [piece]}) for piece in self._call_pieces())
        if self._generation.ending == "failed":
            yield {"error": midway_failure(self._call.request_id)}
        if self._generation.interrupted:
            return
        yield self._chunk([{"index": 0, "delta": {}, "logprobs": None} | self._ending()])
        if self._call.body.get("stream_options", {}).get("include_usage"):
            yield self._chunk([]) | {"usage": self._usage()}
        yield "[DONE]"

    def _call_pieces(self) -> Iterator[Json]:
        quirks = self._generation.quirks
        for index, segment in enumerate(self._segments("function_call")):
            place = {"index": 0 if "calls_at_one_index" in quirks else index}
            name = {"name": segment.name} if "name_in_every_chunk" in quirks else {}
            yield place | _tool_call(segment, "")
            yield from (place | {"function": name | {"arguments": piece}} for piece in segment.pieces)

    def _segments(self, kind: Kind) -> list[Segment]:
        return [segment for segment in self._generation.segments if segment.kind == kind]

    def _pieces(self, kind: Kind) -> list[str]:
        return [piece for segment in self._segments(kind) for piece in segment.pieces]

    def _chunk(self, choices: list[Json]) -> Json:
        return self._head | {"object": "chat.completion.chunk", "choices": choices}

    def _delta(self, delta: Json, logprobs: Json | None = None) -> Json:
        return self._chunk([{"index": 0, "delta": delta, "logprobs": logprobs, "finish_reason": None}])

    def _logprobs(self, pieces: list[str]) -> Json | None:
        entries = self._generation.logprobs(pieces)
        return {"content": entries} if entries else None

    def _ending(self) -> Json:
        return {"finish_reason": self._finish_reason() or None} | self._stop

    def _finish_reason(self) -> str:
        if self._generation.finish_reason is not None:
            return self._generation.finish_reason
        if self._generation.ending == "incomplete":
            return "length"
        return "tool_calls" if self._segments("function_call") else "stop"

    def _usage(self) -> Json | None:
        generation = self._generation
        if "no_usage" in generation.quirks:
            return None
        if generation.scripted_usage is not None:
            return generation.scripted_usage
        return {
            "prompt_tokens": generation.input_tokens,
            "completion_tokens": generation.output_tokens,
            "total_tokens": generation.input_tokens + generation.output_tokens,
            "prompt_tokens_details": None,  # a cache miss
            "completion_tokens_details": {"reasoning_tokens": generation.reasoning_tokens},
        }


def _tool_call(segment: Segment, arguments: str) -> Json:
    return {"id": segment.call_id, "type": "function", "function": {"name": segment.name, "arguments": arguments}}
