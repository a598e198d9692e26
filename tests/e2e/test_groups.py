"""A replica of several pods: running on one machine, and taking turns on a real API server whose pods never run."""

import json

import pytest

from support import DAVIT, until
from support.gpus import add_gpus
from support.groups import GPU, RANK, await_groups, condition_of, groups_of, kill_engine, name_of, spread, uids_of
from support.load import SteadyStreams, counting_to, official_client, open_stream, text_of
from support.manifests import SIM, core, variables

NO_GPU = "0/2 nodes are available: 2 Insufficient nvidia.com/gpu."


def test_a_group_is_replaced_whole_whichever_pod_dies_while_the_other_replica_serves(machine):
    machine.serve(spread(replicas=2))
    groups = await_groups(machine, 2)
    until(lambda: machine.metric("davit_replicas", endpoint="chat") == 2)
    with SteadyStreams(machine.url) as load:
        for rank in (1, 0):
            doomed, other = groups
            load.may_fail.add(doomed[0]["status"]["podIP"])
            kill_engine(doomed[rank], machine.process.pid)
            groups = await_groups(machine, 2, without=[doomed])
            assert uids_of(other) < uids_of(*groups)
            assert f"{name_of(doomed[rank])} exited with code 137" in " ".join(machine.events("GroupRestarted"))
            load.await_more()


def test_a_worker_that_is_deleted_stays_until_its_leader_has_drained(machine):
    machine.serve(spread())
    (old,) = await_groups(machine, 1)
    stream = open_stream(official_client(machine.url), max_tokens=400)
    first = next(stream)
    machine.api.delete(machine.path("pods", name_of(old[1]))).raise_for_status()
    until(lambda: machine.events("GroupDrained") == [f"{name_of(old[1])} is leaving"])
    assert text_of([first, *stream]) == counting_to(400)
    await_groups(machine, 1, without=[old])
    assert machine.events("GroupRestarted") == []


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_groups_roll_out_and_scale_with_no_failed_request(machine, engine):
    def revision(nodes, **spec):
        return spread(nodes=nodes, worker={"args": ["--imitate", engine]}, **spec)

    machine.serve(revision(2))
    old = await_groups(machine, 1)
    with SteadyStreams(machine.url):
        machine.serve(revision(3, replicas=2))
        await_groups(machine, 2, size=3, without=old)
        machine.serve(revision(3, replicas=1))
        await_groups(machine, 1, size=3)
    machine.davit("delete", "iec", "chat")
    until(lambda: machine.list("pods") == [])


def scripted(script, **spec):
    """Its script runs the simulated engine with LeaderWorkerSet's variables, as one written for that would."""
    flags = '--nnodes "$LWS_GROUP_SIZE" --node-rank "$LWS_WORKER_INDEX" --pipeline-parallel-size "$LWS_GROUP_SIZE"'
    flags += ' --master-addr "$LWS_LEADER_ADDRESS" --master-port "$DAVIT_LEADER_PORT"'
    start = f'{script}; [ "$LWS_WORKER_INDEX" = 0 ] || role=--headless; exec "$0" "$@" {flags} $role'
    return spread(worker={"command": ["sh", "-c", start, DAVIT, *SIM[1:]], **GPU}, **spec)


def test_an_edit_that_crashes_a_worker_is_explained_and_undone_though_there_is_no_spare_gpu(up, env):
    add_gpus(env, 2)
    machine = up()
    machine.serve(scripted("true"))
    old = await_groups(machine, 1)
    machine.apply(scripted('[ "$LWS_WORKER_INDEX" = 0 ] || { echo "RuntimeError: no route to rank 0"; exit 1; }'))
    failed = machine.await_condition("DeploymentFailed", saying="the edit was rolled back")
    assert "-1 exited with code 1: RuntimeError: no route to rank 0" in failed["message"]
    assert machine.events("ReplacingInPlace")
    await_groups(machine, 1, without=old)
    assert machine.chat().is_success


def test_a_group_gives_back_the_gpus_that_it_cannot_use_and_starts_once_there_are_enough(up, env):
    add_gpus(env, 3)
    machine = up()
    machine.serve(spread("first", worker=GPU))
    machine.apply(spread("second", worker=GPU))
    machine.await_condition("GroupsPlaced", "second", "False", "there is room for 1 of a replica's 2 pods")
    until(lambda: machine.events("GroupGaveWay") and groups_of(machine, "second") == [])
    # Its new leader is at first only queued.
    until(lambda: machine.await_condition("GroupsPlaced", "second", "False")["reason"] == "NoRoom")
    machine.davit("delete", "iec", "first")
    # Well within the minute for which it would otherwise wait.
    await_groups(machine, 1, "second", timeout=45)
    machine.await_condition("GroupsPlaced", "second", saying="each replica has 2 pods")


def test_both_roles_can_span_nodes(machine):
    roles = {"prefillSpec": {"resources": {}}, "decodingSpec": {"resources": {}}, "routingThreshold": 0}
    machine.serve(spread(pdSpec=roles))
    groups = await_groups(machine, 2)
    roles = sorted([pod["metadata"]["labels"]["llm-d.ai/role"] for pod in group] for group in groups)
    assert roles == [["decode"] * 2, ["prefill"] * 2]
    assert text_of(open_stream(official_client(machine.url), max_tokens=5)) == counting_to(5)
    described = machine.davit("describe", "iec", "chat")
    assert all(name_of(pod) in described for group in groups for pod in group)


