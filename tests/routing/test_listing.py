"""The routes that list models."""

import re

from fireworks import Fireworks

PUBLIC = "accounts/fireworks/models/"


def test_fireworks_account_api_lists_the_models(gateway, key, client):
    with Fireworks(api_key=key, base_url=gateway.origin, max_retries=0) as fireworks:
        listed = {model.name: model for model in fireworks.models.list(account_id="fireworks")}
        private = [model.name for model in fireworks.models.list(account_id="acme")]

    assert listed[PUBLIC + "glm-5p3"].context_length == 1_048_576
    assert PUBLIC + "kimi-k3" not in listed
    assert listed.keys() <= {model.id for model in client.models.list()}
    assert private == ["accounts/acme/models/tuned", "accounts/acme/models/plain"]


def test_a_base_url_may_end_in_a_slash(gateway, http):
    assert http.get(f"{gateway.origin}/v1//models").json() == http.get("/models").json()


def test_a_model_is_described_by_its_stand_in(client):
    assert client.models.retrieve(PUBLIC + "gpt-oss-20b").sarvam_model == "glm5.3-flash"


def test_the_command_lists_the_models_and_explains_a_name(gateway):
    names = (), ("accounts/fireworks/models/mixtral-8x7b-instruct",), ("thenlper/gte-large",)
    listed, stood_in, embedder = (gateway.smriti("models", *name).stdout for name in names)

    assert re.search(r"^nomic-ai/\S+ +plain/nomic", listed, re.MULTILINE)
    assert re.search(r"^stand-in +deepseekv4.1-flash-1017 +none", stood_in, re.MULTILINE)
    assert "Embedding and reranking models get no stand-in" in embedder
