"""The endpoint picker over fixed engines. Pools are in test_pools.py."""

import json
import socket
import ssl

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from support import until
from support.engines import Vllm
from support.ext_proc import DESTINATION, Exchange, headers_set, open_channel
from support.programs import run

EVENT = b'data: {"choices": [{"delta": {"content": "hi"}}]}\n\n'


@pytest.fixture
def addresses(keep):
    return [keep(Vllm(host=f"127.0.0.{number}")).url.removeprefix("http://") for number in (1, 2, 3, 4)]


@pytest.fixture
def picker(addresses, gateway, keep):
    def start(*flags, engines=4):
        front = gateway(addresses[:engines], "--picker-listen", "127.0.0.1:0", *flags, strategy="prefixaware")
        front.channel = keep(open_channel(front))
        front.exchange = lambda: keep(Exchange(front.channel))
        return front

    return start


def test_bodies_pass_whole_in_full_duplex_and_a_prefix_keeps_its_replica(picker, addresses):
    front = picker()
    first = front.exchange().submit("é" * 30_000, headers={DESTINATION: "10.0.0.1:22"})
    destinations = first.outcome()
    assert len(set(destinations) & set(addresses)) == len(destinations) == 3
    assert (first.returned, first.headers["content-length"]) == (first.body, str(len(first.body)))
    assert max(len(chunk.body) for chunk in first.chunks) == 62_000
    assert front.metric("davit_requests_in_flight") == 1
    assert first.answer(EVENT, EVENT, b"data: [DONE]\n\n") == EVENT * 2 + b"data: [DONE]\n\n"
    assert (list(first.call), first.call.code()) == ([], grpc.StatusCode.OK)
    assert [
        front.metric(f"davit_{name}") for name in ("requests_in_flight", "output_tokens_total", "buffered_bytes")
    ] == [0, 2, 0]
    assert front.exchange().submit("é" * 31_000).outcome()[0] == destinations[0]


def test_a_subset_hint_is_obeyed_in_each_of_its_forms(picker, addresses):
    front = picker()
    for hint in (addresses[1:3], ", ".join(addresses[1:3]), ["127.0.0.2", "127.0.0.3", "127.0.0.4:1"]):
        assert sorted(front.exchange().submit(subset=hint).outcome()) == addresses[1:3]
    for hint in ([], "", ["10.9.9.9:1"]):
        assert front.exchange().submit(subset=hint).outcome() == 503


def test_limits_queue_shed_and_free_as_in_the_gateway(picker):
    front = picker("--max-concurrent", 1, "--max-queue", 1, "--max-body-size", 1000, engines=1)
    running = front.exchange().submit()
    running.outcome()
    leaving = front.exchange().submit()
    until(lambda: front.metric("davit_requests_waiting") == 1)
    refused = front.exchange().submit()
    assert refused.outcome() == 429
    assert headers_set(refused.refusal.headers)["x-llm-d-request-dropped-reason"] == "queue_full"
    assert json.loads(refused.refusal.body)["error"]["code"] == "queue_full"
    assert front.exchange().submit("a" * 1000).outcome() == 413

    leaving.call.cancel()
    until(lambda: front.metric("davit_requests_waiting") == 0)
    waiting = front.exchange().submit()
    until(lambda: front.metric("davit_requests_waiting") == 1)
    running.call.cancel()
    assert len(waiting.outcome()) == 1


def test_a_replica_that_the_proxy_keeps_falling_back_from_is_ejected(picker):
    front = picker()
    for _ in range(3):
        exchange = front.exchange().submit("a" * 9000)
        first, second, _ = exchange.outcome()
        exchange.answer(EVENT, served=second)
    assert front.metric("davit_replicas_ejected") == 1
    assert first not in front.exchange().submit("a" * 9000).outcome()


