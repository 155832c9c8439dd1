"""The faults. Each is done under load and then undone, and names what clients may see meanwhile."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from app.cli.serve import HUNG_WORKER_SECONDS
from tests.faults.cluster import DRAIN_SECONDS, UPSTREAM_TIMEOUT
from tests.faults.races import Races

OUTAGE = "503 store_unavailable"  # only for a call that has cost nothing: an answer waits for the database
OUTAGE_SECONDS = 2
TROUBLES = 12
RACES = 3


def may_cause(*troubles):
    def mark(fault):
        fault.troubles = {"left running", *troubles}  # a user stops polling a slow job; the checker looks at it later
        return fault

    return mark


def endure(load, fault, successes):
    """The load must succeed before the fault and after it, and fail only as the fault allows."""
    with load.running():
        load.wait_for_successes(successes)
        fault(load, load.cluster)
        load.cluster.wait_until_ready()
        load.wait_for_successes(successes)
    print(f"{fault.__name__}: {dict(load.troubles)}")
    assert set(load.troubles) <= fault.troubles, fault.__name__


@may_cause()
def no_fault(load, cluster):
    pass


@may_cause("no reply", "broken reply")
def kill_a_worker(load, cluster):
    worker = max(cluster.workers(), key=psutil.Process.num_fds)  # the busier one
    if replica := next((gateway for gateway in cluster.gateways if gateway.process.pid == worker.pid), None):
        replica.kill()
        replica.start()
    else:
        worker.kill()
        worker.wait(HUNG_WORKER_SECONDS + 10)  # uvicorn starts another, but first waits out a ping that is under way


@may_cause("no reply", "503 shutting_down", "failed")
def stop_with_sigterm(load, cluster):
    """Some replies are too slow for the drain. No reply may break off: those must end as failed."""
    gateway = load.random.choice(cluster.gateways)
    load.upstream.spoil = lambda: {"pace": 0.3} if load.random.random() < 0.5 else {}
    time.sleep(1)
    gateway.process.terminate()
    assert gateway.process.wait(2 * DRAIN_SECONDS + 5) == 0
    load.upstream.spoil = None
    gateway.start()


@may_cause(OUTAGE)
def restart_the_database(load, cluster):
    cluster.postgres.stop()
    time.sleep(OUTAGE_SECONDS)
    cluster.postgres.start()


@may_cause(OUTAGE)
def crash_the_database(load, cluster):
    """A backend that dies makes PostgreSQL drop every connection and recover from its log."""
    [(pid,), *_] = cluster.database.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
    psutil.Process(pid).kill()
    time.sleep(OUTAGE_SECONDS)


@may_cause()
def lock_the_database(load, cluster):
    with cluster.database.writes_blocked():
        time.sleep(1.5)


@may_cause(OUTAGE)
def fill_the_disk(load, cluster):
    with cluster.database.disk_full(cluster.workers(), len(cluster.log())):
        load.wait(lambda: "disk that holds" in cluster.log())
        time.sleep(1)


@may_cause("504 upstream_timeout", "failed")
def stall_the_upstream(load, cluster):
    load.upstream.spoil = lambda: {load.random.choice(["delay", "pace"]): 10 * UPSTREAM_TIMEOUT}
    time.sleep(1)
    load.upstream.spoil = None
    load.wait_for_troubles(1)


@may_cause("502 upstream_disconnected", "failed")
def cut_the_upstream(load, cluster):
    load.upstream.spoil = lambda: {"cut_after": load.random.randrange(2)}
    load.wait_for_troubles(TROUBLES)
    load.upstream.spoil = None


@may_cause("hung up", "cancelled a job")
def drop_clients(load, cluster):
    load.upstream.spoil = lambda: {"delay": 0.25, "pace": 0.02}
    for user in load.users:
        user.hangs_up = True
    load.wait_for_troubles(TROUBLES)
    load.wait(lambda: load.troubles["cancelled a job"])
    for user in load.users:
        user.hangs_up = False
    load.upstream.spoil = None


@may_cause()
def erase_and_expire(load, cluster):
    with ThreadPoolExecutor(12) as pool:
        races = Races(load, pool)
        long_streams = races.start_long_streams()
        kinds = [races.erase_a_user, races.erase_a_thread, races.erase_a_project, races.expire_threads] * RACES
        for race in load.random.sample(kinds, len(kinds)):
            race()
        races.erase_a_user()  # last, so that no erasure of the project hides what these left behind
        races.erase_a_thread()
        assert [call.result() for call in long_streams] == [200] * len(long_streams)
