"""Callers that speak HTTP/2, and its limits."""

import json
import os
import queue
import ssl
import threading

import httpx
import pytest
from h2.errors import ErrorCodes
from hyperframe.frame import HeadersFrame, SettingsFrame

from support import until
from support.control_plane import make_certificate
from support.http2 import CHAT, FRAME_SIZE, Http2Caller
from support.programs import run
from support.servers import Call, Flood


@pytest.fixture
def caller(keep):
    return lambda front: keep(Http2Caller(front.url))


@pytest.fixture
def gated(engine):
    """An engine that answers the body "hold" with a stream, which ends once its `gate` is set."""

    def serve(call):
        if call.body != b"hold":
            return call.answer()
        call.begin_stream()
        call.token("first")
        mock.gate.wait(60)
        call.token("last")
        return call.end_stream()

    mock = engine(serve)
    mock.gate = threading.Event()
    yield mock
    mock.gate.set()


def hold(connection):
    stream = connection.post(b"hold")
    connection.until(lambda: b"first" in stream.body)
    return stream


def is_answered(connection, stream):
    connection.finish(stream)
    return (stream.status, stream.is_whole) == (200, True)


def test_curl_speaks_either_version_on_one_plain_port(engine, gateway, env):
    mock = engine(lambda call: call.answer(call.body))
    url = f"{gateway([mock]).url}/v1/chat/completions"
    # The last offers an upgrade, which is declined.
    for flag, version in (("--http2-prior-knowledge", "2"), ("--http1.1", "1.1"), ("--http2", "1.1")):
        said = run("-sS", flag, "--json", CHAT.decode(), "-w", " %{http_version}", url, program="curl", env=env)
        assert said == f"{CHAT.decode()} {version}"
    assert {(call.body, call.headers["Upgrade"]) for call in mock.calls} == {(CHAT, None)}


@pytest.mark.parametrize("version", ["HTTP/2", "HTTP/1.1"])
def test_tls_agrees_on_the_version_and_carries_a_large_body_both_ways(engine, gateway, tmp_path, version):
    certificate, key = make_certificate(tmp_path, "a")
    front = gateway([engine(lambda call: call.answer(call.body))], "--tls-cert", certificate, "--tls-key", key)
    trusted, body = ssl.create_default_context(cafile=certificate), b"x" + os.urandom(5 << 20)
    with httpx.Client(http2=version == "HTTP/2", verify=trusted, timeout=60, trust_env=False) as client:
        answer = client.post(f"https://127.0.0.1:{front.port}/v1/chat/completions", content=body)
    assert (answer.http_version, answer.status_code, answer.content == body) == (version, 200, True)


def test_h2load_has_every_request_answered(engine, gateway, env, tmp_path):
    (tmp_path / "body").write_bytes(CHAT)
    url = f"{gateway([engine()]).url}/v1/chat/completions"
    said = run("-n", 300, "-c", 2, "-m", 20, "-d", tmp_path / "body", url, program="h2load", env=env)
    assert "300 succeeded" in said and "300 2xx" in said


def test_streams_of_one_connection_run_side_by_side(engine, gateway, caller):
    words = {name: queue.Queue() for name in (b"one", b"two")}

    def dictated(call):
        call.begin_stream()
        for word in iter(words[call.body].get, None):
            call.token(word)
        call.end_stream()

    connection = caller(gateway([engine(dictated)]))
    streams = {name: connection.post(name) for name in words}
    for name, word in ((b"two", "red"), (b"one", "green"), (b"two", "blue"), (b"two", None), (b"one", None)):
        words[name].put(word)
        connection.until(lambda name=name, word=word: (word or "[DONE]").encode() in streams[name].body)
    assert all(is_answered(connection, stream) for stream in streams.values())
    assert [stream.body.count(b"delta") for stream in streams.values()] == [1, 2]
    assert streams[b"one"].headers.keys().isdisjoint({"transfer-encoding", "connection", "keep-alive"})


def test_each_stream_needs_its_own_key(engine, gateway, caller, keys_file, new_key):
    mock, key = engine(), {"authorization": new_key()["Authorization"]}
    connection = caller(gateway([mock], "--keys", keys_file))
    streams = [connection.finish(connection.post(headers=headers)) for headers in (key, None, key)]
    assert [stream.status for stream in streams] == [200, 401, 200]
    assert json.loads(streams[1].body)["error"]["code"] == "missing_api_key"
    assert connection.finish(connection.post(path="/sleep", headers=key)).status == 404
    assert [call.headers["Authorization"] for call in mock.calls] == [None, None]


def test_an_unread_stream_holds_back_its_engine_and_no_other_stream(engine, gateway, caller):
    flood = Flood()
    connection = caller(gateway([engine(lambda call: flood(call) if call.body == b"flood" else call.answer())]))
    unread = connection.post(b"flood")
    unread.is_read = False
    connection.until(lambda: len(unread.body) == 65535)
    assert is_answered(connection, connection.post())
    assert flood.await_stall() < 64


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_reset_cancels_its_request_and_frees_the_slot(engine, gateway, caller, has_begun):
    mock = engine(lambda call: (has_begun and (call.begin_stream(), call.token("a")), call.await_hang_up()))
    front = gateway([mock], "--max-concurrent", 1)
    connection = caller(front)
    stream = connection.post()
    mock.await_calls(1)
    connection.until(lambda: stream.body or not has_begun)
    connection.cancel(stream)
    until(lambda: mock.hang_ups and front.metric("davit_request_errors_total", reason="caller_left") == 1)
    mock.behaviour = Call.answer
    assert is_answered(connection, connection.post())


