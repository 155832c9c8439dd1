"""Model ids in every form."""

import openai
import pytest
from fireworks import Fireworks

from tests.support.talk import MODEL, say


@pytest.mark.parametrize(
    ("asked", "sent"),
    [
        ("accounts/fireworks/models/glm-5p3", "glm5.3"),
        ("accounts/fireworks/routers/glm-5p3-fast", "glm5.3"),
        ("accounts/fireworks/routers/glm-5p3-flash-us", "glm5.3-flash"),
        ("accounts/fireworks/models/gemma-4-31b-it", "gemma4"),
        ("accounts/fireworks/models/deepseek-v4p1-flash", "deepseekv4.1-flash-1017"),
        ("accounts/fireworks/models/glm-5p3#accounts/acme/deployments/d1", "glm5.3"),
        ("glm-5p3", "glm5.3"),
        ("glm-5p3-fast", "glm5.3"),
        ("sarvam-105b", "sarvam-105b"),
    ],
)
def test_an_id_maps_to_the_same_model_and_is_echoed(client, sarvam, asked, sent):
    assert say(client, "hi", model=asked).model == asked
    assert sarvam.calls[-1].body["model"] == sent


@pytest.mark.parametrize(
    ("asked", "tried", "suggestion"),
    [
        ("accounts/acme/deployments/d1", [], "deepseekv4.1-flash-1017"),
        ("accounts/fireworks/models/unheard-of", [], "deepseekv4.1-flash-1017"),
        ("kimi-k3.1-pro", ["kimi-k3.1-pro"], "deepseekv4.1-flash-1017"),
        ("mimo-v2.6-flash", ["mimo-v2.6-flash"], "glm5.3-flash"),
        ("gemma5", ["gemma5"], "deepseekv4.1-flash-1017"),
    ],
)
def test_a_missing_model_with_no_stand_in_gets_a_line_to_paste(client, sarvam, asked, tried, suggestion):
    with pytest.raises(openai.NotFoundError) as refusal:
        say(client, "hi", model=asked)

    assert refusal.value.body["message"].endswith(f'"{asked}" = "{suggestion}"')
    assert refusal.value.param == "model"
    assert [call.body["model"] for call in sarvam.calls] == tried


def test_aliases_and_overrides_come_from_the_config_file(own_gateway, sarvam):
    config = """
        [aliases]
        "accounts/acme/deployments/d1" = "gemma4"
        "accounts/fireworks/models/kimi-k3" = "glm5.3"
        [models."glm5.3".responses]
        efforts = ["high"]
    """
    client = own_gateway(config=config).client()
    say(client, "hi", model="accounts/acme/deployments/d1")
    say(client, "hi", model="accounts/fireworks/models/kimi-k3", reasoning={"effort": "low"})

    assert [(call.body["model"], call.body.get("reasoning")) for call in sarvam.calls] == [
        ("gemma4", None),
        ("glm5.3", {"effort": "high"}),
    ]
    assert "accounts/acme/deployments/d1" in [model.id for model in client.models.list()]


def test_models_are_listed_and_retrieved_by_either_name(client, http):
    listed = {model.id: model for model in client.models.list()}

    assert {MODEL, "glm5.3"} <= listed.keys()
    assert "accounts/fireworks/models/kimi-k3" not in listed
    assert client.models.retrieve(MODEL) == listed[MODEL]
    assert (listed[MODEL].context_length, listed[MODEL].supports_image_input) == (1_048_576, False)
    assert http.get(f"/models/{MODEL}").json()["sarvam_model"] == "glm5.3"
    assert http.get("/models/nothing").status_code == 404
    assert http.get("/models/accounts/fireworks/models/gpt-oss-20b").json()["sarvam_model"] == "glm5.3-flash"


def test_the_sdk_lists_fireworks_models_through_the_account_api(gateway, key):
    with Fireworks(base_url=f"{gateway.origin}/inference", api_key=key, account_id="fireworks") as sdk:
        listed = {model.name: model for model in sdk.models.list()}

    assert (listed[MODEL].context_length, listed[MODEL].supports_tools) == (1_048_576, True)
    assert all(name.startswith("accounts/fireworks/models/") for name in listed)
