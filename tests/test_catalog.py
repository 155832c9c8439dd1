"""The operator's changes to the catalog."""

import pytest

from app.config import Config
from app.errors import SetupError
from app.upstream.catalog import Catalog


@pytest.mark.parametrize(
    ("name", "entry"), [("kimi-k3", {"withdrawn": False}), ("new-1", {"fireworks": ["models/new-1"]})]
)
def test_a_model_may_have_the_same_short_id_on_both_services(name, entry):
    catalog = Catalog(Config(models={name: entry}))

    assert catalog.describe(f"accounts/fireworks/models/{name}")["sarvam_model"] == name


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("glm-5p3", '[models."glm5.3"]'),
        ("accounts/fireworks/models/kimi-k3", '[models."kimi-k3"]'),
        ("accounts/acme/deployments/d1", "alias"),
    ],
)
def test_a_table_under_a_fireworks_id_is_refused_with_the_way_out(name, hint):
    with pytest.raises(SetupError) as refusal:
        Catalog(Config(models={name: {"context": 1000}}))

    assert hint in str(refusal.value)
