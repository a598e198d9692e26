"""Which requests are split, on each way into the gateway, and which pods take them."""

import pytest

from support import ROOT, until
from support.ext_proc import Exchange, open_channel
from support.manifests import endpoint, pool
from support.ports import free_port
from support.programs import Daemon, metric
from support.split_pool import LONG, PARAMS, PREFILLER, bodies, sglang, vllm


def test_each_route_is_split_or_goes_whole_to_a_decoder(split_pool):
    prefill, decode = split_pool.add("prefill"), split_pool.add("decode")
    front = split_pool.start()
    messages = [{"role": "user", "content": LONG}]
    cases = [
        ("/v1/completions", {"prompt": LONG}, "threshold"),
        ("/v1/messages", {"messages": messages, "max_tokens": 5}, "threshold"),
        ("/v1/responses", {"input": LONG}, "threshold"),
        ("/namespaces/{}/pools/pool/invocations", {"messages": messages}, "threshold"),
        ("/v1/completions", {"prompt": "short"}, "under_threshold"),
        ("/v1/completions", {"prompt": LONG, "n": 2}, "batch"),
        ("/v1/completions", {"prompt": [LONG, LONG]}, "batch"),
        ("/v1/completions", {"prompt": LONG, "prompt_logprobs": 0}, "prompt_logprobs"),
        ("/v1/embeddings", {"input": LONG}, "not_generation"),
        ("/tokenize", {"prompt": LONG}, "not_generation"),
    ]
    for path, body, _ in cases:
        assert (
            front.http.post(path.format(split_pool.home.namespace), json={"model": "chat", **body}).status_code == 200
        )
    assert split_pool.reasons(len(cases)) == [reason for *_, reason in cases]
    assert [each.get("kv_transfer_params") for each in bodies(decode)] == [PARAMS] * 4 + [None] * 6
    assert [each.get("max_tokens") for each in bodies(prefill)] == [1, 1, None, 1]
    assert (bodies(prefill)[2]["max_output_tokens"], bodies(prefill)[2]["store"]) == (1, False)

    assert front.chat(content=LONG, kv_transfer_params=PARAMS).json()["error"]["code"] == "kv_transfer_refused"
    assert front.chat(content=LONG, headers={PREFILLER: "127.0.0.1:1"}).status_code == 400
    assert (len(prefill.calls), len(decode.calls)) == (4, len(cases))


def test_an_endpoint_that_only_lends_its_pods_a_role_still_serves(machine):
    machine.serve(endpoint(labels={"llm-d.ai/role": "prefill"}))
    assert machine.chat(max_tokens=1).status_code == 200


def test_the_picker_names_the_prefill_replica_and_no_caller_can(split_pool, keep):
    split_pool.add("prefill")
    decode = split_pool.add("decode")
    front = split_pool.start("--picker-listen", "127.0.0.1:0", trust_kv_transfer="true")
    channel = keep(open_channel(front))
    prefiller, decoder = (f"{split_pool.hosts[name]}:{split_pool.port}" for name in ("prefill", "decode"))
    callers = {PREFILLER: "127.0.0.1:1"}

    split = keep(Exchange(channel)).submit(LONG, headers=callers)
    assert (split.outcome(), split.headers[PREFILLER], split.returned) == ([decoder], prefiller, split.body)
    split_pool.await_role("requests_in_flight", prefill=1, decode=1)
    split.answer(b"data: [DONE]\n\n")
    split_pool.await_role("requests_in_flight", prefill=0, decode=0)

    whole = keep(Exchange(channel)).submit("short", headers=callers)
    mutation = whole.receive().request_headers.response.header_mutation
    assert PREFILLER in mutation.remove_headers
    assert PREFILLER not in [each.header.key for each in mutation.set_headers]

    assert front.chat(content=LONG, headers=callers).status_code == 200
    assert PREFILLER not in decode.calls[0].headers
    assert split_pool.logged(1)[0]["prefill_replica"] == "prefill"


