import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from app.simulator import Simulator  # noqa: E402
from tests.support.databases import Database, PostgresServer, postgres_programs  # noqa: E402
from tests.support.gateway import SARVAM_KEY, Gateway  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"CI allows no skips. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def postgres():
    if not (programs := postgres_programs()):
        pytest.skip("PostgreSQL's server programs (initdb, pg_ctl) are not installed")
    server = PostgresServer(programs)
    yield server
    server.remove()


@pytest.fixture(scope="session")
def new_database(request, tmp_path_factory):
    def make(kind):
        if kind == "postgresql":
            return request.getfixturevalue("postgres").new_database()
        return Database(f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/smriti.db")

    return make


@pytest.fixture
def database_kind():
    """Tests of what is stored override this with `on_both_databases`."""
    return "sqlite"


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("on_both_databases"):
        metafunc.parametrize("database_kind", ["sqlite", "postgresql"])


@pytest.fixture(scope="session")
def shared_simulator():
    with Simulator(api_key=SARVAM_KEY) as simulator:
        yield simulator


@pytest.fixture
def sarvam(shared_simulator):
    shared_simulator.reset()
    return shared_simulator


@pytest.fixture(scope="session")
def shared_gateways():
    gateways = {}
    yield gateways
    for gateway in gateways.values():
        gateway.discard()


@pytest.fixture
def gateway(shared_gateways, database_kind, new_database, sarvam, tmp_path):
    """A gateway with default settings that outlives the test. It must never log a traceback."""
    if database_kind not in shared_gateways:
        shared_gateways[database_kind] = Gateway(tmp_path, new_database(database_kind), sarvam).start()
    gateway = shared_gateways[database_kind]
    logged_before = len(gateway.log())
    yield gateway
    assert "traceback" not in gateway.log()[logged_before:].lower()


@pytest.fixture
def own_gateway(database_kind, new_database, sarvam, tmp_path):
    """Makes gateways for this test alone, on a fresh database unless given one."""
    made = []

    def make(*arguments, database=None, config=None, wait=True, **settings):
        if config:
            settings["SMRITI_CONFIG"] = tmp_path / "smriti.toml"
            settings["SMRITI_CONFIG"].write_text(config)
        made.append(Gateway(tmp_path, database or new_database(database_kind), sarvam, arguments, **settings).launch())
        return made[-1].wait_until_ready() if wait else made[-1]

    yield make
    for gateway in made:
        gateway.discard()


@pytest.fixture
def project():
    return uuid.uuid4().hex


@pytest.fixture
def key(gateway):
    return gateway.new_key()


@pytest.fixture
def client(gateway, key):
    with gateway.client(key) as client:
        yield client


@pytest.fixture
def http(gateway, key):
    with gateway.http(key) as http:
        yield http


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def stream(request):
    return request.param
