"""`davit gateway --backend` reads each engine's answers and metrics aright."""

import pytest

from support import until
from support.load import official_client, open_stream, read_until
from support.programs import Gateway
from support.real_requests import FRANCE, ask, cached_tokens, fresh_text, hold, send
from support.vllm import MAX_BATCH


@pytest.fixture
def front(engine, keep, env):
    return keep(Gateway("gateway", "--backend", engine.url, env=env))


def await_counts(front, requests, **tokens):
    until(lambda: front.metric("davit_requests_total", code=200) == requests)
    assert {kind: front.metric(f"davit_{kind}_tokens_total") for kind in tokens} == tokens
    assert front.metric("davit_request_errors_total") == 0


def test_a_chat_is_counted_by_its_usage(front):
    text = fresh_text(130)
    plain = ask(front.url, text)
    with_usage = {"max_tokens": 1, "stream_options": {"include_usage": True}}
    usage = list(open_stream(official_client(front.url), content=text, **with_usage))[-1].usage
    assert usage.prompt_tokens_details.cached_tokens >= 128
    cached = cached_tokens(plain) + usage.prompt_tokens_details.cached_tokens
    await_counts(front, 2, prompt=2 * usage.prompt_tokens, output=2, cached=cached)


def test_a_response_is_counted_by_its_usage(front):
    client = official_client(front.url)
    request = {"model": "chat", "input": FRANCE, "max_output_tokens": 3, "temperature": 0}
    usage = client.responses.create(**request).usage
    assert list(client.responses.create(**request, stream=True))[-1].type == "response.completed"
    await_counts(front, 2, prompt=2 * usage.input_tokens, output=6)


def test_a_refusal_passes_through(front, engine):
    theirs, relayed = (send(url, messages="a") for url in (engine.url, front.url))
    assert (relayed.status_code, relayed.content) == (400, theirs.content)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_a_caller_that_leaves_frees_the_engine(front, engine, stream):
    with hold(front.url, stream=stream) as caller:
        engine.await_load(1)
        if stream:
            read_until(caller, b"data: ")
    until(lambda: front.metric("davit_request_errors_total", reason="caller_left") == 1)
    engine.await_idle()
    assert front.metric("davit_requests_in_flight") == front.metric("davit_replicas_ejected") == 0


def test_running_and_waiting_requests_of_others_are_seen(front, engine, keep):
    for _ in range(MAX_BATCH + 1):
        keep(hold(engine.url, stream=True))
    until(lambda: front.metric("davit_replica_foreign_requests") > MAX_BATCH + 0.5, 120)
    assert front.metric("davit_replica_foreign_requests") <= MAX_BATCH + 1
