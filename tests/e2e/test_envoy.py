"""The real Envoy in front of the endpoint picker, configured as in examples/envoy."""

import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from support import until
from support.envoy import Envoy
from support.ext_proc import DESTINATION
from support.load import official_client, open_stream, text_of
from support.ports import free_port
from support.servers import Server

DUPLEX = ("FULL_DUPLEX_STREAMED", "FULL_DUPLEX_STREAMED")
AS_SHIPPED = ("BUFFERED", "STREAMED")
MODES = [DUPLEX, AS_SHIPPED, *[(mode, mode) for mode in ("BUFFERED", "BUFFERED_PARTIAL", "STREAMED", "NONE")]]
USAGE = {"prompt_tokens": 7, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
ERROR = b'data: {"error": {"message": "EngineCore encountered an issue", "code": 500}}\n\n'


class Engine(Server):
    """A stream gives one token, and the other once `gate` is open. `fault` takes the place of every answer."""

    def __init__(self):
        super().__init__(self.route, listing=[{"id": "chat"}])
        self.bodies, self.fault, self.gate, self.usage = [], None, threading.Event(), USAGE
        self.gate.set()

    def route(self, call):
        while call.headers["Transfer-Encoding"] == "chunked" and (size := int(call.rfile.readline(), 16)):
            call.body += call.rfile.read(size + 2)[:-2]
        if call.headers["Transfer-Encoding"]:
            call.rfile.readline()
        self.bodies.append(call.body)
        if self.fault:
            return self.fault(call)
        if not json.loads(call.body).get("stream"):
            return call.answer({"engine": self.url, "usage": self.usage})
        call.begin_stream()
        call.token("one ")
        self.gate.wait(120)
        call.token("two")
        return call.end_stream()


def fail_in_stream(call):
    call.begin_stream()
    call.chunk(ERROR)
    call.end_stream()


class Site:
    def __init__(self, keep, gateway, env, *flags, engines=3, pickers=1, **options):
        self.engines = [keep(Engine()) for _ in range(engines)]
        self.addresses = [f"127.0.0.1:{free_port()}" for _ in range(pickers)]
        self.start_picker = lambda address: gateway(
            self.engines, "--picker-listen", address, *flags, strategy="prefixaware"
        )
        self.pickers = [self.start_picker(address) for address in self.addresses]
        self.envoy = keep(Envoy([each.url for each in self.engines], self.addresses, env, **options))
        self.envoy.await_pickers(pickers)
        self.client = keep(official_client(self.envoy.url))

    def chat(self, content="hello", headers=None, **fields):
        body = {"model": "chat", "messages": [{"role": "user", "content": content}], **fields}
        return self.envoy.http.post("/v1/chat/completions", json=body, headers=headers)

    def engine_for(self, content, **options):
        url = self.chat(content, **options).raise_for_status().json()["engine"]
        return next(each for each in self.engines if each.url == url)

    def report_no_usage(self):
        """With counts of output tokens, the router would take a busy machine's pauses for slow decoding."""
        for engine in self.engines:
            engine.usage = None

    def hold_streams(self):
        for engine in self.engines:
            engine.gate.clear()

    def release_streams(self):
        for engine in self.engines:
            engine.gate.set()

    def metric(self, name, **labels):
        return self.pickers[0].metric(f"davit_{name}", **labels)

    def await_counted(self, requests):
        until(lambda: self.metric("requests_total") == requests)
        assert (self.metric("requests_in_flight"), self.metric("buffered_bytes")) == (0, 0)


@pytest.fixture
def site(keep, gateway, env):
    return lambda *flags, **options: Site(keep, gateway, env, *flags, **options)


def begin_stream(site, content="hello"):
    """It returns once the first token has come, with the rest still to be read."""
    stream = open_stream(site.client, content=content)
    assert next(stream).choices[0].delta.content == "one "
    return stream


@pytest.mark.parametrize("modes", MODES, ids="-".join)
def test_requests_and_answers_pass_whole_in_each_body_mode(site, modes):
    site = site(modes=modes)
    sees_prompt, sees_answer = modes[0] not in {"STREAMED", "NONE"}, modes[1] != "NONE"
    sees_tokens = modes[1].endswith("STREAMED")

    answer = site.chat("é" * 1_000_000)
    assert [body for engine in site.engines for body in engine.bodies] == [answer.request.content]
    assert answer.json()["usage"] == USAGE
    site.await_counted(1)
    assert site.metric("cached_tokens_total") == 4 * sees_answer
    assert site.metric("time_to_first_token_seconds_count") == 0

    if "BUFFERED" not in modes[1]:
        site.hold_streams()
    stream = begin_stream(site)
    if sees_tokens:
        assert site.metric("requests_in_flight") == 1
    site.release_streams()
    assert text_of(stream) == "two"
    assert site.envoy.http.get("/v1/models").json() == {"data": [{"id": "chat"}]}
    site.await_counted(3)
    assert (site.metric("requests_total", code="200"), site.metric("request_errors_total")) == (3, 0)
    assert site.metric("time_to_first_token_seconds_count") == sees_tokens
    assert site.metric("output_tokens_total") == 4 * sees_answer

    if sees_prompt:
        site.report_no_usage()
        assert len({site.engine_for("a" * 9000).url for _ in range(6)}) == 1
        engine = site.engine_for("renamed", headers={"x-llm-d-model-name-rewrite": "a longer name"})
        assert json.loads(engine.bodies[-1])["model"] == "a longer name"


def test_a_body_beyond_a_partial_buffer_passes_unchanged(site):
    site = site(modes=("BUFFERED_PARTIAL", "STREAMED"), buffer_bytes=32_768, engines=1)
    answer = site.chat("a" * 1_000_000, headers={"x-llm-d-model-name-rewrite": "other"}).raise_for_status()
    assert site.engines[0].bodies == [answer.request.content]
    site.await_counted(1)


@pytest.mark.parametrize("modes", [DUPLEX, AS_SHIPPED], ids="-".join)
def test_a_full_queue_sheds_and_a_caller_that_leaves_frees_its_place(site, modes, keep):
    site = site("--max-concurrent", 1, "--max-queue", 1, "--max-body-size", 100_000, engines=1, modes=modes)
    site.hold_streams()
    running = begin_stream(site)
    waiting = keep(ThreadPoolExecutor()).submit(site.chat)
    until(lambda: site.metric("requests_waiting") == 1)
    refused = site.chat()
    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "queue_full")
    assert (refused.headers["x-llm-d-request-dropped-reason"], refused.headers["retry-after"]) == ("queue_full", "1")
    assert refused.headers["content-type"] == "application/json"
    assert site.chat("a" * 100_000).json()["error"]["code"] == "body_too_large"

    running.close()
    assert waiting.result().status_code == 200
    site.await_counted(4)
    assert (site.metric("request_errors_total", reason="cut_short"), site.metric("replicas_ejected")) == (1, 0)
    assert len(site.engines[0].bodies) == 2


