"""Engines that fail while they seem well: with status 200, or with no answer at all and a healthy page of metrics.
tests/vllm/test_failures.py does the same to the real vLLM."""

import json
import threading

import openai
import pytest

from support import until
from support.engines import load_page
from support.load import connect, official_client, open_stream, post, text_of
from support.scripted import serve_scripted
from support.servers import Call

ENGINE_DEAD = {"message": "EngineCore encountered an issue.", "type": "InternalServerError", "param": None, "code": 500}


def whole_stream(call):
    call.begin_stream()
    call.token("a")
    call.end_stream()


def failing_stream(*tokens, error=ENGINE_DEAD):
    def answer(call):
        call.begin_stream()
        for token in tokens:
            call.token(token)
        call.chunk(b"data: %s\n\n" % json.dumps({"error": error}).encode())
        call.end_stream()

    return answer


def streamed_text(front):
    return text_of(open_stream(official_client(front.url)))


@pytest.mark.parametrize("behaviour", [failing_stream(), lambda call: call.answer({"error": ENGINE_DEAD}, 500)])
def test_an_error_before_the_first_token_is_retried_and_traffic_leaves_its_replica(engine, gateway, behaviour):
    failing = engine(behaviour)
    front = gateway([failing, engine(whole_stream)])
    until(lambda: streamed_text(front) == "a" and front.metric("davit_replicas_ejected") == 1)
    until(lambda: front.metric("davit_retries_total") == len(failing.calls) >= 3)
    assert front.metric("davit_request_errors_total") == 0


def test_the_opening_events_of_a_stream_do_not_stop_a_retry(engine, gateway):
    def answer_with(last):
        return lambda call: (call.begin_stream(), call.chunk(opening), call.chunk(last), call.chunk(b""))

    opening = b"event: response.created\ndata: {}\n\n"
    failed = b'event: response.failed\ndata: {"response":{"error":{"message":"no"}}}\n\n'
    completed = b"event: response.output_text.delta\ndata: {}\n\nevent: response.completed\ndata: {}\n\n"
    front = gateway([engine(answer_with(failed)), engine(answer_with(completed))])
    assert front.http.post("/v1/responses", json={"stream": True}).content == opening + completed


def test_with_no_other_replica_an_error_event_becomes_a_502_that_quotes_it(engine, gateway):
    answer = gateway([engine(failing_stream())]).chat(stream=True)
    assert (answer.status_code, answer.json()["error"]["code"]) == (502, "engine_failed")
    assert ENGINE_DEAD["message"] in answer.json()["error"]["message"]


@pytest.mark.parametrize(
    ("error", "reason", "ejected"),
    [(ENGINE_DEAD, "engine_failed", 1), ({"message": "no such tool", "code": 400}, "engine_refused", 0)],
)
def test_an_error_event_after_a_token_passes_and_is_counted(engine, gateway, tmp_path, error, reason, ejected):
    front = gateway([engine(failing_stream("a", error=error))], "--access-log", tmp_path / "log")
    for count in range(1, 4):
        with pytest.raises(openai.APIError, match=error["message"]):
            streamed_text(front)
        until(lambda count=count: front.metric("davit_request_errors_total", reason=reason) == count)
    assert (front.metric("davit_request_errors_total"), front.metric("davit_replicas_ejected")) == (3, ejected)
    assert json.loads(until((tmp_path / "log").read_text).splitlines()[0])["error"] == reason


def test_a_caller_that_hangs_up_at_done_has_had_a_success(engine, gateway):
    def linger(call):
        call.begin_stream()
        call.token("a")
        call.chunk(b"data: [DONE]\n\n")
        call.await_hang_up()

    front = gateway([engine(linger)])
    assert [streamed_text(front) for _ in range(5)] == ["a"] * 5
    until(lambda: front.metric("davit_requests_total", code=200) == 5)
    assert (front.metric("davit_request_errors_total"), front.metric("davit_output_tokens_total")) == (0, 5)


def test_only_streams_have_a_first_token(engine, gateway, tmp_path):
    mock = engine(lambda call: whole_stream(call) if json.loads(call.body).get("stream") else call.answer())
    front = gateway([mock], "--access-log", tmp_path / "log")
    for stream in (True, False, False):
        front.chat(stream=stream).raise_for_status()
    lines = until(lambda: (found := (tmp_path / "log").read_text().splitlines())[2:] and found)
    assert ["first_token_ms" in json.loads(line) for line in lines] == [True, False, False]
    assert front.metric("davit_time_to_first_token_seconds_count") == 1


class Worker:
    """vLLM as its server shows it. While the worker hangs, streams open and go no further, and the gauges stay 0."""

    def __init__(self):
        self.works = threading.Event()
        self.works.set()

    def __call__(self, call):
        if not json.loads(call.body).get("stream"):
            return call.answer() if self.works.is_set() else call.await_hang_up()
        return whole_stream(call) if self.works.is_set() else (call.begin_stream(), call.await_hang_up())


def callers_of(mock):
    return [call for call in mock.calls if call.path == "/v1/chat/completions"]


@pytest.mark.parametrize("stream", [True, False])
def test_requests_leave_a_hung_replica_which_is_probed_until_it_works(engine, gateway, stream):
    worker = Worker()
    hung, healthy = (engine(each, listing=[{"id": "chat"}]) for each in (worker, Worker()))
    hung.metrics = healthy.metrics = load_page()
    front = gateway([hung, healthy])
    until(lambda: front.metric("davit_replica_metrics_known") == 2)
    worker.works.clear()
    assert [front.chat(stream=stream).status_code for _ in range(20)] == [200] * 20
    assert (len(callers_of(hung)), front.metric("davit_replicas_ejected")) == (1, 1)

    worker.works.set()
    until(lambda: front.metric("davit_replicas_ejected") == 0)
    assert len(callers_of(hung)) == 1
    until(lambda: front.chat(stream=stream).is_success and len(callers_of(hung)) == 2)


def test_a_hung_replica_whose_gauges_say_idle_is_replaced(machine, keep):
    mock = serve_scripted(machine, keep, Call.await_hang_up, annotations={"davit.dev/stall-timeout": "6s"})
    mock.metrics = load_page()
    (pod,) = machine.pods()
    until(lambda: machine.metric("davit_replica_metrics_known") == 1)
    keep(connect(machine.url, post()))
    assert pod["metadata"]["name"] in until(lambda: machine.events("Unresponsive"))[0]
    assert pod["metadata"]["name"] in until(lambda: machine.events("Stalled"))[0]
    until(lambda: [each for each in machine.pods() if each["metadata"]["uid"] != pod["metadata"]["uid"]])
