"""The catalog and the simulator were written apart from the same documents; here they must agree."""

import pytest

from app.config import Config
from app.upstream.catalog import Catalog

OFFERED = [name for name, model in Catalog(Config()).models.items() if not model.withdrawn]
EFFORTS = [None, "none", "minimal", "low", "medium", "high", "xhigh", "max", "adaptive", True, False, 2048]


@pytest.mark.parametrize("model", OFFERED)
def test_sarvam_accepts_every_effort_as_fitted(http, sarvam, model):
    sarvam.provisioned = {model}
    for effort in EFFORTS:
        reply = http.post("/responses", json={"model": model, "input": "hi", "reasoning": {"effort": effort}})
        assert reply.status_code == 200, (effort, reply.text)
    assert len(sarvam.calls) == len(EFFORTS)