def test_bad_input_is_named_with_its_numbers(machine):
    eight = {"resources": {"limits": {"nvidia.com/gpu": 8}}}
    cases = {
        "sizes": (
            {"worker": {"args": ["--tensor-parallel-size=4", "--pipeline-parallel-size=2"], **eight}},
            "(tensor 4 x pipeline 2) make 8 ranks, but 2 nodes with 8 GPUs each have 16",
        ),
        "engine": ({"worker": {"command": ["llama-server"]}}, 'over 2 nodes, but not "llama-server"'),
        "adapted": ({"annotations": {"davit.dev/adapters": ""}}, "would reach only the first of 2 nodes"),
        "warm": ({"annotations": {"davit.dev/warm-sleep": "1h"}}, "cannot keep the 2 pods"),
    }
    machine.apply(*(spread(name, **fields) for name, (fields, _) in cases.items()))
    for name, (_, saying) in cases.items():
        machine.await_condition("DeploymentFailed", name, saying=saying)
    assert machine.list("pods") == []
    assert "write a number from 1 to 256" in machine.apply(spread(nodes="two"), code=1)


def place(home, pod, node):
    binding = core("Binding", name_of(pod), target={"kind": "Node", "name": node})
    home.api.post(home.path("pods", name_of(pod), "binding"), json=binding).raise_for_status()


def refuse(home, pod):
    unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": NO_GPU}
    path = home.path("pods", name_of(pod), "status")
    home.patch(path, {"status": {"conditions": [unschedulable]}}, "strategic-merge-patch+json").raise_for_status()


def await_release(home, name):
    return until(lambda: [group for group in groups_of(home, name) if len(group) == 2])[0]


def hear_from_autoscaler(home, pod, reason):
    about = {"kind": "Pod", "name": name_of(pod), "namespace": home.namespace, "uid": pod["metadata"]["uid"]}
    event = core("Event", f"{reason.lower()}", involvedObject=about, reason=reason, message=reason)
    home.api.post(home.path("events"), json=event).raise_for_status()
    return event


def test_groups_go_to_the_scheduler_in_turn_and_one_waits_only_while_a_node_is_coming(tenant, operator):
    operator("--node-wait", "1s")
    tenant.apply(spread("first", worker=GPU))
    leader, worker = await_release(tenant, "first")
    tenant.apply(spread("second", worker=GPU), spread("other", worker={"resources": {"limits": {"amd.com/gpu": 1}}}))
    await_release(tenant, "other")
    coming = hear_from_autoscaler(tenant, worker, "TriggeredScaleUp")
    place(tenant, leader, "node1")
    refuse(tenant, worker)
    assert tenant.await_condition("GroupsPlaced", "first", "False", NO_GPU)["reason"] == "NodeComing"
    tenant.await_condition("DeploymentInProgress", "second", saying="waiting for another group")
    assert groups_of(tenant, "second") == []

    tenant.api.delete(tenant.path("events", name_of(coming))).raise_for_status()
    hear_from_autoscaler(tenant, worker, "NotTriggerScaleUp")
    until(lambda: "deletionTimestamp" in tenant.get("pods", name_of(leader))["metadata"])
    # There is no kubelet to say that it has stopped.
    tenant.kubectl("delete", "pod", name_of(leader), "--force", "--grace-period=0")
    await_release(tenant, "second")
    (successor,) = until(lambda: groups_of(tenant, "first") == [] and tenant.pods("first"))
    until(
        lambda: condition_of(tenant.get("pods", name_of(successor)), "davit.dev/GroupReady").get("reason") == "NoRoom"
    )


def test_only_a_groups_own_pods_reach_its_ranks_and_nothing_takes_a_worker_for_a_replica(tenant, operator):
    operator()
    init = {"initContainers": [{"name": "prepare", "image": "none", "env": variables(OWN="1")}]}
    tenant.apply(spread(kubernetes=init, labels={"team": "a"}, worker=GPU))
    leader, worker = await_release(tenant, "chat")
    group = {"matchLabels": {"davit.dev/group": leader["metadata"]["uid"]}}
    policies = {
        name_of(each): each["spec"] for each in json.loads(tenant.kubectl("get", "netpol", "-o", "json"))["items"]
    }
    own = policies.pop(f"{name_of(leader)}-group")
    assert (own["podSelector"], own["ingress"]) == (group, [{"from": [{"podSelector": group}]}])
    (for_callers,) = policies.pop("chat")["ingress"]
    assert {8000} <= {each["port"] for each in for_callers["ports"]} <= {"http", 8000, 5557, 5558}
    assert policies == {}

    assert [name_of(pod) for pod in tenant.list("pods", labelSelector="deploying-service")] == [name_of(leader)]
    assert (worker["metadata"]["labels"][RANK], worker["metadata"]["labels"]["team"]) == ("1", "a")
    assert tenant.get("services", f"{name_of(leader)}-group")["spec"]["clusterIP"] == "None"
    for container in worker["spec"]["initContainers"] + worker["spec"]["containers"]:
        given = {each["name"]: each.get("value") for each in container["env"]}
        assert given["LWS_LEADER_ADDRESS"] == f"{name_of(leader)}-group.{tenant.namespace}.svc"
        assert given["LWS_GROUP_SIZE"] == "2" and "LWS_WORKER_INDEX" in given

    tenant.davit("delete", "iec", "chat")
    until(lambda: tenant.kubectl("get", "pods,services,netpol", "-o", "name") == "")
