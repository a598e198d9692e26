"""The exchange between a prefill replica and a decoder, over a pool whose pods the tests play."""

import json
import socket
import threading

import pytest

from support import ROOT, until
from support.engines import load_page
from support.ext_proc import Exchange, open_channel
from support.manifests import core, endpoint, pool
from support.ports import free_port
from support.programs import Daemon, Gateway, metric, run, usage_rows
from support.servers import Server, using

PARAMS = {"do_remote_prefill": True, "remote_block_ids": [[4, 5]], "remote_host": "127.0.2.1", "tp_size": 8}
LONG = "word " * 400
PREFILLER = "x-prefiller-host-port"


def usage(cached, output):
    return {"prompt_tokens": 500, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}}


def prefills(call):
    call.answer({"choices": [{"text": "discarded"}], "usage": usage(128, 1), "kv_transfer_params": PARAMS})


def decodes(call):
    """As an older vLLM, which reports all that it has fetched as cached."""
    body = json.loads(call.body)
    if body["model"] not in ("chat", "sql"):
        return call.answer(status=404)
    fetched = {"usage": usage(499 if body.get("kv_transfer_params") else 0, 2)}
    if not body.get("stream"):
        return call.answer({"choices": [], **fetched, "kv_transfer_params": body.get("kv_transfer_params")})
    call.begin_stream()
    call.token("one")
    call.token("two")
    call.chunk(b"data: %s\n\n" % json.dumps({"choices": [], **fetched}).encode())
    return call.end_stream()


def hangs(call):
    call.await_hang_up()


def fails(call):
    call.answer(status=500)


def bodies(*engines):
    return [json.loads(call.body) for engine in engines for call in engine.calls]


def vllm(role, lease=30):
    config = {
        "kv_connector": "NixlConnector",
        "kv_role": "kv_producer" if role == "prefill" else "kv_consumer",
        "kv_connector_extra_config": {"kv_lease_duration": lease},
    }
    return ["--kv-transfer-config", json.dumps(config)]


def sglang(role, port=9000):
    return ["--disaggregation-mode", role, "--disaggregation-bootstrap-port", str(port)]


class Fleet:
    """A pool, its pods and a gateway."""

    def __init__(self, home, keep, log_path):
        self.home, self.keep, self.log_path = home, keep, log_path
        self.port = free_port()
        self.scope = ["-n", home.namespace, "--watch-namespace", home.namespace]
        self.hosts = {}
        self.front = None

    def add_pod(self, name, arguments, labels=None):
        host = self.hosts[name] = f"127.0.2.{len(self.hosts) + 1}"
        labels = {"app": "chat", "llm-d.ai/role": name.split("-")[0], **(labels or {})}
        container = {
            "name": "engine",
            "image": "none",
            "args": arguments,
            "resources": {"limits": {"nvidia.com/gpu": 1}},
        }
        pod = core("Pod", name, metadata={"labels": labels}, spec={"nodeName": "node", "containers": [container]})
        self.home.api.post(self.home.path("pods"), json=pod).raise_for_status()
        return host

    def set_ready(self, name, ready=True):
        conditions = [{"type": "Ready", "status": str(ready)}]
        self.home.set_status({"metadata": {"name": name}}, podIP=self.hosts[name], conditions=conditions)

    def add(self, name, behaviour=None, engine=vllm, labels=None, ready=True, model="chat", **settings):
        """A pod whose name begins with its role, and the scripted server that answers for it."""
        role = name.split("-")[0]
        host = self.add_pod(name, engine(role, **settings), labels)
        listing = [{"id": model, "owned_by": engine.__name__}, {"id": "sql", "parent": model}]
        server = self.keep(Server(behaviour or (prefills if role == "prefill" else decodes), host, self.port, listing))
        self.set_ready(name, ready)
        return server

    def start(self, *flags, threshold=100, **annotations):
        named = {f"davit.dev/{name.replace('_', '-')}": value for name, value in annotations.items()}
        named["davit.dev/routing-threshold"] = None if threshold is None else str(threshold)
        self.home.apply(pool(ports=[self.port], annotations=named))
        self.front = self.keep(
            Gateway("gateway", *self.scope, "--access-log", self.log_path, *flags, env=self.home.env)
        )
        self.front.until(lambda: self.front.http.get("/v1/models/chat").is_success)
        return self.front

    def await_role(self, name, **counts):
        until(lambda: all(self.front.metric(f"davit_role_{name}", role=role) == n for role, n in counts.items()))

    def logged(self, count):
        """The access log's lines for posts, once there are that many."""

        def read():
            lines = [json.loads(line) for line in self.log_path.read_text().split("\n")[:-1]]
            posts = [line for line in lines if line["method"] == "POST"]
            return len(posts) >= count and posts

        return until(read)

    def reasons(self, count):
        return [line["split_reason"] for line in self.logged(count)]

    def open_request(self, content=LONG):
        """A socket on which a chat has been sent."""
        body = json.dumps({"model": "chat", "messages": [{"role": "user", "content": content}]})
        caller = self.keep(socket.create_connection(("127.0.0.1", self.front.port)))
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        caller.sendall((head + body).encode())
        return caller

    def fill(self, decoder):
        """Has it work on one request and report a queue, so that the gateway holds others back."""
        decoder.behaviour = lambda call: (hangs if b"endless" in call.body else decodes)(call)
        decoder.metrics = load_page(running=1, waiting=8)
        self.open_request("endless")
        until(lambda: decoder.calls and self.front.metric("davit_replica_metrics_known", replica="decode"))
        seen = decoder.scrapes
        until(lambda: decoder.scrapes > seen + 2)
        decoder.calls.clear()


