"""Callers that leave, engines that fail, and queues."""

import queue
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

from support import http_client, until
from support.load import connect, official_client, open_stream, post, read_until
from support.ports import free_port
from support.servers import Call


def one_token_then(ending):
    return lambda call: (call.begin_stream(), call.token("a"), ending(call))


def code_of(answer):
    return answer.status_code, answer.json()["error"]["code"]


@pytest.mark.parametrize(
    ("behaviour", "seen"), [(Call.await_hang_up, b""), (one_token_then(Call.await_hang_up), b"data")]
)
def test_a_caller_that_leaves_frees_the_engine_and_the_slot(engine, gateway, behaviour, seen):
    mock = engine(behaviour)
    front = gateway([mock], "--max-concurrent", "1", "--max-queue", "1")
    for turn in range(1, 21):
        with connect(front.url, post()) as client:
            mock.await_calls(turn)
            read_until(client, seen)
    until(lambda: len(mock.hang_ups) == 20)
    until(lambda: front.metric("davit_request_errors_total", reason="caller_left") == 20)
    assert [
        front.metric(name) for name in ("davit_requests_in_flight", "davit_replicas_ejected", "davit_retries_total")
    ] == [0, 0, 0]


def test_a_caller_that_leaves_the_queue_never_reaches_an_engine(engine, gateway):
    mock = engine(Call.await_hang_up)
    front = gateway([mock], "--max-concurrent", "1", "--max-queue", "1")
    with connect(front.url, post()):
        mock.await_calls(1)
        with connect(front.url, post()):
            until(lambda: front.metric("davit_requests_waiting") == 1)
        until(lambda: front.metric("davit_requests_waiting") == 0)
    until(lambda: mock.hang_ups)
    assert len(mock.calls) == 1


def test_the_queue_is_bounded_and_takes_the_first_replica_that_frees(engine, gateway):
    gates = [queue.Queue(), queue.Queue()]
    engines = [engine(lambda call, gate=gate: call.answer(gate.get(timeout=60))) for gate in gates]
    front = gateway(engines, "--max-concurrent", "1", "--max-queue", "1")
    with ThreadPoolExecutor() as pool:
        answers = []
        for count in range(1, 5):
            answers.append(pool.submit(front.chat))
            until(
                lambda count=count: (
                    front.metric("davit_requests_in_flight") + front.metric("davit_requests_waiting") == count
                )
            )
        refused = front.chat()
        assert (code_of(refused), refused.headers["Retry-After"]) == ((429, "queue_full"), "1")
        for number in range(3):
            gates[1].put(number)
        assert [answer.result().json() for answer in answers[1:]] == [0, 1, 2]
        gates[0].put("last")


def test_the_queue_has_a_deadline(engine, gateway):
    mock = engine(Call.await_hang_up)
    front = gateway([mock], "--max-concurrent", "1", "--max-queue", "1", "--queue-timeout", "200ms")
    with connect(front.url, post()):
        mock.await_calls(1)
        assert code_of(front.chat()) == (429, "queue_timeout")


def without_framing(call):
    call.begin(200, {"Content-Type": "text/event-stream", "Connection": "close"})
    call.wfile.write(b'data: {"choices":[{"delta":{"content":"a"}}]}\n\n')


@pytest.mark.parametrize(
    ("behaviour", "code"),
    [
        (one_token_then(Call.hang_up), "engine_failed"),
        (without_framing, "engine_failed"),
        (one_token_then(Call.await_hang_up), "engine_timeout"),
    ],
)
def test_a_broken_stream_raises_in_the_official_client_and_is_not_replayed(engine, gateway, behaviour, code):
    spare = engine()
    front = gateway([engine(behaviour), spare], "--silence-timeout", "500ms")
    stream = open_stream(official_client(front.url))
    assert next(stream).choices[0].delta.content == "a"
    with pytest.raises(openai.APIError) as raised:
        next(stream)
    assert raised.value.code == code
    assert spare.calls == []
    until(lambda: front.metric("davit_request_errors_total", reason=code) == 1)


@pytest.mark.parametrize(
    "behaviour",
    [
        lambda call: (call.begin(200, {"Content-Length": 9}), call.wfile.write(b"{"), call.hang_up()),
        one_token_then(lambda call: (call.chunk(b'data: {"cho'), call.hang_up())),
    ],
)
def test_an_answer_cut_where_no_event_fits_ends_as_a_broken_connection(engine, gateway, behaviour):
    with pytest.raises(httpx.RemoteProtocolError):
        gateway([engine(behaviour)]).chat()


