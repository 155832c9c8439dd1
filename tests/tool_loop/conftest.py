import base64

import pytest

from tests.support.endpoints import Endpoint
from tests.support.gateway import Gateway
from tests.support.mcp_servers import McpServer


@pytest.fixture(scope="session")
def shared_servers():
    with McpServer("a", page_size=3) as first, McpServer("b", legacy=True) as second, Endpoint() as endpoint:
        yield first, second, endpoint


@pytest.fixture
def mcp(shared_servers):
    shared_servers[0].reset()
    return shared_servers[0]


@pytest.fixture
def other_mcp(shared_servers):
    shared_servers[1].reset()
    return shared_servers[1]


@pytest.fixture
def endpoint(shared_servers):
    shared_servers[2].requests.clear()
    return shared_servers[2]


@pytest.fixture
def tool_gateway(shared_gateways, database_kind, new_database, sarvam, endpoint, tmp_path):
    """A gateway that may reach this machine's test servers, with every kind of tool set up."""
    if (name := f"tools on {database_kind}") not in shared_gateways:
        (tmp_path / "smriti.toml").write_text(f"""
            web_search = {{ provider = "searxng", url = "{endpoint.url}" }}
            [[functions]]
            project = "shop"
            name = "weather"
            url = "{endpoint.url}/weather"
            secret = "whsec_{base64.b64encode(bytes(32)).decode()}"
        """)
        settings = {
            "SMRITI_CONFIG": tmp_path / "smriti.toml",
            "SMRITI_ALLOWED_HOSTS": "127.0.0.1",
            "SMRITI_MAX_TOOL_ROUNDS": 4,
            "SMRITI_TOOL_TIMEOUT": 2,
            "SMRITI_KEEP_ALIVE_SECONDS": 0.3,
        }
        shared_gateways[name] = Gateway(tmp_path, new_database(database_kind), sarvam, **settings).start()
    yield shared_gateways[name]
    assert "traceback" not in shared_gateways[name].log().lower()


@pytest.fixture
def key(tool_gateway):
    return tool_gateway.new_key()


@pytest.fixture
def client(tool_gateway, key):
    with tool_gateway.client(key) as client:
        yield client


@pytest.fixture
def lenient_client(tool_gateway, key):
    """For Fireworks' own tool types and items, which the SDK has no types for."""
    with tool_gateway.client(key, _strict_response_validation=False) as client:
        yield client


@pytest.fixture
def http(tool_gateway, key):
    with tool_gateway.http(key) as http:
        yield http
