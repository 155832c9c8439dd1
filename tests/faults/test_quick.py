"""The part of the fault run that is quick enough for every test run; `make test-faults` runs long.py."""

import pytest

from app.simulator import Reply
from tests.faults import faults
from tests.faults.checker import problems
from tests.faults.leaks import holdings
from tests.support.talk import say
from tests.support.waiting import eventually


@pytest.mark.on_both_databases
def test_quick_faults_lose_and_leak_nothing(load, sarvam):
    held = holdings(load.cluster)
    for fault in (faults.cut_the_upstream, faults.drop_clients):
        faults.endure(load, fault, successes=20)
    eventually(lambda: sarvam.open_calls == 0)
    sarvam.script(Reply("late", delay=20))
    with load.cluster.gateways[0].client() as client:  # a worker's last job is the one that it could forget to let go
        assert client.responses.cancel(say(client, "hi", background=True).id).status == "cancelled"

    assert problems(load, held, patience=15) == {}
