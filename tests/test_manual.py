"""The manual's examples run, and its tables match the code."""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from app.chat import nim
from app.chat.request import DROPPED, REFUSED, ChatRequest
from app.protocol.codec import MAX_VALUES
from app.settings import Settings
from app.upstream.catalog import Catalog, Model
from tests.support.gateway import SARVAM_KEY, environment

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / name).read_text("utf-8")


def example(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def test_the_readme_example_remembers_asha(gateway):
    program = example("README.md", "python").replace("http://127.0.0.1:8000", gateway.origin)
    program = program.replace("YOUR_SARVAM_KEY", SARVAM_KEY)
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment())

    assert b"Your name is Asha" in printed


def test_the_examples_of_long_running_work_run(client, capsys):
    for program in re.findall(r"```python\n(.*?)```", page("docs/long-running.md"), re.DOTALL):
        exec(program, {"client": client, "model": "glm5.3"})

    assert capsys.readouterr().out.endswith("response.completed\n[simulated] Your name is Asha.\n")


def test_the_websocket_example_remembers_asha(client, capsys):
    exec(example("docs/websocket.md", "python"), {"client": client})

    assert capsys.readouterr().out == "[simulated] Your name is Asha.\n"


def test_every_metric_is_listed(own_gateway):
    gateway = own_gateway(config=example("docs/teams.md", "toml"))
    exposed = gateway.http().get(f"{gateway.origin}/metrics").text
    names = {name for name in re.findall(r"^# TYPE (\w+)", exposed, re.MULTILINE) if not name.endswith("_created")}

    assert names == set(re.findall(r"`(smriti_\w+)`", page("docs/teams.md")))


def test_the_config_example_loads_and_offers_no_effort_that_sarvam_refuses(tmp_path):
    (tmp_path / "smriti.toml").write_text(example("docs/configuration.md", "toml"))
    catalog = Catalog(Settings(config=tmp_path / "smriti.toml", _env_file=None).read_config())
    model = catalog.resolve("accounts/acme/deployments/support-bot")

    assert (model.thinking_allowance, model.responses.efforts) == (8192, ("low", "high"))


def test_the_stated_limit_on_json_values_is_the_real_one():
    assert f"| JSON values in a body | {MAX_VALUES:,} |" in page("docs/responses.md")


def test_every_setting_and_catalog_key_is_explained():
    settings = [field.validation_alias or f"SMRITI_{name.upper()}" for name, field in Settings.model_fields.items()]
    keys = [name for name in Model.__struct_fields__ if name not in ("id", "upstream")]

    assert [name for name in settings if f"`{name}" not in page("docs/configuration.md")] == []
    assert [name for name in keys if f"`{name}" not in page("docs/models.md")] == []


def test_the_chat_table_gives_every_field_the_handling_that_the_code_gives_it():
    rows = re.findall(
        r"^\| (`.*?) \| (Honoured|Adjusted|Dropped|Refused|Translated|Stripped) \|", page("docs/chat.md"), re.MULTILINE
    )
    documented = defaultdict(set)
    for names, handling in rows:
        documented[handling].update(re.findall(r"`(\w+)`", names))
    documented["Read"] = documented.pop("Honoured") | documented.pop("Adjusted")

    assert documented == {
        "Read": set(ChatRequest.__struct_fields__),
        "Dropped": set(DROPPED),
        "Refused": set(REFUSED),
        "Translated": nim.TRANSLATED,
        "Stripped": nim.STRIPPED,
    }


@pytest.mark.parametrize("name", ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))])
def test_links_lead_somewhere(name):
    def leads_somewhere(target, heading):
        path = (ROOT / name).parent / target if target else ROOT / name
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if heading else []
        return path.exists() and heading in [
            "",
            *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings),
        ]

    assert [
        link for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page(name)) if not leads_somewhere(*link)
    ] == []
