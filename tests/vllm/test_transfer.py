"""A real transfer of KV cache, through NIXL, between the two roles of a pdSpec.

The tests that take `roles` call the engines directly, and hold the simulator to the same. The rest call the gateway.
"""

import contextlib
import os
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import until
from support.load import read_until
from support.processes import family_of
from support.programs import metric
from support.real_requests import WEATHER, cached_tokens, data_of, fresh_text, fresh_tokens, hold, send
from support.transfer import (
    FOR_A_DECODER,
    SimEngine,
    await_sources,
    expired_leases,
    holds_blocks,
    nixl_config,
    prefill,
    prompt_sources,
    side_channel,
)
from support.vllm import (
    BLOCK_TOKENS,
    CACHE_TOKENS,
    CONTEXT_TOKENS,
    START_TIMEOUT,
    VllmMachine,
    vllm_endpoint,
    vllm_environment,
)

# Two of vLLM's blocks, four of the simulator's, and a little more.
PROMPT_TOKENS = 2 * BLOCK_TOKENS + 20
LEASE_SECONDS = 30


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """NIXL keeps a core busy for each engine even at rest, so these do not outlive the module."""
    with VllmMachine(env=vllm_environment(tmp_path_factory.mktemp("roles"))) as machine:
        # vLLM's metrics change only between steps, so a prompt must take several to be seen under way.
        small_steps = {"args": ["--max-num-batched-tokens", str(BLOCK_TOKENS)]}
        machine.apply(vllm_endpoint(pdSpec={"prefillSpec": small_steps, "decodingSpec": {}, "routingThreshold": 100}))
        machine.until(lambda: machine.metric("davit_role_replicas") == 2, START_TIMEOUT)
        yield machine


def urls_of(machine):
    return [url for role in ("prefill", "decode") for url in machine.engine_urls(role=role)]


@pytest.fixture(params=["vllm", "simulator"])
def roles(request, keep, env):
    """The URLs of a prefill engine that holds nothing, and of a decoder."""
    if request.param == "vllm":
        urls = urls_of(request.getfixturevalue("machine"))
    else:
        limits = ["--max-model-len", CONTEXT_TOKENS, "--cache-tokens", CACHE_TOKENS, "--prefill-rate", 1000]
        configs = [nixl_config(role, "recompute") for role in ("kv_producer", "kv_consumer")]
        urls = [keep(SimEngine(*limits, *config, env=env | side_channel())).await_ready().url for config in configs]
    until(lambda: not holds_blocks(urls[0]))
    return urls


def decode(url, params, path="/v1/completions", **fields):
    return send(url, path, **{"max_tokens": 2, "kv_transfer_params": params, **fields})


def await_freed(producer, expired_before):
    until(lambda: not holds_blocks(producer))
    assert expired_leases(producer) == expired_before


def test_prefill_holds_its_blocks_and_says_where_until_a_decoder_fetches_them(roles):
    producer, decoder = roles
    prompt, before, expired = fresh_tokens(PROMPT_TOKENS), prompt_sources(decoder), expired_leases(producer)
    transfers = metric(decoder, "vllm:nixl_xfer_time_seconds_count")
    params = prefill(producer, prompt=prompt)["kv_transfer_params"]
    place = {"remote_block_ids": list, "remote_engine_id": str, "remote_request_id": str}
    place |= {"remote_host": str, "remote_port": int}
    assert {name: type(params[name]) for name in place} == place
    assert {name: value for name, value in params.items() if name not in place} == {
        "do_remote_prefill": True,
        "do_remote_decode": False,
        "tp_size": 1,
        "dcp_size": 1,
        "pp_size": 1,
        "remote_num_tokens": PROMPT_TOKENS,
        "remote_blocks_expiry_time": None,
        "remote_prefill_cached_tokens": 0,
        "transfer_mode": "pull",
    }
    until(lambda: holds_blocks(producer))
    assert metric(producer, "vllm:num_requests_running") == 0

    answer = decode(decoder, params, prompt=prompt)
    assert (answer.json()["usage"]["prompt_tokens"], cached_tokens(answer)) == (PROMPT_TOKENS, 0)
    await_sources(decoder, before, fetched=PROMPT_TOKENS)
    until(lambda: metric(decoder, "vllm:nixl_xfer_time_seconds_count") == transfers + 1)
    await_freed(producer, expired)


