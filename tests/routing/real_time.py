"""Pacing at its true speed. `make test-faults` names this file to pytest."""

import pytest

from tests.routing.apps import share_sarvams_lowest_plan


@pytest.mark.parametrize("is_limit_set", [True, False], ids=["set", "learned"])
def test_four_apps_share_50_calls_a_minute(own_gateway, sarvam, is_limit_set):
    share_used, longest_wait = share_sarvams_lowest_plan(
        own_gateway, sarvam, is_limit_set=is_limit_set, speed=1, seconds=120
    )

    assert share_used > 0.8
    assert longest_wait < 15