def test_closing_the_connection_cancels_all_its_requests(engine, gateway):
    mock = engine(Call.await_hang_up)
    front = gateway([mock])
    with Http2Caller(front.url) as connection:
        for _ in range(3):
            connection.post()
        mock.await_calls(3)
    until(lambda: len(mock.hang_ups) == 3 and front.metric("davit_requests_in_flight") == 0)


def test_the_stream_after_the_hundredth_is_refused(engine, gateway, caller):
    connection = caller(gateway([engine()]))
    # All are opened before the gateway's settings are read.
    *admitted, extra = (connection.open() for _ in range(101))
    assert connection.finish(extra).reset == ErrorCodes.REFUSED_STREAM
    assert connection.settings[SettingsFrame.MAX_CONCURRENT_STREAMS] == 100
    assert connection.settings[SettingsFrame.INITIAL_WINDOW_SIZE] == 256 << 10
    for stream in admitted:
        connection.send(stream, CHAT, last=True)
    assert all(is_answered(connection, stream) for stream in admitted)


def test_streams_count_against_the_limit_on_connections(gated, gateway, caller):
    connection = caller(gateway([gated], "--max-connections", 4))
    # One at a time, since a stream that is still being read would be reset to make room for the next.
    admitted = [hold(connection) for _ in range(4)]
    assert connection.finish(connection.post()).status == 503
    assert len(gated.calls) == 4
    gated.gate.set()
    assert all(is_answered(connection, stream) for stream in admitted)
    until(lambda: is_answered(connection, connection.post()))


def test_a_stream_that_sends_no_body_makes_room_for_a_new_one(gated, gateway, caller):
    connection = caller(gateway([gated], "--max-connections", 4))
    held = [hold(connection) for _ in range(2)]
    silent = connection.open()
    assert is_answered(connection, connection.post())
    assert connection.finish(silent).reset is not None
    gated.gate.set()
    assert all(is_answered(connection, stream) for stream in held)


def test_large_headers_and_bodies_fail_only_their_own_stream(engine, gateway, caller):
    mock = engine()
    connection = caller(gateway([mock], "--max-body-size", "1KiB"))
    assert connection.finish(connection.post(headers={"padding": "x" * 40_000})).status == 431
    assert connection.finish(connection.post(b"x" * 2000)).status == 413
    assert is_answered(connection, connection.post(headers={"padding": "x" * 20_000}))
    assert len(mock.calls) == 1


def test_headers_in_more_than_nine_frames_end_the_connection(engine, gateway, caller):
    mock = engine()
    connection = caller(gateway([mock]))
    assert is_answered(connection, connection.post(headers={"nine": "x" * 8500}, frame_size=1000))
    connection.post(headers={"ten": "x" * 9500}, frame_size=1000)
    connection.until(lambda: connection.is_closed)
    assert len(mock.calls) == 1


def test_too_many_resets_bring_a_goaway_and_open_streams_finish(gated, gateway, caller):
    front = gateway([gated])
    connection = caller(front)
    held = hold(connection)

    def reset(count):
        for _ in range(count):
            connection.cancel(connection.open())

    reset(900)
    until(lambda: is_answered(connection, connection.post()))
    assert connection.goaway is None
    reset(1500)
    connection.until(lambda: connection.goaway)
    gated.gate.set()
    assert is_answered(connection, held) and b"last" in held.body
    assert front.chat().is_success


def test_a_caller_that_reads_no_refusals_is_cut_off(engine, gateway, caller):
    connection = caller(gateway([engine()], "--client-timeout", "10m"))
    for _ in range(100):
        connection.open()
    # After the first, the same request takes a byte for each header.
    block = connection.encoder.encode({":method": "GET", ":scheme": "http", ":authority": "localhost", ":path": "/"})
    with pytest.raises(ConnectionError):
        for first in range(201, 4_000_000, 2000):
            numbers = range(first, first + 2000, 2)
            connection.socket.sendall(
                b"".join(HeadersFrame(n, block, flags=["END_HEADERS"]).serialize() for n in numbers)
            )


def test_the_body_of_a_request_that_was_refused_is_not_kept(engine, gateway, caller):
    connection = caller(gateway([engine()]))
    # The refusal's body can then not be sent, so the stream stays open.
    connection.write(SettingsFrame(settings={SettingsFrame.INITIAL_WINDOW_SIZE: 0}))
    stream = connection.open("/sleep")
    connection.until(lambda: stream.status == 404)
    for _ in range(64):
        connection.send(stream, bytes(FRAME_SIZE))
    assert not stream.has_ended()


def test_only_a_connection_with_no_open_stream_is_closed_as_idle(gated, gateway, caller):
    front = gateway([gated], "--keep-alive-timeout", "1s")
    busy = caller(front)
    held = hold(busy)
    idle = caller(front)
    idle.until(lambda: idle.is_closed)
    gated.gate.set()
    assert is_answered(busy, held)
    busy.until(lambda: busy.is_closed)


def test_sigterm_sends_goaway_and_lets_open_streams_finish(gated, gateway, caller):
    front = gateway([gated])
    busy, idle = caller(front), caller(front)
    held = hold(busy)
    assert is_answered(idle, idle.post())
    front.process.terminate()
    for connection in (busy, idle):
        connection.until(lambda connection=connection: connection.goaway)
        assert connection.goaway.error_code == ErrorCodes.NO_ERROR
    gated.gate.set()
    assert is_answered(busy, held) and b"last" in held.body
    assert front.process.wait(60) == 0