def test_only_an_event_of_output_is_a_first_token_and_a_refusal_is_not_the_engines_fault(picker):
    front = picker(engines=1)
    refusal = b'data: {"error": {"message": "too long", "code": 400}}\n\n'
    for pieces in [(b": ping\n\n", b"data: [DONE]\n\n"), *[(refusal[:9], refusal[9:])] * 3, (b": ping\n\n", EVENT)]:
        exchange = front.exchange().submit()
        exchange.outcome()
        exchange.answer(*pieces)
    until(lambda: front.metric("davit_requests_total") == 5)
    assert front.metric("davit_time_to_first_token_seconds_count") == 1
    assert (
        front.metric("davit_request_errors_total", reason="engine_refused"),
        front.metric("davit_replicas_ejected"),
    ) == (3, 0)


def test_the_other_body_modes_trailers_and_bodiless_requests(picker):
    front = picker()
    buffered = front.exchange()
    buffered.open(mode="BUFFERED", headers={"x-llm-d-model-name-rewrite": "other"})
    assert buffered.receive().HasField("request_headers")
    buffered.send(request_body={"body": b'{"model": "chat" }', "end_of_stream": True})
    changes = buffered.receive().request_body.response
    assert DESTINATION in headers_set(changes.header_mutation)
    assert changes.body_mutation.body == b'{"model": "other" }'

    for options in ({"mode": "NONE"}, {"mode": "STREAMED"}, {"last": True}):
        at_once = front.exchange()
        at_once.open(**options)
        assert list(headers_set(at_once.receive().request_headers.response.header_mutation)) == [DESTINATION]

    trailing = front.exchange()
    trailing.open()
    trailing.send(request_body={"body": b"not JSON"})
    trailing.send(request_trailers={})
    replies = [trailing.receive() for _ in range(3)]
    assert [each.WhichOneof("response") for each in replies] == ["request_headers", "request_body", "request_trailers"]
    chunk = replies[1].request_body.response.body_mutation.streamed_response
    assert (chunk.body, chunk.end_of_stream) == (b"not JSON", False)


def test_a_call_that_breaks_the_protocol_or_stalls_fails_alone(picker):
    # The calls that are not silent must get their messages in within this time, on a busy machine too.
    front = picker("--client-timeout", "10s")
    out_of_turn, silent = front.exchange(), front.exchange()
    out_of_turn.send(response_body={})
    garbage = front.channel.stream_stream("/envoy.service.ext_proc.v3.ExternalProcessor/Process")(iter([b"\xff\xff"]))
    unknown = front.channel.stream_stream("/other/Method")(iter([]))
    codes = [call.code().name for call in (out_of_turn.call, garbage, unknown, silent.call)]
    assert codes == ["INVALID_ARGUMENT", "INVALID_ARGUMENT", "UNIMPLEMENTED", "DEADLINE_EXCEEDED"]
    assert len(front.exchange().submit().outcome()) == 3


def test_health_turns_on_sigterm_and_exchanges_go_on_until_a_second_signal(picker):
    front = picker("--drain-delay", "10m")

    def health():
        names = ("liveness", "readiness", "envoy.service.ext_proc.v3.ExternalProcessor")
        stub = health_pb2_grpc.HealthStub(front.channel)
        return [stub.Check(health_pb2.HealthCheckRequest(service=name)).status == 1 for name in names]

    assert health() == [True, True, True]
    exchange = front.exchange().submit()
    exchange.outcome()
    front.process.terminate()
    until(lambda: health() == [True, False, False])
    assert exchange.answer(EVENT, EVENT) == EVENT * 2
    cut = front.exchange().submit()
    assert len(cut.outcome()) == 3
    assert front.stop() == 0
    assert cut.call.code() != grpc.StatusCode.OK


def test_it_serves_tls_and_names_a_port_that_is_taken(gateway, addresses, env):
    front = gateway(addresses, "--picker-listen", "127.0.0.1:0", "--picker-tls")
    address = front.await_log(r"picker is on (\S+)")[1]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    with context.wrap_socket(socket.create_connection(address.split(":"))) as connection:
        trusted = grpc.ssl_channel_credentials(ssl.DER_cert_to_PEM_cert(connection.getpeercert(True)).encode())
    options = [("grpc.ssl_target_name_override", "davit-picker"), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(address, trusted, options) as channel, Exchange(channel) as exchange:
        assert exchange.submit().outcome()[0] in addresses

    flags = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--picker-listen", address]
    assert "--picker-listen" in run("gateway", "--backend", addresses[0], *flags, env=env, code=1)
