"""The real Codex CLI, set up by the manual's recipe. Part of `make test-clients`."""

import json
import re
import tempfile
from pathlib import Path

import pytest

from app.simulator import Raw, Reply, ToolCall
from tests.clients.support import ENVIRONMENTS, TRACE, recipe, said, succeeded
from tests.support.gateway import SARVAM_KEY


@pytest.fixture
def codex(run):
    """Runs `codex exec` with the files of the recipe. Codex wants its home outside the system's temporary folder."""
    config, models = recipe("Codex", "toml"), recipe("Codex", "json")
    with tempfile.TemporaryDirectory(dir=ENVIRONMENTS / "codex") as home:

        def execute(gateway, *arguments, **provider):
            Path(home, "models.json").write_text(models)
            Path(home, "config.toml").write_text(config.replace("http://127.0.0.1:8000", gateway.origin))
            settings = {"request_max_retries": 0, "stream_max_retries": 0} | provider
            command = [
                ENVIRONMENTS / "codex/node_modules/.bin/codex",
                "exec",
                "--strict-config",
                "--skip-git-repo-check",
            ]
            command += [
                f"--config=model_providers.smriti.{name}={json.dumps(value)}" for name, value in settings.items()
            ]
            return run([*command, *arguments], {"CODEX_HOME": home, "SMRITI_KEY": SARVAM_KEY})

        yield execute


def test_codex_applies_a_patch_and_resumes(codex, gateway, sarvam, tmp_path):
    patch = json.dumps({"input": "*** Begin Patch\n*** Add File: hello.txt\n+namaste\n*** End Patch\n"})
    sarvam.script(Reply(reasoning=TRACE, calls=[ToolCall("apply_patch", patch)]), Reply("Written."), Reply("hello.txt"))

    assert succeeded(codex(gateway, "--sandbox=workspace-write", "Write a greeting")) == "Written."
    assert (tmp_path / "hello.txt").read_text() == "namaste\n"
    assert succeeded(codex(gateway, "resume", "--last", "Which file?")) == "hello.txt"

    first, second, third = sarvam.calls
    [tool] = [function for function in first.prompt.functions if function.name == "apply_patch"]
    assert "lark grammar" in tool.description
    *_, trace, asked, result = second.prompt.turns
    assert (trace.text, json.loads(asked.calls[0][1].arguments)) == (TRACE, json.loads(patch))
    assert "A hello.txt" in result.text
    assert said(third)[: len(said(second)) + 1] == [*said(second), ("assistant", "Written.")]
    assert said(third)[-1] == ("user", "Which file?")


@pytest.mark.parametrize(("keep_alive", "survives"), [(0.2, True), (60, False)])
def test_codex_outlasts_a_silence_only_with_keep_alive_events(codex, own_gateway, sarvam, keep_alive, survives):
    delta = {"type": "response.output_text.delta", "delta": "OK"}
    sarvam.script(Raw([delta, {"type": "response.completed", "response": {"output": [{"content": "OK"}]}}], pace=3))
    gateway = own_gateway(SMRITI_KEEP_ALIVE_SECONDS=keep_alive)
    process = codex(gateway, "Say OK", stream_idle_timeout_ms=1500, supports_websockets=survives)

    assert (process.returncode == 0, "idle timeout" not in process.stderr) == (survives, survives), process.stderr
    assert len(sarvam.calls) == 1


@pytest.mark.parametrize("websocket", [True, False], ids=["websocket", "http"])
def test_codex_has_the_gateway_compact_and_goes_on_from_the_summary(codex, own_gateway, sarvam, websocket):
    gateway = own_gateway(SMRITI_LOG_LEVEL="info")
    long = Reply(calls=[ToolCall("goals__get_goal")], usage={"input_tokens": 50_000})
    sarvam.script(long, Reply("The story so far."), Reply("Done."))
    process = codex(gateway, "--config=model_auto_compact_token_limit=20000", "Work", supports_websockets=websocket)

    assert succeeded(process) == "Done."
    _, _, last = sarvam.calls
    assert "The story so far." in last.prompt.turns[-1].text
    assert "goals__get_goal" not in str(said(last))
    requests = re.findall(r'"method": "(\w+)", "route": "/responses", "status": (\d+)', gateway.log())
    assert set(requests) == {("WEBSOCKET" if websocket else "POST", "200")}


def test_codex_runs_a_tool_from_a_namespace(codex, gateway, sarvam):
    sarvam.script(Reply(calls=[ToolCall("goals__get_goal")]), Reply("None."))

    assert succeeded(codex(gateway, "What is the goal?")) == "None."
    asked, (_, result) = said(sarvam.calls[1])[-2:]
    assert (asked, json.loads(result)["goal"]) == (("assistant", "goals__get_goal"), None)
