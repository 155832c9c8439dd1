"""Prometheus metrics. With several workers each writes to a folder that `serve` names, and any of them reads it all."""

import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

CONTENT_TYPE = prometheus.CONTENT_TYPE_PLAIN_0_0_4
_SECONDS = (0.005, 0.025, 0.1, 0.5, 2, 10, 30, 120, 600)
_FIRST = (0.1, 0.25, 0.5, 1, 2, 5, 10, 30)

_registry = prometheus.CollectorRegistry()
_requests = prometheus.Histogram(
    "smriti_request_seconds", "HTTP requests.", ["method", "route", "status"], buckets=_SECONDS, registry=_registry
)
_calls = prometheus.Histogram(
    "smriti_sarvam_call_seconds", "Calls to Sarvam.", ["model", "status"], buckets=_SECONDS, registry=_registry
)
failed_responses = prometheus.Counter(
    "smriti_failed_responses", "Responses that failed after their id was sent.", ["status"], registry=_registry
)
_first_tokens = prometheus.Histogram(
    "smriti_first_token_seconds", "Time to a stream's first token.", ["model"], buckets=_FIRST, registry=_registry
)
_tokens = prometheus.Counter("smriti_tokens", "Tokens billed.", ["project", "model", "kind"], registry=_registry)
_costs = prometheus.Counter("smriti_cost_inr", "Cost in rupees.", ["project", "model"], registry=_registry)
refusals = prometheus.Counter("smriti_refusals", "Refused requests.", ["project", "status", "code"], registry=_registry)

# Looking a series up costs more than adding to it.
requests = functools.cache(_requests.labels)
sarvam_calls = functools.cache(_calls.labels)
first_tokens = functools.cache(_first_tokens.labels)
tokens = functools.cache(_tokens.labels)
costs = functools.cache(_costs.labels)


class Standing(NamedTuple):
    """A project's spending against one of its budgets."""

    project: str
    period: str
    spent_inr: float
    budget_inr: float


def exposition(standings: Sequence[Standing] = ()) -> bytes:
    return prometheus.generate_latest(_of_all_workers()) + prometheus.generate_latest(_Budgets(standings))


def _of_all_workers() -> prometheus.CollectorRegistry:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return _registry
    MultiProcessCollector(registry := prometheus.CollectorRegistry())  # type: ignore[no-untyped-call]
    return registry


class _Budgets(NamedTuple):
    """Read from the database for each scrape, so every replica gives the same numbers."""

    standings: Sequence[Standing]

    def collect(self) -> list[GaugeMetricFamily]:
        budgets = GaugeMetricFamily("smriti_budget_inr", "A project's budget.", labels=["project", "period"])
        spent = GaugeMetricFamily("smriti_budget_spent_inr", "What is spent of it.", labels=["project", "period"])
        for *labels, spent_inr, budget_inr in self.standings:
            budgets.add_metric(labels, budget_inr)
            spent.add_metric(labels, spent_inr)
        return [budgets, spent]
