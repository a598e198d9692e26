"""Each role of a split model is sized by itself, and shown by itself, with simulated engines under `davit up`."""

import hashlib
import json

import pytest

from support import until
from support.gpus import add_gpus
from support.load import SteadyStreams, counting_to
from support.manifests import core, endpoint, engines, merged, pool, variables, variant
from support.programs import run
from support.transfer import nixl_config

SLEEPY = {"minReplicaCount": 0, "cooldownPeriod": 3, "initialCooldownPeriod": 0, "scaleDownStabilizationTime": 2}
ANY_GAP = {"davit.dev/token-gap-target": "10s"}
UP_TO_THREE = {"maxReplicaCount": 3}


def split(prefill=None, decode=None, flags=(), role=None, threshold=0, **more):
    """`prefill` and `decode` are the roles' autoscaling, and `role` is what both have besides."""
    scaling = merged({}, {"prefillAutoScaling": prefill, "decodingAutoScaling": decode})
    roles = {"prefillSpec": role or {}, "decodingSpec": role or {}, "autoScalingSpec": scaling or None}
    return endpoint(worker={"args": list(flags)}, pdSpec=roles | {"routingThreshold": threshold}, **more)


def counts(home):
    return home.replicas("chat-prefill"), home.replicas("chat")


def need_of(machine, role):
    return machine.metric("davit_role_needed_replicas", endpoint="chat", role=role)


def test_long_prompts_grow_prefill_and_not_decode(machine):
    name = f"davit-scaling-{hashlib.sha256(b'chat').hexdigest()[:12]}"
    machine.apply(core("ConfigMap", f"{name}-prefill", data={"learned": '{"utilisation": 0.66}'}))
    machine.serve(split(UP_TO_THREE, UP_TO_THREE, ["--prefill-rate", "2000"], annotations=ANY_GAP))
    with SteadyStreams(machine.url, clients=8, tokens=2, words=1000):
        machine.await_replicas(3, "chat-prefill")
        until(lambda: need_of(machine, "decode") == 1 < need_of(machine, "prefill"))
        assert counts(machine) == (3, 1)
    events = until(lambda: machine.events("ScaledUp"))
    assert all(each.startswith("prefill from ") for each in events)
    assert any("at the 66% that" in each for each in events)


def test_a_slow_link_grows_both_roles_though_their_engines_are_idle(machine):
    two = {"maxReplicaCount": 2}
    machine.serve(split(two, two, ["--transfer-rate", "15000", "--prefill-rate", "1000000"], annotations=ANY_GAP))
    with SteadyStreams(machine.url, clients=6, tokens=2, words=8000):
        until(lambda: counts(machine) == (2, 2))
    until(lambda: any(each.startswith("prefill from") and "of its link" in each for each in machine.events("ScaledUp")))


@pytest.mark.parametrize("limit", ["--cache-tokens=256", "--max-batch=1", "--time-per-sequence=20ms"])
def test_answers_that_lack_room_or_come_slowly_grow_decode_and_not_prefill(machine, limit):
    machine.serve(split({}, None, [limit], autoScalingSpec=UP_TO_THREE))
    lines = machine.await_condition("Autoscaling", saying="decode: ")["message"].splitlines()
    assert lines[0].startswith("prefill: prefillAutoScaling keeps from 1 to 5")
    assert lines[1].startswith("decode: autoScalingSpec keeps from 1 to 3")
    with SteadyStreams(machine.url, clients=8, tokens=200 if "cache" in limit else 20):
        machine.await_replicas(3)
        until(lambda: need_of(machine, "prefill") == 1 < need_of(machine, "decode"))
        assert counts(machine) == (1, 3)


