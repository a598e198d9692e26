"""A split model on real nodes, under load, while its pods are killed and replaced."""

import json

import pytest

from support import until
from support.groups import kill_engine
from support.load import SteadyStreams
from support.manifests import endpoint
from support.transfer import pods_of

ZONE = "topology.kubernetes.io/zone"


def split(engine, version):
    roles = {"prefillSpec": {"replicas": 2}, "decodingSpec": {"replicas": 2}, "routingThreshold": 0}
    return endpoint(
        modelVersion=version, worker={"args": ["--imitate", engine, "--prefill-rate", "4000"]}, pdSpec=roles
    )


def revisions_of(home):
    return {pod["metadata"]["name"]: pod["metadata"]["labels"]["davit.dev/revision"] for pod in home.pods()}


def restart_engine(nodes, home, pod):
    """Returns once it has started again."""
    kill_engine(pod, *nodes.init_pids())

    def is_back():
        (status,) = home.get("pods", pod["metadata"]["name"])["status"]["containerStatuses"]
        return status["restartCount"] > 0 and status["ready"]

    until(is_back)


def access_log(release, home):
    lines = [
        line
        for pod in release.pods("gateway")
        for line in release.home.kubectl("logs", pod["metadata"]["name"]).splitlines()
    ]
    return [json.loads(line) for line in lines if line.startswith("{") and home.namespace in line]


@pytest.fixture
def _four_gpus(nodes):
    def set_gpus(count):
        status = {"capacity": {"nvidia.com/gpu": count}, "allocatable": {"nvidia.com/gpu": count}}
        for node in ("node1", "node2"):
            nodes.patch(f"/api/v1/nodes/{node}/status", {"status": status}).raise_for_status()

    set_gpus("2")
    yield
    set_gpus(None)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_kills_and_a_rollout_cost_only_the_answers_that_a_killed_decoder_had_begun(nodes, tenant, release, engine):
    tenant.serve(split(engine, "1"))
    revisions = revisions_of(tenant)
    with SteadyStreams(release.url, release.token, clients=6, tokens=20, words=400) as load:
        restart_engine(nodes, tenant, pods_of(tenant, "prefill")[0])
        load.await_more()
        assert load.broken == 0

        decoder = pods_of(tenant, "decode")[0]
        load.may_fail = {decoder["status"]["podIP"]}
        restart_engine(nodes, tenant, decoder)
        load.await_more()
        load.may_fail = set()

        tenant.serve(split(engine, "2"))
        until(lambda: not revisions.keys() & revisions_of(tenant).keys(), timeout=120)
        revisions |= revisions_of(tenant)
        load.await_more(2)

    # A request whose revision's last decoder leaves during prefill is not split, though its line names both replicas.
    pairs = {
        (entry["prefill_replica"], entry["replica"]) for entry in access_log(release, tenant) if entry.get("split")
    }
    assert {(revisions[prefill], revisions[decode]) for prefill, decode in pairs} == {
        (each, each) for each in revisions.values()
    }
    assert len(set(revisions.values())) == 2


@pytest.mark.usefixtures("_four_gpus")
def test_when_gpus_run_out_they_move_to_the_role_that_the_traffic_needs(tenant, release):
    scaling = {"prefillAutoScaling": {}, "decodingAutoScaling": {}}
    roles = {"prefillSpec": {}, "decodingSpec": {"replicas": 3}, "routingThreshold": 0, "autoScalingSpec": scaling}
    worker = {"args": ["--prefill-rate", "2000"], "resources": {"limits": {"nvidia.com/gpu": 1}}}
    tenant.serve(endpoint(worker=worker, pdSpec=roles))
    with SteadyStreams(release.url, release.token, clients=6, tokens=2, words=1000):
        tenant.await_condition("Roles", status="False", saying="prefill 3/")
        assert tenant.replicas() == 1
    assert max(tenant.events("SharedGpus")).startswith("decode from 3 to ")


@pytest.fixture
def _a_zone_for_each_node(nodes):
    for node in ("node1", "node2"):
        nodes.kubectl("label", "node", node, f"{ZONE}=zone-of-{node}")
    yield
    nodes.kubectl("label", "nodes", "--all", f"{ZONE}-")


def placed(**topology):
    return endpoint(pdSpec={"prefillSpec": {}, "decodingSpec": {"replicas": 2}, "topologySpec": topology})


@pytest.mark.usefixtures("_a_zone_for_each_node")
def test_roles_share_a_zone_and_move_to_another_together(tenant):
    def nodes_in_use():
        return {pod["spec"]["nodeName"] for pod in tenant.pods() if "deletionTimestamp" not in pod["metadata"]}

    tenant.serve(placed())
    assert "requiredDuringSchedulingIgnoredDuringExecution" in tenant.pod_spec()["affinity"]["podAffinity"]
    (other,) = {"node1", "node2"} - nodes_in_use()

    tenant.apply(placed(placementGroup="near"))
    tenant.await_condition("RolesPlaced", status="False", saying="davit.dev/placement-group=near")
    tenant.await_condition("Roles", saying="prefill 1/1 ready, decode 2/2 ready")

    tenant.serve(placed(availabilityZone=f"zone-of-{other}"))
    assert nodes_in_use() == {other}
