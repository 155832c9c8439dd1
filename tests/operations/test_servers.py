"""The app needs nothing of `smriti serve`: it runs on any ASGI server, and in process."""

import sys

import httpx
import pytest

from app.main import create_app
from app.settings import Settings
from app.simulator import Reply
from tests.support.gateway import SARVAM_KEY, Gateway
from tests.support.talk import MODEL, say
from tests.support.waiting import eventually

SERVERS = {
    "uvicorn": "uvicorn app.main:create_app --factory --port {}",
    "hypercorn": "hypercorn app.main:create_app() --bind 127.0.0.1:{} --workers 0",
}


@pytest.fixture(params=SERVERS)
def served(request, tmp_path, new_database, sarvam):
    gateway = Gateway(tmp_path, new_database("sqlite"), sarvam, SMRITI_LOG_LEVEL="info")
    gateway.command = [sys.executable, "-m", *SERVERS[request.param].format(gateway.port).split()]
    yield gateway.start()
    gateway.stop()
    assert "Traceback" not in gateway.log()


def test_a_chain_and_a_hang_up_on_a_plain_server(served, sarvam):
    client = served.client()
    assert "Asha" in say(client, "What's my name?", say(client, "My name is Asha"), stream=True).output_text

    sarvam.script(Reply("word " * 1000, pace=0.02), Reply("late", delay=5))
    with client.responses.create(model=MODEL, input="hi", stream=True) as events:
        response_id = next(events).response.id
    with served.http() as http, pytest.raises(httpx.ReadTimeout):
        http.post("/responses", json={"model": MODEL, "input": "hi"}, timeout=0.5)

    eventually(lambda: [call.abandoned for call in sarvam.calls[2:]] == [True, True])
    eventually(lambda: client.responses.retrieve(response_id).status == "cancelled")
    assert '"project": "default"' in served.log()


async def test_settings_and_the_upstream_transport_can_be_injected(tmp_path):
    def upstream(request):
        choice = {"message": {"content": f"From {request.url.path}"}, "finish_reason": "stop"}
        return httpx.Response(200, json={"choices": [choice]})

    values = {"SARVAM_API_KEY": SARVAM_KEY, "SARVAM_BASE_URL": "http://127.0.0.1:1/v2"}
    settings = Settings(**values, database_url=f"sqlite:///{tmp_path}/smriti.db", _env_file=None)
    app = create_app(settings, httpx.MockTransport(upstream))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), headers={"x-api-key": SARVAM_KEY})
    async with app.router.lifespan_context(app), client:
        reply = await client.post("http://127.0.0.1/v1/completions", json={"model": MODEL, "prompt": "hi"})

    assert reply.json()["choices"][0]["text"] == "From /v2/chat/completions"
