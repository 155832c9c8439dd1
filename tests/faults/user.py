"""One client of the mixed load. It works on its own turns, one call at a time, so it knows what each must hold."""

import contextlib
import json
import time

import httpx

from tests.faults.turns import Turn
from tests.support.talk import MODEL, WEATHER, check_stream, sse_data

INSTRUCTIONS = "Answer in full. " * 40  # long enough to be stored once and shared
POLLS = 20


class Trouble(Exception):
    """A call that did not succeed, in a way that a fault may explain."""


class User:
    def __init__(self, random, upstream):
        self.turns = []
        self.hangs_up = False
        self._random, self._upstream = random, upstream
        self._conversation = None
        self._conversation_turns = []
        self._chained = []
        self.owed_deletion = None

    def act(self, http):
        """Does one thing, and gives its name."""
        self._http = http
        actions = [self.chain] * 4 + [self.converse] * 2 + [self.branch, self.background, self.chat, self.delete]
        action = self.delete if self.owed_deletion else self._random.choice(actions)
        made_before = len(self.turns)
        try:
            action()
        except Trouble as trouble:
            is_paid = any(turn.is_heard and not turn.id for turn in self.turns[made_before:])
            if is_paid and "store_unavailable" in str(trouble):
                raise Trouble("paid for and lost") from None
            raise
        return action.__name__

    def chain(self):
        self._continue(self._chained[-1] if self._chained and self._random.random() < 0.9 else None)

    def branch(self):
        self._continue(self._random.choice(self._chained or [None]))

    def background(self):
        self._continue(self._chained[-1] if self._chained else None, background=True)

    def converse(self):
        if not self._conversation:
            self._conversation, self._conversation_turns = self._call("POST", "/conversations", {})["id"], []
        # After a failure the turn may or may not have joined, so the conversation is not used again.
        conversation, self._conversation = self._conversation, None
        turn = self._new_turn(self._conversation_turns[-1] if self._conversation_turns else None)
        self._respond(turn, conversation=conversation)
        self._conversation = conversation
        self._conversation_turns.append(turn)

    def chat(self):
        turn = self._new_turn(None, may_call=False)
        body = {"model": MODEL, "messages": [{"role": "user", "content": turn.input()[0]["content"]}]}
        if self._random.random() < 0.5:
            text = self._call("POST", "/chat/completions", body)["choices"][0]["message"]["content"]
        else:
            choices = [choice for chunk in self._stream("/chat/completions", body) for choice in chunk["choices"]]
            text = "".join(choice["delta"].get("content") or "" for choice in choices)
        assert text == turn.answer

    def delete(self):
        """A deletion whose reply was lost is repeated before anything else, so its outcome is always known."""
        if not (self._chained or self.owed_deletion):
            return
        is_repeat = self.owed_deletion is not None
        path, turns = self.owed_deletion = self.owed_deletion or self._choose_deletion()
        self._call("DELETE", path, fine=(200, 404) if is_repeat else (200,))
        self.owed_deletion = None
        for turn in turns:
            turn.erased = True
        self._chained = [turn for turn in self._chained if not turn.erased]

    def _choose_deletion(self):
        if self._conversation and self._random.random() < 0.4:
            conversation, self._conversation = self._conversation, None
            return f"/conversations/{conversation}", self._conversation_turns
        turn = self._random.choice(self._chained[-5:])  # a recent one, which the workers have cached
        return f"/responses/{turn.id}", [turn]

    def _new_turn(self, parent, may_call=True):
        turn = Turn(f"zq{self._random.getrandbits(48):012x}", parent, may_call and self._random.random() < 0.25)
        self._upstream.expect(turn)
        self.turns.append(turn)
        return turn

    def _continue(self, parent, **options):
        turn = self._new_turn(parent)
        self._respond(turn, previous_response_id=parent and parent.id, **options)
        self._chained.append(turn)

    def _respond(self, turn, **options):
        body = {"model": MODEL, "input": turn.input(), "instructions": INSTRUCTIONS, "tools": [WEATHER], **options}
        if "background" in options:
            turn.id = self._call("POST", "/responses", body)["id"]
            response = self._poll(turn)
        elif self._random.random() < 0.5:
            response = self._call("POST", "/responses", body)
        else:
            events = self._stream("/responses", body, turn)
            if (response := events[-1]["response"])["status"] == "completed":
                check_stream(events)
        if response["status"] != "completed":
            raise Trouble(response["status"])
        assert turn.is_whole_in(response), response
        turn.id, turn.acknowledged = response["id"], response

    def _poll(self, turn):
        if self.hangs_up:
            self._call("POST", f"/responses/{turn.id}/cancel")
            raise Trouble("cancelled a job")
        for _ in range(POLLS):
            time.sleep(0.05)
            if (response := self._call("GET", f"/responses/{turn.id}"))["status"] not in ("queued", "in_progress"):
                return response
        raise Trouble("left running")

    def _call(self, method, path, body=None, fine=(200,)):
        with self._open(method, path, body, fine) as reply:
            return json.loads(reply.read())

    def _stream(self, path, body, turn=None):
        lines = []
        with self._open("POST", path, body | {"stream": True}) as reply:
            for line in reply.iter_lines():
                lines.append(line)
                if line.startswith('data: {"error"'):
                    raise Trouble("failed")
                if turn and not turn.id and line.startswith("data: "):
                    turn.id = json.loads(line.removeprefix("data: "))["response"]["id"]
                if self.hangs_up and "delta" in line:
                    raise Trouble("hung up")
        return sse_data("\n".join(lines))

    @contextlib.contextmanager
    def _open(self, method, path, body, fine=(200,)):
        reply = None
        try:
            with self._http.stream(method, path, json=body) as reply:
                if reply.status_code not in fine:
                    raise Trouble(f"{reply.status_code} {json.loads(reply.read())['error']['code']}")
                yield reply
        except httpx.NetworkError, httpx.RemoteProtocolError:
            raise Trouble("no reply" if reply is None else "broken reply") from None