def test_a_decoder_fetches_only_what_it_lacks_and_its_usage_has_prefills_cached_tokens(roles):
    producer, decoder = roles
    prompt = fresh_tokens(PROMPT_TOKENS)
    send(producer, "/v1/completions", prompt=prompt, max_tokens=1)
    send(decoder, "/v1/completions", prompt=prompt[: BLOCK_TOKENS + 1], max_tokens=1)
    counters = ["prefix_cache_queries_total", "prefix_cache_hits_total", "external_prefix_cache_hits_total"]
    before, counts = prompt_sources(decoder), [metric(decoder, f"vllm:{name}") for name in counters]
    params = prefill(producer, prompt=prompt)["kv_transfer_params"]
    assert cached_tokens(decode(decoder, params, prompt=prompt)) == 2 * BLOCK_TOKENS
    await_sources(decoder, before, cached=BLOCK_TOKENS, fetched=PROMPT_TOKENS - BLOCK_TOKENS)
    rises = [metric(decoder, f"vllm:{name}") - count for name, count in zip(counters, counts, strict=True)]
    assert rises == [PROMPT_TOKENS, BLOCK_TOKENS, PROMPT_TOKENS - BLOCK_TOKENS]


@pytest.mark.parametrize(
    ("path", "field"), [("/v1/chat/completions", "messages"), ("/v1/responses", "input"), ("/invocations", "messages")]
)
def test_each_route_carries_the_transfer(roles, path, field):
    producer, decoder = roles
    request, before = {field: [{"role": "user", "content": fresh_text(20)}]}, prompt_sources(decoder)
    params = prefill(producer, path, **request)["kv_transfer_params"]
    limit = {"max_output_tokens": 2} if field == "input" else {}
    assert data_of(decode(decoder, params, path, stream=True, **request, **limit))
    await_sources(decoder, before, fetched=params["remote_num_tokens"])


@pytest.mark.parametrize(
    ("fault", "statuses"),
    [
        ({"max_tokens": CONTEXT_TOKENS + 1}, {400}),
        # What a gateway sends for a prefill that no decoder is to use. Either fault may be found first.
        ({"model": "davit-abandoned-prefill", "stream": True, "use_beam_search": True}, {400, 404}),
    ],
)
def test_a_decoder_that_refuses_the_request_frees_the_blocks(roles, fault, statuses):
    producer, decoder = roles
    expired, params = expired_leases(producer), prefill(producer, prompt=fresh_text(20))["kv_transfer_params"]
    until(lambda: holds_blocks(producer))
    assert decode(decoder, params, prompt="a", **fault).status_code in statuses
    await_freed(producer, expired)


def test_a_caller_who_leaves_either_engine_frees_the_blocks(roles):
    producer, decoder = roles
    expired = expired_leases(producer)
    with hold(producer, messages=[{"role": "user", "content": fresh_text(300)}], kv_transfer_params=FOR_A_DECODER):
        until(lambda: holds_blocks(producer), 120)
    await_freed(producer, expired)

    messages = [{"role": "user", "content": fresh_text(20)}]
    params = prefill(producer, "/v1/chat/completions", messages=messages)["kv_transfer_params"]
    with hold(decoder, messages=messages, kv_transfer_params=params, stream=True) as caller:
        read_until(caller, b"\r\n")
    await_freed(producer, expired)


def test_a_lease_expires_and_a_decoder_that_comes_later_is_given_no_error(roles):
    producer, decoder = roles
    prompt, expired, began = fresh_tokens(20), expired_leases(producer), time.monotonic()
    late = metric(producer, "vllm:nixl_num_notifications_after_expiry_total")
    params = prefill(producer, prompt=prompt)["kv_transfer_params"]
    until(lambda: expired_leases(producer) == expired + 1 and not holds_blocks(producer), 120)
    assert time.monotonic() - began >= LEASE_SECONDS

    before = prompt_sources(decoder)
    assert decode(decoder, params, prompt=prompt).is_success
    await_sources(decoder, before, fetched=20)
    # vLLM reads its notifications only when it takes a step.
    send(producer, "/v1/completions", prompt="a", max_tokens=2)
    until(lambda: metric(producer, "vllm:nixl_num_notifications_after_expiry_total") == late + 1)


def test_a_decoder_that_cannot_fetch_computes_the_prompt(roles):
    producer, decoder = roles
    prompt, failures = fresh_tokens(20), metric(decoder, "vllm:nixl_num_failed_transfers_total")
    params = prefill(producer, prompt=prompt)["kv_transfer_params"]
    # As after a restart, when another engine has the address.
    assert decode(decoder, params | {"remote_engine_id": "gone"}, prompt=prompt).is_success
    until(lambda: metric(decoder, "vllm:nixl_num_failed_transfers_total") == failures + 1)
    decode(decoder, params, prompt=prompt)


def riddle(sentences=14):
    """A chat whose answer, "walrus", takes the KV cache of its first words. The salt keeps it out of every cache."""
    content = "Anna has a pet walrus. " + "The river runs past the old mill. " * sentences + "What pet does Anna have?"
    messages = [{"role": "user", "content": content}]
    return {"messages": messages, "max_tokens": 16, "temperature": 0, "cache_salt": str(uuid.uuid4())}


