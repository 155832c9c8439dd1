"""Runs the users against the cluster, and counts how their calls end."""

import contextlib
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

from tests.faults.user import Trouble, User
from tests.support.waiting import eventually

USERS = 8
MOST_ACTIONS = 2000  # for a user, in one spell of load


class Load:
    def __init__(self, cluster, upstream, seed):
        self.cluster, self.upstream = cluster, upstream
        self.seed, self.random = seed, Random(seed)
        self.users = [User(Random(f"{seed}.{number}"), upstream) for number in range(USERS)]
        self.racing_turns = []
        self._done, self._troubles = [], []

    @property
    def turns(self):
        return [turn for user in self.users for turn in user.turns] + self.racing_turns

    @property
    def troubles(self):
        """Of the latest spell."""
        return Counter(self._troubles.copy())

    @contextlib.contextmanager
    def running(self):
        self._troubles, stop = [], threading.Event()
        with ThreadPoolExecutor(USERS) as pool:
            self._threads = [pool.submit(self._work, user, stop) for user in self.users]
            try:
                yield
            finally:
                stop.set()
                for thread in self._threads:
                    thread.result()

    def wait_for_successes(self, count):
        goal = len(self._done) + count
        self.wait(lambda: len(self._done) >= goal)

    def wait_for_troubles(self, count):
        self.wait(lambda: len(self._troubles) >= count)

    def wait(self, check):
        """A user's failure ends the wait too, and is raised when the spell ends."""
        eventually(lambda: check() or any(thread.done() and thread.exception() for thread in self._threads), 30)

    def _work(self, user, stop):
        with contextlib.ExitStack() as stack:
            # Two connections to each gateway, so that one chain meets both workers.
            clients = [stack.enter_context(gateway.http()) for gateway in self.cluster.gateways * 2]
            for number in range(MOST_ACTIONS):
                if stop.is_set() and not user.owed_deletion:
                    return
                try:
                    self._done.append(user.act(clients[number % len(clients)]))
                except Trouble as trouble:
                    self._troubles.append(str(trouble))
                    time.sleep(0.05)
