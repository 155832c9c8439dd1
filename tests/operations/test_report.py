"""The migration report, through the API and the command."""

import json

import pytest

from app.config import Config
from app.report.advice import explain
from app.simulator import Fault, Reply
from app.store.key_activity import MAX_SUBJECTS, Activity
from app.upstream.catalog import Catalog
from tests.console.support import Reader
from tests.support.talk import MODEL

LLAMA = "accounts/fireworks/models/llama-v3p1-8b-instruct"
GUARD = "accounts/fireworks/models/llama-guard-3-8b"
SECRET = "my card is 4111"


def chat(http, **fields):
    body = {"model": MODEL, "messages": [{"role": "user", "content": SECRET}]}
    return http.post("/chat/completions", json=body | fields)


def report(gateway, project, /, **query):
    reply = gateway.http(gateway.new_key(project, "viewer")).get(f"{gateway.origin}/audit/report", params=query)
    return reply.json()["data"] if reply.is_success else reply.status_code


def findings(key):
    return [(each["kind"], each["subject"], each["detail"], each["count"]) for each in key["findings"]]


@pytest.mark.on_both_databases
def test_each_key_gets_a_verdict_with_counts_and_the_change_that_would_end_it(gateway, project):
    clean, old, broken = (gateway.http(gateway.new_key(project)) for _ in range(3))
    chat(clean)
    stand_in = chat(old, model=LLAMA, bad_words=["x"]).json()["model"]
    old.post("/responses", json={"model": LLAMA, "input": SECRET, "stream": True})
    chat(broken, model=GUARD)
    chat(broken, temperature=9)
    broken.post("/batches/a-private-id")

    keys = report(gateway, project)

    assert [(key["verdict"], key["calls"]) for key in keys] == [("refused", 3), ("changed", 2), ("unchanged", 1)]
    assert sorted(findings(keys[0])) == [
        ("refused", "/batches", "unknown_route", 1),
        ("refused", GUARD, "model_not_found", 1),
        ("refused", "temperature", "invalid_request_error", 1),
    ]
    assert findings(keys[1]) == [("stand_in", LLAMA, stand_in, 2), ("adjusted", "bad_words", "dropped", 1)]
    assert (report(gateway, "another"), report(gateway, "another", project=project)) == ([], 403)


@pytest.mark.parametrize(
    "field", [{"thinking": {"type": "disabled"}}, {"chat_template_kwargs": {"enable_thinking": False}}]
)
def test_an_app_is_not_told_to_send_an_effort_in_a_field_that_takes_none(gateway, project, field):
    chat(gateway.http(gateway.new_key(project)), **field)

    [key] = report(gateway, project)

    [remedy] = [each["remedy"] for each in key["findings"] if each["subject"] in field]
    assert remedy == "That is the model's nearest effort. If it will not do, use another model."


def test_the_advised_alias_ends_the_finding_and_keeps_the_calls_the_same(own_gateway, sarvam):
    gateway = own_gateway()
    chat(gateway.http(), model=LLAMA)
    [key] = report(gateway, "default")
    *_, line, table = key["findings"][0]["remedy"].removesuffix(".").split("`")

    aliased = own_gateway(config=f"{table.removeprefix(' under ')}\n{line}")

    assert "x-smriti-adjusted" not in chat(aliased.http(), model=LLAMA).headers
    assert sarvam.calls[0].body == sarvam.calls[1].body


@pytest.mark.parametrize(
    ("kind", "detail", "config", "advice"),
    [
        ("stand_in", "glm5.3", Config(aliases={LLAMA: "glm5.3"}), "It goes to `glm5.3` now, so nothing is left to do."),
        ("stand_in", "glm5.3", Config(aliases={LLAMA: "gemma4"}), "It goes to `gemma4` now, so nothing is left to do."),
        ("refused", "model_not_found", Config(aliases={LLAMA: "gemma4"}), "An alias sends it to `gemma4` now."),
        (
            "stand_in",
            "glm5.3",
            Config(aliases={LLAMA: "gemma4"}, models={"gemma4": {"fallback": "glm5.3"}}),
            "It is a fallback, so `gemma4` was failing.",
        ),
    ],
)
def test_the_advice_knows_of_an_alias_that_was_added_since(kind, detail, config, advice):
    _, remedy = explain(Activity("shop", "key_1", kind, LLAMA, detail, 1, 0), Catalog(config))

    assert remedy.startswith(advice)


