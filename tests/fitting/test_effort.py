import pytest

from app.config import Config
from app.fitting.effort import fit_effort
from app.protocol.adjustments import Adjustments
from app.upstream.catalog import Catalog

CATALOG = Catalog(Config())
DEEPSEEK = "deepseekv4.1-flash-1017"


@pytest.mark.parametrize(
    ("model", "route", "asked", "sent", "adjusted_to"),
    [
        ("glm5.3", "responses", None, None, None),
        ("glm5.3", "responses", "adaptive", None, None),
        ("glm5.3", "responses", "low", "low", None),
        ("glm5.3", "responses", "minimal", "low", "low"),
        ("glm5.3", "responses", "medium", "high", "high"),
        ("glm5.3", "responses", "max", None, None),
        ("glm5.3", "responses", "xhigh", None, "max"),
        ("glm5.3", "responses", "none", "low", "low"),
        ("glm5.3", "chat", "max", "max", None),
        ("glm5.3-flash", "responses", "max", "high", "high"),
        ("glm5.3-flash", "responses", "xhigh", "high", "high"),
        ("gemma4", "responses", "none", None, None),
        ("gemma4", "responses", "minimal", "low", "low"),
        (DEEPSEEK, "responses", False, "none", None),
        (DEEPSEEK, "responses", True, "high", "high"),
        (DEEPSEEK, "chat", True, "medium", None),
        (DEEPSEEK, "chat", 4_999, "low", "low"),
        (DEEPSEEK, "chat", 5_000, "medium", "medium"),
        (DEEPSEEK, "chat", 10_000, "high", "high"),
        ("sarvam-105b-conversations", "chat", "high", None, "none"),
        ("not-in-the-catalog", "responses", "none", "none", None),
    ],
)
def test_an_effort_becomes_the_nearest_tier(model, route, asked, sent, adjusted_to):
    adjustments = Adjustments()

    assert fit_effort(asked, CATALOG.resolve(model), route, "effort", adjustments).tier == sent
    assert str(adjustments) == (f"effort={adjusted_to}" if adjusted_to else "")


@pytest.mark.parametrize(("asked", "note"), [(None, ""), ("high", "effort=none")])
def test_a_model_that_would_put_json_in_its_trace_is_told_not_to_think(asked, note):
    adjustments = Adjustments()
    thinking = fit_effort(asked, CATALOG.resolve("qwen38-27b"), "responses", "effort", adjustments, wants_json=True)

    assert (thinking.tier, str(adjustments)) == ("none", note)
