import os
from functools import partial

import pytest

from tests.faults.cluster import Cluster
from tests.faults.load import Load
from tests.faults.upstream import Upstream
from tests.support.databases import Pooler, PostgresServer, pgbouncer_program, postgres_programs


@pytest.fixture
def own_postgres(database_kind):
    """A server that no other test uses, since this one stops it, and a pooler in front of it."""
    if database_kind == "sqlite":
        yield None, None
        return
    if not ((programs := postgres_programs()) and pgbouncer_program()):
        pytest.skip("PostgreSQL's server programs (initdb, pg_ctl) or PgBouncer are not installed")
    server = PostgresServer(programs)
    yield server, (pooler := Pooler(server))
    pooler.remove()
    server.remove()


@pytest.fixture
def without():
    """A safeguard to take out of the gateways; probe/sitecustomize.py names them."""
    return ""


@pytest.fixture
def load(own_postgres, own_gateway, sarvam, without):
    cluster = Cluster(partial(own_gateway, WITHOUT=without), sarvam, *own_postgres)
    return Load(cluster, Upstream(sarvam), int(os.environ.get("SEED", "1")))
