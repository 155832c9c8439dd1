"""The config file changes under a running gateway."""

import re
from concurrent.futures import ThreadPoolExecutor

from app.simulator import Reply
from tests.support.talk import say
from tests.support.waiting import eventually


def test_a_change_applies_without_dropping_a_call_and_a_bad_one_is_refused(own_gateway, sarvam, tmp_path):
    gateway = own_gateway(config='aliases.bot = "gemma4"\nprojects.Shopp = {}\nprojects.default = {}')
    client, file = gateway.client(), tmp_path / "smriti.toml"
    sarvam.script(Reply("held", delay=1.5))
    with ThreadPoolExecutor() as pool:
        held = pool.submit(say, client, "hi", model="bot")
        eventually(lambda: sarvam.calls)
        file.write_text('aliases.bot = "glm5.3"\nprojects.capped.budget_inr.day = 0')
        eventually(lambda: "was reloaded" in gateway.log())
        assert held.result().output_text == "held"

    file.write_text('aliases.bot = "gemma4"\nprojects.capped.budget = 5')
    eventually(lambda: "the old one stays" in gateway.log())
    say(client, "hi", model="bot")

    assert "unknown field `budget`" in gateway.log()
    assert re.findall(r"no key has the project '(\w+)'", gateway.log()) == ["Shopp", "capped"]
    assert [call.body["model"] for call in sarvam.calls] == ["gemma4", "glm5.3"]
    capped = gateway.http(gateway.new_key("capped"))
    bodies = [{"model": "bot", "input": "hi", "background": background} for background in (False, True)]
    assert [capped.post("/responses", json=body).status_code for body in bodies] == [402, 402]
