"""Where the scheduler puts a split model's replicas."""

import pytest

from support.manifests import endpoint

ZONE = "topology.kubernetes.io/zone"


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
