"""Routing acts on what two replicas of vLLM say in their metrics and their cache events."""

import pytest

from support import until
from support.programs import metric
from support.real_requests import answered_by, ask, cached_tokens, fresh_text, fresh_tokens, hold, send
from support.vllm import BLOCK_TOKENS, CACHE_TOKENS, MAX_BATCH

BLOCKS = 2 * BLOCK_TOKENS


def await_events(pair, front):
    # An engine says nothing until it has stored a block.
    for url in pair.engine_urls():
        ask(url, fresh_text(BLOCK_TOKENS)).raise_for_status()
    until(lambda: front.metric("davit_replica_events_complete") == 2)


@pytest.mark.parametrize("strategy", ["prefixaware", "least_outstanding_requests"])
def test_running_and_waiting_requests_of_others_turn_traffic_away(pair, gateway, keep, strategy):
    front = gateway("--strategy", strategy)
    busy, idle = urls = pair.engine_urls()
    for _ in range(MAX_BATCH + 2):
        keep(hold(busy, stream=True))
    until(lambda: metric(busy, "vllm:num_requests_waiting") == 2)
    until(lambda: front.metric("davit_replica_foreign_requests") > MAX_BATCH + 1.5)
    assert {answered_by(urls, lambda: ask(front.url, fresh_text(70))) for _ in range(4)} == {idle}


def test_the_caches_size_is_read_and_no_page_is_faulty(pair, gateway):
    front = gateway()
    until(lambda: front.metric("davit_replica_metrics_known") == 2)
    # It is learned in the gateway's own tokens of four bytes, so it may be off by as much as they are.
    until(lambda: CACHE_TOKENS < front.metric("davit_replica_cache_tokens") < 4 * CACHE_TOKENS)
    assert front.metric("davit_replica_faults_total") == 0


@pytest.mark.parametrize("home", ["up", "backend"])
def test_kvaware_finds_a_prefix_that_the_gateway_never_saw(pair, gateway, home):
    front = pair if home == "up" else gateway("--strategy", "kvaware")
    await_events(pair, front)

    # On a busy machine /tokenize may take too long, and then the gateway guesses for a while.
    def finds_both():
        for url in pair.engine_urls() * 2:
            text = fresh_text(BLOCKS)
            ask(url, text, max_tokens=3).raise_for_status()
            assert cached_tokens(ask(front.url, f"{text} and more")) == BLOCKS
        return True

    until(finds_both, 180)
    assert front.metric("davit_replica_faults_total", kind="malformed_events") == 0


def test_a_new_gateway_is_told_what_was_cached_before_it_started(pair, gateway):
    prompts = {url: fresh_tokens(BLOCKS + 1) for url in pair.engine_urls()}
    for url, prompt in prompts.items():
        send(url, "/v1/completions", prompt=prompt, max_tokens=1).raise_for_status()
    front = gateway("--strategy", "kvaware")
    await_events(pair, front)
    until(lambda: front.metric("davit_replica_held_tokens") == pair.metric("davit_replica_held_tokens"))
    for prompt in prompts.values():
        assert cached_tokens(send(front.url, "/v1/completions", prompt=prompt, max_tokens=1)) == BLOCKS


def test_kvaware_follows_a_prefix_that_one_replica_evicts_and_the_other_stores(pair):
    await_events(pair, pair)
    urls, prompt = pair.engine_urls(), {"prompt": fresh_tokens(BLOCKS + 1), "max_tokens": 1}
    home = answered_by(urls, lambda: send(pair.url, "/v1/completions", **prompt))
    (other,) = set(urls) - {home}
    for _ in range(CACHE_TOKENS // 512):
        send(home, "/v1/completions", prompt=fresh_tokens(513), max_tokens=1).raise_for_status()
    send(other, "/v1/completions", **prompt).raise_for_status()
    # Its events are out before a later answer is.
    ask(other, "hello").raise_for_status()

    again = send(pair.url, "/v1/completions", **prompt)
    assert cached_tokens(again) == BLOCKS
    assert pair.record_of(again.headers["x-request-id"])["reason"] == "reported_prefix"
    assert pair.metric("davit_replica_held_tokens") <= 2 * CACHE_TOKENS
    assert pair.metric("davit_replica_faults_total", kind="malformed_events") == 0