@pytest.mark.parametrize("engine_name", ["vllm", "sglang"])
def test_one_request_wakes_both_roles_and_both_sleep_again(machine, engine_name):
    machine.apply(split(SLEEPY, SLEEPY, ["--imitate", engine_name]))
    until(lambda: counts(machine) == (0, 0) and not machine.pods())
    assert machine.chat(max_tokens=3).json()["choices"][0]["message"]["content"] == counting_to(3)
    until(
        lambda: (
            sorted(each.split(":")[0] for each in machine.events("Woken"))
            == ["decode from 0 to 1", "prefill from 0 to 1"]
        )
    )
    until(lambda: counts(machine) == (0, 0))


def test_decoders_at_work_bring_prefill_back_and_keep_it_though_nothing_is_split(machine):
    machine.serve(split(SLEEPY, threshold=100_000))
    until(lambda: counts(machine) == (0, 1))
    with SteadyStreams(machine.url, clients=2, tokens=100) as load:
        machine.await_condition("Roles", saying="prefill 1/1 ready")
        # This takes twice the cooldown.
        load.await_more(6)
        assert machine.events("Woken") == ["prefill from 0 to 1: the model has requests for its decoders"]
        assert counts(machine) == (1, 1)
    until(lambda: counts(machine) == (0, 1))


def test_a_roles_trigger_counts_a_split_request_once(machine):
    trigger = {
        "namespace": "AWS/SageMaker",
        "metricName": "Invocations",
        "metricStat": "Sum",
        "dimensions": [{"name": "EndpointName", "value": "chat"}],
        "targetValue": 2.5,
    }
    machine.serve(split({"pollingInterval": 1, "cloudWatchTrigger": trigger}, endpointName="chat"))
    machine.await_condition("Autoscaling", saying="prefill: prefillAutoScaling keeps from 1 to 5 replicas, by the trig")
    assert all(machine.chat(max_tokens=1).is_success for _ in range(3))
    (grown,) = until(lambda: machine.events("ScaledUp"))
    assert grown.startswith("prefill from 1 to 2: cloudWatchTrigger is 3 against 2.5")
    assert counts(machine) == (2, 1)


def test_with_room_for_one_replica_the_decoder_has_it(up, env):
    add_gpus(env, 1)
    machine = up()
    patient = SLEEPY | {"cooldownPeriod": 600}
    machine.apply(split(patient, patient, role={"resources": {"limits": {"nvidia.com/gpu": 1}}}))
    with SteadyStreams(machine.url, clients=1, tokens=100) as load:
        # This is longer than a model's turn.
        load.await_more(8)
        assert machine.await_condition("Roles", status="False")["message"] == "prefill 0/1 ready, decode 1/1 ready"
    assert not [each for each in machine.events("GaveUpGpus") if each.startswith("decode")]


def test_the_prefill_and_decode_variants_of_a_pool_are_sized_apart(machine):
    def role(name, kv_role):
        made = engines(name, flags=["--prefill-rate", "2000", *nixl_config(kv_role)])
        pod = made["spec"]["template"]
        pod["metadata"]["labels"]["llm-d.ai/role"] = name
        pod["spec"]["containers"][0]["env"] += variables(VLLM_NIXL_SIDE_CHANNEL_HOST="$(POD_IP)")
        return made

    variants = [
        variant("prefill", variantCost="40", maxReplicas=2),
        merged(variant("decode", maxReplicas=3), {"metadata": {"annotations": ANY_GAP}}),
    ]
    chat = pool(labels={"pool": "chat"}, annotations={"davit.dev/routing-threshold": "0"})
    machine.apply(chat, role("prefill", "kv_producer"), role("decode", "kv_consumer"), *variants)
    until(lambda: machine.http.get("/v1/models").json()["data"])
    with SteadyStreams(machine.url, clients=4, tokens=2, words=1000):
        machine.await_replicas(2, "prefill")
    until(lambda: machine.metric("wva_desired_replicas", variant_name="prefill", role="prefill") == 2)
    assert machine.metric("wva_desired_replicas", variant_name="decode", role="decode") == 1