@pytest.fixture
def fleet(tenant, keep, tmp_path):
    return Fleet(tenant, keep, tmp_path / "access.log")


def test_vllm_reads_the_prompt_first_and_the_caller_sees_one_ordinary_answer(fleet):
    prefill, decode = fleet.add("prefill"), fleet.add("decode")
    front = fleet.start()
    key = run("keys", "create", "-n", fleet.home.namespace, "--team", "a", env=fleet.home.env).strip()
    front.http.headers["Authorization"] = f"Bearer {key}"
    until(lambda: front.http.get("/v1/models", headers={"Authorization": "Bearer no"}).status_code == 401)
    assert [each["id"] for each in front.http.get("/v1/models").json()["data"]] == ["chat", "sql"]

    whole = front.chat("sql", LONG, max_completion_tokens=9, min_tokens=3)
    assert whole.json() == {"choices": [], "usage": usage(128, 2), "kv_transfer_params": None}
    (read,), (decoded,) = bodies(prefill), bodies(decode)
    assert (read["max_tokens"], read["max_completion_tokens"], read["min_tokens"]) == (1, 1, 1)
    assert read["kv_transfer_params"]["do_remote_decode"] is True
    assert (decoded["kv_transfer_params"], decoded["max_completion_tokens"]) == (PARAMS, 9)
    assert (read["model"], read["cache_salt"]) == ("sql", decoded["cache_salt"])
    assert prefill.calls[0].headers["X-Request-Id"] == decode.calls[0].headers["X-Request-Id"]

    streamed = front.chat(content=LONG, stream=True, stream_options={"include_usage": True})
    assert json.loads(streamed.text.split("data: ")[-2])["usage"] == usage(128, 2)
    assert (bodies(prefill)[1]["stream"], bodies(prefill)[1]["stream_options"]) == (False, None)
    assert "usage" not in front.chat(content=LONG, stream=True).text

    for line in fleet.logged(3):
        assert (line["split"], line["split_reason"], line["prefill_replica"]) == (True, "threshold", "prefill")
        assert (line["replica"], line["cached_tokens"], line["output_tokens"]) == ("decode", 128, 2)
        assert 0 < line["prefill_ms"] < line["first_byte_ms"]
    assert front.metric("davit_split_decisions_total", split="true", reason="threshold") == 3
    assert front.metric("davit_cached_tokens_total") == 3 * 128
    fleet.await_role("replicas", prefill=1, decode=1)
    counts = front.http.get(f"{front.admin_url}/traffic").json()["endpoints"][f"{fleet.home.namespace}/pool"]
    assert [counts[name] for name in ("replicas", "prefillReplicas", "prefillRequests")] == [1, 1, 3]