def test_an_app_whose_calls_fail_upstream_is_not_said_to_run(gateway, sarvam, project):
    sarvam.default = Fault(503, headers={"retry-after": "0"})
    assert chat(gateway.http(gateway.new_key(project))).status_code == 503

    [key] = report(gateway, project)

    assert (key["verdict"], findings(key)) == ("failed", [("failed", MODEL, "model_overloaded", 1)])


def test_a_refused_route_is_named_and_a_look_up_is_no_refusal(gateway, project):
    http = gateway.http(gateway.new_key(project))
    assert http.post("/audio/transcriptions").status_code == 400
    assert http.get("/models/accounts/acme/models/tuned").status_code == 404

    assert findings(report(gateway, project)[0]) == [("refused", "/audio", "unsupported_route", 1)]


def test_a_client_cannot_fill_it_or_put_its_text_in_it(gateway, project):
    http = gateway.http(gateway.new_key(project))
    for batch in range(6):
        chat(http, **{f"field_{batch}_{number}": 1 for number in range(30)})
        report(gateway, project)
    chat(http, model="accounts/acme/models/<b>")
    chat(http, **{SECRET: 1})

    [key] = report(gateway, project)

    assert len(key["findings"]) == MAX_SUBJECTS + 2
    assert sum(each["count"] for each in key["findings"]) == 182
    assert not any(text in json.dumps(key) for text in ("4111", "<b>"))


def test_an_app_whose_key_has_expired_shows_in_the_command(gateway, project):
    options = ("--project", project, "--label", "Till", "--expires", "2099-01-01")
    http = gateway.http(gateway.smriti("keys", "create", *options).stdout.strip())
    gateway.database.sql("UPDATE keys SET expires_at = 1 WHERE project = :project", project=project)

    assert chat(http).status_code == 401
    assert findings(report(gateway, project)[0]) == [("refused", "Authorization", "key_expired", 1)]
    printed = gateway.smriti("report", "--project", project).stdout
    assert printed.startswith(f"{project}, Till (key_")
    assert f"smriti keys create --project {project}" in printed


@pytest.mark.on_both_databases
def test_counts_are_those_of_the_period(gateway, project):
    http = gateway.http(gateway.new_key(project))
    chat(http, model=LLAMA)
    report(gateway, project)
    earlier = "UPDATE key_activity SET day = day - 3, last_seen_at = last_seen_at - 259200 WHERE project = :project"
    gateway.database.sql(earlier, project=project)
    chat(http)

    periods = [report(gateway, project, days=days)[0] for days in (1, 7)]

    assert [(key["verdict"], key["calls"]) for key in periods] == [("unchanged", 1), ("changed", 2)]


@pytest.mark.on_both_databases
def test_a_request_that_reached_no_model_can_be_traced(gateway, project):
    viewer, named = gateway.new_key(project, "viewer"), {"x-request-id": f"order-{project}"}
    wrong_role = gateway.http(viewer).post("/responses", json={}, headers=named)
    gateway.http(gateway.new_key(project)).post("/responses", json={"model": GUARD, "input": SECRET}, headers=named)
    assert len(report(gateway, project)) == 2

    def traced(key):
        found = gateway.http(key).get(f"{gateway.origin}/audit/requests", params={"id": named["x-request-id"]})
        return [(trace["refusal"]["status"], trace["refusal"]["code"]) for trace in found.json()["data"]]

    assert traced(viewer) == [(403, "forbidden"), (404, "model_not_found")]
    assert traced(gateway.new_key(role="viewer")) == []
    assert "403 forbidden" in gateway.smriti("show", wrong_role.headers["x-request-id"]).stdout
    with Reader(gateway) as reader:
        reader.sign_in(viewer)
        assert "404 model_not_found. No model was called." in reader.read("/requests", id=named["x-request-id"])


def test_a_stream_that_fails_after_its_200_is_in_it(gateway, project, sarvam):
    sarvam.script(Reply("one two three", fail_after=1))
    gateway.http(gateway.new_key(project)).post("/responses", json={"model": MODEL, "input": "hi", "stream": True})

    assert [key["verdict"] for key in report(gateway, project)] == ["failed"]
