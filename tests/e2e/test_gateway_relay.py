"""What passes through the gateway, and what it refuses."""

import json
import threading

import pytest

from support import until
from support.load import connect, official_client, open_stream, post, read_until
from support.servers import Flood

FORM = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n\x00\xff\r\n--b--\r\n'


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/completions", b'{"model":"m","prompt":"a"}'),
        ("/v1/completions", b'{"model":"m","prompt":["a","b"]}'),
        ("/v1/completions", b'{"model":"m","prompt":[1,2]}'),
        ("/v1/completions", b'{"model":"m","prompt":[[1],[2]]}'),
        ("/v1/chat/completions?a=%20b", b'{ "messages":[] ,\n"chat_template_kwargs":{"x":1.10},"invented":"\\u00e9"}'),
        ("/v1/chat/completions", b'{"messages":[{"content":"%s"}]}' % (b"A" * 10_000_000)),
        ("/v1/chat/completions", b"not json"),
        ("/v1/embeddings", b'\xef\xbb\xbf{"input":"a","temperature":NaN}'),
        ("/v1/rerank", b'{"query":"a","documents":["b"]}'),
        ("/v1/responses", b'{"input":[{"role":"user"}],"tools":[{}]}'),
        ("/v1/messages", b'{"system":"a","messages":[]}'),
        ("/v1/audio/transcriptions", FORM),
    ],
    ids=range(12),
)
@pytest.mark.parametrize("chunked", [False, True])
def test_bodies_arrive_byte_for_byte(engine, gateway, path, body, chunked):
    mock = engine(lambda call: call.answer(call.body))
    kind = "multipart/form-data; boundary=b" if body is FORM else "application/json"
    content = iter([body[:5], body[5:]]) if chunked else body
    answer = gateway([mock], strategy="prefixaware").http.post(path, content=content, headers={"Content-Type": kind})
    assert (mock.calls[0].path, mock.calls[0].headers["Content-Type"]) == (path, kind)
    assert answer.content == body


def test_only_end_to_end_headers_cross(engine, gateway):
    mock = engine(lambda call: call.answer(headers={"X-Engine": "a", "Keep-Alive": "timeout=5"}))
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    dropped = {"Authorization": "Bearer k", "X-Api-Key": "k", "Connection": "X-Hop", "X-Hop": "1", "TE": "trailers"}
    answer = gateway([mock]).chat(headers={"traceparent": trace, "X-Request-Id": "mine", **dropped})
    seen = mock.calls[0].headers
    assert (seen["traceparent"], seen["X-Request-Id"], [name for name in dropped if name in seen]) == (
        trace,
        "mine",
        [],
    )
    assert (answer.headers["X-Engine"], answer.headers["X-Request-Id"], answer.headers.get("Keep-Alive")) == (
        "a",
        "mine",
        None,
    )


def test_each_token_is_passed_on_before_the_next_is_made(engine, gateway):
    received = threading.Semaphore(0)

    def in_step(call):
        call.begin_stream()
        for token in "abc":
            call.token(token)
            assert received.acquire(timeout=60)
        call.end_stream()

    tokens = []
    for chunk in open_stream(official_client(gateway([engine(in_step)]).url)):
        tokens.append(chunk.choices[0].delta.content)
        received.release()
    assert tokens == list("abc")


def test_connections_to_an_engine_are_reused(engine, gateway):
    mock = engine()
    front = gateway([mock], "--threads", "1")
    for _ in range(5):
        front.chat(headers={"Connection": "close"})
    assert len({call.peer for call in mock.calls}) == 1


