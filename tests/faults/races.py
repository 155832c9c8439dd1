"""Erasures and retention, raced against calls on the other replica. Each race notes what must be gone or kept."""

import time
from concurrent.futures import wait

from tests.faults.cluster import EXPIRING, RECORDING
from tests.faults.turns import Turn
from tests.support.talk import MODEL, sse_data
from tests.support.waiting import eventually

LONGEST_DELAY = 0.3  # of Sarvam's reply, so that calls end before, during and after an erasure
LONG_STREAM_SECONDS = 16  # in which a worker that misreads a lease would give up on it


class Races:
    def __init__(self, load, pool):
        self._load, self._pool, self._random = load, pool, load.random
        self._gateways = load.cluster.gateways
        self._keys = {name: self._gateways[0].new_key(name, "admin") for name in (RECORDING, EXPIRING)}

    def erase_a_user(self):
        user = f"user{self._random.getrandbits(32)}"
        named = self._made(user=user)
        unnamed = self._made(named)
        bystander = self._start(self._turn(self._made(user="bystander")))
        calls = [self._start(self._turn(unnamed)), self._start(self._turn(), user=user)]
        calls += [self._start(self._turn(), user=user, **how) for how in ({"stream": True}, {"chat": True})]
        self._erase({"user": user}, calls, [named, unnamed])
        assert bystander[1].result() == 200

    def erase_a_thread(self):
        first = self._made()
        calls = [self._start(self._turn(first), stream=stream) for stream in (False, False, True)]
        self._erase({"thread": first.id}, calls, [first])

    def erase_a_project(self):
        first = self._made()
        calls = [self._start(self._turn(first))]
        calls += [self._start(self._turn(), **how) for how in ({}, {"stream": True}, {"chat": True})]
        everything = [turn for turn in self._load.racing_turns if turn.key == self._keys[RECORDING]]
        self._erase({"project": RECORDING, "whole_project": True}, calls, everything)

    def expire_threads(self):
        """Each thread comes due while it is being continued. It must be kept whole, or go with its new turn."""
        firsts = [self._made(project=EXPIRING) for _ in range(4)]
        database = self._load.cluster.database
        for first in firsts:
            database.sql("UPDATE threads SET last_active_at = last_active_at - 86399 WHERE id = :id", id=first.id)
        calls = []
        for first in firsts:
            turn = self._turn(first, EXPIRING)
            turn.timing = {"delay": self._random.uniform(1, 2.5)}
            calls.append(self._start(turn, instructions="Large. " * 20_000))
        for turn, call in calls:
            assert call.result() in (200, 404)
            turn.erased = turn.parent.erased = call.result() == 404

    def start_long_streams(self):
        """One on each replica. Gives the calls."""
        turns = [self._turn(project=EXPIRING) for _ in self._gateways]
        for turn in turns:
            turn.timing = {"pace": LONG_STREAM_SECONDS / len(turn.answer.split())}
        return [self._pool.submit(self._call, *each, stream=True) for each in zip(self._gateways, turns, strict=True)]

    def wait_for_long_streams(self):
        wait(self.start_long_streams())

    def _turn(self, parent=None, project=RECORDING):
        turn = Turn(f"zq{self._random.getrandbits(48):012x}", parent, key=self._keys[project])
        turn.timing = {"delay": self._random.uniform(0, LONGEST_DELAY)}
        self._load.upstream.expect(turn)
        self._load.racing_turns.append(turn)
        return turn

    def _made(self, parent=None, project=RECORDING, **options):
        turn = self._turn(parent, project)
        turn.timing = {}
        assert self._start(turn, **options)[1].result() == 200
        return turn

    def _start(self, turn, **options):
        return turn, self._pool.submit(self._call, self._random.choice(self._gateways), turn, **options)

    def _erase(self, selection, calls, earlier):
        eventually(lambda: all(turn.is_heard for turn, _ in calls))
        time.sleep(self._random.uniform(0, LONGEST_DELAY / 10))
        gateway = self._random.choice(self._gateways)
        with gateway.http(self._keys[RECORDING]) as http:
            http.post(f"{gateway.origin}/audit/erase", json=selection | {"dry_run": False}).raise_for_status()
        assert {call.result() for _, call in calls} <= {200, 404}
        for turn in [*earlier, *(turn for turn, _ in calls)]:
            turn.erased = True

    def _call(self, gateway, turn, chat=False, **options):
        """Gives the HTTP status, or 500 for a stream that failed."""
        with gateway.http(turn.key) as http:
            if chat:
                messages = [{"role": "user", "content": turn.input()[0]["content"]}]
                return http.post(
                    "/chat/completions", json={"model": MODEL, "messages": messages, **options}
                ).status_code
            body = {"model": MODEL, "input": turn.input(), "previous_response_id": turn.parent and turn.parent.id}
            reply = http.post("/responses", json=body | options)
        if reply.status_code != 200:
            return reply.status_code
        response = sse_data(reply.text)[-1]["response"] if options.get("stream") else reply.json()
        turn.id, turn.acknowledged = response["id"], response | {"status": "completed"}  # no race excuses a failure
        return 200 if response["status"] == "completed" else 500
