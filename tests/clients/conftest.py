import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs" / "migrating.md"
STEERING = ("FIREWORKS", "OPENAI_", "LANGCHAIN_", "LANGSMITH_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")

OFFLINE = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LITELLM_MODE": "PRODUCTION",  # or it reads the nearest .env
    "LITELLM_TELEMETRY_DISABLED": "true",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
}


@pytest.fixture
def exports(gateway, key):
    """The variables that the migration guide tells users to set, for this gateway and key."""
    text = GUIDE.read_text("utf-8").replace("http://127.0.0.1:8000", gateway.origin).replace("YOUR_KEY", key)
    return dict(re.findall(r"^export (\w+)=(\S+)", text, re.MULTILINE))


@pytest.fixture
def export(exports, monkeypatch):
    """Sets some of those variables. No other can redirect a client or turn tracing on."""
    for name in list(os.environ):
        if name.upper().startswith(STEERING):
            monkeypatch.delenv(name)

    def set_variables(*names):
        for name in names:
            monkeypatch.setenv(name, exports[name])

    return set_variables


@pytest.fixture
def dead_proxy():
    """A port that refuses connections, so that a client which honours proxies can reach only loopback."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{holder.getsockname()[1]}"
        yield {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}


@pytest.fixture
def run(dead_proxy, tmp_path):
    def run(command, variables):
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)} | OFFLINE | dead_proxy | variables
        return subprocess.run(
            command, env=environment, cwd=tmp_path, input="", capture_output=True, text=True, timeout=180
        )

    return run
