"""Which model a name means, and the operator's changes to that."""

import re
from pathlib import Path

import pytest

from app.cli.models import models
from app.config import Config, read_config
from app.errors import NotFound, SetupError
from app.simulator.models import MODELS as SIMULATED
from app.upstream.catalog import Catalog, Model
from app.upstream.routing import Outages

CATALOG = Catalog(Config())
MANUAL = Path(__file__).parents[1] / "docs/models.md"
PUBLIC = "accounts/fireworks/models/"
FLASH = "deepseekv4.1-flash-1017"


@pytest.fixture
def configured(tmp_path):
    def read(text):
        (tmp_path / "smriti.toml").write_text(text)
        return Catalog(read_config(tmp_path / "smriti.toml"))

    return read


@pytest.mark.parametrize(
    ("name", "same"),
    [
        (PUBLIC + "deepseek-v4p1-flash-1017", FLASH),
        ("accounts/fireworks/routers/deepseek-v4p1-flash-1017-flex-spot", FLASH),
        ("accounts/fireworks/routers/glm-latest", "glm5.3"),
        ("glm-fast-latest", "glm5.3"),
        ("glm-flash-latest", "glm5.3-flash"),
        ("fireworks/glm-5p3-flash-ultrafast", "glm5.3-flash"),
        (PUBLIC + "glm-5p3-spot", "glm5.3"),
        (PUBLIC + "deepseek-v4-pro-0813", "deepseekv4-pro"),
        (PUBLIC + "qwen3p8-27b", "qwen38-27b"),
    ],
)
def test_every_form_of_a_fireworks_id_means_the_same_model(name, same):
    assert CATALOG.resolution(name, None).own == (CATALOG.models[same],)


@pytest.mark.parametrize(
    ("slug", "model", "effort", "think_tags"),
    [
        ("mixtral-8x7b-instruct", FLASH, "none", False),
        ("llama-v3p2-90b-vision-instruct", FLASH, "none", False),
        ("llama5-70b-instruct", FLASH, "none", False),
        ("firefunction-v2", FLASH, "none", False),
        ("deepseek-v3p1", FLASH, "none", False),
        ("deepseek-v3p2", FLASH, None, False),
        ("kimi-k2-instruct", FLASH, "none", False),
        ("kimi-k2-thinking", FLASH, None, False),
        ("deepseek-r1-distill-llama-70b", FLASH, None, True),
        ("qwen3-235b-a22b", FLASH, None, True),
        ("qwen3-8b", FLASH, "low", False),
        ("gemma-3-27b-it", "gemma4", "none", False),
        ("gpt-oss-120b", "glm5.3-flash", "low", False),
        ("glm-4p5v", "glm5.3-flash", None, False),
        ("glm-5p2-fast", "glm5.3", "high", False),
    ],
)
def test_a_stand_in_keeps_the_character_of_the_model(slug, model, effort, think_tags):
    for name in (PUBLIC + slug, slug):
        (stand_in,) = CATALOG.resolution(name, None).stand_ins

        assert (stand_in.id, stand_in.effort, stand_in.think_tags) == (model, effort, think_tags)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        (PUBLIC + "llama-guard-3-8b", "Guard"),
        (PUBLIC + "gpt-oss-safeguard-20b", "Guard"),
        (PUBLIC + "qwen3-embedding-8b", "Embedding"),
        (PUBLIC + "qwen3-reranker-8b", "reranking"),
        (PUBLIC + "qwen2-audio-7b-instruct", "Audio"),
        (PUBLIC + "flux-1-dev", "image"),
        (PUBLIC + "llama-v3-8b", "Base"),
        (PUBLIC + "qwen3-8b-base", "Base"),
        ("accounts/acme/models/llama-v3p1-8b-instruct", "own model"),
        ("accounts/acme/models/glm-5p3", "own model"),
        (PUBLIC + "llama-v3p1-8b-instruct#accounts/acme/deployments/d1", "deployment"),
    ],
)
def test_some_models_never_get_a_stand_in(name, reason):
    with pytest.raises(NotFound, match=reason):
        CATALOG.resolve(name)


@pytest.mark.parametrize("name", ["deepseekv4-pro", "kimi-k3.1-pro", "qwen38-27b", "mimo-v2.6-pro", "glm5.4"])
def test_a_sarvam_id_never_gets_a_stand_in(name):
    assert CATALOG.resolution(name, None).stand_ins == ()


def test_every_stand_in_is_open_to_any_key():
    assert not any(SIMULATED[family.model].provisioned for family in CATALOG.families if family.model)


def test_the_manual_has_the_catalogs_table_of_stand_ins():
    rows = ["| Fireworks models | Stand-in | Effort | Why |", "|---|---|---|---|"]
    for family in CATALOG.families:
        model = CATALOG.stand_in_for(family)
        cells = f"`{model.id}` | `{model.effort or model.default_effort}`" if model else "None |"
        rows.append(f"| {family.name} | {cells} | {family.reason} |")
    table = "\n".join(rows)

    assert f"\n\n{table}\n\n" in MANUAL.read_text(), f"Paste:\n{table}"