def test_only_the_leaders_of_a_leader_worker_set_take_requests(split_pool):
    index = "leaderworkerset.sigs.k8s.io/worker-index"
    leader, worker = (split_pool.add(f"decode-{number}", labels={index: str(number)}) for number in (0, 1))
    front = split_pool.start(routing_strategy="roundrobin")
    assert [front.chat(content=LONG).status_code for _ in range(3)] == [200] * 3
    assert (len(leader.calls), worker.calls, front.metric("davit_replicas")) == (3, [], 1)
    # Decoders alone are no roles.
    assert "split" not in split_pool.logged(1)[0]
    assert front.metric("davit_role_replicas") == 0


@pytest.mark.parametrize("engine", [vllm, sglang])
def test_simulated_engines_hand_over_their_cache(split_pool, keep, engine):
    for role in ("prefill", "decode"):
        port = free_port()
        arguments = vllm(role) if engine is vllm else ["--imitate", "sglang", *sglang(role, port)]
        host = split_pool.add_pod(role, arguments)
        channel = {"VLLM_NIXL_SIDE_CHANNEL_HOST": host, "VLLM_NIXL_SIDE_CHANNEL_PORT": str(port)}
        address = ["--host", host, "--port", split_pool.port, "--model", "chat"]
        keep(Daemon("sim-engine", *address, *arguments, env=split_pool.home.env | channel)).await_log("serving on")
        split_pool.set_ready(role)
    front = split_pool.start()
    first, second = (front.chat(content=LONG, max_tokens=3).json()["usage"] for _ in range(2))
    assert (first["completion_tokens"], first["prompt_tokens_details"]["cached_tokens"]) == (3, 0)
    assert second["prompt_tokens_details"]["cached_tokens"] > 0.8 * second["prompt_tokens"]
    assert front.chat(content=LONG, max_tokens=3, stream=True).text.endswith("[DONE]\n\n")
    assert [line["split"] for line in split_pool.logged(3)] == [True] * 3
    assert metric(f"http://{split_pool.hosts['decode']}:{split_pool.port}", "vllm:nixl_xfer_time_seconds_count") == 3


def test_the_example_is_split_on_one_machine(up):
    machine = up("-f", ROOT / "examples/pool-roles.yaml")
    until(lambda: machine.metric("davit_role_replicas") == 2)
    for content in ("short", LONG):
        assert machine.chat("sim", content, max_tokens=2).json()["usage"]["completion_tokens"] == 2
    until(lambda: [machine.metric("davit_split_decisions_total", split=each) for each in ("true", "false")] == [1, 1])


def test_sagemakers_routes_are_split_on_an_endpoint(machine):
    roles = {"prefillSpec": {}, "decodingSpec": {}, "routingThreshold": 0}
    machine.serve(endpoint(endpointName="chat", pdSpec=roles))
    until(lambda: machine.metric("davit_role_replicas") == 2)
    body = {"messages": [{"role": "user", "content": LONG}], "max_tokens": 2}
    assert machine.http.post("/endpoints/chat/invocations", json=body).json()["usage"]["completion_tokens"] == 2
    streamed = machine.http.post("/endpoints/chat/invocations-response-stream", json=body | {"stream": True})
    assert b"[DONE]" in streamed.content
    refused = machine.http.post("/endpoints/chat/invocations", json={"messages": "none"})
    assert (refused.status_code, refused.json()["OriginalStatusCode"]) == (424, 400)
    until(lambda: machine.metric("davit_split_decisions_total", split="true") == 3)


def test_without_a_threshold_a_short_prompt_stays_on_an_idle_decoder(split_pool):
    prefill, _ = split_pool.add("prefill"), split_pool.add("decode")
    assert split_pool.start(threshold=None).chat().status_code == 200
    (line,) = split_pool.logged(1)
    assert (line["split"], line["split_reason"], prefill.calls) == (False, "no_gain", [])
    assert "davit.dev/routing-threshold" in split_pool.home.apply(
        pool(annotations={"davit.dev/routing-threshold": "x"}), code=1
    )
