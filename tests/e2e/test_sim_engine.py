"""The simulated engine's roles and ranks. tests/vllm/test_transfer.py compares its transfer with vLLM's."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import http_client, until
from support.ports import free_port
from support.programs import metric, run
from support.real_requests import cached_tokens, data_of, fresh_tokens, hold, send
from support.transfer import (
    SimEngine,
    expired_leases,
    holds_blocks,
    nixl_config,
    prefill,
    prompt_sources,
    side_channel,
)
from support.vllm import is_healthy

WAITING = "vllm:num_requests_waiting"


@pytest.fixture
def start(keep, env):
    return lambda *flags, **variables: keep(SimEngine(*flags, env=env | side_channel() | variables))


def complete(engine, prompt, **fields):
    return send(engine.url, "/v1/completions", prompt=prompt, max_tokens=3, **fields)


def test_a_fetch_takes_the_time_of_the_tokens_that_the_decoder_lacks(start):
    producer = start(*nixl_config("kv_producer"), "--transfer-rate", 640).await_ready()
    decoder = start(*nixl_config("kv_consumer")).await_ready()
    prompt = fresh_tokens(64_000 + 320)
    complete(decoder, prompt[:64_001])
    params = prefill(producer.url, prompt=prompt)["kv_transfer_params"]
    assert complete(decoder, prompt, kv_transfer_params=params).json()["choices"][0]["text"] == "1 2 3"
    # All of the prompt would take 100 seconds.
    assert 0.5 <= metric(decoder.url, "vllm:nixl_xfer_time_seconds_sum") < 50
    assert prompt_sources(decoder.url)["fetched"] == 320


def test_a_prompt_waits_for_the_room_that_a_lease_holds_until_that_expires(start):
    producer = start(*nixl_config("kv_producer", kv_lease_duration=0.5), "--cache-tokens", 1000).await_ready()
    began = time.monotonic()
    for _ in range(2):
        prefill(producer.url, prompt=fresh_tokens(600))
    assert time.monotonic() - began >= 0.5
    until(lambda: expired_leases(producer.url) == 2 and not holds_blocks(producer.url))


@pytest.mark.parametrize("policy", ["fail", "recompute"])
def test_the_policy_decides_what_follows_when_prefill_dies_during_a_fetch(start, policy):
    producer = start(*nixl_config("kv_producer"), "--transfer-rate", 1).await_ready()
    decoder = start(*nixl_config("kv_consumer", policy)).await_ready()
    prompt = fresh_tokens(600)
    params = prefill(producer.url, prompt=prompt)["kv_transfer_params"]
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(complete, decoder, prompt, kv_transfer_params=params)
        until(lambda: metric(decoder.url, WAITING))
        producer.stop(signal.SIGKILL)
    assert metric(decoder.url, "vllm:nixl_num_failed_transfers_total") == 1
    if policy == "recompute":
        assert answer.result().is_success and prompt_sources(decoder.url)["computed"] == 600
    else:
        assert answer.result().status_code == 500
        error, done = data_of(complete(decoder, prompt, kv_transfer_params=params, stream=True))
        assert (error["error"]["code"], done) == (500, "[DONE]")


def test_a_side_channel_with_no_host_is_named_localhost(start):
    producer = start(*nixl_config("kv_producer"), VLLM_NIXL_SIDE_CHANNEL_HOST="").await_ready()
    assert prefill(producer.url, prompt="a")["kv_transfer_params"]["remote_host"] == "localhost"


@pytest.fixture
def sglang(start):
    """Starts both roles. Gives them, and what a request needs to name the first."""

    def start_both(*flags, **variables):
        port = free_port()
        common = ["--imitate", "sglang", "--disaggregation-bootstrap-port", port, *flags, "--disaggregation-mode"]
        engines = [start(*common, mode, **variables).await_ready() for mode in ("prefill", "decode")]
        return *engines, {"bootstrap_host": "127.0.0.1", "bootstrap_port": port, "bootstrap_room": 2**63 - 1}

    return start_both


def test_sglangs_engines_wait_for_each_other_in_either_order(sglang):
    producer, decoder, room = sglang()
    prompt, cached = fresh_tokens(200), []
    as_batch = [prompt], {name: [value] for name, value in room.items()}
    for first, second, (given, fields) in ((producer, decoder, (prompt, room)), (decoder, producer, as_batch)):
        with ThreadPoolExecutor() as pool:
            early = pool.submit(complete, first, given, **fields)
            until(lambda first=first: metric(first.url, WAITING))
            answers = {second: complete(second, given, **fields), first: early.result()}
        assert [answers[each].json()["choices"][0]["text"] for each in (producer, decoder)] == ["1", "1 2 3"]
        cached.append(cached_tokens(answers[decoder]))
    assert cached == [0, 192]
    assert prompt_sources(decoder.url)["computed"] == 0
    until(lambda: not holds_blocks(producer.url))


def test_neither_of_sglangs_engines_works_alone(sglang):
    *engines, room = sglang(SGLANG_DISAGGREGATION_BOOTSTRAP_TIMEOUT="0", SGLANG_DISAGGREGATION_WAITING_TIMEOUT="0")
    for engine in engines:
        assert complete(engine, "a").status_code == 400
        alone = complete(engine, "a", **room)
        assert alone.status_code == 500 and "timed out" in alone.text


@pytest.mark.parametrize("leaver", [0, 1], ids=["prefill", "decode"])
def test_one_of_sglangs_engines_fails_when_the_others_caller_leaves(sglang, leaver):
    *engines, room = sglang("--transfer-rate", 1)
    messages = [{"role": "user", "content": "word " * 500}]
    with ThreadPoolExecutor() as pool, hold(engines[leaver].url, messages=messages, **room):
        answer = pool.submit(send, engines[1 - leaver].url, messages=messages, **room)
        until(lambda: holds_blocks(engines[0].url))
    assert answer.result().status_code == 500
    until(lambda: not holds_blocks(engines[0].url))


@pytest.mark.parametrize(("imitated", "lost"), [("vllm", 0), ("sglang", 2)])
def test_ranks_serve_once_all_have_joined_and_end_together(start, imitated, lost):
    port = free_port()

    def rank(number):
        vllm = ["--master-port", port, "--pipeline-parallel-size", 3, *["--headless"] * (number > 0)]
        sglang = ["--imitate", "sglang", "--dist-init-addr", f"127.0.0.1:{port}", "--tp", 3]
        return start("--nnodes", 3, "--node-rank", number, *(vllm if imitated == "vllm" else sglang))

    worker = rank(1)
    worker.await_log("joining")
    leader = rank(0)
    leader.await_log("waiting for 2 more ranks")
    assert not is_healthy(leader.url)
    ranks = [leader, worker, rank(2)]
    assert complete(leader.await_ready(), "a").is_success
    worker.await_log("all 3 ranks have joined")
    if imitated == "sglang":
        until(lambda: is_healthy(worker.url))
        assert http_client.get(f"{worker.url}/v1/models").status_code == 404
    else:
        assert not is_healthy(worker.url)
    ranks.pop(lost).stop(signal.SIGKILL)
    assert [each.process.wait(60) for each in ranks] == [1, 1]
    assert f"lost rank {lost}" in ranks[0].log()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--kv-transfer-config", '{"kv_connector": "NixlConnector"}'], "kv_role must be"),
        (nixl_config("kv_both", kv_lease_duration="long"), "kv_lease_duration must be"),
        ([*nixl_config("kv_consumer"), "--pp", 2], "cannot have a --pipeline-parallel-size"),
        (["--disaggregation-mode", "decode"], "need --imitate sglang"),
        (["--nnodes", 2, "--tp", 3], "multiply to 3, which 2 nodes"),
        (["--nnodes", 2, "--tp", 2, "--node-rank", 1], "needs --headless"),
        (["--node-rank", 1, "--headless"], "must be below --nnodes"),
    ],
)
def test_settings_that_the_real_engine_refuses_are_refused(env, flags, cause):
    assert cause in run("sim-engine", "--port", 0, *flags, env=env, code=2)
