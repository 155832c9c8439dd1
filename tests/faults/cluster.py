"""What the faults are done to: two replicas on PostgreSQL, or one gateway with two workers on SQLite.

The second replica reaches PostgreSQL through a transaction pooler, and its clock is ahead.
"""

import os
import re
from pathlib import Path

import psutil

from tests.support.waiting import eventually

DRAIN_SECONDS = 2
UPSTREAM_TIMEOUT = 4
SKEW_SECONDS = 30
RECORDING, EXPIRING = "recording", "expiring"  # projects

_PATH = [str(Path(__file__).with_name("probe")), os.environ.get("PYTHONPATH")]
_SETTINGS = {
    "config": f"[projects.{RECORDING}]\nrecord_chat = true\n[projects.{EXPIRING}]\nretention_days = 1\n",
    "SMRITI_DRAIN_SECONDS": DRAIN_SECONDS,
    "SMRITI_UPSTREAM_TIMEOUT": UPSTREAM_TIMEOUT,
    "PYTHONPATH": os.pathsep.join(filter(None, _PATH)),
}


class Cluster:
    def __init__(self, own_gateway, sarvam, postgres, pooler):
        self.sarvam, self.postgres, self.pooler = sarvam, postgres, pooler
        if postgres:
            database = postgres.new_database()
            second = {"SMRITI_DATABASE_URL": pooler.url_of(database), "CLOCK_AHEAD_SECONDS": SKEW_SECONDS}
            self.gateways = [own_gateway(database=database, wait=False, **_SETTINGS, **own) for own in ({}, second)]
        else:
            self.gateways = [own_gateway("--workers", "2", wait=False, **_SETTINGS)]
        self.database = self.gateways[0].database
        self.wait_until_ready()

    def wait_until_ready(self):
        for gateway in self.gateways:
            gateway.wait_until_ready()
        eventually(lambda: len(self.workers()) == 2 and self.log().count("startup complete") >= len(self._pids()), 40)

    def workers(self):
        """The live processes that serve calls."""
        parents = [psutil.Process(gateway.process.pid) for gateway in self.gateways]
        started = self._pids()
        return [process for parent in parents for process in (parent, *parent.children()) if process.pid in started]

    def log(self):
        return "".join(gateway.log() for gateway in self.gateways)

    def _pids(self):
        return {int(pid) for pid in re.findall(r"Started server process \[(\d+)]", self.log())}