def test_each_route_is_split_or_goes_whole_to_a_decoder(fleet):
    prefill, decode = fleet.add("prefill"), fleet.add("decode")
    front = fleet.start()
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
        assert front.http.post(path.format(fleet.home.namespace), json={"model": "chat", **body}).status_code == 200
    assert fleet.reasons(len(cases)) == [reason for *_, reason in cases]
    assert [each.get("kv_transfer_params") for each in bodies(decode)] == [PARAMS] * 4 + [None] * 6
    assert [each.get("max_tokens") for each in bodies(prefill)] == [1, 1, None, 1]
    assert (bodies(prefill)[2]["max_output_tokens"], bodies(prefill)[2]["store"]) == (1, False)

    assert front.chat(content=LONG, kv_transfer_params=PARAMS).json()["error"]["code"] == "kv_transfer_refused"
    assert front.chat(content=LONG, headers={PREFILLER: "127.0.0.1:1"}).status_code == 400
    assert (len(prefill.calls), len(decode.calls)) == (4, len(cases))


def test_a_refusal_by_prefill_is_the_callers_and_a_failure_is_not(fleet):
    refusal = {"error": {"message": "the prompt is too long", "code": 400}}
    first = fleet.add("prefill-a", lambda call: call.answer(refusal, 400))
    decode = fleet.add("decode")
    front = fleet.start(routing_strategy="roundrobin")
    answer = front.chat(content=LONG)
    assert (answer.status_code, answer.json(), decode.calls) == (400, refusal, [])

    for behaviour in (using(500, 1), fails):
        first.behaviour = behaviour
        assert front.chat(content=LONG).json()["usage"] == usage(0, 2)
    fleet.add("prefill-b")
    fleet.await_role("replicas", prefill=2)
    first.behaviour = lambda call: call.hang_up()
    for _ in range(2):
        assert front.chat(content=LONG).json()["usage"] == usage(128, 2)
    assert sorted(line["prefill_attempts"] for line in fleet.logged(5)[3:]) == [1, 2]

    for name in ("prefill-a", "prefill-b"):
        fleet.set_ready(name, False)
    fleet.await_role("replicas", prefill=0)
    assert front.chat(content=LONG).status_code == 200
    assert fleet.reasons(6)[1:] == ["no_transfer", "prefill_failed", "threshold", "threshold", "no_prefill"]


def test_a_stalled_prefill_is_left_while_heartbeats_keep_the_caller(fleet):
    prefill = fleet.add("prefill", hangs)
    prefill.metrics = load_page()
    fleet.add("decode")
    front = fleet.start("--heartbeat-interval", "50ms", threshold=0)
    until(lambda: prefill.scrapes > 1)
    answer = front.chat(stream=True, headers={"X-Forwarded-For": "127.0.0.1"})
    assert answer.text.startswith(":\n\n:\n\n") and answer.text.endswith("[DONE]\n\n")
    assert fleet.reasons(1) == ["prefill_failed"]
    until(lambda: prefill.hang_ups)


def test_blocks_go_to_another_decoder_only_if_the_first_was_never_told_of_them(fleet):
    prefill = fleet.add("prefill")
    decode = fleet.add("decode-a", lambda call: (fails if b"remote_host" in call.body else decodes)(call))
    front = fleet.start(routing_strategy="roundrobin")
    assert front.chat(content=LONG).json()["usage"] == usage(0, 2)
    assert [each.get("kv_transfer_params") for each in bodies(decode)] == [PARAMS, None]

    decode.behaviour = decodes
    gone = fleet.add("decode-b")
    fleet.await_role("replicas", decode=2)
    gone.__exit__()
    for _ in range(2):
        assert front.chat(content=LONG).json()["usage"] == usage(128, 2)
    assert fleet.reasons(3) == ["decode_failed", "threshold", "threshold"]
    assert (len(prefill.calls), max(line["attempts"] for line in fleet.logged(3)[1:])) == (3, 2)


