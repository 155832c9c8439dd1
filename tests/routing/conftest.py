import pytest

from app.simulator import Simulator
from tests.support.endpoints import Endpoint
from tests.support.gateway import Gateway

OWN_KEY = "key-of-the-other-upstream"
CONFIG = """
[upstreams.own]
base_url = "{chat}"
key_env = "SMRITI_TEST_OWN_KEY"

[upstreams.plain]
base_url = "{plain}/v1/"

[aliases]
"accounts/acme/models/tuned" = {{ upstream = "own", model = "glm5.3-flash" }}
"accounts/acme/models/plain" = {{ upstream = "plain", model = "org/tiny" }}
"nomic-ai/*" = {{ upstream = "plain", model = "nomic" }}
"qwen3-reranker-*" = {{ upstream = "plain", model = "ranker" }}

[models."own/glm5.3-flash"]
price = {{ input = 1e6, cached = 0, output = 0 }}

[models.gemma4]
fallback = "glm5.3-flash"

[models."glm5.3"]
responses.lacks = ["developer_role"]

[models.sarvam-105b]
fallback = "accounts/acme/models/tuned"

[models."deepseekv4.1-flash-1017-interactive"]
fallback = "glm5.3"

[projects.thrifty]
budget_inr.day = 200

[projects.recorded]
record_chat = true

[projects.exact]
stand_ins = false
aliases = {{ "accounts/acme/deployments/bot" = {{ model = "glm5.3", effort = "low" }} }}
"""


@pytest.fixture(scope="package")
def servers(shared_simulator, new_database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("routing")
    with Simulator(api_key=OWN_KEY) as own, Endpoint() as plain:
        (folder / "smriti.toml").write_text(CONFIG.format(chat=own.base_url, plain=plain.url))
        settings = {"SMRITI_CONFIG": "smriti.toml", "SMRITI_TEST_OWN_KEY": OWN_KEY, "SMRITI_UPSTREAM_RETRIES": 0}
        gateway = Gateway(folder, new_database("sqlite"), shared_simulator, **settings).start()
        yield gateway, own, plain
        gateway.discard()


@pytest.fixture
def gateway(servers, sarvam):
    """In place of the one with default settings."""
    yield servers[0]
    assert "traceback" not in servers[0].log().lower()


@pytest.fixture
def own(servers):
    """An upstream that answers like a model."""
    servers[1].reset()
    return servers[1]


@pytest.fixture
def plain(servers):
    """An upstream with no key, which answers what it is told to."""
    servers[2].requests.clear()
    return servers[2]