def test_continue_pipelining_and_http_1_0(engine, gateway):
    mock = engine(lambda call: (call.begin_stream(), call.chunk(b"data: %s\n\n" % call.body), call.end_stream()))
    url = gateway([mock]).url
    with connect(url, post(b"one", b"Expect: 100-continue\r\n")[:-3]) as client:
        assert read_until(client, b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(b"one" + post(b"two") + post(b"three").replace(b"HTTP/1.1", b"HTTP/1.0"))
        answers = read_until(client)
    assert [call.body for call in mock.calls] == [b"one", b"two", b"three"]
    assert answers.count(b"HTTP/1.1 200 OK") == 3
    assert answers.endswith(b"Connection: close\r\n\r\ndata: three\n\ndata: [DONE]\n\n")


@pytest.mark.parametrize(
    "headers",
    [
        b"Transfer-Encoding: chunked\r\n",
        b"Transfer-Encoding: gzip\r\n",
        b"Content-Length: 3\r\n",
        b"Content-Length : 16\r\n",
        b"X-Folded: a\r\n b\r\n",
        b"X-Bare: a\nContent-Length: 3\r\n",
        b"Host: other\r\n",
    ],
)
def test_ambiguous_framing_is_refused(engine, gateway, headers):
    mock = engine()
    with connect(gateway([mock]).url, post(headers=headers)) as client:
        assert read_until(client).startswith(b"HTTP/1.1 400 ")
    assert mock.calls == []


@pytest.mark.parametrize("path", ["/metrics", "/sleep", "/v1/load_lora_adapter", "/v1/completions/../../slots"])
def test_an_engines_own_routes_are_not_forwarded(engine, gateway, path):
    mock = engine()
    with connect(gateway([mock]).url, post(path=path.encode())) as client:
        assert read_until(client).startswith(b"HTTP/1.1 404 ")
    assert mock.calls == []


@pytest.mark.parametrize(
    ("flag", "value", "within", "beyond", "status"),
    [
        ("--max-body-size", "1Ki", {"content": b"x" * 1024}, {"content": b"x" * 1025}, 413),
        ("--max-body-size", "1Ki", {"content": [b"x" * 1024]}, {"content": [b"x" * 1024, b"x"]}, 413),
        ("--max-header-size", "1Ki", {"headers": {"X": "x" * 700}}, {"headers": {"X": "x" * 1024}}, 431),
        ("--max-json-depth", "3", {"json": {"a": [["[[[["]]}}, {"json": {"a": [[{}]]}}, 400),
        ("--max-buffered-size", "1Mi", {"content": b"x" * (1 << 20)}, {"content": b"x" * (2 << 20)}, 503),
    ],
)
def test_a_refusal_names_the_limit(engine, gateway, flag, value, within, beyond, status):
    front = gateway([engine()], flag, value)
    refused = front.http.post("/v1/completions", **beyond)
    assert refused.status_code == status
    assert flag in refused.json()["error"]["message"]
    assert refused.json()["request_id"] == refused.headers["X-Request-Id"]
    assert front.http.post("/v1/completions", **within).status_code == 200
    assert front.metric("davit_buffered_bytes") == 0


@pytest.mark.parametrize("sent", [post()[:20], post()[:-1]])
def test_a_request_that_stops_arriving_is_timed_out(engine, gateway, sent):
    with connect(gateway([engine()], "--client-timeout", "200ms").url, sent) as client:
        answer = read_until(client)
    assert answer.startswith(b"HTTP/1.1 408 ")
    assert b"--client-timeout" in answer


def test_idle_connections_give_way_and_busy_ones_do_not(engine, gateway, keep):
    mock = engine(lambda call: call.await_hang_up() if call.body == b"hold" else call.answer())
    front = gateway([mock], "--max-connections", "3", "--threads", "2")
    for _ in range(10):
        keep(connect(front.url, b"POST /v1/"))
    assert front.chat().status_code == 200
    for busy in range(3):
        keep(connect(front.url, post(b"hold")))
        mock.await_calls(busy + 2)
    assert "--max-connections" in front.chat().text


def test_a_slow_reader_holds_the_engine_back(engine, gateway):
    flood = Flood()
    with connect(gateway([engine(flood)]).url, post()):
        assert flood.await_stall() < 64


@pytest.mark.parametrize(("strategy", "asked"), [("round_robin", [3, 2]), ("least_outstanding_requests", [1, 4])])
def test_strategies_differ_over_a_busy_replica(engine, gateway, strategy, asked):
    engines = [engine(lambda call: call.await_hang_up() if call.body == b"hold" else call.answer()), engine()]
    front = gateway(engines, strategy=strategy)
    with connect(front.url, post(b"hold")):
        engines[0].await_calls(1)
        for _ in range(4):
            front.chat()
    assert [len(each.calls) for each in engines] == asked


def test_the_access_log_says_where_and_why_and_holds_no_prompt(engine, gateway, tmp_path):
    log = tmp_path / "access.log"
    mock = engine(lambda call: call.answer({"usage": {"prompt_tokens": 7, "completion_tokens": 2}}))
    front = gateway([mock], "--access-log", log, strategy="prefixaware")
    for _ in range(2):
        answer = front.chat('a"b\n', "private " * 100, headers={"Authorization": "Bearer private"})
    until(lambda: log.read_text().count("\n") == 2)
    first, second = map(json.loads, log.read_text().splitlines())
    assert (first["reason"], second["reason"]) == ("least_delay", "cached_prefix")
    assert (second["request_id"], second["model"]) == (answer.headers["X-Request-Id"], 'a"b\n')
    assert (f"http://{second['replica']}", second["prompt_tokens"], second["output_tokens"]) == (mock.url, 7, 2)
    assert second["read_ms"] + second["queue_ms"] <= second["first_byte_ms"] <= second["total_ms"]
    assert "private" not in log.read_text()
