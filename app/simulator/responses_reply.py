"""Renders a Generation as a response object or its stream of events."""

import time
from collections.abc import Iterator

from app.simulator.errors import midway_failure
from app.simulator.generation import Generation, Segment
from app.simulator.models import MODELS
from app.simulator.prompt import Json
from app.simulator.steps import Received

# Request fields that a response repeats, with the value it shows when they were left out.
_ECHOED: Json = {
    **dict.fromkeys(("instructions", "max_output_tokens", "reasoning", "text", "user", "safety_identifier")),
    **dict.fromkeys(("prompt_cache_key", "prompt_cache_retention", "billing")),
    **dict.fromkeys(("conversation", "max_tool_calls", "previous_response_id", "prompt")),
    "temperature": 1.0,
    "top_p": 0.95,
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "background": False,
    "store": False,
    "metadata": {},
    "service_tier": "auto",
    "truncation": "disabled",
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "top_logprobs": 0,
}
_ID_PREFIXES = {"reasoning": "rs", "message": "msg", "function_call": "fc"}
_STREAM_NAMES = {"reasoning": "reasoning_text", "message": "output_text", "function_call": "function_call_arguments"}


class ResponsesReply:
    def __init__(self, call: Received, generation: Generation) -> None:
        self._call = call
        self._generation = generation
        self._opening = {
            "id": call.request_id,
            "object": "response",
            "model": call.body["model"],
            "created_at": float(int(time.time())),
            "status": "in_progress",
            "output": [],
            **dict.fromkeys(("completed_at", "incomplete_details", "error", "usage")),
            **{name: call.body.get(name, default) for name, default in _ECHOED.items()},
        }

    def plain(self) -> tuple[int, Json]:
        return 200, self._response()

    def events(self) -> Iterator[Json | str]:
        for number, (name, payload) in enumerate(self._lifecycle()):
            yield {"type": f"response.{name}", "sequence_number": number} | payload

    def _lifecycle(self) -> Iterator[tuple[str, Json]]:
        yield "created", {"response": self._opening}
        yield "in_progress", {"response": self._opening}
        wraps = MODELS[self._call.body["model"]].reasoning_wraps_message
        open_items: list[tuple[int, Segment]] = []
        for index, segment in enumerate(self._generation.segments):
            if not (wraps and segment.kind == "message"):
                yield from self._close(open_items)
            open_items.append((index, segment))
            yield from self._open(index, segment)
        if not self._generation.interrupted:
            yield from self._close(open_items)
        if self._generation.ending != "cut":
            yield self._generation.ending, {"response": self._response()}

    def _open(self, index: int, segment: Segment) -> Iterator[tuple[str, Json]]:
        item, place = self._item(segment), _place(index, segment)
        if segment.kind == "function_call":
            yield (
                "output_item.added",
                {"output_index": index, "item": item | {"status": "in_progress", "arguments": ""}},
            )
        else:
            yield "output_item.added", {"output_index": index, "item": item | {"status": "in_progress", "content": []}}
            yield "content_part.added", place | {"part": self._part(segment, [])}
        for piece in segment.pieces:
            yield f"{_STREAM_NAMES[segment.kind]}.delta", place | {"delta": piece} | self._logprobs(segment, [piece])

    def _close(self, open_items: list[tuple[int, Segment]]) -> Iterator[tuple[str, Json]]:
        """Close and remove every open item, the innermost first."""
        while open_items:
            index, segment = open_items.pop()
            done, place = f"{_STREAM_NAMES[segment.kind]}.done", _place(index, segment)
            if segment.kind == "function_call":
                yield done, place | {"name": segment.name, "arguments": segment.text}
            else:
                yield done, place | {"text": segment.text} | self._logprobs(segment, segment.pieces)
                yield "content_part.done", place | {"part": self._part(segment, segment.pieces)}
            yield "output_item.done", {"output_index": index, "item": self._item(segment)}

    def _response(self) -> Json:
        ending = self._generation.ending
        reason = self._generation.finish_reason or ("max_output_tokens" if ending == "incomplete" else None)
        return self._opening | {
            "status": "incomplete" if reason else ending,
            "completed_at": float(int(time.time())) if ending == "completed" else None,
            "incomplete_details": {"reason": reason} if reason else None,
            "error": midway_failure(self._call.request_id) if ending == "failed" else None,
            "output": [self._item(segment) for segment in self._generation.segments],
            "usage": self._usage(),
        }

    def _item(self, segment: Segment) -> Json:
        whole = self._generation.ending == "completed" or segment is not self._generation.segments[-1]
        item: Json = {"id": _item_id(segment), "type": segment.kind, "status": "completed" if whole else "incomplete"}
        if segment.kind == "function_call":
            return item | {"call_id": segment.call_id, "name": segment.name, "arguments": segment.text}
        item["content"] = [self._part(segment, segment.pieces)]
        if segment.kind == "message":
            return item | {"role": "assistant"}
        summarised = self._call.body.get("reasoning", {}).get("summary")
        return item | {"summary": [{"type": "summary_text", "text": segment.text}] if summarised else []}

    def _part(self, segment: Segment, pieces: list[str]) -> Json:
        part: Json = {"type": _STREAM_NAMES[segment.kind], "text": "".join(pieces)}
        return part | {"annotations": []} | self._logprobs(segment, pieces) if segment.kind == "message" else part

    def _logprobs(self, segment: Segment, pieces: list[str]) -> Json:
        return {"logprobs": self._generation.logprobs(pieces)} if segment.kind == "message" else {}

    def _usage(self) -> Json | None:
        generation = self._generation
        if "no_usage" in generation.quirks:
            return None
        if generation.scripted_usage is not None:
            return generation.scripted_usage
        return {
            "input_tokens": generation.input_tokens,
            "output_tokens": generation.output_tokens,
            "total_tokens": generation.input_tokens + generation.output_tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": generation.reasoning_tokens},
        }


def _item_id(segment: Segment) -> str:
    return f"{_ID_PREFIXES[segment.kind]}_{segment.key}"


def _place(index: int, segment: Segment) -> Json:
    place: Json = {"item_id": _item_id(segment), "output_index": index}
    return place if segment.kind == "function_call" else place | {"content_index": 0}
