"""Prometheus metrics. With several workers each writes to a folder that `serve` names, and any of them reads it all."""

import functools
import os

import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector

CONTENT_TYPE = prometheus.CONTENT_TYPE_PLAIN_0_0_4
_SECONDS = (0.005, 0.025, 0.1, 0.5, 2, 10, 30, 120, 600)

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

# Looking a series up costs more than adding to it.
requests = functools.cache(_requests.labels)
sarvam_calls = functools.cache(_calls.labels)


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return prometheus.generate_latest(_registry)
    of_all_workers = prometheus.CollectorRegistry()
    MultiProcessCollector(of_all_workers)  # type: ignore[no-untyped-call]
    return prometheus.generate_latest(of_all_workers)
