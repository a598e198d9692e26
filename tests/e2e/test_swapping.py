"""More models than one machine has room for."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import DAVIT, until
from support.gpus import add_gpus, add_program
from support.load import SteadyStreams, counting_to, official_client, open_stream, text_of
from support.manifests import endpoint, merged

RAM = {"requests": {"memory": "100Mi"}}
GPU = {"limits": {"nvidia.com/gpu": 1}}


def model(name, resources=RAM, annotations=None, least=0, flags=()):
    """Asleep, and with an idle timer that no test outlasts."""
    scaling = {"minReplicaCount": least, "maxReplicaCount": 1, "cooldownPeriod": 3600}
    worker = {"resources": resources, "args": list(flags)}
    return endpoint(name, annotations, replicas=least, autoScalingSpec=scaling, worker=worker)


def declare(machine, *models):
    machine.apply(*models)
    for each in models:
        machine.await_condition("DeploymentComplete", each["metadata"]["name"])


def awake(machine):
    return sorted(each["metadata"]["name"] for each in machine.list("deployments") if each["spec"]["replicas"])


def answers(machine, name):
    return machine.chat(name, max_tokens=3).raise_for_status().json()["choices"][0]["message"]["content"] == "1 2 3"


@pytest.mark.parametrize(
    ("resources", "annotations", "reason"),
    [(RAM, None, "GaveUpMemory"), (GPU, None, "GaveUpGpus"), ({}, {"davit.dev/gpu-memory": "20Gi"}, "GaveUpGpus")],
    ids=["RAM", "whole GPU", "shared GPU"],
)
def test_a_request_puts_an_idle_model_to_sleep(up, env, resources, annotations, reason):
    add_gpus(env, 1)
    machine = up(*(["--memory", "150Mi"] if resources == RAM else []))
    declare(machine, *(model(name, resources, annotations) for name in "ab"))
    for name in "abab":
        assert answers(machine, name) and awake(machine) == [name]
    until(lambda: any("default/b needs its" in message for message in machine.events(reason)))


def test_the_model_that_is_quicker_to_start_goes_first_and_a_minimum_never(up):
    machine = up("--memory", "300Mi")
    declare(machine, model("kept", least=1), model("slow", flags=["--load-time", "8s"]), model("quick"), model("new"))
    assert all(answers(machine, name) for name in ("slow", "quick", "new"))
    assert awake(machine) == ["kept", "new", "slow"]


def test_a_model_that_requests_no_ram_counts_with_what_it_took(up):
    machine = up("--memory", "100Mi")
    declare(machine, model("silent", {}), model("whole"))
    assert answers(machine, "silent") and answers(machine, "whole") and awake(machine) == ["whole"]
    assert answers(machine, "silent") and awake(machine) == ["silent"]


def test_a_request_that_is_meant_for_a_larger_machine_does_not_keep_a_model_from_running(up):
    machine = up("--memory", "150Mi")
    declare(machine, model("a", least=1), model("b", least=1), model("huge", {"requests": {"memory": "8Ti"}}, least=1))
    assert all(answers(machine, name) for name in ("a", "b", "huge"))


def test_a_higher_priority_waits_only_for_the_answer_in_progress_even_past_the_grace_period(up):
    machine = up("--memory", "100Mi")
    declare(machine, model("low", annotations={"davit.dev/grace-period": "1s"}))
    declare(machine, model("high", annotations={"davit.dev/priority": "1"}))
    stream = open_stream(official_client(machine.url), "low", max_tokens=600)
    with ThreadPoolExecutor() as threads:
        high = threads.submit(answers, machine, "high")
        machine.await_replicas(0, "low")
        assert text_of(stream) == counting_to(600) and high.result()


def test_two_busy_models_take_turns_of_many_requests(up):
    machine = up("--memory", "100Mi")
    declare(machine, model("a"), model("b"))

    def swaps():
        return sum(each["count"] for each in machine.list("events") if each["reason"] == "GaveUpMemory")

    with (
        SteadyStreams(machine.url, model="a", clients=2, tokens=4) as a,
        SteadyStreams(machine.url, model="b", clients=2, tokens=4) as b,
    ):
        until(lambda: swaps() >= 4)
    assert min(a.answered, b.answered) > 2 * swaps()


@pytest.mark.parametrize("second", ["a", "b"], ids=["one busy model", "two that take turns"])
def test_a_new_model_gets_room_though_requests_always_wait_for_others(up, second):
    machine = up("--memory", "100Mi")
    declare(machine, model("a"), model("b"))
    # While a long answer is finished, a short one's caller has asked again.
    with (
        SteadyStreams(machine.url, model="a", clients=1, tokens=300),
        SteadyStreams(machine.url, model=second, clients=1, tokens=4),
    ):
        machine.apply(merged(model("new"), {"spec": {"replicas": 1}}))
        until(lambda: any(message.startswith("new-") for message in machine.events("ReplicaStarted")))


def test_ten_models_in_room_for_three_fail_no_request_and_share_no_gpu(up, env):
    add_gpus(env, 3)
    # As with a real GPU, an engine dies if the last one there has not quite gone.
    claim = 'exec 9>"$HOME/gpu-$CUDA_VISIBLE_DEVICES"; flock --nonblock 9 || exit 1'
    add_program(env, "engine", f"{claim}; exec {DAVIT} sim-engine --host $POD_IP --port 8000")
    machine = up()
    names = [f"m{number}" for number in range(10)]
    declare(machine, *(merged(model(name, GPU), {"spec": {"worker": {"command": ["engine"]}}}) for name in names))
    asked = random.Random(1).choices(names, [1 / rank for rank in range(1, 11)], k=60)
    with ThreadPoolExecutor(5) as threads:
        assert all(threads.map(lambda name: answers(machine, name), asked))
    assert machine.events("GaveUpGpus") and not machine.events("BackOff")