@pytest.mark.parametrize(("stream", "flag"), [(True, "--first-byte-timeout"), (False, "--answer-timeout")])
def test_a_silent_engine_times_out_without_a_retry_and_spares_the_rest(engine, gateway, stream, flag):
    silent, healthy = engine(Call.await_hang_up), engine()
    front = gateway([silent, healthy], flag, "500ms")
    stuck = front.chat(stream=stream)
    assert code_of(stuck) == (504, "engine_timeout")
    assert flag in stuck.text
    assert healthy.calls == []
    assert front.metric("davit_replicas_ejected") == 1
    assert front.chat().status_code == 200


@pytest.mark.parametrize(
    "behaviour",
    [Call.hang_up, lambda call: (call.begin_stream(), call.hang_up()), lambda call: call.answer(status=503)],
)
def test_a_failure_before_the_first_byte_is_retried_elsewhere(engine, gateway, behaviour):
    front = gateway([engine(behaviour), engine()])
    assert front.chat().json() == {"ok": True}
    until(lambda: front.metric("davit_retries_total") == 1)


def test_a_request_that_crashes_engines_reaches_only_two(engine, gateway):
    engines = [engine(Call.hang_up) for _ in range(4)]
    assert code_of(gateway(engines).chat()) == (502, "engine_failed")
    assert [len(each.calls) for each in engines] == [1, 1, 0, 0]


def test_a_dead_replica_is_ejected_and_returns(engine, gateway):
    port = free_port()
    front = gateway([f"http://127.0.0.1:{port}", engine()])
    assert [front.chat().status_code for _ in range(6)] == [200] * 6
    assert front.metric("davit_replicas_ejected") == 1
    revived = engine(port=port)
    until(lambda: front.chat().is_success and revived.calls)
    assert front.metric("davit_replicas_ejected") == 0


def test_with_every_replica_dead_the_error_says_so(gateway):
    assert code_of(gateway(["http://127.0.0.1:9"]).chat()) == (502, "engine_unreachable")


def test_callers_mistakes_pass_through_and_harm_no_replica(engine, gateway):
    engines = [
        engine(lambda call: call.answer({"error": "too long"}, 400 if b"long" in call.body else 200)) for _ in "ab"
    ]
    front = gateway(engines)
    assert {(answer.status_code, answer.text) for answer in (front.chat(content="long") for _ in range(50))} == {
        (400, '{"error": "too long"}')
    }
    assert front.chat().status_code == 200
    assert (sum(len(each.calls) for each in engines), front.metric("davit_replicas_ejected")) == (51, 0)


def test_a_4xx_does_not_bring_an_ejected_replica_back(engine, gateway):
    front = gateway([engine(lambda call: call.answer(status=400 if b"long" in call.body else 500))])
    assert [front.chat(content=text).status_code for text in ("a", "a", "a", "long")] == [500, 500, 500, 400]
    assert front.metric("davit_replicas_ejected") == 1


@pytest.mark.parametrize(("last", "is_whole"), [(b"content_block_delta", False), (b"message_stop", True)])
def test_an_unframed_anthropic_stream_is_whole_only_with_its_closing_event(engine, gateway, last, is_whole):
    mock = engine(lambda call: (without_framing(call), call.wfile.write(b"event: %s\ndata: {}\n\n" % last)))
    assert ("event: error" not in gateway([mock]).http.post("/v1/messages", json={}).text) == is_whole


def test_sigterm_drains(engine, gateway):
    gate = queue.Queue()
    mock = engine(lambda call: call.answer(gate.get(timeout=60)) if call.body == b"hold" else call.answer())
    front = gateway([mock], "--drain-delay", "2s")
    with connect(front.url, post(b"hold")) as client:
        mock.await_calls(1)
        front.process.terminate()
        until(lambda: http_client.get(f"{front.admin_url}/readyz").status_code == 503)
        assert front.chat().headers["Connection"] == "close"
        front.await_log("waiting up to")
        gate.put("finished")
        assert read_until(client).endswith(b'"finished"')
    assert front.process.wait(60) == 0
