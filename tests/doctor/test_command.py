import io
import signal
import subprocess
import sys
import time

import pytest

from app.simulator import Fault, Reply
from tests.support.gateway import SMRITI, environment
from tests.support.waiting import eventually, free_port


class Terminal(io.StringIO):
    def isatty(self):
        return True


def bodies(sarvam):
    return [call.body for call in sarvam.calls]


@pytest.mark.parametrize("stdin", [io.StringIO("y\n"), Terminal("n\n"), Terminal("\n")], ids=["pipe", "no", "enter"])
def test_no_consent_means_no_paid_call(doctor, sarvam, monkeypatch, stdin):
    monkeypatch.setattr(sys, "stdin", stdin)
    run = doctor()

    assert (run.status, bodies(sarvam)) == (0, [{}])
    assert "Only a paid call proves" in run.out
    assert "up to 43 small paid calls: about 2 min, and roughly Rs 3 at most" in run.err
    assert "--yes" in run.err


def test_consent_at_the_prompt_checks_the_default_the_aliases_and_the_stand_ins(doctor, sarvam, config, monkeypatch):
    config.write_text('aliases = { bot = "gemma4", other = "accounts/fireworks/models/gemma-4-31b-it" }')
    monkeypatch.setattr(sys, "stdin", Terminal("y\n"))
    run = doctor()

    assert run.status == 0
    checked = ["glm5.3", "gemma4", "deepseekv4.1-flash-1017", "glm5.3-flash"]
    assert f"Checking {', '.join(checked)} takes" in run.err
    assert {body["model"] for body in bodies(sarvam)[1:]} == set(checked)
    assert "chat: stands in, with effort none" in run.checks("agrees")


def test_a_bad_key_is_found_for_free(doctor, sarvam):
    run = doctor("--yes", SARVAM_API_KEY="sk_wrong")

    assert (run.status, run.err) == (1, "smriti: Sarvam rejected the key. Correct SARVAM_API_KEY.")
    assert bodies(sarvam) == [{}]


def test_a_wrong_address_is_not_taken_for_a_good_key(doctor, sarvam):
    run = doctor("--yes", SARVAM_BASE_URL=f"{sarvam.base_url}/wrong")

    assert (run.status, run.err) == (1, "smriti: Could not check the key. The answer was 404; check SARVAM_BASE_URL.")


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (Fault(403), "rejected the key"),
        (Fault(402), "no credit"),
        (Fault(429, code="insufficient_quota_error"), "no credit"),
    ],
)
def test_a_rejected_key_or_no_credit_stops_the_run(doctor, sarvam, fault, complaint):
    sarvam.script(Reply("OK"), fault)
    run = doctor("--all", "--yes")

    assert (run.status, sarvam.calls[-1].status) == (1, fault.status)
    assert complaint in run.err
    assert "chat: served to this account" in run.checks("for information")


def test_a_database_that_is_down_fails_the_run_but_not_the_other_checks(doctor):
    run = doctor("--yes", SMRITI_DATABASE_URL=f"postgresql://me:hunter2@127.0.0.1:{free_port()}/smriti")

    assert (run.status, run.checks("differs")) == (1, [])
    assert "Database: FAILED. Cannot open the database" in run.out
    assert "hunter2" not in run.out
    assert run.checks("agrees")


@pytest.mark.parametrize(("slug", "stand_ins"), [("llama-guard-3-8b", 1), ("llama-v3-8b-instruct", 0)])
def test_a_model_with_no_stand_in_is_refused_before_any_call(doctor, sarvam, slug, stand_ins):
    run = doctor("--model", f"accounts/fireworks/models/{slug}", "--yes", SMRITI_STAND_INS=stand_ins)

    assert (run.status, sarvam.calls) == (1, [])
    assert "no counterpart" in run.err


def test_calls_are_paced(doctor, sarvam):
    started = time.monotonic()
    doctor("--yes", "--per-minute", "2000")

    assert time.monotonic() - started >= (len(sarvam.calls) - 1) * 60 / 2000


def test_ctrl_c_shows_what_was_found(settings, sarvam, tmp_path):
    command = [*SMRITI, "doctor", "--yes", "--per-minute", "600"]
    with subprocess.Popen(
        command,
        env=environment(**settings),
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),  # a background job ignores it
    ) as process:
        eventually(lambda: len(sarvam.calls) > 2, seconds=30)
        process.send_signal(signal.SIGINT)
        printed, _ = process.communicate(timeout=10)

    assert process.returncode == 1
    assert "served to this account" in printed
    assert "not tried" in printed
    assert "Traceback" not in printed