def test_each_role_has_an_owner_of_its_own(cluster):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "chat-prefill"}
    hpa = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "mine"}}
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(hpa | {"spec": {"scaleTargetRef": target, "maxReplicas": 9}}))
    cluster.apply(split({"minReplicaCount": 4}, {"minReplicaCount": 2}))
    cluster.await_condition("Autoscaling", saying="prefill: the HorizontalPodAutoscaler mine sets the replica count")
    until(lambda: counts(cluster) == (1, 2))

    cluster.kubectl("delete", "hpa", "mine")
    until(lambda: counts(cluster) == (4, 2))
    assert "a role that is autoscaled" in cluster.davit("scale", "iec/chat", "--replicas", 0, code=1)
    cluster.apply(split(), variant("own", scaleTargetRef=target, minReplicas=3, maxReplicas=3))
    until(lambda: counts(cluster) == (3, 1))
    message = cluster.await_condition("Autoscaling", saying="prefill: the VariantAutoscaling own")["message"]
    assert "decode" not in message
    assert "is autoscaled" in cluster.davit("scale", "iec/chat", "--role", "prefill", "--replicas", 2, code=1)
    until(lambda: "prefill 0/3 ready" in cluster.kubectl("get", "iec", "-o", "wide"))


def test_a_role_never_sizes_the_deployment_of_an_endpoint_with_its_name(cluster):
    cluster.apply(endpoint("chat-prefill", autoScalingSpec={"minReplicaCount": 2}))
    cluster.await_replicas(2, "chat-prefill")
    cluster.apply(split({"minReplicaCount": 4}))
    cluster.await_condition("Autoscaling", status="False", saying="prefill: waiting for the Deployment")
    assert cluster.replicas("chat-prefill") == 2


def test_the_commands_show_and_scale_each_role(machine):
    machine.serve(endpoint("whole"))
    assert "ROLES" not in machine.davit("get")
    machine.serve(split())
    assert "add --role" in machine.davit("scale", "iec/chat", "--replicas", 2, code=2)
    assert "has no roles" in machine.davit("scale", "iec/whole", "--role", "decode", "--replicas", 2, code=2)
    machine.davit("scale", "iec/chat", "--role", "prefill", "--replicas", 2)
    machine.davit("wait", "iec/chat", "--for", "condition=Roles", "--timeout", "2m")
    assert "prefill 2/2 ready, decode 1/1 ready" in machine.davit("get")

    described = machine.davit("describe", "iec/chat").splitlines()
    for pod in machine.pods():
        role, address = pod["metadata"]["labels"]["llm-d.ai/role"], pod["status"]["podIP"]
        assert any(pod["metadata"]["name"] in line and line.split()[-1] == role for line in described)
        if role == "decode":
            assert address in machine.davit("logs", "chat", "--role", "decode")
            assert address not in machine.davit("logs", "chat", "--role", "prefill")

    with SteadyStreams(machine.url, tokens=5):

        def busiest():
            row = json.loads(run("top", "-o", "json", "--interval", "500ms", env=machine.env))[0]
            return row["prefill"]["requestsPerSecond"] and row

        row = until(busiest)
    assert (row["replicas"], row["prefill"]["replicas"]) == (1, 2)
    table = [line.split()[:2] for line in run("top", "--interval", "100ms", env=machine.env).splitlines()]
    assert ["default/chat:prefill", "2"] in table and ["default/whole", "1"] in table


def test_logs_and_describe_reach_the_workers_of_a_role(machine):
    machine.serve(split(annotations={"davit.dev/nodes-per-replica": "2"}))
    assert "serving on" in machine.davit("logs", "chat", "--role", "prefill")
    worker = machine.davit("logs", "chat", "--role", "prefill", "--rank", 1)
    assert "ranks have joined" in worker and "serving on" not in worker
    assert "the highest rank" in machine.davit("logs", "chat", "--rank", 2, code=2)
    table = machine.davit("describe", "iec/chat").partition("Pods:")[2].partition("Events:")[0]
    assert sorted(line.split()[-1] for line in table.strip().splitlines()[1:]) == ["decode"] * 2 + ["prefill"] * 2
