"""What the workers hold while no call is open."""

import json
import signal
from pathlib import Path

from tests.support.waiting import eventually

MIB = 2**20
# The first audit call costs about 13 MiB, and the cache of finished turns fills as the run goes on.
# Chores open and close files while they are counted.
ALLOWED_GROWTH = {"MiB of memory": 32, "other descriptors": 2}
CEILINGS = {
    "objects of calls": 0,
    "other connections": 0,
    "open calls to Sarvam": 0,
    "handles on the database": 16,
    "handles on metrics": 4,
}


def holdings(cluster):
    return {worker.pid: _held_by(worker, cluster) for worker in cluster.workers()}


def leaks(cluster, before):
    """`before` must be of the same processes: one that had to be replaced has not healed."""
    now = holdings(cluster)
    if now.keys() != before.keys():
        return [f"the workers were {list(before)} and are {list(now)}"]
    return [
        f"worker {pid} holds {count} {what}, and held {before[pid][what]}"
        for pid, held in now.items()
        for what, count in held.items()
        if count > CEILINGS.get(what, before[pid][what] + ALLOWED_GROWTH.get(what, 0))
    ]


def _held_by(worker, cluster):
    report = Path(worker.cwd(), f"{worker.pid}.held")
    report.unlink(missing_ok=True)
    worker.send_signal(signal.SIGUSR2)
    eventually(report.exists)
    peers = [connection.raddr.port for connection in worker.net_connections("tcp") if connection.raddr]
    pooled = sum(peers.count(server.port) for server in (cluster.postgres, cluster.pooler) if server)
    on_database = pooled + sum("smriti.db" in file.path for file in worker.open_files())
    on_metrics = sum("smriti-metrics-" in file.path for file in worker.open_files())  # opened on first use
    # Idle connections to Sarvam are kept for reuse. One that carries a call shows in the simulator's count.
    other = len(peers) - pooled - peers.count(cluster.sarvam.port)
    return json.loads(report.read_text()) | {
        "handles on the database": on_database,
        "handles on metrics": on_metrics,
        "other connections": other,
        "open calls to Sarvam": cluster.sarvam.open_calls,
        "other descriptors": worker.num_fds() - on_database - on_metrics - (len(peers) - pooled),
        "MiB of memory": worker.memory_info().rss // MIB,
    }