def test_a_caller_that_leaves_frees_prefill_at_each_stage(fleet):
    prefill, decode = fleet.add("prefill", hangs), fleet.add("decode")
    fleet.start()
    caller = fleet.open_request()
    prefill.await_calls(1)
    fleet.await_role("requests_in_flight", prefill=1, decode=0)
    caller.close()
    until(lambda: prefill.hang_ups)

    prefill.behaviour = prefills
    fleet.fill(decode)
    caller = fleet.open_request()
    fleet.await_role("requests_waiting", decode=1)
    caller.close()
    decode.await_calls(1)
    (release,) = bodies(decode)
    assert (release["kv_transfer_params"], release["stream"], release["use_beam_search"]) == (PARAMS, True, True)
    first, second = fleet.logged(2)
    assert (first["status"], first["tokens_estimated"]) == (499, True)
    assert (second["status"], second["prompt_tokens"], second["cached_tokens"]) == (499, 500, 128)
    fleet.await_role("requests_in_flight", prefill=0, decode=1)


def test_a_finished_prefill_does_not_wait_past_its_lease(fleet):
    fleet.add("prefill", lease=2)
    decode = fleet.add("decode")
    front = fleet.start("--queue-timeout", "5m")
    fleet.fill(decode)
    assert front.chat(content=LONG).status_code == 200
    (line,) = fleet.logged(1)
    assert 500 < line["queue_ms"] < 30_000
    # On a slow machine the lease may have run out by the time that the gateway woke.
    assert bodies(decode)[0].get("kv_transfer_params") == (PARAMS if line["split"] else None)


def test_a_request_goes_on_alone_when_its_decoders_revision_leaves(fleet, threads):
    may_answer = threading.Event()
    old, new = ({"disaggregatedset.x-k8s.io/revision": name} for name in ("old", "new"))
    prefill = fleet.add("prefill", lambda call: may_answer.wait(120) and prefills(call), labels=old)
    fleet.add("decode-old", labels=old)
    successor = fleet.add("decode-new", labels=new, ready=False)
    front = fleet.start()
    answer = threads.submit(front.chat, content=LONG)
    prefill.await_calls(1)
    fleet.set_ready("decode-old", False)
    fleet.await_role("replicas", decode=0)
    fleet.set_ready("decode-new")
    fleet.await_role("replicas", decode=1)
    may_answer.set()
    assert answer.result().status_code == front.chat(content=LONG).status_code == 200
    assert fleet.reasons(2) == ["decoder_left", "no_prefill"]
    line = fleet.logged(2)[0]
    assert (line["split"], line["prefill_replica"], line["replica"]) == (False, "prefill", "decode-new")
    assert [each.get("kv_transfer_params") for each in bodies(successor)] == [None, None]


def test_a_revision_with_both_roles_takes_the_prompts_that_must_be_split(fleet):
    old, new = ({"davit.dev/revision": name} for name in ("old", "new"))
    for name, labels in (("prefill", old), ("decode-old", old), ("decode-new", new)):
        fleet.add(name, labels=labels)
    front = fleet.start(routing_strategy="roundrobin")
    assert [front.chat(content=LONG).status_code for _ in range(3)] == [200] * 3
    assert {(line["split"], line["replica"]) for line in fleet.logged(3)} == {(True, "decode-old")}


def test_an_endpoint_that_only_lends_its_pods_a_role_still_serves(machine):
    machine.serve(endpoint(labels={"llm-d.ai/role": "prefill"}))
    assert machine.chat(max_tokens=1).status_code == 200


def test_both_halves_gpu_time_is_charged(fleet):
    fleet.add("prefill", lambda call: threading.Event().wait(0.5) or prefills(call))
    fleet.add("decode")
    front = fleet.start()
    assert front.chat(content=LONG).status_code == 200
    (line,) = fleet.logged(1)
    assert front.stop() == 0
    rows = usage_rows(fleet.home.env, "-n", fleet.home.namespace, "--by", "model,team")
    (row,) = [each for each in rows if each["requests"]]
    assert 0.5 <= row["gpu_seconds"] <= line["total_ms"] / 1000


