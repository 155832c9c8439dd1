"""For the clients that run in environments of their own."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
ENVIRONMENTS = ROOT / ".venv-clients"
TRACE = "[simulated] Reading the history."


def recipe(client, language):
    """The first block in that language under the client's heading in the manual."""
    section = (ROOT / "docs" / "agents.md").read_text("utf-8").partition(f"## {client}")[2]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


def succeeded(process):
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout.strip()


def said(call):
    return [(turn.role, turn.calls[0][1].name if turn.calls else turn.text) for turn in call.prompt.turns]
