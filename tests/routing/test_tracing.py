"""OpenTelemetry spans, as a collector receives them."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from app.simulator import Fault, Reply
from tests.support.endpoints import Endpoint

TRACE_ID, PARENT_ID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


def test_each_call_is_a_span_in_the_clients_trace_with_no_content(own_gateway, sarvam):
    sarvam.script(Reply("private answer", usage={"input_tokens": 7, "output_tokens": 2}), Fault(400, "private reason"))
    body = {"model": "glm5.3", "input": "private question", "temperature": 0.5}
    with Endpoint() as collector:
        gateway = own_gateway(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, OTEL_SERVICE_NAME="edge")
        with gateway.http() as http:
            reply = http.post("/responses", json=body, headers={"traceparent": f"00-{TRACE_ID}-{PARENT_ID}-01"})
            http.post("/responses", json=body)
        gateway.stop()
    exports = [ExportTraceServiceRequest.FromString(request.body).resource_spans[0] for request in collector.requests]
    answered, refused = (span for export in exports for span in export.scope_spans[0].spans)
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "sarvam",
        "gen_ai.request.model": "glm5.3",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.usage.input_tokens": 7,
        "gen_ai.usage.output_tokens": 2,
        "smriti.project": "default",
        "smriti.request_id": reply.headers["x-request-id"],
    }

    assert (answered.name, answered.trace_id.hex(), answered.parent_span_id.hex()) == (
        "chat glm5.3",
        TRACE_ID,
        PARENT_ID,
    )
    assert attributes(answered).items() >= expected.items()
    assert attributes(exports[0].resource)["service.name"] == "edge"
    assert (refused.status.code, "error.type" in attributes(refused)) == (refused.status.STATUS_CODE_ERROR, True)
    assert not any(b"private" in request.body for request in collector.requests)
