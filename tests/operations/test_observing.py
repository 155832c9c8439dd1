"""Logs and metrics."""

import json
import logging

import httpx
from prometheus_client.parser import text_string_to_metric_families

from app.logs import JsonFormatter
from app.simulator import Fault, Reply
from tests.support.gateway import SARVAM_KEY
from tests.support.talk import MODEL, say
from tests.support.waiting import eventually


def test_logs_are_json_with_the_request_id_and_none_of_the_clients_text(own_gateway, sarvam):
    gateway = own_gateway(SMRITI_LOG_LEVEL="info")
    http = gateway.http()
    sarvam.script(Fault(504, "private words"))
    failed = http.post("/responses", json={"model": MODEL, "input": "private words"})
    http.get("/responses/private?after=private")

    def requests():
        lines = [json.loads(line) for line in gateway.log().splitlines() if line.startswith("{")]
        return [line for line in lines if line.get("route", "").startswith("/responses")]

    eventually(lambda: len(requests()) == 2)
    assert [(line["route"], line["status"]) for line in requests()] == [
        ("/responses", 504),
        ("/responses/{response_id}", 404),
    ]
    assert gateway.log().count(failed.headers["x-request-id"]) == 2  # Sarvam's answer, and the request
    assert "private" not in gateway.log()
    assert SARVAM_KEY not in gateway.log()


def test_a_response_that_fails_after_its_200_is_logged_and_counted(own_gateway, sarvam):
    gateway = own_gateway()
    sarvam.default = Reply("one two three", fail_after=1)
    streamed = say(gateway.client(), "hi", stream=True)
    job = gateway.client().responses.create(model=MODEL, input="hi", background=True, stream=True)

    assert (streamed.status, list(job)[-1].type) == ("failed", "response.failed")
    assert streamed.id in gateway.log()
    metrics = gateway.http().get(f"{gateway.origin}/metrics").text
    assert 'smriti_failed_responses_total{status="502"} 2.0' in metrics


def test_an_exception_is_logged_by_type_and_place_alone():
    try:
        int("private words")
    except ValueError as error:
        record = logging.makeLogRecord({"msg": "failed", "levelname": "ERROR", "exc_info": (ValueError, error, None)})
    line = JsonFormatter().format(record)

    assert (json.loads(line)["exception"], "test_observing.py" in line, "private" in line) == (
        "ValueError",
        True,
        False,
    )


def test_metrics_need_an_operators_key_and_add_up_over_workers(own_gateway):
    gateway = own_gateway("--workers", "2")
    key = {"authorization": f"Bearer {SARVAM_KEY}", "connection": "close"}
    http = httpx.Client(base_url=gateway.origin, headers=key, verify=False)

    def counts():
        samples = [s for family in text_string_to_metric_families(http.get("/metrics").text) for s in family.samples]
        wanted = [s for s in samples if s.labels.get("route") == "/responses" or s.labels.get("model") == "glm5.3"]
        return [sample.value for sample in wanted if sample.name.endswith("_count")]

    for _ in range(40):
        http.post("/v1/responses", json={"model": MODEL, "input": "hi"})

    eventually(lambda: all(counts() == [40, 40] for _ in range(10)))
    strangers = [{"authorization": ""}, {"authorization": f"Bearer {gateway.new_key()}"}]
    assert [http.get("/metrics", headers=headers).status_code for headers in strangers] == [401, 403]