def ask(machine, request, stream=False):
    """The text and usage of the gateway's answer, and the access log's record of it."""
    request_id = str(uuid.uuid4())
    streamed = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    answer = send(machine.url, headers={"X-Request-Id": request_id}, **request, **streamed).raise_for_status()
    assert "remote_host" not in answer.text
    if stream:
        *chunks, last, _done = data_of(answer)
        text = "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
    else:
        last = answer.json()
        text = last["choices"][0]["message"]["content"]
    return text, last["usage"], machine.record_of(request_id)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_split_answer_is_the_unsplit_one_though_the_decoder_computed_none_of_the_prompt(machine, stream):
    producer, decoder = urls_of(machine)
    request, before, expired = riddle(), prompt_sources(decoder), expired_leases(producer)
    text, usage, record = ask(machine, request, stream)
    assert (record["split"], record["split_reason"]) == (True, "threshold")
    await_sources(decoder, before, fetched=usage["prompt_tokens"])
    await_freed(producer, expired)

    unsplit = send(decoder, **riddle()).json()
    assert text == unsplit["choices"][0]["message"]["content"] and "walrus" in text
    for count in ("prompt_tokens", "completion_tokens", "total_tokens"):
        assert usage[count] == unsplit["usage"][count]
    assert usage["prompt_tokens_details"]["cached_tokens"] == 0

    again, usage, _ = ask(machine, request, stream)
    assert (again, usage["prompt_tokens_details"]["cached_tokens"]) == (text, BLOCK_TOKENS)


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/chat/completions", {"tools": [{"type": "function", "function": WEATHER}], "tool_choice": "required"}),
        ("/v1/chat/completions", {"min_tokens": 2, "max_completion_tokens": 8}),
        ("/v1/responses", {"tools": [{"type": "function", **WEATHER}], "tool_choice": "required"}),
        ("/v1/messages", {}),
    ],
    ids=["tool", "limits", "response", "message"],
)
def test_cutting_prefills_answer_to_one_token_spoils_no_kind_of_request(machine, path, fields):
    _, decoder = urls_of(machine)
    messages, before = [{"role": "user", "content": fresh_text(80)}], prompt_sources(decoder)
    names = ("input", "max_output_tokens") if path == "/v1/responses" else ("messages", "max_tokens")
    answer = send(machine.url, path, **dict(zip(names, (messages, 8), strict=True)), **fields)
    assert answer.is_success, answer.text
    usage = answer.json()["usage"]
    written = usage.get("input_tokens", 0) + (usage.get("cache_creation_input_tokens") or 0)
    await_sources(decoder, before, fetched=usage.get("prompt_tokens", written))


def test_a_prompt_under_the_threshold_is_computed_by_the_decoder(machine):
    _, decoder = urls_of(machine)
    before = prompt_sources(decoder)
    _, usage, record = ask(machine, riddle(0))
    assert (record["split"], record["split_reason"]) == (False, "under_threshold")
    await_sources(decoder, before, computed=usage["prompt_tokens"])


def test_a_caller_who_leaves_the_gateway_during_either_leg_frees_both_engines(machine):
    producer, decoder = urls_of(machine)
    expired = expired_leases(producer)
    with hold(machine.url, **riddle(120), stream=True):
        until(lambda: holds_blocks(producer), 300)
    until(lambda: not holds_blocks(producer), 300)
    with hold(machine.url, **riddle() | {"max_tokens": 3000}, stream=True) as caller:
        read_until(caller, b"data: ")
        until(lambda: holds_blocks(decoder))
    until(lambda: not holds_blocks(decoder))
    await_freed(producer, expired)


def test_a_killed_prefill_replica_costs_no_request(machine):
    """It comes last, since the replica's successor takes a minute to start."""
    producer, decoder = urls_of(machine)
    (address,) = machine.ready_addresses(role="prefill")
    victims = family_of(machine.engine_pid(address))
    stranded = riddle()
    params = prefill(producer, "/v1/chat/completions", **stranded)["kv_transfer_params"]
    for pid in victims:
        os.kill(pid, signal.SIGSTOP)
    with ThreadPoolExecutor() as threads:
        caught = [threads.submit(ask, machine, riddle(), stream) for stream in (False, True)]
        try:
            until(lambda: machine.metric("davit_role_requests_in_flight", role="prefill"))
        finally:
            for pid in victims:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
    answers = [*(each.result() for each in caught), ask(machine, riddle())]
    assert {(record["split"], record.get("error")) for *_, record in answers} == {(False, None)}
    assert "prefill_failed" in {record["split_reason"] for *_, record in answers}
    assert all("walrus" in text for text, *_ in answers)

    # A prefill that had finished is lost too, and Davit's settings have the decoder compute it.
    before = prompt_sources(decoder)
    answer = send(decoder, **stranded, kv_transfer_params=params).raise_for_status().json()
    assert "walrus" in answer["choices"][0]["message"]["content"]
    await_sources(decoder, before, computed=answer["usage"]["prompt_tokens"])