def test_sglang_gets_one_room_on_both_sides_at_once(fleet):
    meeting = threading.Barrier(2, timeout=60)

    def meets(behaviour):
        return lambda call: (meeting.wait(), behaviour(call))

    prefill = fleet.add("prefill", meets(prefills), sglang)
    decode = fleet.add("decode", meets(decodes), sglang)
    front = fleet.start()
    assert front.chat(max_tokens=7, stream=True).text.endswith("[DONE]\n\n")
    assert front.http.post("/v1/completions", json={"model": "sql", "prompt": ["a", "b"]}).status_code == 200
    rooms = [
        [(each["bootstrap_host"], each["bootstrap_port"], each["bootstrap_room"]) for each in bodies(engine)]
        for engine in (prefill, decode)
    ]
    assert rooms[0] == rooms[1] and len(set(rooms[0])) == 2
    assert rooms[0][0][:2] == (fleet.hosts["prefill"], 9000) and 0 <= rooms[0][0][2] < 2**63
    assert (bodies(prefill)[0]["stream"], bodies(prefill)[0]["max_tokens"]) == (False, 7)
    assert front.chat(n=2).json()["error"]["code"] == "cannot_split"
    assert fleet.reasons(2)[:2] == ["required"] * 2

    prefill.behaviour = decode.behaviour = hangs
    caller = fleet.open_request()
    prefill.await_calls(3)
    decode.await_calls(3)
    peer = fleet.keep(Gateway("gateway", *fleet.scope, env=fleet.home.env))
    until(lambda: peer.metric("davit_peer_requests_in_flight") == 2)
    caller.close()
    until(lambda: prefill.hang_ups and decode.hang_ups)
    fleet.await_role("requests_in_flight", prefill=0, decode=0)


def test_sglang_ends_the_other_half_when_one_fails_and_tries_a_new_room(fleet):
    def fails_once_decoding(call):
        until(lambda: decode.calls)
        fails(call)

    prefill = fleet.add("prefill", lambda call: (prefills if prefill.calls[1:] else fails_once_decoding)(call), sglang)
    decode = fleet.add("decode", lambda call: (decodes if decode.calls[1:] else hangs)(call), sglang)
    front = fleet.start()
    assert front.chat().status_code == 200
    until(lambda: decode.hang_ups)
    assert len({each["bootstrap_room"] for each in bodies(prefill, decode)}) == 2
    assert front.metric("davit_role_replicas_ejected", role="decode") == 0

    refusal = {"object": "error", "message": "the prompt is too long"}
    prefill.behaviour, decode.behaviour = (lambda call: call.answer(refusal, 400)), hangs
    answer = front.chat()
    assert (answer.status_code, answer.json()) == (400, refusal)

    prefill.behaviour, decode.behaviour = hangs, (lambda call: call.answer(refusal, 400))
    assert front.chat().json() == refusal
    until(lambda: prefill.hang_ups)


def test_sglang_uses_only_a_revision_with_both_roles_and_otherwise_waits(fleet, threads):
    old, new = ({"davit.dev/revision": name} for name in ("old", "new"))
    fleet.add("prefill-old", engine=sglang, labels=old)
    fleet.add("decode-old", engine=sglang, labels=old)
    prefill = fleet.add("prefill-new", engine=sglang, labels=new, ready=False)
    decode = fleet.add("decode-new", engine=sglang, labels=new)
    front = fleet.start(routing_strategy="roundrobin")
    assert [front.chat().status_code for _ in range(3)] == [200] * 3
    assert decode.calls == []

    fleet.set_ready("prefill-old", False)
    fleet.await_role("replicas", prefill=0, decode=0)
    held = threads.submit(front.chat)
    fleet.await_role("requests_waiting", decode=1)
    fleet.set_ready("prefill-new")
    assert held.result().status_code == 200
    assert bodies(prefill)[0]["bootstrap_room"] == bodies(decode)[0]["bootstrap_room"]


def test_a_fallback_answers_for_sglang_without_prefill_but_not_for_a_failed_transfer(fleet):
    spare = fleet.add("decode-spare", labels={"app": "spare"}, model="spare", behaviour=using(1, 1))
    fleet.home.apply(pool(name="spare", labels={"app": "spare"}, ports=[fleet.port]))
    fleet.add("decode-sglang", engine=sglang)
    front = fleet.start(fallback_models="spare")
    until(lambda: front.http.get("/v1/models/spare").is_success)
    assert front.chat().headers["x-davit-model"] == "spare"

    fleet.add("prefill")
    fleet.add("decode", lambda call: (fails if b"remote_host" in call.body else decodes)(call))
    fleet.await_role("replicas", prefill=1, decode=1)
    assert front.chat(content=LONG).headers["x-davit-model"] == "chat"
    assert (fleet.logged(2)[1]["split_reason"], len(spare.calls)) == ("decode_failed", 1)


