"""Spans, as OpenTelemetry's own message classes read them."""

import json

import pytest

from support import until
from support.collector import Collector
from support.ext_proc import Exchange, open_channel
from support.ports import free_port
from support.servers import Call

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SAMPLED = {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "vendor=1"}


@pytest.fixture
def collector(keep, env):
    server = keep(Collector())
    env.update(OTEL_EXPORTER_OTLP_ENDPOINT=server.url, OTEL_BSP_SCHEDULE_DELAY="20")
    return server


def stream_secret(call):
    call.begin_stream()
    call.token("a secret ")
    call.token("answer")
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
    last = {"id": "c1", "model": "chat-v2", "choices": [{"index": 0, "finish_reason": "stop"}], "usage": usage}
    call.chunk(b"data: %s\n\n" % json.dumps(last).encode())
    call.end_stream()


def test_one_span_tells_of_each_attempt_joins_both_traces_and_has_no_content(collector, engine, gateway, env):
    env.update(OTEL_SERVICE_NAME="front", OTEL_RESOURCE_ATTRIBUTES="site=a%20b", OTEL_EXPORTER_OTLP_HEADERS="x-key=k")
    sick, well = engine(lambda call: call.answer(status=500)), engine(stream_secret)
    front = gateway([sick, well])
    assert front.chat(content="a secret prompt", headers=SAMPLED, stream=True, temperature=0.5, max_tokens=7).is_success

    (span,) = collector.await_spans(1)
    assert (span.name, span.kind, hasattr(span, "status")) == ("chat chat", "SPAN_KIND_CLIENT", False)
    assert (span.trace_id, span.parent_span_id, span.trace_state) == (TRACE, PARENT, "vendor=1")
    assert well.calls[0].headers.get_all("traceparent") == [f"00-{TRACE}-{span.span_id}-01"]
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "chat",
        "gen_ai.request.max_tokens": 7,
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.id": "c1",
        "gen_ai.response.model": "chat-v2",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.output_tokens": 2,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "server.port": well.server_port,
        "davit.attempts": 2,
    }
    found = span.attributes
    assert {name: found.get(name) for name in expected} == expected
    assert found["davit.reason"] and found["gen_ai.response.time_to_first_chunk"] > found["davit.queue_seconds"]
    assert [(event.name, event.attributes.get("davit.replica")) for event in span.events] == [
        ("davit.attempt", f"127.0.0.1:{sick.server_port}"),
        ("davit.attempt_failed", None),
        ("davit.attempt", f"127.0.0.1:{well.server_port}"),
        ("davit.first_token", None),
    ]
    times = [span.start_time_unix_nano, *(event.time_unix_nano for event in span.events), span.end_time_unix_nano]
    assert times == sorted(times)

    call = collector.calls[0]
    assert (call.path, call.headers["x-key"], b"secret" in call.body) == ("/v1/traces", "k", False)
    assert (collector.resource["service.name"], collector.resource["site"]) == ("front", "a b")


def test_content_is_sent_when_it_is_asked_for(collector, engine, gateway, env):
    env.update(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true", OTEL_EXPORTER_OTLP_COMPRESSION="gzip")
    gateway([engine(stream_secret)]).chat(content="a secret prompt", stream=True)
    found = collector.await_spans(1)[0].attributes
    assert [json.loads(found[f"gen_ai.{side}.messages"]) for side in ("input", "output")] == [
        [{"role": "user", "parts": [{"type": "text", "content": "a secret prompt"}]}],
        [{"role": "assistant", "parts": [{"type": "text", "content": "a secret answer"}], "finish_reason": "stop"}],
    ]


def test_the_callers_choice_holds_and_the_rest_are_sampled_by_ratio(collector, engine, gateway, env):
    env.update(OTEL_TRACES_SAMPLER="parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG="0.25")
    mock = engine()
    front = gateway([mock])
    front.chat(headers={"traceparent": f"00-{'f' * 32}-{PARENT}-00"})
    front.chat(headers=SAMPLED)
    for _ in range(200):
        front.chat(headers={"traceparent": f"00-{'0' * 32}-{PARENT}-01"})
    told = [call.headers["traceparent"].split("-") for call in mock.calls]
    assert [(trace, flags) for _, trace, _, flags in told[:2]] == [("f" * 32, "00"), (TRACE, "01")]
    assert all((flags == "01") == (trace[18] in "cdef") for _, trace, _, flags in told[2:])
    assert len({trace for _, trace, _, _ in told}) == 202
    sampled = [span for *_, span, flags in told if flags == "01"]
    assert [span.span_id for span in collector.await_spans(len(sampled))] == sampled


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_spans_go_over_grpc_and_a_failure_or_a_name_that_is_no_text_spoils_none(
    collector, engine, gateway, env, compression
):
    env.update(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=collector.grpc_url, OTEL_EXPORTER_OTLP_PROTOCOL="grpc")
    env.update(OTEL_EXPORTER_OTLP_COMPRESSION=compression)
    front = gateway([engine(lambda call: call.answer(status=400))])
    front.http.post("/v1/embeddings", content=b'{"model": "a"}', headers=SAMPLED | {"tracestate": b"a=\xff"})
    collector.await_spans(1)
    front.http.post("/nowhere")
    spans = collector.await_spans(2)
    assert [(span.name, span.status["code"], span.attributes["error.type"]) for span in spans] == [
        ("embeddings a", "STATUS_CODE_ERROR", "400"),
        ("POST", "STATUS_CODE_ERROR", "unknown_route"),
    ]
    until(lambda: front.metric("davit_spans_exported_total") == 2)


def test_a_collector_that_hangs_or_is_away_costs_no_request(engine, gateway, env, keep):
    hung = engine(Call.await_hang_up)
    env.update(OTEL_EXPORTER_OTLP_ENDPOINT=hung.url, OTEL_BSP_MAX_QUEUE_SIZE="4", OTEL_EXPORTER_OTLP_TIMEOUT="600000")
    front = gateway([engine()])
    assert {front.chat().status_code for _ in range(50)} == {200}
    assert front.metric("davit_spans_dropped_total") >= 42
    assert front.stop() == 0

    port = free_port()
    env.update(OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{port}", OTEL_BSP_SCHEDULE_DELAY="20")
    front = gateway([engine()])
    assert front.chat().is_success
    returned = keep(Collector(port=port))
    until(lambda: front.chat().is_success and returned.spans)


def test_the_picker_gives_the_engine_its_span(collector, engine, gateway, keep):
    channel = keep(open_channel(gateway([engine()], "--picker-listen", "127.0.0.1:0")))
    exchange = keep(Exchange(channel)).submit(headers=SAMPLED)
    exchange.outcome()
    exchange.answer(b"data: [DONE]\n\n")
    (span,) = collector.await_spans(1)
    assert (exchange.headers["traceparent"], span.parent_span_id) == (
        f"00-{TRACE}-{span.span_id}-01",
        PARENT,
    )


def test_a_variable_that_cannot_be_used_is_named_and_serving_goes_on(collector, engine, gateway, env):
    env["OTEL_TRACES_SAMPLER"] = "sometimes"
    mock = engine()
    front = gateway([mock])
    assert front.chat(headers=SAMPLED).is_success and mock.calls[0].headers["traceparent"] == SAMPLED["traceparent"]
    assert 'sending no traces: OTEL_TRACES_SAMPLER holds "sometimes"' in front.log()
