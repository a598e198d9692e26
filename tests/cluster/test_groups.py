"""Replicas on both nodes, with the real scheduler, kubelets and DNS."""

from support import until
from support.caches import await_copies, cache, node_group, remove
from support.groups import await_groups, groups_of, kill_engine, name_of, spread, uids_of
from support.load import SteadyStreams
from support.manifests import from_hub, merged

# Of a kind that no other test gives the nodes.
CARD = {"resources": {"limits": {"amd.com/gpu": 1}}}


def offer_gpus(nodes, **counts):
    for node, count in counts.items():
        path, amount = f"/api/v1/nodes/{node}", {"amd.com/gpu": str(count)}
        nodes.patch(f"{path}/status", {"status": {"capacity": amount, "allocatable": amount}}).raise_for_status()


def test_each_pod_of_a_group_is_killed_under_load(nodes, tenant, release):
    tenant.serve(spread(replicas=2))
    groups = await_groups(tenant, 2)
    assert all({pod["spec"]["nodeName"] for pod in group} == {"node1", "node2"} for group in groups)
    with SteadyStreams(release.url, release.token) as load:
        for rank in (1, 0):
            doomed, other = groups
            load.may_fail.add(doomed[0]["status"]["podIP"])
            kill_engine(doomed[rank], *nodes.init_pids())
            groups = await_groups(tenant, 2, without=[doomed])
            assert uids_of(other) < uids_of(*groups)
            groups.sort(key=lambda group: uids_of(group) != uids_of(other))
            load.await_more()
    assert len(tenant.events("GroupRestarted")) == 2


def test_draining_a_workers_node_fails_no_request_of_the_last_replica(tenant, release):
    tenant.serve(spread())
    (old,) = await_groups(tenant, 1)
    node = old[1]["spec"]["nodeName"]
    with SteadyStreams(release.url, release.token, tokens=200) as load:
        try:
            flags = ["--delete-emptydir-data", "--pod-selector", f"davit.dev/group={old[0]['metadata']['uid']}"]
            tenant.kubectl("drain", node, *flags, "--timeout=170s")
        finally:
            tenant.kubectl("uncordon", node)
        await_groups(tenant, 1, without=[old])
        load.await_more()
    assert tenant.events("GroupDrained") == [f"{name_of(old[1])} is leaving"]


def test_of_two_groups_that_want_three_gpus_one_runs_and_the_other_holds_none(nodes, tenant):
    offer_gpus(nodes, node1=2, node2=1)
    tenant.apply(spread("a", worker=CARD), spread("b", worker=CARD), spread("huge", nodes=3, worker=CARD))
    saying = "a replica needs 3 nodes with 1 amd.com/gpu each, and the cluster has 2"
    assert tenant.await_condition("GroupsPlaced", "huge", "False", saying)["reason"] == "GroupTooLarge"
    until(lambda: len(tenant.events("GroupGaveWay")) >= 2)
    (winner,) = until(
        lambda: [name for name in "ab" if tenant.endpoint(name)["status"]["state"] == "DeploymentComplete"]
    )
    loser = "b" if winner == "a" else "a"
    tenant.await_condition("GroupsPlaced", loser, "False", "Insufficient amd.com/gpu")
    until(lambda: groups_of(tenant, loser) == groups_of(tenant, "huge") == [])
    tenant.davit("delete", "iec", winner)
    await_groups(tenant, 1, loser)


def test_every_pod_mounts_the_cache_and_a_crash_loop_is_explained(nodes, tenant, release, hub):
    hub.repository = "acme/tiny"
    hub.push({"config.json": b"{}"})
    workers = node_group(path=release.values["cache"]["path"])
    nodes.apply(workers, cache())
    await_copies(tenant, cache(), available=2, total=2)
    manifest = from_hub(annotations={"davit.dev/nodes-per-replica": "2"})
    tenant.serve(manifest)
    tenant.await_condition("ModelCached")
    (group,) = await_groups(tenant, 1)
    for pod in group:
        assert tenant.kubectl("exec", name_of(pod), "--", "sh", "-c", "cat $MODEL_PATH/config.json") == "{}"

    tenant.apply(merged(manifest, {"spec": {"worker": {"args": ["--no-such-flag"]}}}))
    tenant.await_condition("DeploymentFailed", saying='unexpected "--no-such-flag"')
    assert uids_of(group) <= uids_of(*groups_of(tenant))
    tenant.davit("delete", "iec", "chat")
    remove(nodes, cache(), workers)
