"""Sizing on Davit's own signal: sleep, wake, load, variants and GPUs, with real processes under `davit up`."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import httpx

from support import until
from support.load import SteadyStreams, counting_to
from support.manifests import core, endpoint, engines, pool, variant
from support.programs import metric

SLEEPY = {"minReplicaCount": 0, "cooldownPeriod": 2, "initialCooldownPeriod": 0, "scaleDownStabilizationTime": 2}
QUICK = {"davit.dev/idle-timeout": "2s", "davit.dev/scale-down-delay": "2s"}


def test_requests_wake_a_sleeping_endpoint_once_however_long_it_takes_to_start(machine):
    machine.apply(endpoint(autoScalingSpec=SLEEPY, worker={"args": ["--load-time", "5s"]}, replicas=0))
    machine.await_condition("Autoscaling")
    with ThreadPoolExecutor(20) as threads:
        answers = list(threads.map(lambda _: machine.chat(max_tokens=3), range(20)))
    assert {each.json()["choices"][0]["message"]["content"] for each in answers} == {counting_to(3)}
    machine.await_replicas(0)
    assert len(machine.events("Woken")) == len(until(lambda: machine.events("Slept"))) == 1
    assert "from 0 to 1" in machine.davit("describe", "iec", "chat")


def test_an_engine_at_work_for_someone_else_is_not_put_to_sleep(machine):
    machine.serve(endpoint(autoScalingSpec=SLEEPY | {"cooldownPeriod": 4}))
    url = f"http://{machine.pods()[0]['status']['podIP']}:8000/v1/completions"
    answer = httpx.post(url, json={"prompt": "a", "max_tokens": 800}, timeout=90, trust_env=False)
    assert (answer.json()["usage"]["completion_tokens"], machine.replicas()) == (800, 1)
    machine.await_replicas(0)


def test_load_grows_an_endpoint_it_shrinks_without_a_loss_and_what_was_learned_is_saved(machine):
    # Clients on a busy machine pause for seconds, so the endpoint may not shrink until their load is meant to end.
    scaling = {"maxReplicaCount": 3, "scaleDownStabilizationTime": 600}
    manifest = endpoint(
        autoScalingSpec=scaling, worker={"args": ["--max-batch", "1"]}, annotations={"davit.dev/ttft-target": "200ms"}
    )
    machine.serve(manifest)
    with SteadyStreams(machine.url, clients=1, tokens=5):
        with SteadyStreams(machine.url, clients=8, tokens=20):
            machine.await_replicas(3)
            manifest["spec"]["replicas"] = 2
            machine.serve(manifest)
            assert machine.replicas() == 3
        manifest["spec"]["autoScalingSpec"]["scaleDownStabilizationTime"] = 2
        machine.apply(manifest)
        until(lambda: machine.replicas() < 3)
    assert "each" in machine.events("ScaledUp")[0]

    learned = json.loads(until(lambda: machine.list("configmaps"))[0]["data"]["learned"])
    assert learned["startSeconds"] < 60 or learned["secondsPerRequest"] != 0.1


def test_what_was_learned_is_read_at_the_start(machine):
    name = "davit-scaling-" + hashlib.sha256(b"chat").hexdigest()[:12]
    machine.apply(core("ConfigMap", name, data={"learned": '{"startSeconds": 777, "utilisation": "high"}'}))
    machine.apply(endpoint(autoScalingSpec=SLEEPY, replicas=0))
    machine.await_condition("Autoscaling")
    assert machine.chat().is_success
    (woken,) = machine.events("Woken")
    assert "at the 75% that" in woken
    assert "a start takes 777 s" in woken


def test_only_the_cheapest_variant_of_a_sleeping_pool_wakes_even_after_a_restart(up):
    machine = up()
    variants = [
        variant(name, QUICK, minReplicas=0, variantCost=cost) for name, cost in (("dear", "40"), ("cheap", "9.5"))
    ]
    machine.apply(pool(labels={"pool": "chat"}), engines("dear"), engines("cheap"), *variants)
    until(lambda: machine.replicas("dear") == machine.replicas("cheap") == 0)
    machine.stop()

    machine = up()
    assert machine.chat().is_success
    assert (machine.replicas("dear"), machine.replicas("cheap")) == (0, 1)
    assert metric(machine.admin_url, "wva_desired_replicas", variant_name="cheap", namespace="default") == 1
    assert machine.davit("get", "va", "dear", "--no-headers").split()[:7] == [
        "dear",
        "dear",
        "chat",
        "0",
        "2",
        "0",
        "True",
    ]


def test_demand_spills_from_a_variant_that_cannot_be_scheduled(machine):
    cheap = engines("cheap", 0, resources={"limits": {"nvidia.com/gpu": 1}})
    variants = [variant(name, minReplicas=0, variantCost=cost) for name, cost in (("dear", "40"), ("cheap", "10"))]
    machine.apply(pool(labels={"pool": "chat"}), cheap, engines("dear", 0), *variants)
    until(lambda: machine.http.get("/v1/models").json()["data"])
    assert machine.chat().is_success
    assert (machine.replicas("dear"), machine.replicas("cheap")) == (1, 1)


def test_twelve_models_share_forty_gpus(up, env, tmp_path):
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\n" + "".join(f"echo {index}, GPU-{index}, 24576\n" for index in range(40)))
    smi.chmod(0o755)
    env["PATH"] = f"{tmp_path}:{env['PATH']}"
    machine = up()

    def model(number, replicas, least=0, priority=0):
        return endpoint(
            f"m{number}",
            {"davit.dev/priority": str(priority)},
            replicas=replicas,
            autoScalingSpec={"minReplicaCount": least, "maxReplicaCount": 1},
            worker={"resources": {"limits": {"nvidia.com/gpu": 4}}},
        )

    # Ten models fill the machine, and eight of them may not go.
    machine.apply(
        *(model(number, 1, least=int(number >= 2)) for number in range(10)), model(10, 0), model(11, 0, priority=5)
    )
    for number in range(12):
        machine.await_condition("DeploymentComplete", f"m{number}")
    with SteadyStreams(machine.url, model="m0", clients=1):
        assert machine.chat("m10").is_success
        assert [machine.replicas(f"m{number}") for number in (0, 1)] == [1, 0]
    assert machine.chat("m11").is_success
    assert all(machine.replicas(f"m{number}") == 1 for number in range(2, 10))
    assert len(machine.events("GaveUpGpus")) == 2


def test_spec_replicas_holds_again_once_the_autoscaler_is_gone(machine):
    machine.apply(
        endpoint(autoScalingSpec=SLEEPY), endpoint("other"), variant("other", QUICK, minReplicas=0, modelID="other")
    )
    until(lambda: machine.replicas() == machine.replicas("other") == 0)
    machine.apply(endpoint())
    machine.davit("delete", "va", "other")
    until(lambda: machine.replicas() == machine.replicas("other") == 1)


def test_an_endpoint_that_is_called_by_its_own_name_stays_beside_a_sibling(machine):
    machine.apply(endpoint("a", modelName="chat", autoScalingSpec=SLEEPY | {"minReplicaCount": 1}))
    machine.serve(endpoint("b", modelName="chat", replicas=0, autoScalingSpec=SLEEPY))
    with SteadyStreams(f"{machine.url}/namespaces/default/endpoints/b", clients=1, tokens=100) as load:
        until(lambda: load.answered >= 8)
        assert [each["count"] for each in machine.list("events") if each["message"].startswith("from ")] == [1]