@pytest.mark.parametrize("modes", [DUPLEX, AS_SHIPPED], ids="-".join)
@pytest.mark.parametrize("fault", ["gone", "500"])
def test_envoy_falls_back_and_the_picker_learns_of_it(site, fault, modes):
    site = site(modes=modes)
    first = site.engine_for("a" * 9000)
    first.fault = lambda call: call.answer(status=500, headers={"Connection": "close"})
    site.hold_streams()
    if fault == "gone":
        first.__exit__()
    stream = begin_stream(site, "a" * 9000)
    assert site.metric("requests_in_flight") == 1
    site.release_streams()
    assert text_of(stream) == "two"
    site.await_counted(2)
    assert site.metric("retries_total") == 1

    topics = iter(range(100_000))
    until(lambda: site.engine_for(f"{next(topics)} " * 2000) is not first and site.metric("replicas_ejected") == 1)


def test_without_retries_the_picker_still_learns_that_an_engine_has_gone(site):
    site = site(retries=False, engines=2)
    first = site.engine_for("a" * 9000)
    first.fault = lambda call: call.hang_up()
    first.__exit__()
    assert 503 in [site.chat("a" * 9000).status_code for _ in range(3)]
    until(lambda: site.chat("a" * 9000).is_success)
    assert site.metric("requests_total", code="499") == 0


