"""OpenTelemetry spans for upstream calls, in the GenAI conventions and without content. It needs the `otel` extra."""

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any

lazy from opentelemetry import propagate, trace
lazy from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
lazy from opentelemetry.sdk.resources import OTELResourceDetector, Resource
lazy from opentelemetry.sdk.trace import TracerProvider
lazy from opentelemetry.sdk.trace.export import BatchSpanProcessor
lazy from opentelemetry.trace import Tracer

from app import logs
from app.upstream.call import Call

_OPERATIONS = {"responses": "chat"}

log = logging.getLogger(__name__)
_tracer: Tracer | None = None


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    """Exports spans meanwhile, if the environment names a collector. The SDK reads the other OTEL_ variables."""
    global _tracer
    with contextlib.ExitStack() as resources:
        if _is_wanted():
            try:
                _tracer = _start(resources)
            except ImportError:
                log.warning("An OTLP endpoint is set, but no spans are sent: install Smriti with the `otel` extra.")
        try:
            yield
        finally:
            _tracer = None


def _is_wanted() -> bool:
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    return bool(endpoint) and "otlp" in (os.environ.get("OTEL_TRACES_EXPORTER") or "otlp")


def _start(resources: contextlib.ExitStack) -> Tracer:
    resource = Resource.create({"service.name": "smriti"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    resources.callback(provider.shutdown)
    return provider.get_tracer("smriti")


def record_span(call: Call, facts: logs.RequestFacts, error_code: str | None) -> None:
    """For a call that has ended. The span joins the client's trace, if its request named one."""
    if _tracer is None or call.ended_at is None:
        return
    parent = propagate.extract(facts.headers)
    operation = _OPERATIONS.get(call.route, call.route)
    attributes = _attributes(call, facts) | {"gen_ai.operation.name": operation, "error.type": error_code}
    span = _tracer.start_span(
        f"{operation} {facts.model}",
        parent,
        trace.SpanKind.CLIENT,
        {name: value for name, value in attributes.items() if value is not None},
        start_time=int(call.started_at * 1e9),
    )
    if error_code:
        span.set_status(trace.StatusCode.ERROR)
    span.end(int(call.ended_at * 1e9))


def _attributes(call: Call, facts: logs.RequestFacts) -> dict[str, Any]:
    return {
        "gen_ai.provider.name": call.model.upstream or "sarvam",
        "gen_ai.request.model": facts.model,
        "gen_ai.request.max_tokens": call.cap,
        "gen_ai.request.temperature": call.body.get("temperature"),
        "gen_ai.request.top_p": call.body.get("top_p"),
        "gen_ai.usage.input_tokens": call.usage.input_tokens,
        "gen_ai.usage.output_tokens": call.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": call.usage.cached_tokens,
        "smriti.project": facts.project,
        "smriti.key_id": facts.key_id,
        "smriti.request_id": logs.request_id.get(),
        "smriti.cost_inr": call.cost_inr,
        "smriti.estimated": call.estimated,
        "smriti.tries": len(call.tries),
    }
