"""kvaware, against engines whose events are written by pyzmq and msgpack as vLLM's are."""

import pytest

from support import until
from support.engines import BLOCK, Publisher, Vllm, tokens_of


class Fleet:
    def __init__(self, keep, gateway, **options):
        self.engines = [keep(Vllm()) for _ in range(3)]
        self.publishers = [keep(Publisher(**options)) for _ in self.engines]
        self.gateway = gateway

    def start(self):
        flags = [("--kv-events", each.address, "--kv-replay", each.replay_address) for each in self.publishers]
        self.front = self.gateway(self.engines, *sum(flags, ()), strategy="kvaware")
        for each in self.publishers:
            each.await_subscriber()
        return self

    def await_held(self, *prompts):
        wanted = sum(len(tokens) // BLOCK * BLOCK for tokens in prompts)
        until(lambda: self.front.metric("davit_replica_held_tokens") == wanted)

    def place_of(self, body):
        path = "/v1/chat/completions" if "messages" in body else "/v1/completions"
        answer = self.front.http.post(path, json={"model": "chat", **body}).raise_for_status()
        return [each.url for each in self.engines].index(answer.json()["engine"])

    def faults(self, kind):
        return self.front.metric("davit_replica_faults_total", kind=kind)


def chat(topic):
    return {"messages": [{"role": "user", "content": f"{topic} " * 2000}]}


@pytest.fixture
def fleet(keep, gateway):
    return lambda **options: Fleet(keep, gateway, **options)


@pytest.mark.parametrize("style", ["old", "new"])
def test_requests_follow_what_engines_hold_though_the_gateway_never_sent_it(fleet, style):
    kv = fleet(style=style).start()
    bodies = [chat("a"), {"prompt": "b " * 2000}, chat("c")]
    for publisher, body in zip(kv.publishers, bodies, strict=True):
        publisher.store(tokens_of(body))
    kv.await_held(*map(tokens_of, bodies))
    assert [kv.place_of(body) for body in bodies] == [0, 1, 2]
    assert kv.place_of({"prompt": tokens_of(bodies[2])}) == 2

    kv.publishers[0].remove(tokens_of(bodies[0]))
    kv.publishers[1].publish("AllBlocksCleared")
    kv.publishers[2].store(tokens_of(bodies[0]))
    kv.await_held(tokens_of(bodies[0]), tokens_of(bodies[2]))
    assert kv.place_of(bodies[0]) == 2


@pytest.mark.parametrize("style", ["old", "new"])
def test_what_came_before_the_gateway_and_what_was_dropped_are_replayed(fleet, style):
    kv = fleet(style=style)
    early, dropped, late = (tokens_of(chat(topic)) for topic in "abc")
    kv.publishers[1].store(early)
    kv.start().await_held(early)
    kv.publishers[1].store(dropped, lost=True)
    kv.publishers[1].store(late)
    kv.await_held(early, dropped, late)
    assert [kv.place_of(chat(topic)) for topic in "abc"] == [1, 1, 1]
    assert (kv.faults("lost_events"), kv.front.metric("davit_replica_events_complete")) == (0, 1)


@pytest.mark.parametrize(
    ("style", "salt"),
    [
        ("new", {"cache_salt": "tenant"}),
        ("new", {"extra_keys": [["tenant"]]}),
        ("old", {"lora_id": None, "medium": "GPU", "metadata": {"cache_salt": "tenant"}}),
    ],
    ids=["SGLang", "vLLM", "SGLang's lists"],
)
def test_blocks_under_a_salt_are_credited_only_to_requests_with_it(fleet, style, salt):
    kv = fleet(style=style).start()
    whole = tokens_of(chat("a"))[: 250 * BLOCK]
    half = whole[: 125 * BLOCK]
    blocks = {"block_hashes": kv.publishers[0].names(whole), "parent_block_hash": None}
    kv.publishers[0].publish("BlockStored", **blocks, token_ids=whole, block_size=BLOCK, **salt)
    kv.publishers[2].store(half)
    kv.await_held(whole, half)
    assert kv.place_of(chat("a")) == 2
    assert kv.place_of(chat("a") | {"cache_salt": "tenant"}) == 0


def test_a_gap_that_cannot_be_filled_and_a_malformed_batch_are_counted_and_trusted_no_more(fleet):
    kv = fleet(replays=False).start()
    before, after = tokens_of(chat("a")), tokens_of(chat("b"))
    publisher = kv.publishers[0]
    publisher.store(before)
    kv.await_held(before)
    publisher.publish("AllBlocksCleared", lost=True)
    publisher.store(after)
    kv.front.await_log("batches 2 to 2 of its cache events cannot be replayed")
    kv.await_held(after)
    assert (kv.faults("lost_events"), kv.front.metric("davit_replica_events_complete")) == (1, 0)
    assert kv.place_of(chat("b")) == 0

    publisher.send(b"\xc1 not MessagePack")
    publisher.events.send(b"one frame")
    until(lambda: kv.faults("malformed_events") == 2)
    kv.await_held()
    assert kv.place_of(chat("b")) == 0


def test_an_engine_that_restarts_has_lost_its_cache(fleet, keep):
    kv = fleet().start()
    old, new = tokens_of(chat("a")), tokens_of(chat("bb"))
    kv.publishers[0].store(old)
    kv.await_held(old)
    kv.publishers[0].history.clear()
    kv.publishers[0].store(new)
    kv.await_held(new)

    kv.publishers[0].__exit__()
    kv.await_held()
    ports = [address.rpartition(":")[2] for address in (kv.publishers[0].address, kv.publishers[0].replay_address)]
    keep(Publisher(ports=ports)).store(old)
    kv.await_held(old)


def test_without_tokens_or_events_it_works_as_prefixaware_and_says_so(fleet, gateway):
    kv = fleet().start()
    for engine, publisher in zip(kv.engines, kv.publishers, strict=True):
        engine.tokenizes = False
        publisher.store(tokens_of(chat("other")))
    kv.await_held(*[tokens_of(chat("other"))] * 3)
    assert len({kv.place_of(chat("a")) for _ in range(6)}) == 1
    kv.front.await_log("/tokenize failed, so kvaware routes .* as prefixaware")
    assert kv.faults("tokens") == 3

    kv.front = gateway(kv.engines, *["--kv-events", "127.0.0.1:9"] * 3, strategy="kvaware")
    assert len({kv.place_of(chat("b")) for _ in range(6)}) == 1
    kv.front.await_log("no cache events at tcp://127.0.0.1:9, so kvaware routes to it as prefixaware")
    assert kv.front.stop() == 0