def test_an_error_event_in_a_stream_is_the_engines_failure(site):
    site = site(engines=1)
    site.engines[0].fault = fail_in_stream
    for _ in range(3):
        assert site.chat(stream=True).content.startswith(ERROR)
    site.await_counted(3)
    assert (site.metric("request_errors_total", reason="engine_failed"), site.metric("replicas_ejected")) == (3, 1)
    assert site.metric("time_to_first_token_seconds_count") == 0


def test_a_stream_whose_body_is_not_shown_still_ends_an_ejection(site):
    site = site(engines=1, retries=False, modes=("BUFFERED", "NONE"))
    site.engines[0].fault = lambda call: call.answer(status=500)
    until(lambda: site.chat(stream=True).status_code == 500 and site.metric("replicas_ejected") == 1)
    site.engines[0].fault = None
    assert text_of(open_stream(site.client)) == "one two"
    until(lambda: site.metric("replicas_ejected") == 0)


def test_a_fallback_teaches_nothing_of_the_pace(site):
    site = site(engines=2)
    tried = threading.Event()

    def fail_once(call):
        if tried.is_set():
            return call.answer({"usage": {"prompt_tokens": 7, "completion_tokens": 500}})
        tried.set()
        return call.answer(status=500)

    site.engines[0].fault = site.engines[1].fault = fail_once
    before = site.metric("replica_step_seconds")
    site.chat().raise_for_status()
    site.await_counted(1)
    assert (site.metric("retries_total"), site.metric("replica_step_seconds")) == (1, before)


def test_a_caller_that_hangs_up_on_the_closing_event_has_succeeded(site):
    def linger(call):
        call.begin_stream()
        call.token("one")
        call.chunk(b"data: [DONE]\n\n")
        call.await_hang_up()

    site = site(engines=1)
    site.engines[0].fault = linger
    assert text_of(open_stream(site.client)) == "one"
    site.await_counted(1)
    assert (site.metric("requests_total", code="200"), site.metric("request_errors_total")) == (1, 0)


@pytest.mark.parametrize("modes", [DUPLEX, AS_SHIPPED], ids="-".join)
def test_envoy_serves_alone_while_the_picker_is_dead_and_asks_it_again_once_it_is_back(site, modes):
    site = site(modes=modes)
    site.hold_streams()
    stream = begin_stream(site)
    site.pickers[0].stop(signal.SIGKILL)
    site.envoy.await_pickers(0)
    site.release_streams()
    if modes == DUPLEX:
        with pytest.raises(openai.APIConnectionError):
            text_of(stream)
    else:
        assert text_of(stream) == "two"
    until(lambda: site.chat().is_success)
    chosen = {DESTINATION: site.engines[0].url.removeprefix("http://")}
    assert len({site.engine_for("a" * 9000, headers=chosen).url for _ in range(6)}) == 3

    site.report_no_usage()
    site.pickers[0] = site.start_picker(site.addresses[0])
    until(lambda: site.chat().is_success and site.metric("requests_total") > 0)
    assert len({site.engine_for("a" * 9000).url for _ in range(6)}) == 1


def test_a_picker_that_is_stopping_finishes_its_streams_and_hands_new_requests_to_its_successor(site):
    site = site(modes=DUPLEX, failure_mode_allow=False)
    site.hold_streams()
    stream = begin_stream(site)
    old = site.pickers[0]
    old.process.terminate()
    until(lambda: refuses_connections(site.addresses[0]))
    site.pickers[0] = site.start_picker(site.addresses[0])
    until(lambda: site.chat().is_success and site.metric("requests_total") > 0)
    assert old.process.poll() is None
    site.release_streams()
    assert text_of(stream) == "two"
    assert old.process.wait(60) == 0


def refuses_connections(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) != 0


def test_with_two_pickers_one_stops_and_no_request_fails(site):
    site = site("--drain-delay", "10m", pickers=2, failure_mode_allow=False)
    site.pickers[0].process.terminate()
    site.envoy.await_pickers(1)
    site.pickers[0].stop()
    assert [site.chat().status_code for _ in range(6)] == [200] * 6