def test_the_manuals_examples_load(configured, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "key")
    routes, embedder = map(configured, re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL))

    assert (routes.resolve("accounts/acme/models/tuned").id, routes.warnings) == ("own/tuned", [])
    assert embedder.named("nomic-ai/nomic-embed-text-v1.5").id == "embedder/nomic"


def test_a_project_wins_then_an_exact_name_then_the_longest_pattern(configured):
    catalog = configured(f"""
        projects.shop.aliases = {{ "*llama*" = "sarvam-105b" }}
        [aliases]
        "{PUBLIC}llama-*" = {{ model = "gemma4", effort = "low" }}
        "{PUBLIC}llama-v3p3-*" = "glm5.3"
        "llama-v3p3-70b-instruct" = "glm5.3-flash"
    """)
    slugs = ["llama-guard-3-8b", "llama-v3p3-8b-instruct", "llama-v3p3-70b-instruct"]

    assert [catalog.resolve(PUBLIC + slug).id for slug in slugs] == ["gemma4", "glm5.3", "glm5.3-flash"]
    assert {catalog.resolve(slug, "shop").id for slug in slugs} == {"sarvam-105b"}
    assert catalog.resolve(slugs[0]).effort == "low"


def test_an_alias_of_a_sarvam_id_moves_its_fireworks_ids_and_the_stand_ins(configured):
    catalog = configured('aliases."glm5.3" = "glm5.3-flash"')

    assert {catalog.resolve(name).id for name in ("glm5.3", "glm-latest", PUBLIC + "glm-4p7")} == {"glm5.3-flash"}


def test_a_misspelt_target_gets_a_warning(configured):
    catalog = configured('aliases.a = "gemma-4"\naliases.b = "glm-5p3"\nmodels.gemma4.fallback = "glm53"')

    assert [warning.rpartition(". ")[2] for warning in catalog.warnings] == [
        "Did you mean 'gemma4'?",
        "Did you mean 'glm5.3'?",
    ]


def test_a_ring_of_fallbacks_ends(configured):
    catalog = configured('models.gemma4.fallback = "glm5.3"\nmodels."glm5.3".fallback = "gemma4"')

    assert [model.id for model in catalog.resolution("gemma4", None).own] == ["gemma4", "glm5.3"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('aliases.a = { upstream = "own", model = "m" }', r"\[upstreams.own\]"),
        ('aliases.a = { model = "gemma4", effort = "lots" }', "effort"),
        (f'aliases.a = "{PUBLIC}gpt-oss-20b"', "must name a Sarvam model"),
        ("upstreams.own = {}", "needs a `base_url`"),
        ('upstreams.own.base_url = "embedder:8080"', "http://"),
        ('upstreams.own.base_url = "http://me:secret@127.0.0.1"', "user name"),
        ('upstreams.own = { base_url = "http://127.0.0.1", key_env = "SARVAM_API_KEY" }', "only to Sarvam"),
        ('upstreams.sarvam.base_url = "http://127.0.0.1"', "SARVAM_BASE_URL"),
        ('models.embeddinggemma-2.fallback = "gemma4"', "index"),
    ],
)
def test_a_config_that_cannot_work_is_refused(configured, text, problem):
    with pytest.raises(SetupError, match=problem):
        configured(text)


def test_a_failure_is_forgotten_sooner_than_a_refusal():
    now, gone, failing = 0, Model("gone"), Model("failing")
    outages = Outages(lambda: now)
    outages.note(gone, "refused")
    outages.note(failing, "failing")
    seen = []
    for seconds in (29, 31, 301):
        now = seconds
        seen.append((outages.health(gone), outages.health(failing)))

    assert seen == [("refused", "failing"), ("refused", "well"), ("well", "well")]


def test_the_command_says_what_answers_why_and_at_what_price(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    models("kimi-k3")
    reason, _, _, same, stand_in = capsys.readouterr().out.splitlines()
    models()

    assert reason.startswith("kimi-k3: The same model. If Sarvam refuses it, a stand-in")
    assert same.split()[:4] == ["model", "kimi-k3", "max", "withdrawn,"]
    assert stand_in.split() == ["stand-in", FLASH, "high", "images", "25", "0.5", "105"]
    assert "gpt-oss" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "entry"), [("kimi-k3", {"withdrawn": False}), ("new-1", {"fireworks": ["models/new-1"]})]
)
def test_a_model_may_have_the_same_short_id_on_both_services(name, entry):
    catalog = Catalog(Config(models={name: entry}))

    assert catalog.resolve(PUBLIC + name).id == name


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
