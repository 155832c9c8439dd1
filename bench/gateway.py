"""A server under measurement: where to call it, and what it has spent on CPU and disk."""

import sys
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import msgspec
import psutil

from bench.dialogue import MODEL

SMRITI = "smriti"
DIRECT = "direct"  # the upstream with no gateway in front: the baseline for added latency


class Gateway(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    url: str
    pid: int | None
    key: str = "sk-bench-0123456789abcdef0123456789"
    model: str = MODEL
    data: str | None = None
    workloads: str | None = None  # names joined by "+"; all of them when unset

    @classmethod
    def parse(cls, spec: str) -> Self:
        """Read `name=...,url=...,pid=...`, or raise ValueError with the reason."""
        fields = dict(field.partition("=")[::2] for field in spec.split(","))
        peer = msgspec.convert(fields, cls, strict=False)
        if not _is_loopback(urlsplit(peer.url).hostname or ""):
            raise ValueError(f"{peer.url} is not a loopback URL")
        if not peer.pid or not psutil.pid_exists(peer.pid):
            raise ValueError(f"no process has the id {peer.pid}")
        if peer.data and not Path(peer.data).is_dir():
            raise ValueError(f"{peer.data} is not a folder")
        return peer

    def can_do(self, workload: str) -> bool:
        return self.workloads is None or workload in self.workloads.split("+")

    def cpu_seconds(self) -> float:
        """User and system time of the process and its children."""
        return sum(map(_cpu_seconds, self._processes()))

    def resident_bytes(self) -> int:
        return psutil.Process(self.pid).memory_info().rss

    def disk_bytes(self) -> int:
        """The size of every file in the data folder, write-ahead logs included."""
        return sum(path.stat().st_size for path in Path(self.data).rglob("*") if path.is_file()) if self.data else 0

    def _processes(self) -> list[psutil.Process]:
        if self.pid is None:
            return []
        process = psutil.Process(self.pid)
        return [process, *process.children(recursive=True)]


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _cpu_seconds(process: psutil.Process) -> float:
    """With that of its children that have ended."""
    with suppress(psutil.NoSuchProcess, OSError):  # it has just ended, and its parent has the time
        times = process.cpu_times()
        # On Linux psutil counts in 10 ms ticks, too coarse for 50 calls. This is the id that clock_getcpuclockid(3)
        # gives, of a clock with the same total in nanoseconds.
        own = time.clock_gettime(~process.pid << 3 | 2) if sys.platform == "linux" else times.user + times.system
        return own + times.children_user + times.children_system
    return 0