def test_the_picker_names_the_prefill_replica_and_no_caller_can(fleet, keep):
    fleet.add("prefill")
    decode = fleet.add("decode")
    front = fleet.start("--picker-listen", "127.0.0.1:0", trust_kv_transfer="true")
    channel = keep(open_channel(front))
    prefiller, decoder = (f"{fleet.hosts[name]}:{fleet.port}" for name in ("prefill", "decode"))
    callers = {PREFILLER: "127.0.0.1:1"}

    split = keep(Exchange(channel)).submit(LONG, headers=callers)
    assert (split.outcome(), split.headers[PREFILLER], split.returned) == ([decoder], prefiller, split.body)
    fleet.await_role("requests_in_flight", prefill=1, decode=1)
    split.answer(b"data: [DONE]\n\n")
    fleet.await_role("requests_in_flight", prefill=0, decode=0)

    whole = keep(Exchange(channel)).submit("short", headers=callers)
    mutation = whole.receive().request_headers.response.header_mutation
    assert PREFILLER in mutation.remove_headers
    assert PREFILLER not in [each.header.key for each in mutation.set_headers]

    assert front.chat(content=LONG, headers=callers).status_code == 200
    assert PREFILLER not in decode.calls[0].headers
    assert fleet.logged(1)[0]["prefill_replica"] == "prefill"


def test_only_the_leaders_of_a_leader_worker_set_take_requests(fleet):
    index = "leaderworkerset.sigs.k8s.io/worker-index"
    leader, worker = (fleet.add(f"decode-{number}", labels={index: str(number)}) for number in (0, 1))
    front = fleet.start(routing_strategy="roundrobin")
    assert [front.chat(content=LONG).status_code for _ in range(3)] == [200] * 3
    assert (len(leader.calls), worker.calls, front.metric("davit_replicas")) == (3, [], 1)
    # Decoders alone are no roles.
    assert "split" not in fleet.logged(1)[0]
    assert front.metric("davit_role_replicas") == 0


@pytest.mark.parametrize("engine", [vllm, sglang])
def test_simulated_engines_hand_over_their_cache(fleet, keep, engine):
    for role in ("prefill", "decode"):
        port = free_port()
        arguments = vllm(role) if engine is vllm else ["--imitate", "sglang", *sglang(role, port)]
        host = fleet.add_pod(role, arguments)
        channel = {"VLLM_NIXL_SIDE_CHANNEL_HOST": host, "VLLM_NIXL_SIDE_CHANNEL_PORT": str(port)}
        address = ["--host", host, "--port", fleet.port, "--model", "chat"]
        keep(Daemon("sim-engine", *address, *arguments, env=fleet.home.env | channel)).await_log("serving on")
        fleet.set_ready(role)
    front = fleet.start()
    first, second = (front.chat(content=LONG, max_tokens=3).json()["usage"] for _ in range(2))
    assert (first["completion_tokens"], first["prompt_tokens_details"]["cached_tokens"]) == (3, 0)
    assert second["prompt_tokens_details"]["cached_tokens"] > 0.8 * second["prompt_tokens"]
    assert front.chat(content=LONG, max_tokens=3, stream=True).text.endswith("[DONE]\n\n")
    assert [line["split"] for line in fleet.logged(3)] == [True] * 3
    assert metric(f"http://{fleet.hosts['decode']}:{fleet.port}", "vllm:nixl_xfer_time_seconds_count") == 3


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


def test_without_a_threshold_a_short_prompt_stays_on_an_idle_decoder(fleet):
    prefill, _ = fleet.add("prefill"), fleet.add("decode")
    assert fleet.start(threshold=None).chat().status_code == 200
    (line,) = fleet.logged(1)
    assert (line["split"], line["split_reason"], prefill.calls) == (False, "no_gain", [])
    assert "davit.dev/routing-threshold" in fleet.home.apply(
        pool(annotations={"davit.dev/routing-threshold": "x"}), code=1
    )
