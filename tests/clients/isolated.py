"""Clients that need an environment of their own. `make test-clients` builds those and names this file to pytest.

To add a client, write `programs/NAME.py` or `programs/NAME.mjs`, and pin its packages as `client.NAME` in the Makefile.
A program gets the migration guide's variables, talks to the simulator's improviser and asserts on what comes back.
Those in AGENTS all hold the same conversation, so that one test can check what reached Sarvam.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from app.simulator import Reply
from app.simulator.improviser import improvise
from tests.clients.support import ENVIRONMENTS, TRACE, said, succeeded
from tests.support.gateway import SARVAM_KEY

FOLDER = Path(__file__).with_name("programs")
PROGRAMS = {path.stem: path for path in FOLDER.iterdir() if path.suffix in (".py", ".mjs")}
AGENTS = ["ai-sdk-openai", "langchain-openai", "openai-agents", "pydantic-ai"]


def answer(call):
    return Reply("one two three", cut_after=2) if call.prompt.turns[-1].text == "Break off" else improvise(call)


def command_for(program):
    home = ENVIRONMENTS / program.stem
    if program.suffix == ".py":
        return [home / "bin" / "python", "-I", program]  # -I: a program may share its package's name
    return ["node", shutil.copy(program, home)]  # Node looks for packages beside the file


@pytest.mark.parametrize("name", sorted(PROGRAMS.keys() - AGENTS))
def test_client(name, run, exports, sarvam):
    sarvam.default = answer
    succeeded(run(command_for(PROGRAMS[name]), exports))

    assert {call.status for call in sarvam.calls} == {200}


@pytest.mark.parametrize("name", AGENTS)
def test_agent(name, run, own_gateway, sarvam):
    """Three questions, each answered with a tool. The second is streamed, with pauses that keep-alive events fill."""
    gateway = own_gateway(SMRITI_KEEP_ALIVE_SECONDS=0.02)
    sarvam.default = lambda call: replace(improvise(call), pace=0.08)
    succeeded(run(command_for(PROGRAMS[name]), {"OPENAI_BASE_URL": gateway.base_url, "OPENAI_API_KEY": SARVAM_KEY}))

    history = []
    for question in ("Weather?", "And now?", "And later?"):
        history += [("user", question), ("reasoning", TRACE), ("assistant", "weather"), ("tool", "31 C in Pune")]
        history += [("reasoning", TRACE), ("assistant", "[simulated] The tool returned: 31 C in Pune")]
    assert [call.status for call in sarvam.calls] == [200] * 6
    assert [said(call) for call in sarvam.calls] == [history[:length] for length in (1, 4, 7, 10, 13, 16)]
    with gateway.http() as http:
        events = http.post("/responses", json={"model": "glm5.3", "input": "hi", "stream": True}).text
    assert events.count("event: response.in_progress") > 1
